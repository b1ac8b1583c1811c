"""What is stale and what is not; the feature gate; isolation; interrupts."""

import os
import pty
import re
import signal
import subprocess
import termios
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from client import DEMO, FIX, cmake, tarball

GATED = {"backends": {"cpu": {"expect": [{"file": "config.h", "contains": "#define HAVE_FAST"}]}}}


def with_cmake(lines):
    return DEMO | {"CMakeLists.txt": DEMO["CMakeLists.txt"] + lines + "\n"}


def test_plan_says_which_stage_is_stale_and_why(project):
    project.demo()
    project.kiln("install")
    assert project.json("plan")["stale"] == {}
    stale = project.json("plan", "-D", "DEMO_FAST=ON")["stale"]
    assert list(stale) == ["configure", "build", "install"]
    assert stale["configure"] == ["define DEMO_FAST: (none) -> ON"]


def test_a_dropped_feature_fails_at_configure_though_the_cache_has_it(project):
    dropped = DEMO["CMakeLists.txt"].replace("set(HAVE_FAST ${DEMO_FAST})", 'message(WARNING "falling back")')
    project.demo(DEMO | {"CMakeLists.txt": dropped}, defines={"DEMO_FAST": True}, **GATED)
    for _ in range(2):
        text = project.kiln("install", status=1).stderr
        assert "config.h lacks '#define HAVE_FAST'" in text and "demo-cpu: build" not in text


@pytest.mark.slow
def test_a_removed_definition_does_not_live_on_in_the_cache(project):
    project.demo()
    project.kiln("install", "-D", "DEMO_WORD=special")
    assert "define DEMO_WORD: special -> (none)" in project.kiln("install").stderr
    assert project.says() == "plain 41"


def test_a_definition_that_cmake_never_read_is_an_error(project):
    project.demo()
    assert "did you mean DEMO_FAST" in project.kiln("configure", "-D", "DEMO_FSAT=ON", status=2).stderr


def test_a_new_configuration_gets_a_source_tree_that_no_build_wrote_into(project):
    leaves_a_mark = 'if(EXISTS ${CMAKE_SOURCE_DIR}/mark)\nmessage(FATAL_ERROR "stale")\nendif()\nfile(TOUCH mark)'
    project.demo(with_cmake(leaves_a_mark))
    project.kiln("configure")
    assert project.json("configure", "-D", "DEMO_FAST=ON")["ran"] == ["configure"]
    assert not (project.root / "demo/mark").exists()


@pytest.mark.slow
def test_an_edit_in_a_source_folder_compiles_only_that_file(project):
    project.demo()
    project.kiln("install")
    project.write({"demo/demo.c": DEMO["demo.c"].replace("41", "7")})
    done = project.kiln("install")
    assert "0 of 1 compiles" in done.stderr
    assert project.says() == "plain 7"


def test_a_project_can_be_its_own_source(project):
    project.write(DEMO)
    project.demo(source={"path": "."})
    project.kiln("install")
    assert project.json("install")["ran"] == []


@pytest.mark.slow
def test_another_checkout_compiles_nothing_and_gets_the_same_bytes(project, tmp_path, namespaces):
    project.demo()
    project.kiln("install")
    first = (project.prefix() / "share/kiln/demo.json").read_bytes()
    project.kiln("clean")  # or the finished install would be taken as it is
    project.root = project.root.rename(tmp_path / "elsewhere")
    assert "2 of 2 compiles from the cache" in project.kiln("install", "--prefix", "again").stderr
    assert (project.root / "again/share/kiln/demo.json").read_bytes() == first


def test_a_project_for_an_old_cmake_builds(project):
    project.demo(DEMO | {"CMakeLists.txt": DEMO["CMakeLists.txt"].replace("3.16", "2.8.7")})
    assert "configure" in project.json("configure")["ran"]


def test_runs_at_once_share_the_work(project, server):
    project.demo(source=server.publish(tarball(DEMO)))
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda _: project.json("install")["ran"], range(3)))
    assert sum("build" in ran for ran in results) == 1
    assert project.says() == "plain 41"


@pytest.mark.slow
def test_an_interrupt_leaves_no_process_and_the_build_goes_on(project):
    waits_once = (
        'add_custom_target(slow ALL sh -c "cd $ENV{CCACHE_DIR}; test -e begun || (touch begun; sleep 300)" VERBATIM)'
    )
    project.demo(with_cmake(waits_once))
    command = [project.programs / "kiln", "install"]
    with subprocess.Popen(command, cwd=project.root, env=project.env, stderr=subprocess.PIPE, text=True) as running:
        while not (project.home / "ccache/begun").exists():
            assert running.poll() is None, running.stderr.read()
            time.sleep(0.05)
        children = psutil.Process(running.pid).children(recursive=True)
        running.send_signal(signal.SIGTERM)
        assert running.wait() == 130
    _, alive = psutil.wait_procs(children, timeout=5)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    assert project.json("install")["ran"] == ["configure", "build", "install"]


def test_smoke_says_when_a_patch_has_changed_and_rebuilds_nothing(project):
    project.write({"fix.patch": FIX})
    project.demo(patches=["fix.patch"])
    project.kiln("install", "--prefix", "custom")
    project.write({"fix.patch": FIX.replace("42", "43")})
    done = project.kiln("smoke")
    assert "settings have changed" in done.stderr and "patch 1" in done.stderr
    assert "plain 42" in done.stdout and not project.prefix().exists()


def test_shell_enters_the_build_environment(project):
    project.demo()
    assert "(conda-forge gcc 13.4" in project.kiln("shell", given="$CC --version").stdout


@pytest.mark.slow
def test_clean_removes_only_what_is_ours(bare_project, server, host_compiler):
    bare_project.demo(source=server.publish(tarball(DEMO)), top={"toolchain": "system", "sandbox": "off"})
    bare_project.kiln("install")
    (bare_project.home / "work/notes.txt").write_text("mine")
    assert sum(bare_project.json("clean")["freed"].values()) > 0
    assert list(bare_project.home.glob("work/*/*")) == [] and (bare_project.home / "store/archives").exists()
    bare_project.kiln("clean", "--all")
    assert not (bare_project.home / "store/archives").exists() and (bare_project.home / "work/notes.txt").exists()
    assert bare_project.json("install")["ran"] == []


@pytest.mark.slow
def test_a_cmake_error_is_quoted(project):
    project.demo({"CMakeLists.txt": cmake("find_package(Nowhere REQUIRED)", "NONE")})
    error = project.kiln("build", status=1).stderr
    assert f"CMake Error at {project.root}/demo/CMakeLists.txt:3 (find_package)" in error


@pytest.mark.slow
def test_a_terminal_gets_a_bar_with_an_eta(project):
    project.demo(with_cmake("foreach(n RANGE 11)\nadd_custom_target(slow${n} ALL sleep 0.3)\nendforeach()"))
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [project.programs / "kiln", "build", "--jobs", "2"]
    subprocess.run(command, cwd=project.root, env=project.env, stderr=theirs, check=True)
    assert re.search(r"demo-cpu: +\d+%\|.*\| \d+/16 \[\d\d:\d\d, about \d+ s left", os.read(ours, 65536).decode())
