"""No task takes what is the user's."""

import shutil
import subprocess
import time

import pytest
from client import PROGRAMS, Repository, data_project, output_of, tarball


@pytest.mark.slow
def test_clean_leaves_what_was_in_kiln_home_before(bare_project, host_compiler):
    mine = [
        bare_project.home / name for name in ("git/thesis/one.tex", "toolchains/arm/README", "ccache/notes", "work/x/y")
    ]
    for file in mine:
        file.parent.mkdir(parents=True)
        file.write_text("mine")
    bare_project.recipes({"toolchain": "system", "sandbox": "off"}, a={"files": data_project("a")})
    bare_project.kiln("install")
    bare_project.kiln("clean", "--all")
    assert all(file.exists() for file in mine)
    assert not list(bare_project.home.rglob("CMakeCache.txt"))


@pytest.mark.slow
def test_clean_leaves_what_another_run_is_using(bare_project, host_compiler, tmp_path):
    waiting = ["sh", "-c", f"touch {tmp_path}/started; until [ -e {tmp_path}/go ]; do sleep 0.1; done"]
    bare_project.write({"a.tgz": tarball(data_project("a"))})
    table = {"source": {"url": "a.tgz"}, "before-configure": [waiting]}
    bare_project.recipes({"toolchain": "system", "sandbox": "off"}, a=table)
    with subprocess.Popen([PROGRAMS / "kiln", "install"], cwd=bare_project.root, env=bare_project.env) as build:
        try:
            while not (tmp_path / "started").exists() and build.poll() is None:
                time.sleep(0.05)
            (tmp_path / "other").mkdir()
            bare_project.kiln("clean", "--all", cwd=tmp_path / "other")
        finally:
            (tmp_path / "go").touch()
    assert build.returncode == 0
    assert (bare_project.prefix("a-cpu") / "share/a.txt").read_text() == "one"


@pytest.mark.slow
def test_clean_works_when_no_file_can_be_made(bare_project, host_compiler, namespaces, tmp_path):
    if not shutil.which("unshare"):
        pytest.skip("the machine has no unshare")
    bare_project.recipes({"toolchain": "system", "sandbox": "off"}, a={"files": data_project("a")})
    bare_project.home.mkdir()
    script = """\
set -e; mount -t tmpfs -o size=200m,nr_inodes=400 full "$KILN_HOME"; "$0" install
mkdir "$KILN_HOME/filler"; n=0; while touch "$KILN_HOME/filler/$n" 2>/dev/null; do n=$((n + 1)); done
"$0" clean --all; touch "$KILN_HOME/room" && echo there is room
"""
    said = output_of(
        "unshare", "-rm", "sh", "-c", script, PROGRAMS / "kiln", cwd=bare_project.root, env=bare_project.env
    )
    assert said.endswith("there is room")


def test_export_keeps_history_and_never_writes_into_what_it_removes(project):
    project.write({"a.tgz": tarball(data_project("a"))})
    project.recipes(a={"source": {"url": "a.tgz"}})
    project.kiln("edit")
    edit = project.root / "edits/a-cpu"
    (edit / "a.txt").write_text("a day of work")
    assert "fix.patch" in project.kiln("export", "--output", edit / "fix.patch", status=2).text
    assert (edit / "a.txt").read_text() == "a day of work"

    output_of("git", "init", "-q", edit)
    (edit / ".git/refs/stash").write_text("0" * 40)
    project.kiln("export", "--output", "fix.patch")
    assert "a day of work" in (project.root / "fix.patch").read_text()
    assert list(project.root.rglob("stash"))


def test_junit_is_written_through_a_link(project):
    project.recipes(a={"files": data_project("a")})
    (project.root / "link.xml").symlink_to("real.xml")
    project.kiln("install", "smoke", "--junit", "link.xml")
    assert (project.root / "link.xml").is_symlink()
    assert "<testsuite" in (project.root / "real.xml").read_text()


@pytest.mark.slow
def test_an_update_keeps_the_pins_of_a_python_recipe(project, tmp_path):
    upstream = Repository(tmp_path / "c", data_project("c"))
    build = f"lambda variant: Build(source=Git({str(upstream.folder)!r}, 'main'))"
    project.write({"c.py": f"from sourcekiln import *\nrecipe = Recipe(name='c', version='1', build={build})\n"})
    project.recipes({"recipe-files": ["c.py"]}, a={"files": data_project("a")})
    project.kiln("lock", "--check", status=1)
    project.kiln("lock")
    newest = upstream.commit({"c.txt": "two"})
    project.kiln("lock", "--update")
    assert newest in (project.root / "kiln.lock").read_text()


@pytest.mark.slow
def test_looking_changes_nothing_and_no_task_changes_the_next(project):
    project.demo()
    project.run("nox", "--install-only", "-s", "demo-cpu")
    assert not project.prefix().exists()
    project.kiln("install", "-D", "DEMO_WORD=first")
    project.kiln("env", "install")
    assert project.says() == "plain 41"
