"""The tutorials' own commands, with small projects in the place of the real sources."""

import os
import re

import pytest
from client import CHECKOUT, PROGRAMS, cmake, output_of, tarball, write_tree
from package_index import PackageIndex

LIBRARY = "add_library({0} SHARED {1}.c)\ninstall(TARGETS {0})\ninstall(FILES {1}.h DESTINATION include)\n"
ZLIB = {
    "CMakeLists.txt": cmake(LIBRARY.format("z", "zlib")),
    "zlib.h": '#define ZLIB_VERSION "1.0.1"\nconst char *zlibVersion(void);\n',
    "zlib.c": 'const char *zlibVersion(void) { return "1.0.1"; }\n',
}
LIBPNG = {
    "CMakeLists.txt": cmake("find_package(ZLIB REQUIRED)\n" + LIBRARY.format("png", "png")),
    "png.h": "#define PNG_LIBPNG_VER 2\nint png_access_version_number(void);\n"
    "const char *png_get_libpng_ver(void *);\n",
    "png.c": "int png_access_version_number(void) { return 2; }\n"
    'const char *png_get_libpng_ver(void *p) { return "2"; }',
}
CV2 = {
    "setup.py": "from setuptools import *\n"
    "setup(name='small', version='1', packages=['cv2'], install_requires=['numpy'],"
    " ext_modules=[Extension('cv2.cuda', ['cuda.c'])])",
    "cv2/__init__.py": "from cv2 import cuda\n__version__ = 'small'\n",
    "cuda.c": """\
#include <Python.h>
static PyObject *count(PyObject *self, PyObject *none) { return PyLong_FromLong(0); }
static PyMethodDef methods[] = {{"getCudaEnabledDeviceCount", count, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "cuda", 0, -1, methods};
PyMODINIT_FUNC PyInit_cuda(void) { return PyModule_Create(&module); }
""",
}


def follow(project, page, changes):
    script = "".join(re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL))
    for old, new in changes.items():
        assert old in script
        script = script.replace(old, new)
    variables = {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}", "KILN_NETWORK": "mirrors"}
    return output_of("bash", "-ec", script, cwd=project.root, env=project.env | variables)


@pytest.mark.slow
def test_the_stack_tutorial(project, tmp_path):
    write_tree(tmp_path, {"zlib-1.tar.gz": tarball(ZLIB), "libpng-2.tar.gz": tarball(LIBPNG)})
    sources = {
        "debian:zlib/bookworm": (tmp_path / "zlib-1.tar.gz").as_uri(),
        "debian:libpng1.6/bookworm": (tmp_path / "libpng-2.tar.gz").as_uri(),
    }
    said = follow(project, "tutorial-stack.md", sources)
    for line in ('depends = ["zlib"]', "libpng 2 on zlib 1.0.1", "libpng 2 over zlib 1.0.1", "/* built for app */"):
        assert line in said.splitlines()


@pytest.mark.slow
def test_the_cv2_tutorial(project, server):
    index = PackageIndex(server)
    index.upload_installed("pip", "setuptools", "wheel")
    index.upload_made_up("numpy", "2.0", files={"numpy.py": ""})
    project.env["PIP_INDEX_URL"] = index.url
    write_tree(project.root / "small", CV2)
    changes = {
        'pip install "$SOURCEKILN"\n': "",
        "opencv-cuda": "small-cpu",
        "[recipes.opencv]": '[recipes.small]\nsource = { path = "small" }\nbuild-system = "python"',
    }
    assert "small sees 0 CUDA device(s)" in follow(project, "tutorial-cv2.md", changes)
    assert [wheel.name.partition("-")[0] for wheel in (project.root / "wheels").iterdir()] == ["small"]
