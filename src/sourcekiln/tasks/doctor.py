"""doctor: whether this machine can build a target, and run it."""

import os
import platform
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version

from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.check import Finding
from sourcekiln.pipeline import preflight
from sourcekiln.pipeline.building import holding
from sourcekiln.pipeline.workspaces import workspace_of
from sourcekiln.planning.planner import make_plan
from sourcekiln.store.pins import NotLocked
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.tasks.plan import toolchain_lines
from sourcekiln.toolchain import provision


def _findings(call: Call) -> Iterator[Finding]:
    session, target = replace(call.session, pin_mode="check"), call.target
    try:
        plan = make_plan(session, target, session.given)
    except NotLocked as error:
        yield Finding("plan", "warning", f"{error.message}, so the other checks did not run", error.remedy)
        return
    except KilnError as error:
        yield Finding("plan", "failed", error.message, error.remedy)
        return
    yield Finding("plan", "ok", f"{plan.recipe.name} {plan.variant.version} has no conflict with its options")
    yield Finding("toolchain", "ok", "; ".join(toolchain_lines(plan)))
    yield from preflight.findings(session, plan)
    if plan.toolchain.sandboxed:
        yield Finding("sandbox", "ok", "on")
    elif plan.toolchain.root:
        yield Finding("sandbox", "ok", f"off, with fixed paths in {plan.toolchain.root}")
    else:
        why = plan.toolchain.sandbox_obstacle or "it is switched off"
        yield Finding("sandbox", "warning", f"off: {why}", "builds work, but their bytes may depend on this machine")
    if not (compiler := plan.device.compiler):
        return
    if not plan.platform.runs_on_builder:
        yield Finding(compiler, "info", "it is tried before configure, with the other platform's libraries")
    elif provision.is_ready(session.store, plan.toolchain):
        with holding(session, plan):
            yield from plan.device.check_toolchain(workspace_of(session, plan))
    else:
        yield Finding(compiler, "info", "not tried, since the toolchain is not fetched yet")


class Examined(Outcome, frozen=True):
    target: str
    findings: list[Finding]
    machine: dict[str, str | int | None]

    def lines(self) -> Iterator[str]:
        yield self.target
        for finding in self.findings:
            yield f"  {finding.status:8} {finding.name:12} {finding.detail}"
            if finding.remedy:
                yield f"{'':24}help: {finding.remedy}"

    def failure(self) -> KilnError | None:
        failed = [finding.name for finding in self.findings if finding.status == "failed"]
        return KilnError(f"{self.target} cannot be built here: {first_few(failed)}") if failed else None


def doctor(call: Call) -> Examined:
    about: dict[str, str | int | None] = {
        "sourcekiln": version("sourcekiln"),
        "python": platform.python_version(),
        "system": platform.platform(),
        "cores": os.cpu_count(),
    }
    return Examined(call.target.name, list(_findings(call)), about)
