"""What --python adds to libtorch. The real runs are in docs/support.md."""

import configparser
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from client import write_tree

from sourcekiln import Architectures, Cuda, KilnError, Variant
from sourcekiln.accelerators.cuda import Nvidia
from sourcekiln.checks.launching import Launcher
from sourcekiln.checks.suites import SuiteRun
from sourcekiln.model.lock import Package
from sourcekiln.model.machine import Machine
from sourcekiln.planning.resolve import resolve
from sourcekiln.planning.session import Session
from sourcekiln.recipes import libtorch
from sourcekiln.recipes.libtorch import python_package

SOURCE = """
    pyproject.toml torch/__init__.py torch/version.py torch/py.typed torch/_C/__init__.pyi torch/_C/__init__.pyi.in
    torch/nn/functional.pyi torch/_inductor/kernel/new.jinja torch/csrc/stub.c torch/extension.h torch/lib/libshm/a.cpp
    torch/CMakeLists.txt torchgen/gen.py functorch/__init__.py functorch/dim/__init__.py functorch/docs/conf.py
    tools/autograd/derivatives.yaml aten/src/ATen/native/tags.yaml test/test_nn.py test/test_other.py
"""
UPSTREAM_TESTS = """\
import os, unittest
class TestA(unittest.TestCase):
    def test_crash(self): os.abort()
    def test_good(self): print("no line break", end="")
    def test_part(self):
        with self.subTest(): self.assertEqual(1, 2)
    def test_skip(self): self.skipTest("no card")
    @unittest.expectedFailure
    def test_known(self): self.fail()
"""


def completed(folder, version, files):
    write_tree(folder / "src", dict.fromkeys(SOURCE.split(), "") | files)
    built = ("python/torch/_C.cpython-312.so", "python/functorch/functorch.so", "lib/libc10.so", "share/cmake/a.cmake")
    write_tree(folder / "prefix", dict.fromkeys(built, ""))
    variant = Variant(version, "cpu", {}, python="3.12")
    python_package.complete(
        ["sympy"], SimpleNamespace(source=folder / "src", prefix=folder / "prefix", variant=variant)
    )
    return folder / "prefix/python"


def test_the_package_has_its_data_and_none_of_the_build_files(tmp_path):
    site = completed(tmp_path, "2.6.0", {})
    found = {path.relative_to(site).as_posix() for path in site.glob("*/**/*") if path.is_file()}
    assert {name for name in found if not name.startswith(("torch/lib", "torch/share", "torch-2.6.0"))} == {
        *("torch/__init__.py", "torch/version.py", "torch/py.typed", "torch/_C/__init__.pyi"),
        *("torch/nn/functional.pyi", "torch/_inductor/kernel/new.jinja", "torch/_C.cpython-312.so", "torchgen/gen.py"),
        *("torchgen/packaged/autograd/derivatives.yaml", "torchgen/packaged/ATen/native/tags.yaml"),
        *("functorch/__init__.py", "functorch/dim/__init__.py", "functorch/_C.cpython-312.so"),
    }
    assert (site / "torch/lib/libc10.so").is_file() and (site / "torch/share/cmake/a.cmake").is_file()
    assert [path.name for path in (site.parent / python_package.TESTS).iterdir()] == ["test_nn.py"]


def test_a_newer_release_gets_the_entry_points_that_it_declares(tmp_path):
    declared = '[project.entry-points."torch.distributed.backends"]\nfake = "torch.fake:register"\n'
    points = configparser.ConfigParser()
    points.read(completed(tmp_path, "2.16.0", {"pyproject.toml": declared}) / "torch-2.16.0.dist-info/entry_points.txt")
    assert {*points["torch.distributed.backends"]} == {"gloo", "fake"} and "torchrun" in points["console_scripts"]


def test_a_package_without_its_stubs_is_refused(tmp_path):
    write_tree(tmp_path / "src", {"torch/nn/functional.pyi": ""})  # for None to remove
    with pytest.raises(KilnError, match=r"did not generate torch/nn/functional\.pyi"):
        completed(tmp_path, "2.6.0", {"torch/nn/functional.pyi": None})


def test_upstreams_tests_are_reported_one_by_one_and_a_crash_fails_alone(tmp_path):
    (suite,) = libtorch.recipe.build(Variant("2.6.0", "cpu", defaults(), python="3.11")).suites
    runner = Path(libtorch.__file__).with_name("smoke") / "upstream_tests.py"
    write_tree(tmp_path, {suite.command[0]: runner.read_text(), f"{python_package.TESTS}/test_nn.py": UPSTREAM_TESTS})
    run = SuiteRun(tmp_path, suite, Launcher(), {}, has_device=False, require_device=False, python=Path(sys.executable))
    checks = {check.name.removeprefix("test_nn/TestA.test_"): check for check in run.checks(None)}
    statuses = {"crash": "failed", "good": "passed", "known": "passed", "part": "failed", "skip": "not-run"}
    assert {name: check.status for name, check in checks.items()} == statuses
    assert "1 != 2" in checks["part"].detail and checks["skip"].detail == "no card"
    assert [check.name for check in run.checks("good")] == ["test_nn/TestA.test_good"]


def defaults():
    return {name: option.default for name, option in libtorch.recipe.options.items()}


@pytest.mark.parametrize("card", ["GTX 1080", "V100"])
def test_an_old_card_gets_a_toolkit_and_a_cudnn_that_have_it(bare_project, card):
    plan = bare_project.kiln(
        "plan", "libtorch-cudnn", "--cuda-arch", card, "--python", "3.11", "--network", "off"
    ).stdout
    assert "12.6, for" in plan and "cudnn 9.10" in plan and "NCCL: the distributed back end nccl" in plan


@pytest.mark.parametrize(
    ("capabilities", "version", "narrower"),
    [
        ((61, 86), "9.20.0.48", ["cudnn=9.10"]),
        ((70,), "9.10.2.21", []),
        ((75,), "9.20.0.48", []),
        ((61,), "8.9.7.29", []),
    ],
)
def test_a_cudnn_that_has_dropped_the_card_is_chosen_again(capabilities, version, narrower):
    chosen = [Package(f"conda-forge/linux-64/cudnn-{version}-h0_0.conda", "", ())]
    assert Nvidia("cudnn", Cuda("12.9", Architectures(capabilities))).in_place_of_unfit(chosen) == narrower


def test_a_dependent_gets_libtorchs_c_library_and_only_a_python_project_its_bindings(tmp_path):
    table = '[recipes.{}]\nsource = {{ path = "." }}\ndepends = ["libtorch"]\nbuild-system = "{}"\n'
    (tmp_path / "kiln.toml").write_text(table.format("app", "cmake") + table.format("ext", "python"))
    session = Session(tmp_path, {})
    for name, given, python in (("app", {}, None), ("ext", {"python": "3.13"}, "3.13")):
        wanted = resolve(session, session.target(f"{name}-cpu"), given, Machine("linux-64"))
        assert "sysroot_linux-64=2.34" in wanted.specs[0] and wanted.dependencies[0].variant.python == python
