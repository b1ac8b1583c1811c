"""Nox sessions: one for each target, and a build for a session of one's own."""

import os
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import nox

from sourcekiln.errors import UsageError
from sourcekiln.frontend.arguments import parse, require_flags_used
from sourcekiln.frontend.driver import Driver, exit_status
from sourcekiln.install import interpreter
from sourcekiln.model.options import Options
from sourcekiln.model.target import plain_name
from sourcekiln.planning.resolve import NoBindings, resolve
from sourcekiln.planning.session import Session
from sourcekiln.tasks.call import Call
from sourcekiln.tasks.running import run_task


def register_sessions(targets: Sequence[str] | None = None) -> None:
    """Register each target, tagged with its recipe and backend, and `RECIPE-auto`. A bare `nox` runs none.

    `targets` are the names or wildcards of those to register; by default, all.
    """
    start = Path(sys._getframe(1).f_globals.get("__file__", "noxfile.py")).resolve().parent
    if status := exit_status(partial(_register_all, start, [targets] if isinstance(targets, str) else targets)):
        raise SystemExit(status)


def install(session: nox.Session, target: str | None = None, **options: Unpack[Options]) -> Path:
    """Build what is stale, and give the session the target's wheel and variables. Returns the prefix."""
    start = Path(sys._getframe(1).f_globals.get("__file__", "noxfile.py")).resolve().parent
    prefixes: list[Path] = []
    if exit_status(lambda: prefixes.append(_install(session, Session(start, options, builds=True), target))):
        session.error()
    return prefixes[0]


def _install(session: nox.Session, ours: Session, target: str | None) -> Path:
    from sourcekiln.tasks.env import Environment

    started, call = time.monotonic(), Call(ours, target, chain=["install"])
    if session.bin_paths and (python := shutil.which("python", path=session.bin)):
        if "python" in ours.typed:
            raise UsageError("`install` builds for the session's own Python", "leave out `python`")
        call = replace(call, session=replace(ours, typed=_for_interpreter(call, Path(python))))
    run_task("install", call, started)
    found = run_task("env", call, started)
    assert isinstance(found, Environment)
    for name, folders in found.variables.items():
        before = session.env.get(name, os.environ.get(name))
        session.env[name] = os.pathsep.join(filter(None, [folders, before]))
    return call.plan.prefix


def _for_interpreter(call: Call, python: Path) -> Options:
    """Each Python and torch gets a prefix, so that sessions do not undo each other's builds."""
    ours, target = call.session, call.target
    options: Options = {**ours.typed, "python": str(python)}
    try:
        wanted = resolve(ours, target, ours.given | {"python": str(python)}, ours.machine)
    except NoBindings:
        return ours.typed
    if "prefix" not in ours.options_of(target):
        torch = interpreter.version_in(python, "torch")
        options["prefix"] = f"{ours.prefix_for(target)}-py{wanted.variant.python}" + (f"-torch{torch}" if torch else "")
    return options


def _register_all(start: Path, only: Sequence[str] | None) -> None:
    ours = Session(start, {}, only=only)
    for target in map(ours.registry.target, ours.offered()):
        summary = f"Build {target.recipe.name} {target.recipe.version} for {target.backend}, and run it."
        _register(start, target.name, [target.recipe.name, target.backend], summary)
    for recipe in ours.registry.names():
        if ours.offers(name := plain_name(recipe, "auto")):
            _register(start, name, ["auto"], f"The best {recipe} that this machine can run.")


def _register(start: Path, target: str, tags: list[str], summary: str) -> None:
    def build_and_prove(session: nox.Session) -> None:
        status = exit_status(partial(_run, start, target, session))
        if status == 1:
            session.error()
        if status:  # Nox itself knows no status but 1
            raise SystemExit(status)

    build_and_prove.__doc__ = summary
    nox.session(name=target, tags=tags, default=False, venv_backend="none")(build_and_prove)


def _run(start: Path, target: str, session: nox.Session) -> None:
    # Nox shows --install-only by skipping commands.
    if session.run(sys.executable, "-Sc", "", silent=True, log=False, external=True) is None:
        return
    typed_in = Path(session.invoked_from)
    invocation = parse(session.posargs, typed_in)
    if others := [named for named in invocation.targets if named != target]:
        raise UsageError(f"the session {target} cannot take {others[0]!r}", "choose targets with `nox -s`")
    tasks = invocation.tasks or ["install", "smoke"]
    require_flags_used(invocation.flags, tasks)
    driver = Driver(invocation._replace(targets=[target], chain=tasks), start, typed_in)
    for task in tasks:
        driver.run(task)
