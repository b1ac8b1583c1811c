"""The order of the stages, and the rule that only stale ones run."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from sourcekiln import actions, files, report
from sourcekiln.accelerators import accelerator_of
from sourcekiln.artifacts import interpreter
from sourcekiln.artifacts.prefix import put_in_place, was_interrupted
from sourcekiln.artifacts.spoilt_prefix import REMEDY, padded_c_programs
from sourcekiln.build.jobs import default_jobs
from sourcekiln.build.runner import CommandFailed, end_orphans
from sourcekiln.errors import KilnError, first_few
from sourcekiln.hashes import KnownHashes
from sourcekiln.model.manifest import (
    Manifest,
    broken_dependencies,
    compare,
    damaged_files,
    manifest_path,
    read_manifest,
    read_manifest_file,
    read_manifests,
)
from sourcekiln.model.plan import Plan, Stage, differences, summarise
from sourcekiln.model.workspace import Workspace, staged_prefix
from sourcekiln.pipeline import preflight, ready_made, trust, work_tree
from sourcekiln.pipeline.stages import STAGES, Work, up_to
from sourcekiln.planning.session import LAST_PREFIX, Session
from sourcekiln.sources.assemble import blobs_of
from sourcekiln.toolchain import environment, installing, machine_files, work_root

if TYPE_CHECKING:
    from sourcekiln.pipeline.side_by_side import Budget

Goal = Literal["fetch"] | Stage


class Pipeline:
    """Brings one plan up to a stage. `ran` lists what that took."""

    def __init__(self, session: Session, plan: Plan) -> None:
        self.ran: list[str] = []
        self._session = session
        self._store = session.store
        self._plan = plan
        self._trusted: set[str] = set()
        self._must_vouch = bool(session.options.get("trusted_keys"))
        self._fewer_jobs: dict[str, int] = {}
        self._cache = None
        if session.options.get("binary_cache"):  # or an idle run would pay for the import
            from sourcekiln.pipeline.binary_cache import open_cache

            self._cache = open_cache(session)

    def advance(self, goal: Goal) -> None:
        plan = self._plan
        if goal == "install":
            self._install()
        elif goal == "fetch":
            if any(member.folders for member in plan.stack()):
                with self.holding():
                    self._take_snapshots()
            for member in plan.stack():
                self._fetch(member)
        elif work_tree.why_stale(plan, goal):
            with self.holding():
                self.bring_up(goal)

    def bring_up(self, goal: Stage) -> None:
        """For a caller that is `holding`."""
        self._take_snapshots()
        with files.usual_umask():
            self._bring_up(self._plan, goal)

    def stage(self) -> None:
        """For a caller that is `holding`: have every member's install staged."""
        self._take_snapshots()
        with files.usual_umask():
            self._stage_all(self._plan.stack())

    def has_nothing_to_compile(self) -> bool:
        """Whether `install` can do without sources, because the build is here or in the binary cache."""
        missing = [member for member in self._plan.stack() if work_tree.why_stale(member, "install")]
        if not missing or (self._cache and self.is_installed()):
            return True
        if not (self._cache or all(map(self._has_a_neighbour, missing))):
            return False
        with self.holding():
            return all(map(self.can_take, missing))

    def is_installed(self) -> bool:
        return not self.why_not_installed()

    def can_take(self, member: Plan) -> bool:
        """For a caller that is `holding`: have a member staged, whole, if that takes no compiling."""
        self._distrust_damaged_stage(member)
        return self._is_staged_or_restored(member)

    def _has_a_neighbour(self, plan: Plan) -> bool:
        """A tree that has done the compiling goes on by itself."""
        return bool(work_tree.why_stale(plan, "build") and ready_made.neighbours(self._store.home, plan))

    def preflight(self) -> None:
        """Of every member that must be built, before any is. With a binary cache, that is known only later."""
        for member in () if self._cache else self._plan.stack():
            if work_tree.why_stale(member, "install") and not self._has_a_neighbour(member):
                self._preflight(member)

    def _take_snapshots(self) -> None:
        """Of every member before any is built, since people go on editing meanwhile."""
        from sourcekiln.pipeline import source_tree

        self.preflight()
        for member in self._plan.stack():
            source_tree.take_snapshots(self._store, member)

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Lock the work trees, always in the same order."""
        with ExitStack() as held:
            if root := self._plan.toolchain.root:
                work_root.require_ours(root)
                held.enter_context(files.locked(root, root))  # runs with other homes use it too
            for member in sorted(self._plan.stack(), key=lambda member: member.work):
                held.enter_context(files.locked(self._store.home, member.work))
                end_orphans(member.work, member.root)
            yield

    def workspace(self, plan: Plan) -> Workspace:
        verbose = self._session.options.get("verbose", False)
        space = environment.open_workspace(self._store, plan.toolchain, plan.work, verbose=verbose)
        space = environment.with_header_layout(replace(space, fixed_prefix=plan.compiled_for), plan.key("install"))
        space = accelerator_of(plan.variant.backend).prepare(plan.variant, space)
        space = environment.with_dependencies(space) if plan.dependencies else space
        space = environment.with_variables(space, {name: space.expand(text) for name, text in plan.build.env.items()})
        return self._session.disturb(space) if self._session.disturb else space

    def jobs(self, plan: Plan) -> int:
        asked = self._fewer_jobs.get(plan.target) or self._session.options.get("jobs")
        return asked or default_jobs(plan.build.gigabytes_per_job)

    def _preflight(self, plan: Plan) -> None:
        """Once for each target of a run, and only when there is work to do."""
        if plan.target in self._session.memory.preflown:
            return
        self._session.memory.preflown.add(plan.target)
        preflight.enforce(
            plan, preflight.from_the_plan(plan, self._session.machine, self.jobs(plan), fetched=self.is_fetched(plan))
        )
        if plan.python and plan.build.wheel:
            interpreter.require_installable(plan.python, plan.build.wheel)

    def is_fetched(self, plan: Plan) -> bool:
        stored = all(map(self._store.holds, blobs_of(self._store, plan.parts_and_tools, plan.pinned_patches)))
        return stored and installing.is_ready(self._store, plan.toolchain)

    @contextmanager
    def _timed(self, plan: Plan, stage: str) -> Iterator[list[str]]:
        """Yields a list for remarks on how the stage went."""
        started = time.monotonic()
        remarks: list[str] = []
        with report.section(f"{plan.target}: {stage}"):
            yield remarks
        took = ", ".join(filter(None, [report.duration(time.monotonic() - started), *remarks]))
        report.say(f"{plan.target}: {stage} done ({took})")
        actions.add_to_summary(plan.target, stage, took)
        self.ran.append(stage if plan is self._plan else f"{stage} of {plan.target}")

    def _fetch(self, plan: Plan) -> None:
        if not self.is_fetched(plan):
            self._preflight(plan)
            with self._timed(plan, "fetch"):
                self._store.obtain_all(blobs_of(self._store, plan.parts_and_tools, plan.pinned_patches), "sources")
                installing.prepare(self._store, plan.toolchain)

    def _bring_up(self, plan: Plan, goal: Stage, budget: "Budget | None" = None) -> None:
        while work_tree.why_stale(plan, goal):
            self._preflight(plan)
            try:
                self._run_stale_stages(plan, goal, budget)
                return
            except CommandFailed as failure:
                if failure.rule == "out-of-memory" and self.jobs(plan) > 1:
                    self._fewer_jobs[plan.target], budget = self.jobs(plan) // 2, None
                    report.note(f"a compiler ran out of memory; going on with {self.jobs(plan)} job(s)")
                # Reading a whole toolchain takes seconds, so it is suspected only after a failure.
                elif not installing.discard_damaged(self._store, plan.toolchain):
                    if any(each.debian and (plan.root / "src/debian/patches").is_dir() for each in plan.parts):
                        failure.remedy += "\nDebian's patches may suit only the build system that debian/rules uses"
                    raise

    def _run_stale_stages(self, plan: Plan, goal: Stage, budget: "Budget | None") -> None:
        self._run_if_stale(plan, "patch")
        if goal == "patch":
            return
        work_tree.start_over_unless_sealed(plan, must_be_vouched=self._must_vouch)
        if work_tree.why_stale(plan, "configure"):
            self._stage_all(plan.stack()[:-1])
        for stage in up_to(goal):  # in a work root, the dependencies have taken the source's place
            self._run_if_stale(plan, stage, budget)

    def _run_if_stale(self, plan: Plan, stage: Stage, budget: "Budget | None" = None) -> None:
        if not work_tree.why_stale(plan, stage):
            return
        self._fetch(plan)
        with self._timed(plan, stage) as remarks:
            work = Work(self._session, plan, partial(self.workspace, plan), self.jobs(plan), budget)
            remarks.append(STAGES[stage].run(work))

    def _is_staged_or_restored(self, plan: Plan) -> bool:
        if not work_tree.why_stale(plan, "install"):
            return True
        if self._has_a_neighbour(plan) and ready_made.take_from_a_neighbour(self._store.home, plan):
            place = "other work tree"
        elif self._cache and self._cache.restore(plan):
            place = "binary cache"
        else:
            return False
        self.ran.append(place if plan is self._plan else f"{place} of {plan.target}")
        return True

    def _stage_all(self, members: list[Plan]) -> None:
        members = [member for member in members if member.target not in self._trusted]
        if len(members) > 1 and not self._session.options.get("workers"):
            from sourcekiln.pipeline import side_by_side

            if side_by_side.can_overlap(members, jobs := max(map(self.jobs, members))):
                side_by_side.build_all(members, jobs, self._stage)
                return
        for member in members:
            self._stage(member)

    def _stage(self, plan: Plan, budget: "Budget | None" = None) -> None:
        if not self.can_take(plan):
            if self._cache:
                self._cache.explain_miss(plan)
            self._bring_up(plan, "install", budget)
        self._trusted.add(plan.target)

    @cached_property
    def _hashes(self) -> KnownHashes:
        return KnownHashes(self._store.home, self._plan.prefix)

    def why_not_installed(self) -> list[str]:
        """Nothing, if the prefix holds this plan's install, whole."""
        prefix = self._plan.prefix
        for member in reversed(self._plan.stack()):
            manifest = read_manifest(prefix, member.recipe.name)
            if not manifest:
                return [f"{member.target} is not in the prefix"]
            if changes := differences(manifest.inputs, member.inputs["install"]):
                return changes
            if changes := machine_files.changes(member.home, manifest.machine_files):
                return changes
            if differing := [name for names in compare(prefix, manifest, self._hashes) for name in names]:
                return [f"missing or changed in the prefix: {first_few(differing)}"]
            if self._must_vouch and not trust.is_vouched(member.home, prefix, manifest):
                return [f"{member.target} is not known to be built here or signed by a trusted key"]
        return ["the last install was interrupted"] if was_interrupted(prefix) else []

    def _install(self) -> None:
        plan = self._plan
        if self.why_not_installed():
            with self.holding():
                if self.why_not_installed():  # unless another run did it while this one waited
                    self.stage()
                    self._put_in_place()
        self._hashes.save()
        if self._cache and not self._cache.is_proven(plan):
            with self.holding():
                self._cache.prove_and_keep(plan)
        if plan.python:
            from sourcekiln.pipeline.bindings import install_bindings

            path = manifest_path(plan.prefix, plan.recipe.name)
            manifest = read_manifest_file(path)
            if install_bindings(self._session, plan.prefix, manifest, plan.python):
                self.ran.append("bindings")
            if manifest.request != plan.request:  # one build serves many interpreters; smoke checks the latest
                was_vouched = trust.is_vouched(plan.home, plan.prefix, manifest)
                files.write_atomically(path, (manifest := replace(manifest, request=plan.request)).encode())
                if was_vouched:
                    trust.vouch(plan.home, plan.prefix, manifest)

    def _distrust_damaged_stage(self, plan: Plan) -> None:
        if self._must_vouch and not work_tree.is_vouched(plan.work, plan.key("install")):
            work_tree.forget(plan, "install")
        if not work_tree.why_stale(plan, "install"):
            try:
                intact = not damaged_files(staged_prefix(plan.work), self._staged_manifest(plan))
            except (KilnError, FileNotFoundError):
                intact = False
            if not intact:
                report.note(f"the staged install of {plan.target} is damaged; making it again")
                work_tree.forget(plan, "install")
                installing.discard_damaged(self._store, plan.toolchain)  # bundled files are links into it

    def _put_in_place(self) -> None:
        plan = self._plan
        staged = [(self._staged_manifest(member), staged_prefix(member.work)) for member in plan.stack()]
        earlier = [read_manifest(plan.prefix, manifest.recipe) for manifest, _ in staged]
        work_tree.mark_proven(plan, "")
        placed = put_in_place(
            plan.prefix, staged, self._hashes, is_its_own=plan.prefix.parent == plan.project / "install"
        )
        for member, manifest in zip(plan.stack(), placed, strict=True):
            if work_tree.is_vouched(member.work, manifest.key):
                trust.vouch(plan.home, plan.prefix, manifest)
            else:
                trust.withdraw(plan.home, plan.prefix, manifest)
        for manifest, _ in staged:
            if named := [f"{name} ({path})" for name, path in manifest.unrelocated.items()]:
                report.note(
                    f"these files of {manifest.target} name a folder that only the build had: {first_few(named, 20)}"
                )
        for manifest, folder in staged:
            if padded := padded_c_programs(folder, manifest):
                report.note(
                    f"slashes pad the prefix to 320 bytes in {first_few(padded)}; if that is too long for it, {REMEDY}"
                )
        for fault in {
            each for manifest in read_manifests(plan.prefix) for each in broken_dependencies(plan.prefix, manifest)
        }:
            report.note(f"{fault}; install it again")
        for old, (new, _) in zip(earlier, staged, strict=True):
            if old and (changes := differences(old.inputs, new.inputs)):
                report.note(f"this replaced another {old.target}; what changed:\n" + summarise(changes))
        files.write_atomically(plan.work / LAST_PREFIX, bytes(plan.prefix))
        if "install" not in self.ran:
            self.ran.append("install")

    def _staged_manifest(self, plan: Plan) -> Manifest:
        manifest = read_manifest_file(manifest_path(staged_prefix(plan.work), plan.recipe.name))
        return replace(manifest, request=plan.request)
