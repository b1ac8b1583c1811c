"""Ninja's progress and rules, for the build systems that write for it."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

import msgspec

from sourcekiln import files, process, report
from sourcekiln.commands.estimate import Estimate
from sourcekiln.commands.runner import Runner
from sourcekiln.model.recipe import BUILD
from sourcekiln.model.workspace import SCRATCH, Workspace

_PROGRESS = re.compile(r"\[(\d+)/(\d+)\] ")
_PRECOMPILED_BY_GCC = re.compile(rb"(cmake_pch\w*|\.p/\S+)\.h\w*\.gch")


class Step(msgspec.Struct, frozen=True):
    """A command as it runs in the build folder, with its first input and output."""

    command: str
    file: str
    output: str


def planned_steps(space: Workspace) -> list[Step]:
    """Asked of Ninja, since CMake's own export is a definition, and has only the compiles."""
    command = space.command([space.program("ninja"), "-t", "compdb", "-x"])
    steps = json.loads(process.output(command, cwd=space.real(BUILD), env=space.environment))
    return [Step(step["command"], step["file"], step["output"]) for step in steps if step["command"]]


def cache_variables(build: Path) -> dict[str, str]:
    """ccache compares preprocessed text, which lacks the macros that GCC keeps in a precompiled header.

    It would then hand out the header of another configuration. Its depend mode compares the files themselves.
    """
    precompiles = _PRECOMPILED_BY_GCC.search((build / "build.ninja").read_bytes())
    return {"CCACHE_DEPEND": "1", "CCACHE_NAMESPACE": "precompiled"} if precompiles else {}


def pending_steps(space: Workspace, build: PurePosixPath) -> list[str]:
    """Their descriptions. Given its own file, a dry run would stop at a check of whether to configure again."""
    rules = SCRATCH / "dry-run.ninja"
    files.write_atomically(space.real(rules), b"include build.ninja\n")
    command = space.command([space.program("ninja"), "-C", build, "-f", rules, "-n"])
    listed = process.capture(command, cwd=space.real(BUILD), env=space.environment).stdout
    space.real(rules).unlink()
    return [line for line in files.text_of(listed).splitlines() if _PROGRESS.match(line)]


def build(runner: Runner, folder: PurePosixPath, command: process.Arguments) -> None:
    space = runner.space
    pending, variables = pending_steps(space, folder), cache_variables(space.real(folder))
    run_with_progress(runner, command, variables, pending)


def run_with_progress(
    runner: Runner, command: process.Arguments, variables: Mapping[str, str], pending: Iterable[str] = ()
) -> None:
    done, total, last, estimate = 0, 0, time.monotonic(), Estimate(pending)
    with report.progress(runner.target, "step", lambda: estimate.seconds_for(total - done)) as advance:

        def watch(line: str) -> None:
            nonlocal done, total, last
            if step := _PROGRESS.match(line):
                estimate.finish(line, (now := time.monotonic()) - last)
                before, done, total, last = done, int(step[1]), int(step[2]), now
                advance(done - before, total)
            elif not total and " -c " in line:  # setuptools shows its commands, and does not count them
                advance(1, None)

        runner.run(command, variables, watch)


def compiler_flags(build: Path) -> Iterator[bytes]:
    with (build / "build.ninja").open("rb") as rules:
        yield from (line for line in rules if line.startswith((b"  FLAGS = ", b" ARGS = ")))


def planned_files(build: Path) -> list[str]:
    """Less the objects, which nothing includes."""
    outputs = re.findall(rb"^build ((?:[^:$]|\$.)*):", (build / "build.ninja").read_bytes(), re.MULTILINE)
    return sorted(files.text_of(output) for output in outputs if not output.endswith((b".o", b".obj")))
