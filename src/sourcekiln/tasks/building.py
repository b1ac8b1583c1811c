"""fetch, patch, configure, build and install."""

import os
import shlex
from functools import partial
from pathlib import Path

from sourcekiln import report
from sourcekiln.model.manifest import manifest_path, read_manifest_file
from sourcekiln.model.plan import Plan
from sourcekiln.pipeline import sandboxed_entries
from sourcekiln.pipeline.run import Goal, Pipeline
from sourcekiln.tasks.call import Call, Outcome


class Advanced(Outcome, frozen=True, omit_defaults=True):
    ran: list[str]
    prefix: Path | None = None


def advance(call: Call, goal: Goal) -> list[str]:
    """Returns the stages that had to run."""
    installs = goal == "install" or "install" in call.chain
    plan = sandboxed_entries.to_install(call.session, call.plan) if installs else call.plan
    pipeline = Pipeline(call.session, plan)
    if goal == "install" or not installs or not pipeline.has_nothing_to_compile():
        pipeline.advance(goal)
    if pipeline.ran and goal == "install":
        report.say(_how_to_use(plan, "prefix" in call.session.given))
    return pipeline.ran


def _task(goal: Goal, call: Call) -> Advanced:
    ran = advance(call, goal)
    if not ran:
        report.say(f"{call.target.name}: {goal} is up to date")
    return Advanced(ran, call.plan.prefix if goal == "install" else None)


fetch = partial(_task, "fetch")
patch = partial(_task, "patch")
configure = partial(_task, "configure")
build = partial(_task, "build")
install = partial(_task, "install")


def _how_to_use(plan: Plan, prefix_was_named: bool) -> str:
    if plan.variant.cross:
        packing = f"kiln package {plan.target} --platform {plan.variant.platform}"
        packing += f" --prefix {shlex.quote(str(plan.prefix))}" if prefix_was_named else ""
        return (
            f"{plan.target} {plan.variant.version} for {plan.variant.platform} is installed in {plan.prefix}\n"
            f"  `{packing}` packs it for the other machine" + ("; --wheel writes its wheel" if plan.build.wheel else "")
        )
    prefix = shlex.quote(str(plan.prefix))
    package = f", then find_package({plan.recipe.cmake_package})" if plan.recipe.cmake_package else ""
    env = f"kiln env {plan.target}" + (f" --prefix {prefix}" if prefix_was_named else "")
    lines = [
        f"{plan.target} {plan.variant.version} is installed in {plan.prefix}",
        f"  CMake:   cmake -DCMAKE_PREFIX_PATH={prefix}{package}",
        f"  shell:   {env} | Invoke-Expression" if os.name == "nt" else f'  shell:   eval "$({env})"',
    ]
    if plan.build.wheel and (wheel := read_manifest_file(manifest_path(plan.prefix, plan.recipe.name)).wheel):
        module = wheel.package.rpartition("/")[2].partition(".")[0]
        lines = lines if plan.build.wheel.version else lines[:1]  # a Python project is not for CMake
        lines.append(
            f"  Python:  import {module}, in {plan.python}"
            if plan.python
            else f"  Python:  --python EXE installs it; `kiln package {plan.target} --wheel` writes its wheel"
        )
    return "\n".join(lines)
