"""doctor and explain."""

import os
import platform
from collections.abc import Iterator
from pathlib import Path

from sourcekiln import devices
from sourcekiln.build import explain as logs
from sourcekiln.errors import KilnError, UsageError, first_few
from sourcekiln.model.check import Finding
from sourcekiln.pipeline import preflight
from sourcekiln.pipeline.run import Pipeline
from sourcekiln.store.pins import NotLocked
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.tasks.describe import toolchain_lines
from sourcekiln.toolchain import installing, sandbox


def _findings(call: Call) -> Iterator[Finding]:
    session = call.session
    recipe, backend = call.resolve()
    try:
        with session.pins.looking():
            plan = call.plan_with(session.given)
    except NotLocked as error:
        yield Finding("plan", "warning", f"{error.message}, so the other checks did not run", error.remedy)
        return
    except KilnError as error:
        yield Finding("plan", "failed", error.message, error.remedy)
        return
    yield Finding("plan", "ok", f"{recipe.name} {plan.variant.version} has no conflict with its options")
    yield Finding("toolchain", "ok", "; ".join(toolchain_lines(plan)))
    if cuda := plan.variant.cuda:
        yield Finding("cuda", "ok", f"toolkit {cuda.toolkit} builds for {' '.join(cuda.architectures.spelled())}")
    if backend == "opencl" and not devices.can_run(backend):
        yield Finding("device", "info", "this machine has no OpenCL device, so kernel checks will be not-run")
    pipeline = Pipeline(session, plan)
    yield from preflight.from_the_plan(plan, pipeline.jobs(plan), fetched=pipeline.is_fetched(plan))
    if plan.toolchain.sandboxed:
        yield Finding("sandbox", "ok", "on")
    elif plan.toolchain.root:
        yield Finding("sandbox", "ok", f"off, with fixed paths in {plan.toolchain.root}")
    else:
        why = sandbox.obstacle() or "it is switched off, or bubblewrap is out of reach"
        yield Finding("sandbox", "warning", f"off: {why}", "builds work, but their bytes may depend on this machine")
    if cuda and installing.is_ready(session.store, plan.toolchain):
        with pipeline.holding():
            yield from preflight.from_the_toolchain(plan, pipeline.workspace(plan))
    elif cuda:
        yield Finding("nvcc", "info", "not tried, since the toolchain is not fetched yet")


def doctor(call: Call) -> Outcome:
    from importlib.metadata import version

    findings = list(_findings(call))
    lines = []
    for finding in findings:
        lines.append(f"  {finding.status:8} {finding.name:12} {finding.detail}")
        lines += [f"{'':24}help: {finding.remedy}"] if finding.remedy else []
    about = {
        "sourcekiln": version("sourcekiln"),
        "python": platform.python_version(),
        "system": platform.platform(),
        "cores": os.cpu_count(),
    }
    failed = [finding.name for finding in findings if finding.status == "failed"]
    failure = KilnError(f"{call.target} cannot be built here: {first_few(failed)}") if failed else None
    return Outcome({"findings": findings, "machine": about}, [str(call.target), *lines], failure)


def explain(call: Call) -> Outcome:
    log = call.session.typed_in / Path(call.require_operand("explain LOG")).expanduser()
    if not log.is_file():
        raise UsageError(f"there is no log file {log}")
    found = logs.explain(log)
    if "\0" in found.excerpt:
        raise UsageError(f"{log} is not UTF-8 text", "unpack it, or save it as UTF-8")
    heading = f"{log.name}, line {found.line}:" if found.line else "no error was found; the log ends with:"
    lines = [heading, *(f"  {line[:400]}" for line in found.excerpt.splitlines())]
    if found.rule:
        lines += [f"cause: {found.rule.cause}", f"help:  {found.rule.remedy}"]
    elif found.line:
        lines.append("that is the first error; its cause is not one that sourcekiln knows")
    known = {field: getattr(found.rule, field, None) for field in ("name", "cause", "remedy")}
    return Outcome(
        {"line": found.line, "error": found.excerpt if found.line else None, "rule": known.pop("name"), **known}, lines
    )
