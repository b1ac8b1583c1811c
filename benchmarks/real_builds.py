"""OpenCV: cold, beside plain CMake, and then from each cache. Each cold build has a KILN_HOME of its own."""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from unittest.mock import patch

from measuring import KILN, Cost, Figures, cost_of, run, work_tree

from sourcekiln.commands.profile import step_seconds
from sourcekiln.model.recipe import as_text
from sourcekiln.pipeline.compiling import place_prebuilt
from sourcekiln.pipeline.run import advance
from sourcekiln.pipeline.workspaces import workspace_of
from sourcekiln.planning.planner import make_plan
from sourcekiln.planning.session import Session

_TUNING = ("OPENCV_CMAKE_HOOKS_DIR", "CMAKE_PROJECT_INCLUDE")
_JOBS = len(os.sched_getaffinity(0))


def _kiln(project: Path, home: Path, *arguments: str | Path) -> str:
    project.mkdir(exist_ok=True)
    said = run(KILN, *arguments, cwd=project, env=os.environ | {"KILN_HOME": str(home)})
    print(*(line for line in said.splitlines() if "%" not in line or "done" in line), sep="\n", file=sys.stderr)
    return said


def _cold_build(folder: Path, *arguments: str) -> Cost:
    """The downloads and the toolchain are at hand, and nothing else."""
    folder.mkdir()
    kiln = partial(_kiln, folder / "project", folder / "home")
    kiln("fetch", *arguments)
    return cost_of(partial(kiln, "install", *arguments))


def _plain_build(project: Path, home: Path, target: str) -> tuple[Cost, Path]:
    """The same source, compiler and definitions, with no sandbox, ccache or tuning. Unpacking is not counted."""
    project.mkdir()
    with patch.dict(os.environ, KILN_HOME=str(home)):
        session = Session(project, {"sandbox": "off"})
        plan = make_plan(session, session.registry.target(target), session.given)
        advance(session, plan, "patch")
        space = workspace_of(session, plan)
        place_prebuilt(session.store, plan, space)
    ours = re.compile("CCACHE_.*|.*_LAUNCHER|CFLAGS|CXXFLAGS|GLIBC_TUNABLES")
    environment = {name: value for name, value in space.environment.items() if not ours.fullmatch(name)}
    defines = [f"-D{name}={space.seen(as_text(value))}" for name, value in plan.defines.items() if name not in _TUNING]
    assert space.toolchain
    cmake = partial(run, space.toolchain / "bin/cmake", cwd=plan.work, env=environment)

    def build() -> None:
        cmake("-G", "Ninja", "-S", "src", "-B", "build", "-DCMAKE_IGNORE_PREFIX_PATH=/;/usr", *defines)
        cmake("--build", "build", "--parallel", str(_JOBS))
        cmake("--install", "build", "--prefix", project / "plain")

    return cost_of(build), plan.work / "build/.ninja_log"


def _profile(log: Path) -> Figures:
    lines = log.read_text().splitlines()
    steps = step_seconds(lines)
    total, wall = sum(steps.values()), max(int(line.split()[1]) for line in lines[1:]) / 1000
    groups = {
        "SIMD dispatch": r"\.(sse|avx|fp16)",
        "CUDA files": r"\.cu\.o$",
        "bundled codecs": "^3rdparty/",
        "links": r"\.(so[.\d]*|a)$",
    }
    shares = {name: sum(time for step, time in steps.items() if re.search(mark, step)) for name, mark in groups.items()}
    shares["cores left idle"] = wall * _JOBS - total
    return {f"share of the plain compile: {name}": f"{seconds / total:.1%}" for name, seconds in shares.items()}


def _against(cost: Cost, plain: Cost) -> str:
    return f"{cost.wall:.0f} s, {cost.cpu:.0f} s of CPU, {cost.cpu / plain.cpu:.3f} times plain's"


def _middle(costs: Iterable[Cost]) -> Cost:
    by_time = sorted(costs)
    return by_time[len(by_time) // 2]


def opencv_build(folder: Path) -> Figures:
    target, home, cache = "opencv-cpu", folder / "cold/home", folder / "binary-cache"
    cold = _cold_build(folder / "cold", target)
    plain, ninja_log = _plain_build(folder / "plain", home, target)
    clang = _cold_build(folder / "clang", target, "--compiler", "clang=19")
    warm = _middle(
        cost_of(partial(_kiln, folder / name, home, "install", target)) for name in ("second", "third", "fourth")
    )
    recompiled = cost_of(partial(_kiln, folder / "fifth", home, "build", target))
    _kiln(folder / "cold/project", home, "smoke", target, "--binary-cache", cache)
    hit = _middle(
        cost_of(partial(_kiln, folder / name, folder / f"{name}-home", "install", target, "--binary-cache", cache))
        for name in ("one", "two", "three")
    )
    hits = re.search(r"\d+ of \d+ compiles from the cache", recompiled.said)
    return {
        "plain CMake and Ninja": _against(plain, plain),
        "cold": _against(cold, plain),
        "cold, with Clang": _against(clang, plain),
        "second checkout": f"{warm.wall:.1f} s, {cold.wall / warm.wall:.1f} times faster",
        "compiler cache alone": f"{recompiled.wall:.1f} s, {hits and hits[0]}",
        "binary cache, empty KILN_HOME": f"{hit.wall:.1f} s, {cold.wall / hit.wall:.0f} times faster",
        **_profile(ninja_log),
    }


def opencv_cuda_build(folder: Path) -> Figures:
    target, home = "opencv-cuda", folder / "cold/home"
    cold = _cold_build(folder / "cold", target)
    plain, ninja_log = _plain_build(folder / "plain", home, target)
    costs = {"plain CMake and Ninja": _against(plain, plain), "cold": _against(cold, plain)}
    return costs | _profile(ninja_log)


def _in_shards(folder: Path, project: Path, count: int, *arguments: str) -> Figures:
    """In turn. Each has an empty compiler cache and a folder of its own, as on machines that never meet."""
    home, target = folder / "home", arguments[0]
    kiln = partial(_kiln, project, home)

    def afresh(*words: str | Path) -> Cost:
        for used in (home / "ccache", home / "work", project / "install"):
            shutil.rmtree(used, ignore_errors=True)
        return cost_of(partial(kiln, *words, *arguments))

    def installed() -> object:
        return {
            file.name: json.loads(file.read_bytes())["files"]
            for file in project.glob(f"install/{target}/share/kiln/*.json")
        }

    kiln("fetch", *arguments)
    cold, expected, shards = afresh("install"), installed(), []
    for number in range(1, count + 1):
        shards.append(afresh("build", f"--shard={number}/{count}", "--remote-ccache", folder / str(number)).wall)
        shutil.copytree(folder / str(number), folder / "shares", dirs_exist_ok=True)
    last = afresh("install", "--remote-ccache", folder / "shares")
    hits = re.findall(r"\d+ of \d+ compiles from the cache", last.said)
    return {
        "cold": f"{cold.wall:.0f} s",
        "each shard": ", ".join(f"{each:.0f} s" for each in shards),
        "the last build": f"{last.wall:.0f} s, {hits[-1]}",
        "the slowest shard and the last build, against cold": f"{(max(shards) + last.wall) / cold.wall:.2f}",
        "the same bytes": str(bool(expected) and installed() == expected),
    }


def opencv_cuda_shards(folder: Path) -> Figures:
    return _in_shards(folder, folder / "project", 4, "opencv-cuda", "--cuda-arch", "7.5+PTX")


def extension_shards(folder: Path) -> Figures:
    _kiln(folder / "project", folder / "home", "add", "pypi:torch-scatter==2.1.2")
    return _in_shards(folder, folder / "project", 3, "torch-scatter-cpu", "--torch", "2.13.0")


def opencv_edit(folder: Path) -> Figures:
    """With the usual KILN_HOME, since the first build is not timed."""
    kiln = partial(run, KILN, cwd=folder)
    kiln("edit", "opencv-cpu")
    kiln("install", "opencv-cpu")
    source = folder / "edits/opencv-cpu/modules/imgproc/src/thresh.cpp"
    log = work_tree(folder, "opencv-cpu") / "build/.ninja_log"
    figures = {}
    for task in ("build", "install"):
        rounds = []
        for _ in range(5):
            source.write_text(source.read_text() + f"\nlong stamp_{time.time_ns()};\n")
            wall = cost_of(partial(kiln, task, "opencv-cpu")).wall
            steps = step_seconds(log.read_text().splitlines())
            own = sum(
                seconds for name, seconds in steps.items() if re.search(r"thresh\.cpp\.o$|imgproc\.so\.\d+\.", name)
            )
            rounds.append((wall / own, wall, own))
        figures[task] = "{1:.1f} s, {0:.2f} times the {2:.1f} s of its compile and link".format(*sorted(rounds)[2])
    kiln("clean")
    return figures
