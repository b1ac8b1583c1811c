"""Bringing a stack's work trees up to a stage, by the rule that only stale stages run."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from sourcekiln import actions, files, report, work_tree
from sourcekiln.caches import other_trees
from sourcekiln.caches.binary_cache import open_cache
from sourcekiln.commands.runner import CommandFailed, OutOfMemory, end_orphans
from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.manifest import Manifest, damaged_files, manifest_path, read_manifest_file
from sourcekiln.model.workspace import Workspace, staged_prefix
from sourcekiln.pipeline import preflight, source_tree
from sourcekiln.pipeline.currency import why_not_installed
from sourcekiln.pipeline.stages import STAGES, Work, up_to
from sourcekiln.pipeline.workspaces import workspace_of
from sourcekiln.plan import Plan, Stage
from sourcekiln.planning.dependency_advice import advising_for
from sourcekiln.planning.session import Session
from sourcekiln.sources.assemble import blobs_of
from sourcekiln.toolchain import provision, work_root

if TYPE_CHECKING:
    from sourcekiln.pipeline.side_by_side import Budget

Opening = Callable[[Session, Plan], Workspace]


class Ran:
    """What it took to bring a plan and its dependencies up to date."""

    def __init__(self, top: Plan) -> None:
        self.steps: list[str] = []
        self._top = top

    def add(self, plan: Plan, step: str) -> None:
        self.steps.append(step if plan is self._top else f"{step} of {plan.name}")

    @contextmanager
    def timing(self, plan: Plan, stage: str) -> Iterator[list[str]]:
        """Yields a list for remarks on how the stage went."""
        started = time.monotonic()
        remarks: list[str] = []
        with report.section(f"{plan.name}: {stage}"):
            yield remarks
        took = ", ".join(filter(None, [report.duration(time.monotonic() - started), *remarks]))
        report.say(f"{plan.name}: {stage} done ({took})")
        actions.add_to_summary(plan.name, stage, took)
        self.add(plan, stage)


def fetch(session: Session, plan: Plan, ran: Ran) -> None:
    if not preflight.is_fetched(session, plan):
        preflight.enforce_once(session, plan)
        with ran.timing(plan, "fetch"):
            session.store.obtain_all(blobs_of(session.store, plan.parts_and_tools, plan.pinned_patches), "sources")
            provision.prepare(session.store, plan.toolchain)


def has_a_neighbour(plan: Plan) -> bool:
    """A tree that has done the compiling goes on by itself."""
    return bool(work_tree.why_stale(plan, "build") and other_trees.neighbours(plan.home, plan))


def preflight_all(session: Session, plan: Plan) -> None:
    """Of every member that must be built, before any is. With a binary cache, that is known only later."""
    for member in () if open_cache(session) else plan.stack():
        if work_tree.why_stale(member, "install") and not has_a_neighbour(member):
            preflight.enforce_once(session, member)


def staged_manifest(plan: Plan) -> Manifest:
    return replace(read_manifest_file(manifest_path(staged_prefix(plan.work), plan.recipe.name)), request=plan.request)


@contextmanager
def holding(session: Session, plan: Plan, ran: Ran | None = None, opening: Opening = workspace_of) -> Iterator["Trees"]:
    """Lock the stack's work trees, always in the same order."""
    with ExitStack() as held:
        if root := plan.toolchain.root:
            work_root.require_ours(root)
            held.enter_context(files.locked(root, root))  # runs with other homes use it too
        for member in sorted(plan.stack(), key=lambda member: member.work):
            held.enter_context(files.locked(session.store.home, member.work))
            end_orphans(member.work, member.root)
        yield Trees(session, plan, ran or Ran(plan), opening)


def bring_up(session: Session, plan: Plan, goal: Literal["fetch"] | Stage, *, install_follows: bool) -> list[str]:
    """To a goal short of the install. Returns the steps that it took."""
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


class Trees:
    """A stack's work trees, while they are held."""

    def __init__(self, session: Session, plan: Plan, ran: Ran, opening: Opening) -> None:
        self._session, self._plan, self._ran, self._opening = session, plan, ran, opening
        self._cache = open_cache(session)
        self._must_vouch = bool(session.options.get("trusted_keys"))
        self._staged: set[str] = set()
        self._fewer_jobs: dict[str, int] = {}

    def take_snapshots(self) -> None:
        """Of every member before any is built, since people go on editing meanwhile."""
        preflight_all(self._session, self._plan)
        for member in self._plan.stack():
            source_tree.take_snapshots(self._session.store, member)

    def bring_up(self, goal: Stage) -> None:
        self.take_snapshots()
        with files.usual_umask():
            self._bring_up(self._plan, goal)

    def stage(self) -> None:
        """Have every member's install staged."""
        self.take_snapshots()
        with files.usual_umask():
            self._stage_all(self._plan.stack())

    def can_take(self, member: Plan) -> bool:
        """Have a member staged, whole, if that takes no compiling."""
        self._distrust_damaged_stage(member)
        if not work_tree.why_stale(member, "install"):
            return True
        if has_a_neighbour(member) and other_trees.take_from_a_neighbour(member.home, member):
            self._ran.add(member, "other work tree")
        elif self._cache and self._cache.restore(member):
            self._ran.add(member, "binary cache")
        else:
            return False
        return True

    def _jobs(self, plan: Plan) -> int:
        return self._fewer_jobs.get(plan.name) or preflight.jobs_for(self._session, plan)

    def _bring_up(self, plan: Plan, goal: Stage, budget: "Budget | None" = None) -> None:
        while work_tree.why_stale(plan, goal):
            preflight.enforce_once(self._session, plan)
            try:
                with advising_for(None if plan.name == self._plan.name else plan.recipe.name):
                    self._run_stale_stages(plan, goal, budget)
                return
            except work_tree.MustStartOver:
                report.say(f"{plan.name}: its own commands now give other files, so it is configured again")
                work_tree.forget(plan, "configure", "build")
            except CommandFailed as failure:
                if isinstance(failure, OutOfMemory) and self._jobs(plan) > 1:
                    self._fewer_jobs[plan.name], budget = self._jobs(plan) // 2, None
                    report.note(f"a compiler ran out of memory; going on with {self._jobs(plan)} job(s)")
                # Reading a whole toolchain takes seconds, so it is suspected only after a failure.
                elif not provision.discard_damaged(self._session.store, plan.toolchain):
                    if any(each.debian and (plan.root / "src/debian/patches").is_dir() for each in plan.parts):
                        failure.remedy += "\nDebian's patches may suit only the build system that debian/rules uses"
                    raise

    def _run_stale_stages(self, plan: Plan, goal: Stage, budget: "Budget | None") -> None:
        is_edited = self._edit_in_place(plan)
        self._run_if_stale(plan, "patch")
        if goal == "patch":
            return
        if not is_edited:
            work_tree.start_over_unless_sealed(plan, must_be_vouched=self._must_vouch)
        if work_tree.why_stale(plan, "configure"):
            self._stage_all(plan.stack()[:-1])
        for stage in up_to(goal):  # in a work root, the dependencies have taken the source's place
            self._run_if_stale(plan, stage, budget)

    def _edit_in_place(self, plan: Plan) -> bool:
        if not (plan.folders and work_tree.can_take_an_edit(plan, must_be_vouched=self._must_vouch)):
            return False
        from sourcekiln.pipeline import edits_in_place

        if edited := edits_in_place.edited_files(plan):
            with self._ran.timing(plan, "patch") as remarks:
                space = self._opening(self._session, plan)
                with work_tree.editing_in_place(plan):
                    edits_in_place.make(plan, space, edited)
                remarks.append(f"configure never looked at {first_few(edited, 3)}")
        return bool(edited)

    def _run_if_stale(self, plan: Plan, stage: Stage, budget: "Budget | None" = None) -> None:
        if work_tree.why_stale(plan, stage):
            fetch(self._session, plan, self._ran)
            with self._ran.timing(plan, stage) as remarks:
                work = Work(self._session, plan, partial(self._opening, self._session, plan), self._jobs(plan), budget)
                remarks.append(STAGES[stage].run(work))

    def _stage_all(self, members: list[Plan]) -> None:
        members = [member for member in members if member.name not in self._staged]
        if len(members) > 1 and not self._session.options.get("workers"):
            from sourcekiln.pipeline import side_by_side

            if side_by_side.can_overlap(members, jobs := max(map(self._jobs, members))):
                side_by_side.build_all(members, jobs, self._stage)
                return
        for member in members:
            self._stage(member)

    def _stage(self, plan: Plan, budget: "Budget | None" = None) -> None:
        if not self.can_take(plan):
            if self._cache:
                self._cache.explain_miss(plan)
            self._bring_up(plan, "install", budget)
            if plan.name != self._plan.name:
                work_tree.drop_copies_of_dependencies(plan)
        self._staged.add(plan.name)

    def _distrust_damaged_stage(self, plan: Plan) -> None:
        if self._must_vouch and not work_tree.is_vouched(plan.work, plan.key("install")):
            work_tree.forget(plan, "install")
        if not work_tree.why_stale(plan, "install"):
            try:
                intact = not damaged_files(staged_prefix(plan.work), staged_manifest(plan))
            except (KilnError, FileNotFoundError):
                intact = False
            if not intact:
                report.note(f"the staged install of {plan.name} is damaged; making it again")
                work_tree.forget(plan, "install")
                provision.discard_damaged(self._session.store, plan.toolchain)  # bundled files are links into it
