"""What an environment's torch decides. The torch here is a stand-in, with a real C++ library."""

import sys
import venv
import zipfile

import pytest
from client import output_of, write_tree

from sourcekiln.authoring.guessing import guess_recipe
from sourcekiln.binaries import elf

RUNTIME = "nvidia-cuda-runtime-cu12==12.6.77"
SETUP = """\
import os
from setuptools import setup
from torch.utils.cpp_extension import CUDAExtension
FORCE = os.getenv("EXT_FORCE_BUILD", "FALSE") == "TRUE"
setup(name="ext", version="1.0", ext_modules=[CUDAExtension("ext", ["a.cu"])])
"""
C10 = """\
#include <sstream>
std::string c10_finish(std::ostringstream *text) { std::string whole = text->str(); delete text; return whole; }
"""
EXTENSION = """\
#include <Python.h>
static_assert(__cplusplus >= 202002);
#include <sstream>
std::string c10_finish(std::ostringstream *text);
static PyObject *say(PyObject *, PyObject *) {
  auto text = new std::ostringstream;
  *text << "got " << 2;
  return PyUnicode_FromString(c10_finish(text).c_str());
}
static PyMethodDef methods[] = {{"say", say, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "ext", 0, -1, methods};
PyMODINIT_FUNC PyInit_ext() { return PyModule_Create(&module); }
"""
HELPER = """\
import os, setuptools
def CppExtension(name, sources):
    linking = {"libraries": ["c10"], "library_dirs": [os.path.dirname(__file__) + "/../lib"]}
    return setuptools.Extension(name, sources, extra_compile_args=["-std=c++17"], **linking)
"""


def environment(project, folder, torch):
    venv.create(folder, symlinks=True)
    output_of(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", torch, env=project.env)
    return folder / "bin/python"


def test_add_finds_the_backends_the_libraries_and_the_switch(tmp_path):
    write_tree(tmp_path, {"setup.py": SETUP, "a.cu": "#include <nvjpeg.h>\n"})
    assert guess_recipe(tmp_path, {}) == {
        "build-system": "python",
        "build-requires": ["torch"],
        "env": {"EXT_FORCE_BUILD": "TRUE"},
        "backends": {"cuda": {"packages": ["libnvjpeg-dev"]}},
    }


@pytest.mark.slow
def test_the_environments_torch_gives_the_plan_its_torch_and_cuda(project, index, tmp_path):
    index.upload_made_up("nvidia_cuda_runtime_cu12", "12.6.77")
    for version, requires in (("2.7.0", [RUNTIME]), ("2.8.0+cpu", []), ("2.9.0", [])):
        index.upload_made_up("torch", version, requires)
    write_tree(project.root / "ext", {"setup.py": SETUP, "a.cu": ""})
    project.kiln("add", "ext")
    python, card = environment(project, tmp_path / "venv", "torch==2.7.0"), ["--cuda-arch", "8.6"]
    for chosen in (["--python", python], ["--torch", "2.7"]):
        said = project.kiln("plan", *chosen, *card).stdout
        assert "torch-2.7.0-" in said and "12.6, for 8.6" in said
    for wrong, said in (
        (["--python", python, "--cuda", "13.0"], "torch 2.7.0 is for CUDA 12.6"),
        (["--python", python, "--torch", "2.9.0"], "has 2.7.0"),
        (["--torch", "2.8.0+cpu"], "has no CUDA"),
    ):
        assert said in project.kiln("install", *wrong, *card, status=2).stderr


@pytest.mark.slow
def test_the_wheel_requires_its_torch_and_shares_its_cxx_runtime(project, index, tmp_path, host_compiler):
    output_of("c++", "-xc++", "-", "-shared", "-fPIC", "-o", tmp_path / "libc10.so", input=C10)
    files = {
        "torch/__init__.py": "import ctypes\nctypes.CDLL(__path__[0] + '/lib/libc10.so')\nclass cuda: pass",
        "torch/include/ATen/ATen.h": "#if 0\n#error C++20 is required\n#endif\n",
        "torch/utils/cpp_extension.py": HELPER,
        "torch/lib/libc10.so": (tmp_path / "libc10.so").read_bytes(),
    }
    for version in ("2.7.0", "2.9.0"):
        index.upload_made_up("torch", version, files=files)
    write_tree(
        project.root / "ext", {"setup.py": SETUP.replace("CUDA", "Cpp").replace(".cu", ".cpp"), "a.cpp": EXTENSION}
    )
    project.kiln("add", "ext")
    python = environment(project, tmp_path / "venv", "torch==2.7.0")
    assert project.checks("install", "smoke", "--python", python)["import ext"]["status"] == "passed"
    assert output_of(python, "-c", "import ext; print(ext.say())") == "got 2"
    (module,) = python.parents[1].glob("lib/*/site-packages/ext.*.so")
    assert "libstdc++.so.6" in elf.read_dynamic(module).needed
    project.kiln("doctor", "--python", python)

    for version in ("2.7.0", "2.9.0"):
        (wheel,) = project.json("package", "--wheel", "--torch", version)["files"]
        with zipfile.ZipFile(wheel) as archive:
            assert f".torch{version}." in wheel and not [name for name in archive.namelist() if ".libs/" in name]
    other = environment(project, tmp_path / "other", "torch==2.7.0")
    asked = ["install", "--find-links", project.root / "dist", "ext", "torch==2.7.0"]
    assert (
        "torch2.7.0"
        in output_of(sys.executable, "-m", "pip", "--python", other, *asked, env=project.env).splitlines()[-1]
    )
