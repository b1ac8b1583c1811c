"""The checks before a build. `doctor` shows them all; a build stops at a failure and mentions warnings."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from sourcekiln import report, work_tree
from sourcekiln.accelerators import every_kind
from sourcekiln.commands.jobs import available_memory, default_jobs
from sourcekiln.errors import KilnError
from sourcekiln.install import interpreter
from sourcekiln.model.check import Finding
from sourcekiln.plan import Plan
from sourcekiln.planning.session import Session
from sourcekiln.sources.assemble import blobs_of
from sourcekiln.toolchain import provision

_SOURCE_BUILD_SHARE = 0.1
"""Of a build's disk space, what it needs at least when its work tree is there already."""
# Windows allows 260 characters in all, and deep projects use 190 of them below the work tree.
_LONGEST_WORK_PATH = 70 if os.name == "nt" else 900
_LONGEST_PREFIX = 160 if os.name == "nt" else 3000
_IGNORED = {
    **dict.fromkeys(("CFLAGS", "CXXFLAGS", "LDFLAGS"), "use -D CMAKE_CXX_FLAGS=... and its kin"),
    **dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), "use --jobs"),
    "CMAKE_ARGS": "use -D",
    "CMAKE_BUILD_TYPE": "use --build-type",
}
_FOR_THE_SYSTEM_COMPILER = dict.fromkeys(("CC", "CXX"), "it counts with --toolchain system")


def jobs_for(session: Session, plan: Plan) -> int:
    return session.options.get("jobs") or default_jobs(plan.build.gigabytes_per_job)


def is_fetched(session: Session, plan: Plan) -> bool:
    blobs = blobs_of(session.store, plan.parts_and_tools, plan.pinned_patches)
    return all(map(session.store.holds, blobs)) and provision.is_ready(session.store, plan.toolchain)


def findings(session: Session, plan: Plan) -> Iterator[Finding]:
    """Those that need nothing downloaded."""
    device = plan.device
    machine = device.seen_under(plan.platform.builders_emulator, session.machine)
    yield from device.check_machine(plan.variant, plan.build, machine)
    yield _memory(plan, available_memory(), jobs_for(session, plan))
    unbuilt = (each for each in plan.stack() if each is plan or work_tree.why_stale(each, "install"))
    needed = sum(each.build.gigabytes_of_disk * (_SOURCE_BUILD_SHARE if each.work.exists() else 1) for each in unbuilt)
    if plan.toolchain.locked and not is_fetched(session, plan):
        needed += device.toolchain_gigabytes()
    yield from _places(plan, needed)
    yield from _ignored_variables(plan)


def enforce(plan: Plan, found: Iterable[Finding]) -> None:
    for finding in found:
        if finding.status == "failed":
            raise KilnError(f"{plan.name} cannot be built here: {finding.name}: {finding.detail}", finding.remedy)
        if finding.status == "warning":
            report.note(f"{finding.name}: {finding.detail}; {finding.remedy}")


def enforce_once(session: Session, plan: Plan) -> None:
    """For each target of a run, when there is work to do."""
    if plan.name not in session.memory.past_preflight:
        session.memory.past_preflight.add(plan.name)
        enforce(plan, findings(session, plan))
        if plan.python and plan.build.wheel:
            interpreter.require_installable(plan.python, plan.build.wheel)


def _ignored_variables(plan: Plan) -> Iterator[Finding]:
    ignored = _IGNORED | (_FOR_THE_SYSTEM_COMPILER if plan.toolchain.locked else {})
    for each in every_kind(plan.device):
        ignored |= each.ignored_variables(locked=plan.toolchain.locked, is_the_backend=each is plan.device)
    for name, remedy in ignored.items():
        if os.environ.get(name):
            yield Finding("environment", "warning", f"{name} is set, and is ignored", remedy)


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if os.path.lexists(folder))


def _places(plan: Plan, gigabytes_needed: float) -> Iterator[Finding]:
    for name, path, limit, remedy in (
        ("work tree", plan.root, _LONGEST_WORK_PATH, "set KILN_HOME to another folder"),
        ("prefix", plan.prefix, _LONGEST_PREFIX, "choose another --prefix"),
    ):
        if len(str(path)) > limit:
            yield Finding(name, "failed", f"its path has {len(str(path))} characters; the limit is {limit}", remedy)
        elif not (existing := _nearest_existing(path)).is_dir() or not os.access(existing, os.W_OK):
            yield Finding(name, "failed", f"{existing} is not a folder that can be written to", remedy)
        else:
            yield Finding(name, "ok", str(path))
    free, needed = shutil.disk_usage(_nearest_existing(plan.work)).free, gigabytes_needed * 10**9
    detail = f"{report.size(free)} free for KILN_HOME; this build needs about {report.size(needed)}"
    if free < needed:
        yield Finding("disk", "failed", detail, "`kiln clean --all` frees space; or set KILN_HOME to a larger disk")
    else:
        yield Finding("disk", "ok", detail)


def _memory(plan: Plan, available: int, jobs: int) -> Finding:
    needed = jobs * plan.build.gigabytes_per_job * 10**9
    detail = f"{report.size(available)} available; {jobs} job(s) may take {report.size(needed)}"
    if available < needed:
        return Finding("memory", "warning", detail, "use fewer --jobs, or free some memory")
    return Finding("memory", "ok", detail)
