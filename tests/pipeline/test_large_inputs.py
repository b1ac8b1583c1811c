"""Everything ends, and says why."""

import os
import shlex
import sys

import pytest
from client import PROGRAMS, data_project, output_of

from sourcekiln import KilnError, api
from sourcekiln.planning import planner


def test_each_member_of_a_stack_is_planned_once(project, monkeypatch):
    monkeypatch.setenv("KILN_HOME", str(project.home))
    names = [f"r{number}" for number in range(12)]
    project.recipes(**{name: {"files": data_project(name), "depends": names[:at]} for at, name in enumerate(names)})
    planned, real = [], planner.with_inputs
    monkeypatch.setattr(
        planner, "with_inputs", lambda session, plan: planned.append(plan.target) or real(session, plan)
    )
    assert len(api.plan(project=project.root).stack()) == len(planned) == len(names)


def test_a_patch_with_many_hunks_applies(project):
    lines = range(0, 100_000, 20)
    hunks = (f"@@ -{n + 1},3 +{n + 1},3 @@\n line {n}\n-line {n + 1}\n+LINE {n + 1}\n line {n + 2}\n" for n in lines)
    project.write({"many.patch": "--- a/long\n+++ b/long\n" + "".join(hunks)})
    files = data_project("a") | {"long": "".join(f"line {n}\n" for n in range(100_000))}
    project.recipes(a={"files": files, "patches": ["many.patch"]})
    assert (project.source() / "long").read_text().count("LINE") == len(lines)


@pytest.mark.slow
def test_a_smoke_programs_output_is_not_held_in_memory(project):
    talking = '#!/bin/sh\nyes "a line of what a talkative program says" | head -c 100000000\n'
    project.demo(data_project("a", "install(PROGRAMS talk TYPE BIN)") | {"talk": talking}, smoke=["bin/talk"])
    project.kiln("install")
    measuring = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    kilobytes = output_of(
        sys.executable, "-c", measuring, PROGRAMS / "kiln", "smoke", cwd=project.root, env=project.env
    )
    assert int(kilobytes) < 100_000


def test_ordinary_mistakes_get_an_error_that_names_them(project):
    project.recipes(a={"files": data_project("a", "install(DIRECTORY data TYPE DATA)") | {"data/x": ""}})
    assert "nobodyhere" in project.kiln("install", "--prefix", "~nobodyhere/x", status=2).text
    project.write({os.fsdecode(b"a/data/caf\xe9.txt"): ""})
    assert "caf" in project.kiln("install", status=1).text


@pytest.mark.slow
def test_the_api_has_the_deadline(project, monkeypatch):
    monkeypatch.setenv("KILN_HOME", str(project.home))
    project.recipes(a={"files": data_project("a"), "before-configure": [shlex.split("sleep 500")]})
    with pytest.raises(KilnError, match="deadline"):
        api.install(project=project.root, deadline="2s")
