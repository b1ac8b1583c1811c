"""What an environment's torch decides. The torch here is a stand-in, with a real C++ library."""

import shutil
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from client import cmake, output_of, write_tree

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
OWN_TORCH = """\
from sourcekiln import Build, Folder, Recipe, Suite, Wheel

def link(context):
    (context.prefix / "python/torch/lib").symlink_to("../../lib")

def build(variant):
    wheel = variant.python and Wheel("torch", "2.6.0", "python/torch", variant.python, requires=("filelock",))
    suites = [Suite(("share/suite.py",), requires=("expecttest",))] if wheel else []
    return Build(source=Folder("mytorch"), provides=["torch"], wheel=wheel, after_install=[link], suites=suites)

recipe = Recipe(name="mytorch", version="2.6.0", build=build)
"""
LOADS_C10 = "import ctypes\nctypes.CDLL(__path__[0] + '/lib/libc10.so')\nclass cuda: pass\n"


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
        "torch/__init__.py": LOADS_C10,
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


@pytest.fixture
def on_own_torch(project, index):
    for name in ("filelock", "expecttest"):
        index.upload_made_up(name, "1.0", files={f"{name}.py": ""})
    index.upload_made_up("torch", "2.9.0", files={"torch/__init__.py": "", "torch/of_the_index.py": ""})
    rules = "link_libraries(gomp)\nadd_library(c10 SHARED c10.cpp)\ninstall(TARGETS c10)\n"
    rules += "install(DIRECTORY torch DESTINATION python)\n"
    files = {
        "CMakeLists.txt": cmake(rules + "install(FILES suite.py DESTINATION share)", "CXX"),
        "c10.cpp": C10 + "#include <omp.h>\nint threads() { return omp_get_max_threads(); }\n",
        "suite.py": "import expecttest, torch",
        "torch/__init__.py": "import filelock\n" + LOADS_C10,
        "torch/utils/cpp_extension.py": HELPER.replace('["c10"]', '["c10", "gomp"]'),
    }
    write_tree(project.root / "mytorch", files)
    setup = SETUP.replace("CUDA", "Cpp").replace(".cu", ".cpp")
    threads = "#include <omp.h>\nint own_threads() { return omp_get_max_threads(); }"
    code = EXTENSION.replace("static_assert(__cplusplus >= 202002);", threads)
    ext = {"files": {"setup.py": setup, "a.cpp": code}, "build-system": "python", "build-requires": ["torch>=2"]}
    project.write({"mytorch.py": OWN_TORCH})

    def write(**table):
        project.recipes({"recipe-files": ["mytorch.py"]}, ext=ext | {"depends": ["mytorch"]} | table)

    write()
    return write


@pytest.mark.slow
def test_an_extension_builds_on_a_torch_from_source_and_brings_it_along(project, on_own_torch, tmp_path):
    python = environment(project, tmp_path / "venv", "torch==2.9.0")
    ext, torch = project.json("package", "--wheel", "--python", python)["files"]
    assert output_of(python, "-c", "import torch.of_the_index") == ""
    assert "torch-2.9.0" not in (project.root / "kiln.lock").read_text()
    with zipfile.ZipFile(ext) as archive:
        assert not [name for name in archive.namelist() if ".libs/" in name]
        metadata = archive.read(next(name for name in archive.namelist() if name.endswith("/METADATA"))).decode()
    assert f"Requires-Dist: torch=={Path(torch).name.split('-')[1]}\n" in metadata
    with zipfile.ZipFile(torch) as archive:
        assert [name for name in archive.namelist() if ".so" in name and "omp" not in name] == ["torch/lib/libc10.so"]

    assert project.checks("install", "smoke", "--python", python)["import ext"]["status"] == "passed"
    (library,) = python.parents[1].glob("lib/*/site-packages/torch/lib/libc10.so")
    assert elf.read_dynamic(library).soname == "libc10.so" and not (library.parents[1] / "of_the_index.py").exists()
    (openmp,), (module,) = (library.parents[2].glob(name) for name in ("torch.libs/libomp-*.so", "ext.*.so"))
    assert elf.read_dynamic(openmp).soname == "libgomp.so.1" and openmp.name in elf.read_dynamic(module).needed
    shutil.rmtree(project.root / "install")
    assert output_of(python, "-c", "import torch, ext; print(ext.say())") == "got 2"
    version = "{}.{}".format(*sys.version_info)
    assert project.checks("install", "smoke", "--python", version)["import ext"]["status"] == "passed"
    assert project.checks("test", "mytorch-cpu", "--python", version)["share/suite.py"]["status"] == "passed"

    other = environment(project, tmp_path / "other", "filelock")
    for each in (other, python):
        project.kiln("install", "mytorch-cpu", "--python", each)
    assert f"removing torch from {other}" in project.kiln("uninstall", "mytorch-cpu", "--python", other).stderr
    assert not list(other.parents[1].glob("lib/*/site-packages/torch*"))

    project.write({"mytorch/torch/__init__.py": "raise ImportError('undefined symbol')"})
    assert "does not load" in project.kiln("install", "mytorch-cpu", "--python", python, status=1).stderr
    assert output_of(python, "-c", "import torch, ext; print(ext.say())") == "got 2"

    on_own_torch(depends=[])
    assert 'depends = ["libtorch"]' in project.kiln("plan", "--python", python, status=2).stderr


def test_an_extension_of_a_torch_from_source_cannot_ask_for_another(project, on_own_torch):
    assert "also asked for torch 2.9.0" in project.kiln("plan", "--torch", "2.9.0", status=2).stderr
    on_own_torch(**{"build-requires": ["torch>=2.7"]})
    assert "the one that is built is 2.6.0" in project.kiln("plan", status=2).stderr
