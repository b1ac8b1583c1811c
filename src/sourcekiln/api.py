"""The stages as plain functions, for people who write their own tasks.

Each takes a target (by default the project's), the folder to find the project from (by default the
current one), and the options of the command line as keywords. Each raises KilnError.
"""

from pathlib import Path
from typing import NamedTuple, Unpack

from sourcekiln.model.check import Check
from sourcekiln.model.options import Options
from sourcekiln.model.plan import Plan
from sourcekiln.pipeline import proving
from sourcekiln.pipeline.run import Goal
from sourcekiln.planning.session import Session
from sourcekiln.tasks import installed
from sourcekiln.tasks.call import Call
from sourcekiln.tasks.stages import advance

SmokeFailed = proving.SmokeFailed


class Result(NamedTuple):
    target: str
    prefix: Path
    ran: list[str]
    """The stages that were stale."""


def _call(target: str | None, project: Path | str, options: Options) -> Call:
    return Call(Session(Path(project), options), target)


def _advance(goal: Goal, call: Call) -> Result:
    ran = advance(call, goal)
    return Result(call.plan().target, call.plan().prefix, ran)


def plan(target: str | None = None, *, project: Path | str = ".", **options: Unpack[Options]) -> Plan:
    """What a build would use."""
    return _call(target, project, options).plan()


def fetch(target: str | None = None, *, project: Path | str = ".", **options: Unpack[Options]) -> Result:
    """Download and verify the sources and the toolchain."""
    return _advance("fetch", _call(target, project, options))


def patch(target: str | None = None, *, project: Path | str = ".", **options: Unpack[Options]) -> Result:
    """Unpack the sources, merge the pull requests, apply the patches."""
    return _advance("patch", _call(target, project, options))


def configure(target: str | None = None, *, project: Path | str = ".", **options: Unpack[Options]) -> Result:
    """Run CMake, and check that it gave what was asked for."""
    return _advance("configure", _call(target, project, options))


def build(target: str | None = None, *, project: Path | str = ".", **options: Unpack[Options]) -> Result:
    """Compile."""
    return _advance("build", _call(target, project, options))


def install(target: str | None = None, *, project: Path | str = ".", **options: Unpack[Options]) -> Result:
    """Put a self-contained install in the prefix."""
    return _advance("install", _call(target, project, options))


def smoke(target: str | None = None, *, project: Path | str = ".", **options: Unpack[Options]) -> list[Check]:
    """Prove the install by running it. A failed check raises SmokeFailed, which holds all the checks."""
    checks = installed.run_checks(call := _call(target, project, options))
    if failure := proving.failure_of(str(call.target), checks):
        raise failure
    return checks
