"""What a release wrote still opens."""

import shutil

import pytest
from client import CHECKOUT, output_of

RELEASED = CHECKOUT / "tests/released"
# What each one's program says, a dependency of it, and how many files it has: with the stack, and alone.
EXPECTED = {"90e44fe": ("hello world !", "words-cpu", 4, 3), "4f589b1": ("hello debian !", "fixed-cpu", 4, 2)}


@pytest.fixture(params=sorted(path.name for path in RELEASED.iterdir() if path.is_dir()))
def release(request):
    return RELEASED / request.param


@pytest.fixture
def stored(release, project):
    shutil.copytree(release / "project", project.root, dirs_exist_ok=True)
    return project


def test_its_project_builds_from_its_lock_and_vendor_over_its_install(stored, release):
    stored.kiln("lock", "--check", "--network", "off")
    stored.kiln("install", "--network", "off", "-D", "MARK=!!")
    assert output_of(stored.prefix("greeter-cpu") / "bin/greet") == EXPECTED[release.name][0] + "!"
    assert not list(stored.prefix("greeter-cpu").rglob("*.kiln-saved"))
    assert (stored.root / "kiln.lock").read_bytes() == (release / "project/kiln.lock").read_bytes()


@pytest.mark.slow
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
