"""shell: enter the build environment."""

import os

from sourcekiln import process, report, work_tree
from sourcekiln.buildsystems import build_system_named
from sourcekiln.errors import KilnError
from sourcekiln.install import stand_in_prefix
from sourcekiln.model.recipe import BUILD, SOURCE
from sourcekiln.pipeline.building import holding
from sourcekiln.pipeline.run import advance
from sourcekiln.pipeline.workspaces import workspace_of
from sourcekiln.tasks.call import Call, Outcome


def shell(call: Call) -> Outcome:
    plan = call.plan
    advance(call.session, plan, "patch")
    with holding(call.session, plan):
        space = build_system_named(plan.build.build_system).prepare(workspace_of(call.session, plan), plan)
        report.note(
            f"the source is {space.seen(SOURCE)} and the build folder {space.seen(BUILD)}. "
            "Both are scratch: `kiln edit` gives a source tree whose changes are kept"
        )
        program = "bash" if plan.toolchain.locked else os.environ.get("SHELL") or os.environ.get("COMSPEC", "sh")
        variables = {**space.environment, "PS1": f"({plan.name}) \\w $ ", "TERM": os.environ.get("TERM", "dumb")}
        stand_in_prefix.before_install(space)
        with work_tree.lent_to_a_person(plan):
            status = process.interact(space.command([program]), cwd=space.real(BUILD), env=variables)
    if status:
        raise KilnError(f"the shell ended with status {status}")
    return Outcome()
