"""The stages that follow `fetch`, in order. Their inputs are in the plan, under the same names."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan, Stage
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
    run: Callable[[Work], str]
    """Returns a remark on how it went. It imports what it needs, to keep an idle run quick."""


def _patch(work: Work) -> str:
    from sourcekiln.pipeline import source_tree

    source_tree.lay_out(work.session.store, work.plan)
    return ""


def _configure(work: Work) -> str:
    from sourcekiln import work_tree
    from sourcekiln.pipeline import compiling

    if not work_tree.has_pristine_source(work.plan):
        _patch(work)
    with work_tree.running(work.plan, "configure"):
        space = work.open_workspace()
        compiling.place_prebuilt(work.session.store, work.plan, space)
        compiling.configure(work.plan, space)
    return ""


def _build(work: Work) -> str:
    from sourcekiln import work_tree
    from sourcekiln.caches.remote_compiles import remote_ccache, with_other_machines
    from sourcekiln.commands.runner import CommandFailed
    from sourcekiln.pipeline import compiling

    try:
        with work_tree.running(work.plan, "build", takes_unsigned_files=bool(remote_ccache(work.session))):
            space, slots = with_other_machines(work.session, work.plan, work.open_workspace(), work.jobs)
            alone: AbstractContextManager[tuple[Workspace, int | None]] = nullcontext((space, work.jobs))
            with work.budget.for_compiling(work.plan, space, work.jobs) if work.budget else alone as (shared, jobs):
                return compiling.build(work.plan, shared, jobs and jobs + slots)
    except CommandFailed:
        work_tree.seal_after_a_failure(work.plan)
        raise


def _install(work: Work) -> str:
    from sourcekiln import work_tree
    from sourcekiln.pipeline.staging import stage_install

    jobs = 1 if work.budget and work.budget.members > 1 else work.jobs
    with work_tree.running(work.plan, "install"):
        work_tree.note_read_of_the_machine(work.plan, "install", work_tree.read_of_the_machine(work.plan, "build"))
        stage_install(work.session.store, work.plan, work.open_workspace(), jobs)
    return ""


STAGES: dict[Stage, Described] = {
    "patch": Described("Unpack the sources, merge the pull requests, apply the patches.", _patch),
    "configure": Described("Configure, and check that this gave what was asked for.", _configure),
    "build": Described("Compile.", _build),
    "install": Described("Put a self-contained install in the prefix.", _install),
}


def up_to(goal: Stage) -> list[Stage]:
    return [*STAGES][: [*STAGES].index(goal) + 1]
