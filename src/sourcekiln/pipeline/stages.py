"""The stages that follow `fetch`, in order. Their inputs are in the plan, under the same names."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sourcekiln.model.plan import Plan, Stage
from sourcekiln.model.workspace import Workspace, staged_prefix
from sourcekiln.planning.session import Session

if TYPE_CHECKING:
    from sourcekiln.pipeline.side_by_side import Budget


class Work(NamedTuple):
    """What a stage is given."""

    session: Session
    plan: Plan
    open_workspace: Callable[[], Workspace]
    jobs: int
    budget: "Budget | None" = None
    """Where other members of the stack may be at work too."""


class Described(NamedTuple):
    help: str
    result: Callable[[Plan], Path]
    """Without this the stage has not run, whatever its stamp says."""
    run: Callable[[Work], str]
    """Returns a remark on how it went. It imports what it needs, to keep an idle run quick."""
    needs_dependencies: bool = False


def _patch(work: Work) -> str:
    from sourcekiln.pipeline import source_tree

    source_tree.lay_out(work.session.store, work.plan)
    return ""


def _configure(work: Work) -> str:
    from sourcekiln.pipeline import compiling, source_tree, stamps

    plan = work.plan
    if not source_tree.read_tree(plan).pristine:  # a new configuration must not meet what an earlier one left
        source_tree.lay_out(work.session.store, plan, afresh=True)
        stamps.write(plan, "patch")
    space = work.open_workspace()
    compiling.place_tools(work.session.store, plan, space)
    with source_tree.watching(plan, "configure", space) as tree:
        tree.fresh &= all(stamps.is_fresh(each.work, each.key("install")) for each in plan.dependencies)
        tree.vouched = all(stamps.is_vouched(each.work, each.key("install")) for each in plan.dependencies)
        compiling.configure(plan, space)
    return ""


def _build(work: Work) -> str:
    from sourcekiln.pipeline import compiling, source_tree
    from sourcekiln.pipeline.other_machines import with_other_machines

    space, slots = with_other_machines(work.session, work.plan, work.open_workspace(), work.jobs)
    alone: AbstractContextManager[tuple[Workspace, int | None]] = nullcontext((space, work.jobs))
    sharing = work.budget.for_compiling(work.plan, space, work.jobs) if work.budget else alone
    with source_tree.watching(work.plan, "build", space), sharing as (shared, jobs):
        return compiling.build(work.plan, shared, jobs and jobs + slots)


def _install(work: Work) -> str:
    from sourcekiln.pipeline import source_tree, stamps
    from sourcekiln.pipeline.installing import stage_install

    plan, space = work.plan, work.open_workspace()
    with source_tree.watching(plan, "install", space) as tree:
        tree.spent = bool(plan.build.after_install)
        tree.spent = not stage_install(
            work.session.store, plan, space, 1 if work.budget and work.budget.members > 1 else work.jobs
        )
    stamps.mark_origin(plan, fresh=tree.fresh, vouched=tree.vouched)
    return ""


STAGES: dict[Stage, Described] = {
    "patch": Described(
        "Unpack the sources, merge the pull requests, apply the patches.", lambda plan: plan.root / "src", _patch
    ),
    "configure": Described(
        "Configure, and check that this gave what was asked for.",
        lambda plan: plan.root / "build",
        _configure,
        needs_dependencies=True,
    ),
    "build": Described("Compile.", lambda plan: plan.root / "build", _build),
    "install": Described(
        "Put a self-contained install in the prefix.", lambda plan: staged_prefix(plan.work), _install
    ),
}


def up_to(goal: Stage) -> list[Stage]:
    return [*STAGES][: [*STAGES].index(goal) + 1]


def from_on(stage: Stage) -> list[Stage]:
    return [*STAGES][[*STAGES].index(stage) :]
