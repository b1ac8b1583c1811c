"""What a release offered and wrote still works."""

import inspect
import json
import pkgutil
import shutil
from pathlib import Path

import pytest
from client import output_of

from sourcekiln.frontend.arguments import SWITCHES
from sourcekiln.model.options import Options
from sourcekiln.settings import schema
from sourcekiln.tasks.table import TASKS

RELEASED = Path(__file__).with_name("released")
# What each one's program says, a dependency of it, and how many files it has: with the stack, and alone.
EXPECTED = {"90e44fe": ("hello world !", "words-cpu", 4, 3), "4f589b1": ("hello debian !", "fixed-cpu", 4, 2)}


@pytest.fixture(params=sorted(path.name for path in RELEASED.iterdir() if path.is_dir()))
def release(request):
    return RELEASED / request.param


@pytest.fixture
def interface():
    return json.loads((RELEASED / "90e44fe/interface.json").read_text())


@pytest.fixture
def stored(release, project):
    shutil.copytree(release / "project", project.root, dirs_exist_ok=True)
    return project


def test_its_names_take_the_same_arguments(interface):
    for name, shape in interface["names"].items():
        found = pkgutil.resolve_name(name)
        has = {*dir(found), *getattr(found, "__annotations__", ())}
        assert set(shape.get("attributes", ())) <= has, name
        if shape.get("positional") or shape.get("keywords"):
            parameters = inspect.signature(found).parameters
            assert list(parameters)[: len(shape["positional"])] == shape["positional"], name
            assert set(shape.get("keywords", ())) <= set(parameters), name


def test_its_tasks_flags_and_settings_remain(interface, bare_project):
    for task, flags in interface["tasks"].items():
        assert {flag.replace("-", "_") for flag in flags} <= set(TASKS[task].flags)
    for flag, shape in interface["flags"].items():
        assert (bool(SWITCHES[flag].value), SWITCHES[flag].short) == (shape["takes_value"], shape["short"])
    assert set(interface["keywords"]) <= set(Options.__annotations__)
    for table, keys in interface["settings"].items():
        assert set(keys) <= set(getattr(schema, table).__struct_encode_fields__)
    unset = {name: "" for name in interface["variables"] if name != "KILN_HOME"}
    assert bare_project.kiln("targets", **unset).stderr == ""


def test_its_project_builds_from_its_lock_and_vendor_over_its_install(stored, release):
    stored.kiln("lock", "--check", "--network", "off")
    stored.kiln("install", "--network", "off", "-D", "MARK=!!")
    assert output_of(stored.prefix("greeter-cpu") / "bin/greet") == EXPECTED[release.name][0] + "!"
    assert not list(stored.prefix("greeter-cpu").rglob("*.kiln-saved"))
    assert (stored.root / "kiln.lock").read_bytes() == (release / "project/kiln.lock").read_bytes()


def test_its_install_is_moved_checked_reproduced_and_removed(stored, release):
    greeting, _, in_the_stack, own = EXPECTED[release.name]
    stored.kiln("relocate", "--prefix", stored.prefix("greeter-cpu"))
    assert stored.checks("smoke")["bin/greet"]["detail"] == greeting
    assert stored.json("reproduce", "--network", "off") | {"task": ""} == {
        "task": "",
        "target": "greeter-cpu",
        "files": in_the_stack,
        "different": {},
    }
    assert stored.json("uninstall")["removed"] == own


def test_its_package_and_cache_entry_open_whole(stored, release):
    greeting, dependency, *_ = EXPECTED[release.name]
    (package,) = stored.root.glob("dist/*")
    (entry,) = stored.root.glob(f"cache/{dependency}/*")
    assert stored.checks("verify", "--prefix", package)["bin/greet"]["detail"] == greeting
    assert stored.checks("verify", "--prefix", entry)["files"]["status"] == "passed"
