"""Kills, memory, deadlines, full disks and damaged caches."""

import json
import os
import random
import shutil
import subprocess
import time

import pytest
from client import DEMO, FIX, cmake, tarball, write_tree

from sourcekiln.commands import jobs
from sourcekiln.store.tree import list_folder

KILLS = int(os.environ.get("KILL_POINTS", "4"))
STAGES = ("fetch", "patch", "configure", "build", "install")


def with_cmake(lines):
    return DEMO | {"CMakeLists.txt": DEMO["CMakeLists.txt"] + lines + "\n"}


def run_until(project, stage, delay):
    """Kill an install some time after it has begun a stage. Returns how long each stage had taken."""
    command = [project.programs / "kiln", "install"]
    began = {}
    with subprocess.Popen(command, cwd=project.root, env=project.env, stderr=subprocess.PIPE, text=True) as running:
        for line in running.stderr:
            if (name := line.strip().removeprefix("demo-cpu: ")) in STAGES:
                began[name] = time.monotonic()
                if name == stage:
                    time.sleep(delay)
                    running.kill()
    times = [*began.values(), time.monotonic()]
    return {name: end - start for name, start, end in zip(began, times, times[1:], strict=False)}


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_after_a_kill_at_any_point_the_next_run_gives_the_same_files(project, server, sandbox):
    data = {f"data/{number}": str(number) for number in range(200)}
    source = server.publish(tarball(with_cmake("install(DIRECTORY data DESTINATION share)") | data))
    project.write({"fix.patch": FIX})
    project.demo(source=source, patches=["fix.patch"], top={"sandbox": sandbox})
    project.kiln("install", "--prefix", "earlier", "-D", "DEMO_WORD=earlier")

    def start_again():
        project.forget_downloads()
        for folder in (project.prefix(), project.home / "ccache"):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(project.root / "earlier", project.prefix())

    start_again()
    durations = run_until(project, None, 0)
    expected = list_folder(project.prefix())
    assert project.says() == "plain 42"
    chance = random.Random(sandbox)
    for number in range(KILLS // 2):
        start_again()
        stage = STAGES[-1 - number % len(STAGES)]
        run_until(project, stage, chance.uniform(0, durations[stage]))
        project.kiln("install")
        assert list_folder(project.prefix()) == expected, f"killed in {stage}"


@pytest.mark.slow
def test_a_compiler_killed_for_memory_is_given_fewer_jobs(project):
    killed_once = (
        """cd "$CCACHE_DIR"; test -e killed || { touch killed; exec gcc -wrapper sh,-c,'kill -9 $$' -c "$1"; }"""
    )
    step = "add_custom_target(greedy ALL sh ${CMAKE_SOURCE_DIR}/greedy.sh ${CMAKE_SOURCE_DIR}/main.c)"
    project.demo(with_cmake(step) | {"greedy.sh": killed_once})
    assert "going on with 2 job(s)" in project.kiln("build", "--jobs", "4").stderr
    project.kiln("clean")
    (project.home / "ccache/killed").unlink()
    assert "cause: the compiler ran out of memory" in project.kiln("build", "--jobs", "1", status=1).stderr


def test_jobs_follow_the_limit_of_any_cgroup_above(tmp_path, monkeypatch):
    (tmp_path / "outer/inner").mkdir(parents=True)
    for name, text in {
        "self": "0::/outer/inner",
        "outer/memory.max": "1500000000",
        "outer/inner/memory.max": "max",
    }.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(jobs, "_CGROUPS", tmp_path)
    monkeypatch.setattr(jobs, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert jobs.default_jobs(0.5) == 3
    write_tree(tmp_path, {"cpu/outer/cpu.cfs_quota_us": "100000", "cpu/outer/cpu.cfs_period_us": "50000"})
    assert jobs.default_jobs(0.5) == 2


@pytest.mark.slow
def test_a_deadline_stops_the_build_and_keeps_what_is_done(project):
    waits = "add_custom_target(slow ALL sleep 300)"
    project.demo(with_cmake(waits))
    project.kiln("configure")
    assert "stopped at the deadline of 2s" in project.kiln("build", "--deadline", "2s", status=1).stderr
    assert list(project.json("plan")["stale"]) == ["build", "install"]
    assert "such as 5h30m" in project.kiln("build", "--deadline", "soon", status=2).stderr


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_earlier_install_survives(project, namespaces):
    project.demo(with_cmake("install(FILES big DESTINATION share)") | {"big": "small"})
    project.write({"big": "x" * 3_000_000})
    script = """
        mkdir small && mount -t tmpfs -o size=2m none small && "$0" install --prefix small || exit
        cp big demo/big
        "$0" install --prefix small
        "$0" verify --prefix small --json && ls -A small"""
    kiln = project.programs / "kiln"
    done = project.run(shutil.which("unshare"), "--user", "--map-root-user", "--mount", "sh", "-c", script, kiln)
    assert "No space left on device" in done.stderr and "the disk is full" in done.stderr
    report, *left = done.stdout.splitlines()
    assert {check["status"] for check in json.loads(report)["checks"]} == {"passed"}
    assert left == ["bin", "lib", "share"]


@pytest.mark.slow
def test_damage_in_the_work_tree_is_noticed(project):
    project.demo()
    project.kiln("install", "uninstall")
    (work,) = project.home.glob("work/*/demo-cpu")
    (work / "stage/kiln/prefix/lib/libdemo.so").write_text("rot")
    assert "is damaged" in project.kiln("install").stderr and project.says() == "plain 41"
    (work / "stamps/configure.json").write_text("{rot")
    assert project.json("configure")["ran"] == ["configure"]


@pytest.mark.slow
def test_a_damaged_toolchain_is_installed_again(project):
    project.demo()
    (project.home / "toolchains").unlink()  # one of its own, since the shared one must stay whole
    project.kiln("fetch")
    (ninja,) = project.home.glob("toolchains/*/bin/ninja")
    ninja.write_text("rot")
    assert "the toolchain is damaged (bin/ninja)" in project.kiln("install").stderr
    assert project.says() == "plain 41"


@pytest.mark.slow
def test_licences_survive_a_moved_home_and_a_cleaning_that_keeps_the_toolchain(project):
    def licences():
        project.kiln("clean")
        shutil.rmtree(project.root / "install", ignore_errors=True)
        project.kiln("install", "--network", "mirrors")
        folder = project.prefix() / "share/kiln/licenses"
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    body = "add_executable(tool main.c)\ntarget_link_libraries(tool z)\ninstall(TARGETS tool)"
    source = "#include <zlib.h>\nint main(void) { return !zlibVersion(); }"
    project.demo({"CMakeLists.txt": cmake(body), "main.c": source}, packages=["zlib"])
    (project.home / "toolchains").unlink()
    at_first = licences()
    assert any(path.parts[0].startswith("libzlib-") for path in at_first)
    project.home = project.home.rename(project.home.with_name("moved"))
    project.env["KILN_HOME"] = str(project.home)
    assert licences() == at_first
    shutil.rmtree(project.home / "toolchains/unpacked")
    assert licences() == at_first


def test_clean_trims_to_a_limit_and_takes_the_compiler_cache_last(bare_project):
    sizes = {"work/0123456789ab/old-cpu": 3000, "store/archives": 3000, "ccache": 3000, "store/trees": 9000}
    for folder, size in sizes.items():
        (bare_project.home / folder).mkdir(parents=True)
        (bare_project.home / folder / "file").write_bytes(bytes(size))
    assert list(bare_project.json("clean", "--limit", "4kB")["freed"].values()) == [3000, 3000]
    assert [folder for folder in sizes if (bare_project.home / folder).exists()] == ["ccache", "store/trees"]
