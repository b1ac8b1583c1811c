"""doctor: whether this machine can build a target and run it, or whether an environment's packages load."""

import os
import platform
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.check import Finding
from sourcekiln.model.options import is_a_version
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
    if (
        session.options.get("require_device")
        and plan.device.can_be_absent
        and not plan.device.found_on(session.machine)
    ):
        yield Finding("device", "failed", f"a {plan.device.name} device is required, and this machine has none")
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
    is_an_environment: bool = False
    """Then `target` is its interpreter."""

    def lines(self) -> Iterator[str]:
        yield self.target
        width = max([12, *(len(finding.name) for finding in self.findings)])
        for finding in self.findings:
            yield f"  {finding.status:8} {finding.name:{width}} {finding.detail}"
            if finding.remedy:
                yield f"{'':{width + 12}}help: {finding.remedy}"

    def failure(self) -> KilnError | None:
        failed = [finding.name for finding in self.findings if finding.status == "failed"]
        verdict = "has broken packages" if self.is_an_environment else "cannot be built here"
        return KilnError(f"{self.target} {verdict}: {first_few(dict.fromkeys(failed))}") if failed else None


def doctor(call: Call) -> Examined:
    about: dict[str, str | int | None] = {
        "sourcekiln": version("sourcekiln"),
        "python": platform.python_version(),
        "system": platform.platform(),
        "cores": os.cpu_count(),
    }
    session = call.session
    if not call.named and (python := session.given.get("python")) and not is_a_version(python):
        from sourcekiln.examining.findings import examine_environment  # slow to import

        found = list(examine_environment(Path(python), session.options, session.machine, session.registry.names()))
        return Examined(
            python, found or [Finding("packages", "ok", "none has native code")], about, is_an_environment=True
        )
    return Examined(call.target.name, list(_findings(call)), about)
