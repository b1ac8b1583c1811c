"""Nox sessions: one for each target."""

import sys
from functools import partial
from pathlib import Path

import nox

from sourcekiln.errors import UsageError
from sourcekiln.frontend.arguments import parse, require_flags_used
from sourcekiln.frontend.driver import Driver, exit_status
from sourcekiln.model.target import plain_name
from sourcekiln.planning.session import Session


def register_sessions() -> None:
    """Register every target, tagged with its recipe and backend, and `RECIPE-auto`. A bare `nox` runs none."""
    start = Path(sys._getframe(1).f_globals.get("__file__", "noxfile.py")).resolve().parent
    if status := exit_status(partial(_register_all, start)):
        raise SystemExit(status)


def _register_all(start: Path) -> None:
    registry = Session(start, {}).registry
    for target in map(registry.target, registry.targets()):
        summary = f"Build {target.recipe.name} {target.recipe.version} for {target.backend}, and run it."
        _register(start, target.name, [target.recipe.name, target.backend], summary)
    for recipe in map(registry.recipe, registry.names()):
        _register(
            start, plain_name(recipe.name, "auto"), ["auto"], f"The best {recipe.name} that this machine can run."
        )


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
