"""fetch, patch, configure, build, install and shell."""

import os
import shlex

from sourcekiln import process, report
from sourcekiln.errors import KilnError
from sourcekiln.model.plan import Plan
from sourcekiln.model.recipe import BUILD, SOURCE
from sourcekiln.pipeline import source_tree, stamps
from sourcekiln.pipeline.run import Goal, Pipeline
from sourcekiln.tasks.call import Call, Outcome


def advance(call: Call, goal: Goal) -> list[str]:
    """Returns the stages that had to run."""
    plan = call.plan()
    pipeline = Pipeline(call.session, plan)
    if goal == "install" or "install" not in call.chain or not pipeline.has_nothing_to_compile():
        pipeline.advance(goal)
    if pipeline.ran and goal == "install":
        report.say(_how_to_use(plan, "prefix" in call.session.given))
    return pipeline.ran


def stage_task(goal: Goal, call: Call) -> Outcome:
    ran = advance(call, goal)
    if not ran:
        report.say(f"{call.target}: {goal} is up to date")
    return Outcome({"ran": ran} | ({"prefix": str(call.plan().prefix)} if goal == "install" else {}))


def _how_to_use(plan: Plan, prefix_was_named: bool) -> str:
    prefix = shlex.quote(str(plan.prefix))
    package = f", then find_package({plan.recipe.cmake_package})" if plan.recipe.cmake_package else ""
    env = f"kiln env {plan.target}" + (f" --prefix {prefix}" if prefix_was_named else "")
    lines = [
        f"{plan.target} {plan.variant.version} is installed in {plan.prefix}",
        f"  CMake:   cmake -DCMAKE_PREFIX_PATH={prefix}{package}",
        f"  shell:   {env} | Invoke-Expression" if os.name == "nt" else f'  shell:   eval "$({env})"',
    ]
    if plan.python and plan.build.wheel:
        lines.append(f"  Python:  import {plan.build.wheel.package.rpartition('/')[2]}, in {plan.python}")
    return "\n".join(lines)


def shell(call: Call) -> Outcome:
    plan = call.plan()
    pipeline = Pipeline(call.session, plan)
    pipeline.advance("patch")
    with pipeline.holding():
        space = pipeline.workspace(plan)
        report.note(
            f"the source is {space.seen(SOURCE)} and the build folder {space.seen(BUILD)}. "
            "Both are scratch: `kiln edit` gives a source tree whose changes are kept"
        )
        program = "bash" if plan.toolchain.locked else os.environ.get("SHELL") or os.environ.get("COMSPEC", "sh")
        variables = {**space.environment, "PS1": f"({plan.target}) \\w $ ", "TERM": os.environ.get("TERM", "dumb")}
        before = _build_state(plan), source_tree.is_pristine(plan)
        status = process.interact(space.command([program]), cwd=space.real(BUILD), env=variables)
        # What was changed or built by hand must not pass for the plan's.
        if before != (_build_state(plan), source_tree.is_pristine(plan)):
            stamps.forget(plan, "configure", "build", "install")
    return Outcome(failure=KilnError(f"the shell ended with status {status}") if status else None)


def _build_state(plan: Plan) -> list[int]:
    return [
        path.stat().st_mtime_ns
        for name in (".ninja_log", "CMakeCache.txt")
        if (path := plan.root / "build" / name).exists()
    ]
