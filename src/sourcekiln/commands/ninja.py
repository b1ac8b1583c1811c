"""Ninja's progress and rules, for the build systems that write for it."""

import json
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec

from sourcekiln import files, process, report
from sourcekiln.commands.estimate import Estimate
from sourcekiln.commands.runner import CommandFailed, Runner
from sourcekiln.model.recipe import BUILD
from sourcekiln.model.workspace import SCRATCH, Workspace

_PROGRESS = r"\[(\d+)/(\d+)\] "
_PRECOMPILED_BY_GCC = rb"(cmake_pch\w*|\.p/\S+)\.h\w*\.gch"
_HIDES_ITS_MACROS = rb"(?m)^  FLAGS = (?!.*( -dD|-emit-pch|-fpch-instantiate-templates)).*-x ?c(\+\+)?-header"
_WAITED_FOR = rb"(?m)^(build .*: CUSTOM_COMMAND .*\|\|)(.*)"
_LIBRARY = rb"(?<!\$) (?:\$.|[^\s$])+\.(?:a|so[.\d]*|dylib|lib|dll)(?!\S)"


class Step(msgspec.Struct, frozen=True):
    """A command as it runs in the build folder, with its first input and output."""

    command: str
    file: str
    output: str


class Rules(NamedTuple):
    """What a build's steps are, by their outputs."""

    plain: set[str]
    """The compiles and links, which make their output anew from the inputs that Ninja knows."""
    unlisted: set[str]
    """Those of them that do not list all their inputs."""


def planned_steps(space: Workspace, *, expanded: bool = True) -> list[Step]:
    """Asked of Ninja, since CMake's own export is a definition, and has only the compiles."""
    command = space.command([space.program("ninja"), "-t", "compdb", *(["-x"] if expanded else [])])
    steps = json.loads(process.output(command, cwd=space.real(BUILD), env=space.environment))
    return [Step(step["command"], step["file"], step["output"]) for step in steps if step["command"]]


def _answer(space: Workspace, build: PurePosixPath, *arguments: str) -> str:
    command = space.command([space.program("ninja"), "-C", build, "-t", *arguments])
    return files.text_of(process.capture(command, cwd=space.real(BUILD), env=space.environment).stdout)


def default_commands(space: Workspace) -> list[str]:
    """Those of a plain build, which leaves some targets out. Each stands after those that it needs."""
    return _answer(space, BUILD, "commands").splitlines()


def default_compiles(space: Workspace) -> list[Step]:
    wanted = set(default_commands(space))
    return [step for step in planned_steps(space) if step.output.endswith((".o", ".obj")) and step.command in wanted]


def _command_for(space: Workspace, rules: bytes, outputs: Iterable[str], jobs: int | None) -> process.Arguments:
    """A command line could not hold them all."""
    file, names = SCRATCH / "some.ninja", " ".join(re.sub(r"[$ :]", r"$\g<0>", each) for each in outputs)
    files.write_atomically(space.real(file), rules + files.bytes_of(f"\nbuild kiln-some: phony {names}\n"))
    return [space.program("ninja"), "-C", BUILD, "-f", file, *([f"-j{jobs}"] if jobs else []), "kiln-some"]


def _precompile(runner: Runner, build: PurePosixPath, jobs: int | None) -> dict[str, str]:
    """GCC's precompiled headers, first. Returns the variables with which ccache handles them rightly.

    ccache compares preprocessed text, which lacks the macros that GCC keeps in such a header. So it may store one only
    where it compares the files themselves, or sees the macros. And no two of these headers have the same bytes, so each
    gets a hash of what it was made from.
    """
    space = runner.space
    rules = space.real(build / "build.ninja").read_bytes()
    storing = {"CCACHE_SLOPPINESS": f"{space.environment.get('CCACHE_SLOPPINESS', '')},pch_defines"}
    if not (b".gch" in rules and re.search(_PRECOMPILED_BY_GCC, rules)):
        return storing if b"-header" in rules and not re.search(_HIDES_ITS_MACROS, rules) else {}
    if build != BUILD or b"-MMD" in rules:  # that lists only some of the files
        return {}
    namespace = space.environment.get("CCACHE_NAMESPACE", "") + "precompiled"
    by_files = storing | {"CCACHE_DEPEND": "1", "CCACHE_NAMESPACE": namespace}
    wanted = set(default_commands(space))
    headers = [step for step in planned_steps(space) if step.output.endswith(".gch") and step.command in wanted]
    run_with_progress(runner, _command_for(space, rules, (step.output for step in headers), jobs), by_files)
    for step in headers:
        read = re.findall(r"(?m)^    (.+)$", _answer(space, build, "deps", step.output))
        hashes = [files.sha256_of(space.on_this_machine(name)) for name in read]
        if hashes:  # or ccache takes the header's own bytes
            checksum = files.digest([step.command.replace(str(space.root), ""), hashes])
            space.on_this_machine(f"{step.output}.sum").write_text(checksum)
    return {"CCACHE_PCH_EXTSUM": "1"}


def pending_steps(space: Workspace, build: PurePosixPath, *, as_commands: bool = False) -> list[str]:
    """Their descriptions. Given its own file, a dry run would stop at a check of whether to configure again."""
    rules = SCRATCH / "dry-run.ninja"
    files.write_atomically(space.real(rules), b"include build.ninja\n")
    command = space.command([space.program("ninja"), "-C", build, "-f", rules, "-n", *(["-v"] if as_commands else [])])
    listed = process.capture(command, cwd=space.real(BUILD), env=space.environment).stdout
    space.real(rules).unlink()
    return [line[found.end() :] for line in files.text_of(listed).splitlines() if (found := re.match(_PROGRESS, line))]


def build(runner: Runner, folder: PurePosixPath, command: process.Arguments, jobs: int | None) -> None:
    variables = _precompile(runner, folder, jobs)
    run_with_progress(runner, command, variables, pending_steps(runner.space, folder))


def build_only(runner: Runner, outputs: Collection[str], jobs: int) -> None:
    """With what they need. A failure does not stop the others.

    CMake makes a project's own command wait for every library that its target links, which it seldom needs.
    """
    variables, rules = _precompile(runner, BUILD, jobs), runner.space.real(BUILD / "build.ninja").read_bytes()

    def run(rules: bytes) -> None:
        run_with_progress(runner, [*_command_for(runner.space, rules, outputs, jobs), "-k", "0"], variables)

    if (eager := re.sub(_WAITED_FOR, lambda edge: edge[1] + re.sub(_LIBRARY, b"", edge[2]), rules)) != rules:
        with suppress(CommandFailed):
            return run(eager)
    return run(rules)


def run_with_progress(
    runner: Runner, command: process.Arguments, variables: Mapping[str, str], pending: Iterable[str] = ()
) -> None:
    done, total, last, estimate = 0, 0, time.monotonic(), Estimate(pending)
    with report.progress(runner.target, "step", lambda: estimate.seconds_for(total - done)) as advance:

        def watch(line: str) -> None:
            nonlocal done, total, last
            if step := re.match(_PROGRESS, line):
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
