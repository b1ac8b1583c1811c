"""The order of the stages, and the rule that only stale ones run."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Literal

from msgspec.structs import replace

from sourcekiln import files, report
from sourcekiln.artifacts import interpreter
from sourcekiln.artifacts.prefix import put_in_place
from sourcekiln.build.jobs import default_jobs
from sourcekiln.errors import first_few
from sourcekiln.model.manifest import Manifest, manifest_path, read_manifest, read_manifest_file
from sourcekiln.model.plan import Plan, Stage, differences
from sourcekiln.model.workspace import Workspace, staged_prefix
from sourcekiln.pipeline import compiling, source_tree, stamps
from sourcekiln.planning.session import Session
from sourcekiln.sources.assemble import blobs_of
from sourcekiln.toolchain import environment

Goal = Literal["fetch", "patch", "configure", "build", "install"]
LAST_PREFIX = "last-prefix"
"""In a work tree: where it was last installed."""


class Pipeline:
    """Brings one plan up to a stage. `ran` lists what that took."""

    def __init__(self, session: Session, plan: Plan) -> None:
        self.ran: list[str] = []
        self._session = session
        self._store = session.store
        self._plan = plan

    def advance(self, goal: Goal) -> None:
        plan = self._plan
        if plan.python and plan.build.wheel:
            interpreter.require_installable(plan.python, plan.build.wheel)
        if goal == "fetch":
            for member in plan.stack():
                self._fetch(member)
        elif goal == "install":
            self._install()
        elif stamps.why_stale(plan, goal):
            with self.holding():
                self._bring_up(plan, goal)

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Lock the work trees, always in the same order."""
        with ExitStack() as held:
            for work in sorted(member.work for member in self._plan.stack()):
                held.enter_context(files.locked(self._store.home, work))
            yield

    def workspace(self, plan: Plan) -> Workspace:
        verbose = self._session.options.get("verbose", False)
        return environment.open_workspace(self._store, plan.toolchain, plan.work, verbose=verbose)

    def is_fetched(self, plan: Plan) -> bool:
        stored = all(map(self._store.holds, blobs_of(self._store, plan.parts)))
        return stored and environment.is_ready(self._store, plan.toolchain)

    @contextmanager
    def _timed(self, plan: Plan, stage: str) -> Iterator[list[str]]:
        """Yields a list for remarks on how the stage went."""
        report.say(f"{plan.target}: {stage}")
        started = time.monotonic()
        remarks: list[str] = []
        yield remarks
        took = ", ".join(filter(None, [report.duration(time.monotonic() - started), *remarks]))
        report.say(f"{plan.target}: {stage} done ({took})")
        self.ran.append(stage if plan is self._plan else f"{stage} of {plan.target}")

    def _fetch(self, plan: Plan) -> None:
        if not self.is_fetched(plan):
            with self._timed(plan, "fetch"):
                self._store.obtain_all(blobs_of(self._store, plan.parts), "sources")
                environment.prepare(self._store, plan.toolchain)

    def _bring_up(self, plan: Plan, goal: Stage) -> None:
        if not stamps.why_stale(plan, goal):
            return
        if stamps.why_stale(plan, "patch"):
            self._fetch(plan)
            with self._timed(plan, "patch"):
                source_tree.lay_out(self._store, plan)
        for stage in stamps.STAGES[1 : stamps.STAGES.index(goal) + 1]:
            if stamps.why_stale(plan, stage):
                if stage == "configure":
                    for dependency in plan.stack()[:-1]:
                        self._bring_up(dependency, "install")
                stamps.forget(plan, *stamps.STAGES[stamps.STAGES.index(stage) :])
                with self._timed(plan, stage) as remarks:
                    remarks.append(self._run(plan, stage))
                stamps.write(plan, stage)

    def _run(self, plan: Plan, stage: Stage) -> str:
        space = self.workspace(plan)
        if stage == "configure":
            if not source_tree.is_pristine(plan):
                source_tree.lay_out(self._store, plan, afresh=True)
            compiling.configure(plan, space)
            return ""
        jobs = self._session.options.get("jobs") or default_jobs(plan.build.gigabytes_per_job)
        if stage == "build":
            return compiling.build(plan, space, jobs)
        from sourcekiln.pipeline.staging import stage_install

        stage_install(plan, space, partial(environment.helper, self._store, plan.toolchain, "patchelf"), jobs)
        return ""

    def _install(self) -> None:
        plan = self._plan
        if stamps.why_not_installed(plan):
            with self.holding():
                if stamps.why_not_installed(plan):  # unless another run did it while this one waited
                    for member in plan.stack():
                        self._bring_up(member, "install")
                    with files.locked(self._store.home, plan.prefix):
                        self._put_in_place()
        if plan.python:
            from sourcekiln.pipeline.bindings import install_bindings

            path = manifest_path(plan.prefix, plan.recipe.name)
            manifest = read_manifest_file(path)
            if install_bindings(self._session, plan.prefix, manifest, plan.python):
                self.ran.append("bindings")
            if manifest.request != plan.request:  # one build serves many interpreters; smoke checks the latest
                files.write_atomically(path, replace(manifest, request=plan.request).encode())

    def _put_in_place(self) -> None:
        plan = self._plan
        staged = [(self._staged_manifest(member), staged_prefix(member.work)) for member in plan.stack()]
        earlier = [read_manifest(plan.prefix, manifest.recipe) for manifest, _ in staged]
        put_in_place(plan.prefix, staged)
        for old, (new, _) in zip(earlier, staged, strict=True):
            if old and (changes := differences(old.inputs, new.inputs)):
                report.note(f"this replaced another {old.target}; what changed:\n" + summarise(changes))
        files.write_atomically(plan.work / LAST_PREFIX, bytes(plan.prefix))
        if "install" not in self.ran:
            self.ran.append("install")

    def _staged_manifest(self, plan: Plan) -> Manifest:
        manifest = read_manifest_file(manifest_path(staged_prefix(plan.work), plan.recipe.name))
        return replace(manifest, request=plan.request)


def summarise(changes: list[str], limit: int = 8) -> str:
    """One change a line; those past the limit by name alone."""
    rest = [change.partition(":")[0] for change in changes[limit:]]
    return "\n".join(changes[:limit] + ([f"and {first_few(rest, 3)}"] if rest else []))
