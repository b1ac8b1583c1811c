"""What a failure shows, and advice that works as it is typed."""

import re
from pathlib import Path

import pytest
from client import DEMO, data_project

RECIPES = """
from sourcekiln import *
def build(variant):
    if variant.version != "2.0":
        raise UsageError("that is too old", "pass --version 2.0")
    return Build(source=[Part("old", [Folder("app")])], gigabytes_of_disk=1e6)
recipe = Recipe(name="old", version="1.0", build=build)
"""


@pytest.mark.slow
def test_a_failed_check_shows_its_first_error_and_names_the_rest(project):
    program = 'int puts(const char *);\nint main(void) { puts("start"); puts("==1==ERROR: AddressSanitizer: overflow");'
    project.demo({**DEMO, "main.c": program + 'for (int i = 0; i < 40; i++) puts("legend"); return 1; }'})
    said = project.kiln("install", "smoke", status=1).stdout
    log = Path(re.search(r"all its output is in (.*)", said)[1])
    assert "AddressSanitizer: overflow" in said and len(log.read_text().splitlines()) == 42
    log.unlink()


def test_advice_for_a_dependency_is_a_setting_and_its_disk_counts(project):
    project.write({"old.py": RECIPES})
    project.recipes({"recipe-files": ["old.py"]}, app={"files": data_project("app"), "depends": ["old"]})
    assert "pass --version 2.0" in project.kiln("plan", "old-cpu", status=2).stderr
    setting, table = re.search(r"write (.*) under (\S+) in", project.kiln("plan", status=2).stderr).groups()
    project.write({"kiln.toml": f"{(project.root / 'kiln.toml').read_text()}\n{table}\n{setting}\n"})
    assert "cannot be built here: disk" in project.kiln("doctor", status=1).stderr


@pytest.mark.slow
def test_a_note_ends_once_there_is_nothing_to_build(project):
    project.recipes(app={"files": data_project("app"), "backends": {"cuda": {"device-code": False}}})
    said = ["no NVIDIA card" in project.kiln(task, "app-cuda").stderr for task in ("install", "install", "plan")]
    assert said == [True, False, True]


@pytest.mark.slow
def test_a_missing_file_in_one_member_is_no_interruption(project, server):
    absent = {"url": f"{server.url}/absent.tar.gz", "sha256": "ab" * 32}
    project.recipes(
        a={"source": absent},
        b={"files": data_project("b", "execute_process(COMMAND sleep 30)")},
        app={"files": data_project("app"), "depends": ["a", "b"]},
    )
    assert "404" in project.kiln("install", "--jobs", "2", "--network", "all", status=1).stderr


def test_a_library_of_cudas_is_named_by_its_package(bare_project):
    log = 'CMake Error at a.txt:5 (x):\n  Target "a" links to:\n\n    CUDA::cublas\n\n  but the target was not found.\n'
    bare_project.write({"log": log})
    assert 'packages = ["libcublas-dev"]' in bare_project.kiln("explain", "log").text
