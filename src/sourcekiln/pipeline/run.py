"""Advancing a plan to a goal. It imports what each step needs, to keep an idle run quick."""

from typing import TYPE_CHECKING, Literal

from sourcekiln.hashes import KnownHashes
from sourcekiln.pipeline.currency import why_not_installed
from sourcekiln.plan import Plan, Stage
from sourcekiln.planning.session import Session

if TYPE_CHECKING:
    from sourcekiln.pipeline.building import Opening

Goal = Literal["fetch"] | Stage


def advance(session: Session, plan: Plan, goal: Goal, *, install_follows: bool = False) -> list[str]:
    """Returns the steps that it took. On the way to an install that needs no compiling, there are none to take."""
    if goal == "install":
        return install(session, plan)
    from sourcekiln.pipeline.building import bring_up

    return bring_up(session, plan, goal, install_follows=install_follows)


def install(session: Session, plan: Plan, opening: "Opening | None" = None) -> list[str]:
    steps, hashes, cache = [], KnownHashes(plan.home, plan.prefix), None
    if session.options.get("binary_cache"):
        from sourcekiln.caches.binary_cache import open_cache

        cache = open_cache(session)
    if why_not_installed(session, plan, hashes):
        from sourcekiln.pipeline.placing import stage_and_place

        steps += stage_and_place(session, plan, hashes, opening)
    hashes.save()
    if cache and not cache.is_proven(plan):
        from sourcekiln.pipeline.building import holding

        with holding(session, plan):
            cache.prove_and_keep(plan)
    if plan.python:
        from sourcekiln.pipeline.into_python import place_bindings

        steps += ["bindings"] if place_bindings(session, plan) else []
    return steps
