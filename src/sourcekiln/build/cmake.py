"""Configure, compile and install one CMake project."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from sourcekiln import report
from sourcekiln.build.runner import Runner
from sourcekiln.model.recipe import ROOT, Value
from sourcekiln.model.workspace import STAGE

_PROGRESS = re.compile(r"\[(\d+)/(\d+)\] ")
_PRECOMPILED_BY_GCC = re.compile(rb"cmake_pch\w*\.h\w*\.gch")
_UNUSED_HEADING = "Manually-specified variables were not used by the project"


def cmake_text(value: Value) -> str | PurePosixPath:
    if isinstance(value, bool):
        return "ON" if value else "OFF"
    return str(value) if isinstance(value, int) else value


def configure(runner: Runner, source: PurePosixPath, build: PurePosixPath, defines: Mapping[str, Value]) -> list[str]:
    """Returns the definitions that the project never read."""
    space = runner.space
    flags = [f"-D{name}={space.seen(cmake_text(value))}" for name, value in {**space.defines, **defines}.items()]
    tail: list[str] = []

    def watch(line: str) -> None:
        if tail or _UNUSED_HEADING in line:
            tail.append(line)

    # CMake's probes take the launcher only from the environment, and each has a folder with a random name.
    probing = {name: value for name, value in space.defines.items() if name.endswith("_COMPILER_LAUNCHER")}
    probing["CCACHE_BASEDIR"] = space.seen(ROOT)
    runner.run([space.cmake, "-S", source, "-B", build, "-G", "Ninja", *flags], probing, watch)
    return [line.strip() for line in tail[1:] if line.startswith("    ")]


def cached_names(build: Path) -> list[str]:
    cache = (build / "CMakeCache.txt").read_text(encoding="utf-8", errors="replace")
    return re.findall(r"^([\w.-]+):(?:BOOL|STRING|PATH|FILEPATH)=", cache, re.MULTILINE)


def _cache_variables(build: Path) -> dict[str, str]:
    """ccache compares preprocessed text, which lacks the macros that GCC keeps in a precompiled header.

    It would then hand out the header of another configuration. Its depend mode compares the files themselves.
    """
    precompiles = _PRECOMPILED_BY_GCC.search((build / "build.ninja").read_bytes())
    return {"CCACHE_DEPEND": "1", "CCACHE_NAMESPACE": "precompiled"} if precompiles else {}


def compile_all(runner: Runner, build: PurePosixPath, jobs: int) -> None:
    done = 0
    with report.progress(runner.target, "step") as advance:

        def watch(line: str) -> None:
            nonlocal done
            if step := _PROGRESS.match(line):
                advance(int(step[1]) - done, int(step[2]))
                done = int(step[1])

        variables = _cache_variables(runner.space.real(build))
        runner.run([runner.space.cmake, "--build", build, "--parallel", str(jobs)], variables, watch)


def install(runner: Runner, build: PurePosixPath) -> None:
    """Into the stage folder."""
    runner.run([runner.space.cmake, "--install", build], {"DESTDIR": runner.space.seen(STAGE)})
