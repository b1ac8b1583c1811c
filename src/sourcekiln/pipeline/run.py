"""Advancing a plan to a goal."""

from typing import Literal

from sourcekiln import work_tree
from sourcekiln.caches.binary_cache import open_cache
from sourcekiln.hashes import KnownHashes
from sourcekiln.pipeline.building import Opening, Ran, fetch, has_a_neighbour, holding
from sourcekiln.pipeline.placing import place, place_bindings, why_not_installed
from sourcekiln.pipeline.workspaces import workspace_of
from sourcekiln.plan import Plan, Stage
from sourcekiln.planning.session import Session

Goal = Literal["fetch"] | Stage


def advance(session: Session, plan: Plan, goal: Goal, *, install_follows: bool = False) -> list[str]:
    """Returns the steps that it took. On the way to an install that needs no compiling, there are none to take."""
    if goal == "install":
        return install(session, plan)
    ran = Ran(plan)
    if install_follows and _has_nothing_to_compile(session, plan, ran):
        return ran.steps
    if goal == "fetch":
        if any(member.folders for member in plan.stack()):
            with holding(session, plan, ran) as trees:
                trees.take_snapshots()
        for member in plan.stack():
            fetch(session, member, ran)
    elif work_tree.why_stale(plan, goal):
        with holding(session, plan, ran) as trees:
            trees.bring_up(goal)
    return ran.steps


def _has_nothing_to_compile(session: Session, plan: Plan, ran: Ran) -> bool:
    """Whether `install` can do without sources, because the build is here or in the binary cache."""
    missing, cache = [each for each in plan.stack() if work_tree.why_stale(each, "install")], open_cache(session)
    if not missing or (cache and not why_not_installed(session, plan)):
        return True
    if not (cache or all(map(has_a_neighbour, missing))):
        return False
    with holding(session, plan, ran) as trees:
        return all(map(trees.can_take, missing))


def install(session: Session, plan: Plan, opening: Opening = workspace_of) -> list[str]:
    ran, hashes, cache = Ran(plan), KnownHashes(plan.home, plan.prefix), open_cache(session)
    if why_not_installed(session, plan, hashes):
        with holding(session, plan, ran, opening) as trees:
            if why_not_installed(session, plan, hashes):  # unless another run did it while this one waited
                trees.stage()
                place(plan, hashes)
                if "install" not in ran.steps:
                    ran.add(plan, "install")
    hashes.save()
    if cache and not cache.is_proven(plan):
        with holding(session, plan):
            cache.prove_and_keep(plan)
    if place_bindings(session, plan):
        ran.add(plan, "bindings")
    return ran.steps
