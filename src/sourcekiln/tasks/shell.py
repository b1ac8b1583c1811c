"""shell: enter the build environment."""

import os

from sourcekiln import process, report
from sourcekiln.buildsystems import build_system_named
from sourcekiln.errors import KilnError
from sourcekiln.model.recipe import BUILD, SOURCE
from sourcekiln.pipeline import stand_in_prefix, work_tree
from sourcekiln.pipeline.run import Pipeline
from sourcekiln.tasks.call import Call, Outcome


def shell(call: Call) -> Outcome:
    plan = call.plan
    pipeline = Pipeline(call.session, plan)
    pipeline.advance("patch")
    with pipeline.holding():
        space = build_system_named(plan.build.build_system).prepare(pipeline.workspace(plan), plan)
        report.note(
            f"the source is {space.seen(SOURCE)} and the build folder {space.seen(BUILD)}. "
            "Both are scratch: `kiln edit` gives a source tree whose changes are kept"
        )
        program = "bash" if plan.toolchain.locked else os.environ.get("SHELL") or os.environ.get("COMSPEC", "sh")
        variables = {**space.environment, "PS1": f"({plan.target}) \\w $ ", "TERM": os.environ.get("TERM", "dumb")}
        stand_in_prefix.before_install(space)
        with work_tree.lent_to_a_person(plan):
            status = process.interact(space.command([program]), cwd=space.real(BUILD), env=variables)
    if status:
        raise KilnError(f"the shell ended with status {status}")
    return Outcome()
