"""Another package adds a kind of device, and the engine has no word of it."""

import pytest
from client import DEMO, write_tree

TOY = """
import os
from sourcekiln import Check
from sourcekiln.accelerators.protocol import Device, Found

class Toy(Device):
    name = "Toy"
    variables = "TOY_CARD"

    def found_on(self, machine):
        card = machine.probe(lambda: os.environ.get("TOY_CARD"))
        return [Found(card, is_software=card == "abacus")] if card else []

    def cmake_defines(self):
        return {"DEMO_WORD": "toy kernel"}

    def check_configured(self, configured):
        if switches := configured.switches_off("FAST"):
            raise configured.without(self.name, "it would be slow", switches)

    def check_binaries(self, paths):
        has_code = any(b"toy kernel" in path.read_bytes() for path in paths)
        return Check("toy code", "passed" if has_code else "failed", "has some" if has_code else "has no toy code")
"""


@pytest.fixture
def toy(project, tmp_path):
    plugin = {
        "toy.py": TOY,
        "toy-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: toy\nVersion: 1\n",
        "toy-1.dist-info/entry_points.txt": "[sourcekiln.accelerators]\ntoy = toy:Toy\n",
    }
    project.env["PYTHONPATH"] = str(write_tree(tmp_path / "site", plugin))
    project.demo(DEMO, backends={"toy": {"defines": {"DEMO_FAST": True}}, "cpu": {}})
    return project


@pytest.mark.slow
def test_it_is_built_gated_checked_and_packed(toy):
    checks = toy.checks("install", "smoke", "demo-toy")
    assert [checks[name]["status"] for name in ("toy code", "bin/tool")] == ["passed", "not-run"]
    assert toy.checks("smoke", "demo-toy", "--require-device", status=1)["bin/tool"]["status"] == "failed"
    (package,) = toy.json("package", "demo-toy")["files"]
    checks = toy.checks("verify", "--prefix", package, "--require-device", TOY_CARD="abacus")
    assert checks["bin/tool"]["detail"] == "toy kernel 41 (on abacus, a software device)"

    assert "has no toy code" in toy.kiln("install", "demo-toy", "-D", "DEMO_WORD=plain", status=1).stderr
    toy.demo(DEMO, backends={"toy": {}})
    assert "without Toy: it would be slow, and DEMO_FAST is off" in toy.kiln("configure", "demo-toy", status=1).stderr


@pytest.mark.parametrize(("card", "target"), [("", "demo-cpu"), ("abacus", "demo-cpu"), ("T1000", "demo-toy")])
def test_auto_takes_it_unless_it_is_software(toy, card, target):
    assert toy.json("plan", "demo-auto", TOY_CARD=card)["target"] == target


def test_it_is_in_the_matrix_and_unknown_without_its_package(toy):
    assert [row["target"] for row in toy.json("matrix", "--backend", "toy")["include"]] == ["demo-toy"]
    assert "unknown backend 'toy'" in toy.kiln("plan", "demo-toy", status=2, PYTHONPATH="").stderr
