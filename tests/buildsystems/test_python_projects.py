"""build-system = "python", with the real back ends."""

import json
import sys
import venv
import zipfile

import pytest
from client import DEMO, cmake, output_of, tarball, write_tree
from installer.sources import WheelFile

from sourcekiln.authoring.guessing import guess_recipe
from sourcekiln.binaries import elf

MODULE = """\
#include <Python.h>
int answer(void);
static PyObject *ask(PyObject *self, PyObject *none) { return PyLong_FromLong(answer() + EXTRA); }
static PyMethodDef methods[] = {{"ask", ask, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", 0, -1, methods};
PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&module); }
"""
ANSWER = "int answer(void) { return 41; }\n"
SETUP = "from setuptools import *\nsetup(packages=['mini'], ext_modules=[Extension('mini._native', ['native.c'], {})])"
BY_CMAKE = """
find_package(Python REQUIRED COMPONENTS Development.Module)
python_add_library(_native MODULE WITH_SOABI native.c {})
target_compile_definitions(_native PRIVATE EXTRA=${{EXTRA}})
install(TARGETS _native DESTINATION mini)
install(FILES mini/__init__.py DESTINATION mini)
"""
BY_MESON = """\
project('mini', 'c')
python = import('python').find_installation(pure: false)
answer = subproject('answer').get_variable('answer')
extra = '-DEXTRA=@0@'.format(get_option('EXTRA'))
python.extension_module('_native', 'native.c', answer, c_args: extra, install: true, subdir: 'mini')
python.install_sources('mini/__init__.py', subdir: 'mini')
"""


def python_project(requires, backend, files):
    head = f'[build-system]\nrequires = {json.dumps(requires)}\nbuild-backend = "{backend}"\n'
    about = '[project]\nname = "Mini.Lib"\nversion = "1.0+local"\nscripts = { mini-ask = "mini:show" }\n'
    package = "from mini._native import ask\ndef show(): print(ask())\n"
    return {"pyproject.toml": head + about, "native.c": MODULE, "mini/__init__.py": package, **files}


def by_setuptools(arguments, **files):
    setup = SETUP.format(f"define_macros=[('EXTRA', '1')], {arguments}")
    return python_project(["setuptools"], "setuptools.build_meta", {"setup.py": setup, **files})


def by_cmake(source, text, languages="C"):
    files = {"CMakeLists.txt": cmake(BY_CMAKE.format(source), languages), source: text}
    return python_project(["scikit-build-core"], "scikit_build_core.build", files)


@pytest.fixture
def python(tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    return tmp_path / "venv/bin/python"


def recipe(project, files, others=None, **keys):
    write_tree(project.root / "mini", files)
    table = {"source": {"path": "mini"}, "build-system": "python", **keys}
    project.settings({"default": "mini-cpu", "recipes": {"mini": table, **(others or {})}})


@pytest.mark.slow
def test_an_sdist_becomes_a_wheel_that_carries_its_dependency(project, index, python):
    tests = "import mini\ndef test_right(): assert mini.ask() == 42\ndef test_wrong(): assert mini.ask() == 0\n"
    files = by_setuptools("libraries=['demo']", **{"PKG-INFO": "", "tests/test_it.py": tests})
    index.upload("mini-1.0.tar.gz", tarball(files, "mini-1.0/"))
    index.upload_installed("pytest")
    project.demo()
    assert 'build-system = "python"' in project.kiln("add", "pypi:mini").stdout
    with (project.root / "kiln.toml").open("a") as settings:
        settings.write('depends = ["demo"]\nbuild-requires = ["pytest"]\n')
    assert "mini-cpu" in project.kiln("vendor", "mini-cpu", "--python", python).stdout
    project.forget_downloads()
    index.server.files.clear()

    (wheel,) = project.json("package", "mini-cpu", "--wheel", "--python", python)["files"]
    with WheelFile.open(wheel) as source:
        source.validate_record()
        assert "pkg:pypi/mini@1.0" in source.read_dist_info("sboms/sourcekiln.cdx.json")
        assert (source.distribution, source.version.partition("+")[0]) == ("mini_lib", "1.0")
    assert project.json("install", "mini-cpu", "--python", python, "--network", "off")["ran"] == ["bindings"]
    assert project.checks("smoke", "mini-cpu")["import mini"]["status"] == "passed"
    assert project.json("install", "mini-cpu", "--python", python, "--network", "off")["ran"] == []
    results = project.checks("test", "mini-cpu", "--python", python, status=1)
    assert [check["status"] for check in results.values()] == ["passed", "failed"]
    assert len(project.checks("test", "mini-cpu", "--python", python, "--filter", "right")) == 1

    project.kiln("uninstall", "clean", "mini-cpu")
    output_of(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel)
    assert output_of(python.with_name("mini-ask")) == "42"


@pytest.mark.slow
def test_scikit_build_core_takes_definitions_with_and_without_the_sandbox(project, index, python):
    index.upload_installed("scikit-build-core")
    recipe(project, by_cmake("answer.c", ANSWER), defines={"EXTRA": 2})
    project.kiln("install", "--python", python, "--sandbox", "off")
    assert output_of(python.with_name("mini-ask")) == "43"
    assert "never read EXTAR" in project.kiln("build", "-DEXTAR=1", status=2).stderr


@pytest.mark.slow
def test_a_kernel_is_built_by_the_locked_cuda_for_the_requested_card(project, index, python):
    index.upload_installed("scikit-build-core")
    kernel = '__global__ void kernel() {}\nextern "C" int answer() { kernel<<<1, 1>>>(); return 41; }\n'
    recipe(project, by_cmake("answer.cu", kernel, "C CUDA"), backends={"cuda": {"defines": {"EXTRA": 3}}})
    checks = project.checks("smoke", "mini-cuda", "--cuda-arch", "8.6", "--python", python)
    assert checks["cuda architectures"]["detail"] == "the binaries hold 8.6"
    assert output_of(python.with_name("mini-ask")) == "44"


@pytest.mark.slow
def test_meson_python_gets_its_subprojects_from_pinned_downloads(project, index, python):
    index.upload_installed("meson-python")
    subproject = {"meson.build": "project('answer', 'c')\nanswer = files('answer.c')\n", "answer.c": ANSWER}
    source = index.server.publish(tarball(subproject))
    wrap = f"[wrap-file]\nsource_url = {source['url']}\nsource_filename = a.tar.gz\nsource_hash = {source['sha256']}\n"
    files = {"meson.build": BY_MESON, "meson.options": "option('EXTRA', type: 'integer', value: 0)"}
    recipe(project, python_project(["meson-python"], "mesonpy", {**files, "subprojects/answer.wrap": wrap}))
    advice = project.kiln("install", "--python", python, status=1).stderr.partition("add these lines to kiln.toml")[2]
    with (project.root / "kiln.toml").open("a") as settings:
        settings.write(advice)
    project.kiln("install", "--python", python, "-DEXTRA=4", "--network", "all")
    assert output_of(python.with_name("mini-ask")) == "45"


@pytest.mark.slow
def test_a_requirements_own_library_is_shared_and_not_bundled(project, index, python):
    project.demo()
    project.kiln("install")
    loading = "import ctypes, os\nhere = os.path.dirname(__file__)\nctypes.CDLL(here + '/libdemo.so')\n"
    lent = {"host/__init__.py": loading, "host/libdemo.so": (project.prefix() / "lib/libdemo.so").read_bytes()}
    index.upload_made_up("host", "1", files=lent)
    files = by_setuptools("libraries=['demo'], library_dirs=[__import__('host').here]")
    files["pyproject.toml"] += 'dependencies = ["host"]\noptional-dependencies = { more = ["absent"] }\n'
    files["mini/__init__.py"] = f"import host\n{files['mini/__init__.py']}"
    recipe(project, files)
    assert 'build-requires = ["host"]' in project.kiln("install", "--python", python, status=1).stderr
    recipe(project, files, **{"build-requires": ["host"]})
    assert project.checks("smoke", "--python", python)["import mini"]["status"] == "passed"
    with zipfile.ZipFile(project.json("package", "--wheel")["files"][0]) as wheel:
        assert not [name for name in wheel.namelist() if "libdemo" in name]


@pytest.mark.slow
def test_what_a_build_lacks_is_an_error(project, index):
    recipe(project, by_setuptools("optional=True", **{"native.c": "#include <absent.h>\n"}))
    text = project.kiln("install", status=1).stderr
    assert "left out its native code" in text and "absent.h" in text
    two = SETUP.format("optional=True), Extension('mini.good', ['good.c']")
    project.write({"mini/setup.py": two, "mini/good.c": ANSWER})
    assert "left out its native code" in project.kiln("install", status=1).stderr
    assert "takes no definitions" in project.kiln("install", "-DA=1", status=2).stderr
    project.write({"mini/setup.py": "from setuptools import setup\nsetup(setup_requires=['late>=2'])"})
    assert 'build-requires = ["late>=2"]' in project.kiln("install", status=1).stderr


@pytest.mark.slow
def test_the_machines_toolchain_builds_with_the_named_python(project, index, python, host_compiler):
    recipe(project, by_setuptools("", **{"native.c": MODULE + ANSWER}))
    assert "pass --python" in project.kiln("install", "--toolchain", "system", status=2).stderr
    project.kiln("install", "--toolchain", "system", "--python", python)
    assert output_of(python.with_name("mini-ask")) == "42"


@pytest.mark.parametrize(
    ("files", "guessed"),
    [
        (by_cmake("a.c", ""), {"build-system": "python"}),
        ({**DEMO, "setup.py": "setup()"}, {"build-system": "cmake"}),
        ({**DEMO, "setup.py": "setup()", "PKG-INFO": ""}, {"build-system": "python"}),
        ({"pyproject.toml": "[tool.ruff]", "src/Makefile": ""}, {"build-system": "make", "folder": "src"}),
        (
            {"setup.py": "import numpy\r\nsetup(setup_requires=['a>1'])"},
            {"build-system": "python", "build-requires": ["a>1", "numpy"]},
        ),
    ],
)
def test_add_tells_a_python_project_from_a_library_with_bindings(tmp_path, files, guessed):
    assert guess_recipe(write_tree(tmp_path, files), {}) == guessed


@pytest.mark.slow
def test_configure_runs_the_projects_cmake(project, index):
    index.upload_installed("scikit-build-core", "packaging", "pathspec")
    project.demo(by_cmake("answer.c", ANSWER), defines={"EXTRA": 1, "EXTRO": 2}, **{"build-system": "python"})
    assert "never read EXTRO" in project.kiln("configure", status=2).stderr
    project.write({"demo/CMakeLists.txt": cmake("find_package(Nowhere REQUIRED)")})
    assert "Nowhere" in project.kiln("configure", status=1).stderr


@pytest.mark.slow
def test_smoke_imports_every_extension_and_no_foreign_module_is_overwritten(project, index, python):
    unloadable = {"mini/__init__.py": "", "mini/extra.py": "ours = 1"}
    project.recipes(demo={"files": by_setuptools("", **unloadable), "build-system": "python"})
    (site,) = python.parents[1].glob("lib/*/site-packages")
    write_tree(site, {"mini/extra.py": "mine = 1"})
    assert "would overwrite" in project.kiln("install", "--python", python, status=1).stderr
    assert (site / "mini/extra.py").read_text() == "mine = 1"
    (site / "mini/extra.py").unlink()
    said = project.kiln("install", "--python", python, status=1).stderr
    assert "undefined symbol: answer" in said and not (site / "mini/extra.py").exists()


@pytest.mark.slow
def test_a_wheel_that_cannot_load_leaves_the_one_that_can(project, index, python):
    recipe(project, by_setuptools("", **{"native.c": MODULE + ANSWER}), smoke=["check.py", "42"])
    project.write({"check.py": "import sys, mini\nassert mini.ask() == int(sys.argv[1])\n"})
    checks = project.checks("install", "smoke", "--python", python)
    assert {checks[name]["status"] for name in ("import mini._native", "check.py")} == {"passed"}
    project.write({"mini/native.c": MODULE})
    assert "so it is not installed" in project.kiln("install", "--python", python, status=1).stderr
    project.write({"mini/native.c": MODULE + ANSWER, "mini/mini/__init__.py": "import mini.absent"})
    assert "so it is not installed" in project.kiln("install", "--python", python, status=1).stderr
    assert output_of(python.with_name("mini-ask")) == "42"


@pytest.mark.slow
def test_a_locked_python_checks_the_wheel_and_installs_it_nowhere(project, index):
    recipe(project, by_setuptools("", **{"native.c": MODULE + ANSWER}), smoke=["check.py"])
    project.write({"check.py": "import mini\nassert mini.ask() == 0\n"})
    checks = project.checks("install", "smoke", "--python", "3.11", status=1)
    assert (checks["import mini._native"]["status"], checks["check.py"]["status"]) == ("passed", "failed")
    assert "cp311" in project.json("package", "--wheel", "--python", "3.11")["files"][0]


PLUGGED = """\
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
int part(void) {
  Dl_info self; char path[4096];
  dladdr(part, &self);
  strcpy(strrchr(strcpy(path, self.dli_fname), '/'), "/part/libplug.so");
  return ((int (*)(void))dlsym(dlopen(path, RTLD_NOW), "plug"))();
}
"""


@pytest.mark.slow
def test_a_wheel_has_its_own_libraries_once_with_their_plugins_and_programs(project, index, python, tmp_path):
    index.upload_installed("scikit-build-core")
    part = "add_library(part SHARED a.c)\ntarget_link_libraries(part dl)\nadd_library(plug MODULE b.c)\n"
    part += "install(TARGETS part)\ninstall(TARGETS plug DESTINATION lib/part)"
    write_tree(
        project.root / "part", {"CMakeLists.txt": cmake(part), "a.c": PLUGGED, "b.c": "int plug(void) { return 7; }"}
    )
    files = by_cmake("silent.S", ".text\n", "C ASM")
    files["answer.c"] = "int part(void);\nint answer(void) { return part(); }"
    files["main.c"] = "int part(void);\nint main(void) { return part() != 7; }"
    files["CMakeLists.txt"] += """
add_library(own SHARED answer.c)
set_target_properties(own PROPERTIES VERSION 1.2 SOVERSION 1)
add_executable(tool main.c)
target_link_libraries(own part)
target_link_libraries(tool part)
target_link_libraries(_native PRIVATE own)
install(TARGETS own DESTINATION mini)
install(TARGETS tool DESTINATION ${SKBUILD_SCRIPTS_DIR})
"""
    recipe(project, files, {"part": {"source": {"path": "part"}}}, depends=["part"], defines={"EXTRA": 0})
    project.kiln("install", "smoke", "--python", python)
    (site,) = python.parents[1].glob("lib/*/site-packages")
    assert len([each for each in site.glob("mini/libown*") if each.stat().st_size > 1000]) == 1
    assert output_of(python, "-c", f"import ctypes; print(ctypes.CDLL('{site}/mini/libown.so.1').answer())") == "7"
    assert not elf.stack_flags_at(next(site.glob("mini/_native*")))
    output_of(python.with_name("tool"))
    another = "add_library(own SHARED a.c)\nset_target_properties(own PROPERTIES SOVERSION 1)\ninstall(TARGETS own)"
    project.demo({"CMakeLists.txt": cmake(another), "a.c": ANSWER})
    project.kiln("install")
    other_first = (
        f"import ctypes; ctypes.CDLL({str(project.prefix() / 'lib/libown.so.1')!r}); import mini; print(mini.ask())"
    )
    assert output_of(python, "-c", other_first) == "7"


@pytest.mark.slow
def test_nvidias_library_is_torchs_where_the_environment_has_that(project, index, python):
    library = (
        "add_library(cudnn SHARED a.c)\nset_target_properties(cudnn PROPERTIES SOVERSION 9)\ninstall(TARGETS cudnn)"
    )
    write_tree(project.root / "cudnn", {"CMakeLists.txt": cmake(library), "a.c": ANSWER})
    recipe(project, by_setuptools("libraries=['cudnn']"), {"dnn": {"source": {"path": "cudnn"}}}, depends=["dnn"])
    project.kiln("install", "--python", python)
    assert output_of(python.with_name("mini-ask")) == "42"
    project.write({"cudnn/a.c": ANSWER.replace("41", "90")})
    project.kiln("install", "dnn-cpu")
    theirs = (project.prefix("dnn-cpu") / "lib/libcudnn.so.9").read_bytes()
    write_tree(next(python.parents[1].glob("lib/*/site-packages")), {"nvidia/cudnn/lib/libcudnn.so.9": theirs})
    assert output_of(python.with_name("mini-ask")) == "91"
