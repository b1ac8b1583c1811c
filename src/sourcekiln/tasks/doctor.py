"""doctor: whether this machine can build a target, and run it."""

import os
import platform
from collections.abc import Iterator
from dataclasses import replace

from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.check import Finding
from sourcekiln.pipeline import preflight
from sourcekiln.pipeline.run import Pipeline
from sourcekiln.planning.planner import make_plan
from sourcekiln.store.pins import NotLocked
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.tasks.plan import toolchain_lines
from sourcekiln.toolchain import installing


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
    pipeline = Pipeline(session, plan)
    yield from preflight.from_the_plan(plan, session.machine, pipeline.jobs(plan), fetched=pipeline.is_fetched(plan))
    if plan.toolchain.sandboxed:
        yield Finding("sandbox", "ok", "on")
    elif plan.toolchain.root:
        yield Finding("sandbox", "ok", f"off, with fixed paths in {plan.toolchain.root}")
    else:
        why = next(
            (note.partition("no sandbox: ")[2] for note in plan.notes if "no sandbox: " in note), "it is switched off"
        )
        yield Finding("sandbox", "warning", f"off: {why}", "builds work, but their bytes may depend on this machine")
    cuda = plan.variant.cuda
    if cuda and plan.variant.cross:
        yield Finding("nvcc", "info", "it is tried before configure, with the other platform's libraries")
    elif cuda and installing.is_ready(session.store, plan.toolchain):
        with pipeline.holding():
            yield from preflight.from_the_toolchain(plan, pipeline.workspace(plan))
    elif cuda:
        yield Finding("nvcc", "info", "not tried, since the toolchain is not fetched yet")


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
    from importlib.metadata import version

    about: dict[str, str | int | None] = {
        "sourcekiln": version("sourcekiln"),
        "python": platform.python_version(),
        "system": platform.platform(),
        "cores": os.cpu_count(),
    }
    return Examined(call.target.name, list(_findings(call)), about)
