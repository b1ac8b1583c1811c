"""fetch, patch, configure, build and install."""

import os
import shlex
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import report
from sourcekiln.model.manifest import manifest_path, read_manifest_file
from sourcekiln.model.shard import Shard
from sourcekiln.pipeline import run, sandboxed_entries
from sourcekiln.pipeline.run import Goal
from sourcekiln.plan import Plan
from sourcekiln.tasks.call import Call, Outcome


class Advanced(Outcome, frozen=True):
    target: str
    prefix: Path
    ran: list[str]
    """The stages that were stale."""


def advance(call: Call, goal: Goal, *, into_python: bool = True) -> list[str]:
    """Returns the stages that had to run."""
    installs = goal == "install" or "install" in call.chain
    plan = sandboxed_entries.to_install(call.session, call.plan) if installs else call.plan
    plan = plan if into_python else replace(plan, python=None)
    ran = run.advance(call.session, plan, goal, install_follows=installs)
    if ran and goal == "install":
        report.say(_how_to_use(plan, "prefix" in call.session.given))
    return ran


def _task(goal: Goal, call: Call) -> Advanced:
    ran = advance(call, goal)
    if not ran:
        report.say(f"{call.target.name}: {goal} is up to date")
    return Advanced(call.plan.name, call.plan.prefix, ran)


fetch = partial(_task, "fetch")
patch = partial(_task, "patch")
configure = partial(_task, "configure")
install = partial(_task, "install")


def build(call: Call) -> Advanced:
    if call.flags.shard is None:
        return _task("build", call)
    from sourcekiln.pipeline.sharding import compile_share

    shard = Shard.parse(call.flags.shard)
    return Advanced(call.plan.name, call.plan.prefix, compile_share(call.session, call.plan, shard))


def _how_to_use(plan: Plan, prefix_was_named: bool) -> str:
    if not plan.platform.runs_on_builder:
        packing = f"kiln package {plan.name} --platform {plan.platform.name}"
        packing += f" --prefix {shlex.quote(str(plan.prefix))}" if prefix_was_named else ""
        return (
            f"{plan.name} {plan.variant.version} for {plan.platform.name} is installed in {plan.prefix}\n"
            f"  `{packing}` packs it for the other machine" + ("; --wheel writes its wheel" if plan.build.wheel else "")
        )
    prefix = shlex.quote(str(plan.prefix))
    package = f", then find_package({plan.recipe.cmake_package})" if plan.recipe.cmake_package else ""
    env = f"kiln env {plan.name}" + (f" --prefix {prefix}" if prefix_was_named else "")
    lines = [
        f"{plan.name} {plan.variant.version} is installed in {plan.prefix}",
        f"  CMake:   cmake -DCMAKE_PREFIX_PATH={prefix}{package}",
        f"  shell:   {env} | Invoke-Expression" if os.name == "nt" else f'  shell:   eval "$({env})"',
    ]
    if plan.build.wheel and (wheel := read_manifest_file(manifest_path(plan.prefix, plan.recipe.name)).wheel):
        module = wheel.package.rpartition("/")[2].partition(".")[0]
        lines = lines if plan.build.wheel.version else lines[:1]  # a Python project is not for CMake
        lines.append(
            f"  Python:  import {module}, in {plan.python}"
            if plan.python
            else f"  Python:  --python EXE installs it; `kiln package {plan.name} --wheel` writes its wheel"
        )
    return "\n".join(lines)
