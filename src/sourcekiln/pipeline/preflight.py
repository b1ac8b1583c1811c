"""The checks before a build. `doctor` shows them all; a build stops at a failure and mentions warnings."""

from collections.abc import Iterable, Iterator

from sourcekiln import report
from sourcekiln.build.jobs import available_memory
from sourcekiln.checks import machine
from sourcekiln.errors import KilnError
from sourcekiln.model.check import Finding
from sourcekiln.model.plan import Plan
from sourcekiln.model.workspace import Workspace
from sourcekiln.toolchain.probe import probe_cuda, probe_cudnn

_SOURCE_BUILD_SHARE = 0.1
"""Of a build's disk space, what it needs at least when its work tree is there already."""


def from_the_plan(plan: Plan, jobs: int, *, fetched: bool) -> Iterator[Finding]:
    if plan.variant.cuda:
        yield from machine.card_and_driver(plan.variant.cuda)
    yield machine.memory(plan, available_memory(), jobs)
    needed = plan.build.gigabytes_of_disk * (_SOURCE_BUILD_SHARE if plan.work.exists() else 1)
    if plan.toolchain.locked and not fetched:
        needed += {"cuda": 2, "cudnn": 4}.get(plan.variant.backend, 1)
    yield from machine.places(plan, needed)
    yield from machine.ignored_variables(plan)


def from_the_toolchain(plan: Plan, space: Workspace) -> Iterator[Finding]:
    if plan.variant.cuda:
        yield probe_cuda(space, plan.variant.cuda)
    if plan.variant.backend == "cudnn":
        yield probe_cudnn(space)


def enforce(plan: Plan, findings: Iterable[Finding]) -> None:
    for finding in findings:
        if finding.status == "failed":
            raise KilnError(f"{plan.target} cannot be built here: {finding.name}: {finding.detail}", finding.remedy)
        if finding.status == "warning":
            report.note(f"{finding.name}: {finding.detail}; {finding.remedy}")
