"""The interpreter that bindings are compiled against, and cv2's type stubs on OpenCV's real source."""

import json
import os
import re
import runpy
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from client import CHECKOUT, write_tree
from conftest import SHARED

from sourcekiln import KilnError, UsageError, Variant, api
from sourcekiln.recipes import caffe, libgpuarray, opencv
from sourcekiln.sources.assemble import assemble
from sourcekiln.store.blobs import Store

VERSION = "{}.{}".format(*sys.version_info)
NOT_WRAPPED = re.compile(r"inl|private|details|trace|fast_math")
undefined_names = runpy.run_path(str(CHECKOUT / "scripts/check_stubs.py"))["undefined_names"]


class Environment:
    """A real, empty virtual environment."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python, self.site = folder / "bin/python", folder / f"lib/python{VERSION}/site-packages"

    def has_numpy(self, version):
        """As much of it as a plan asks for."""
        source = f"__version__ = '{version}'\ndef get_include(): return __path__[0] + '/include'\n"
        write_tree(self.site, {"numpy/__init__.py": source})

    def build(self, module, *, locked=False):
        recipe = module.recipe
        options = {name: option.default for name, option in recipe.options.items()}
        return recipe.build(
            Variant(recipe.version, recipe.backends[0], options, locked=locked, python=VERSION, interpreter=self.python)
        )


@pytest.fixture
def environment(tmp_path):
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        pytest.skip("this Python has no headers")
    return Environment(tmp_path / "environment")


@pytest.mark.parametrize(("module", "name"), [(opencv, "PYTHON3_EXECUTABLE"), (caffe, "PYTHON_EXECUTABLE")])
def test_the_machines_toolchain_compiles_against_the_users_python_and_its_numpy(environment, module, name):
    environment.has_numpy("2.1.3")
    new = environment.build(module)
    assert new.defines[name] == str(environment.python)
    environment.has_numpy("1.26.10")
    old = environment.build(module)
    assert {name for name in new.defines if new.defines[name] != old.defines[name]} == {"KILN_NUMPY_VERSION"}
    assert (new.wheel.requires[0], old.wheel.requires[0]) == ("numpy>=1.23", "numpy>=1.26,<2")


@pytest.mark.parametrize("module", [opencv, caffe, libgpuarray], ids=lambda module: module.recipe.name)
def test_a_python_without_numpy_is_refused_unless_the_lock_brings_one(environment, module):
    with pytest.raises(UsageError) as raised:
        environment.build(module)
    assert "lacks numpy" in raised.value.render() and f"{environment.python} -m pip install" in raised.value.render()
    assert environment.build(module, locked=True).wheel


def test_a_python_with_a_broken_numpy_or_no_headers_is_refused(environment):
    write_tree(environment.site, {"numpy/__init__.py": "raise ImportError('half removed')"})
    with pytest.raises(UsageError, match="cannot import NumPy: ImportError: half removed"):
        environment.build(opencv)
    environment.has_numpy("2.1.3")
    elsewhere = "import sysconfig; sysconfig.get_path = lambda name: '/nowhere'\n"
    write_tree(environment.site, {"no-headers.pth": elsewhere})
    with pytest.raises(UsageError) as raised:
        environment.build(opencv)
    assert "has no Python.h" in raised.value.render() and f"python{VERSION}-dev" in raised.value.render()


def test_the_check_of_stubs_finds_what_is_mentioned_and_not_defined(tmp_path):
    stubs = {
        "cv2/__init__.pyi": "import cv2.dnn\nclass Mat: ...\ndef read() -> _typing.Sequence[Mat]: ...\n",
        "cv2/typing/__init__.py": "import cv2\nMatLike = cv2.Mat\nDetector = cv2.Feature2D\n",
    }
    faults = ["_typing.Sequence in cv2", "cv2.Feature2D in cv2.typing", "cv2.dnn in cv2"]
    assert undefined_names(write_tree(tmp_path, stubs)) == faults


def generated_stubs(source, modules, output):
    headers = []
    for folder in (source / "modules" / module for module in modules):
        headers += [*folder.glob("include/opencv2/*.hpp"), *folder.glob("misc/python/shadow*.hpp")]
        headers += [*folder.glob(f"include/opencv2/{folder.name}/*.hpp"), *folder.glob("include/*/*/utils/*.hpp")]
    headers = [path for path in headers if not NOT_WRAPPED.search(path.name)]
    rules = (source / "cmake/OpenCVBindingsPreprocessorDefinitions.cmake").read_text()
    names = re.findall(r"ocv_add_definition\((\w+) ", rules)
    macros = dict.fromkeys([*names, "CV_VERSION_MAJOR"], 0)
    write_tree(
        output, {"config.json": json.dumps({"headers": [*map(str, headers)], "preprocessor_definitions": macros})}
    )
    generator = source / "modules/python/src2/gen2.py"
    command = [sys.executable, "-B", generator, "--config", output / "config.json", "--output_dir", output]
    warnings = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert (output / "cv2/py.typed").is_file(), warnings
    assert undefined_names(output) == []
    return "".join(path.read_text() for path in output.glob("cv2/**/__init__.py*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "minimal", "features"),
    [("4.14.0", [], "features2d"), ("5.1", ["flann", "geometry"], "features")],
)
def test_the_stubs_describe_the_modules_that_are_built(bare_project, monkeypatch, tmp_path, version, minimal, features):
    monkeypatch.setenv("KILN_HOME", str(bare_project.home))
    plan = api.plan("opencv-cpu", project=bare_project.root, network="off", version=version, python=sys.executable)
    store = Store(SHARED, tmp_path, os.environ.get("KILN_NETWORK", "all"))
    source = tmp_path / "source"
    try:
        assemble(store, plan.parts[:1], plan.pinned_patches, source)
    except KilnError as error:
        if not error.message.startswith("cannot get"):
            raise
        pytest.skip(f"OpenCV's source cannot be had here: {error.message}")

    minimal = ["core", "imgproc", "imgcodecs", *minimal]
    few = generated_stubs(source, minimal, tmp_path / "few")
    assert "def imread(" in few and "Feature2D" not in few and "calibrateCamera" not in few
    more = generated_stubs(source, [*minimal, features, "videoio"], tmp_path / "more")
    assert "FeatureDetector = cv2.Feature2D" in more and "def getBackends(" in more
