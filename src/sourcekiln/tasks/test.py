"""test: the project's own suite."""

import re

from msgspec.structs import replace

from sourcekiln import files, report
from sourcekiln.accelerators import accelerator_of
from sourcekiln.artifacts.prefix import copy_install
from sourcekiln.build.runner import Runner
from sourcekiln.buildsystems import build_system_named
from sourcekiln.checks.smoke import missing_device, under_emulator
from sourcekiln.errors import KilnError, UsageError, first_few
from sourcekiln.model.check import Check
from sourcekiln.model.manifest import manifest_path, read_manifest_file
from sourcekiln.model.plan import Plan
from sourcekiln.model.workspace import staged_prefix
from sourcekiln.pipeline import stand_in_prefix, work_tree
from sourcekiln.pipeline.run import Pipeline
from sourcekiln.pipeline.smoke import run_suites
from sourcekiln.pipeline.trying_the_sandbox import tried_plan
from sourcekiln.tasks.call import Call, Checked

_NO_DEVICE = re.compile(
    r"no CUDA-capable device|driver version is insufficient|libcuda\.so|CL_(PLATFORM|DEVICE)_NOT_FOUND"
)


class Tested(Checked, frozen=True):
    def failure(self) -> KilnError | None:
        failed = [check.name for check in self.checks if check.status == "failed"]
        message = f"{self.target} failed {len(failed)} of its tests: {first_few(failed)}"
        return KilnError(message, "`--filter NAME --verbose` runs one and shows its output") if failed else None


def _plan(call: Call) -> Plan:
    """A recipe that builds its tests only on request gets a work tree for that, and the usual one stays."""
    wanted, given = call.target.recipe.test_options, call.session.given
    if not wanted:
        return call.plan
    plan = tried_plan(call.session, call.target, given | {"options": {**wanted, **given.get("options", {})}})
    for text in plan.notes:
        report.note(text)
    is_the_usual = plan.key("install") == tried_plan(call.session, call.target, given).key("install")
    return plan if is_the_usual else replace(plan, work=plan.work.with_name(f"{plan.work.name}.test"))


def _installed_suites(call: Call, plan: Plan, pipeline: Pipeline) -> list[Check]:
    pipeline.stage()
    staged = [(staged_prefix(member.work), member.recipe.name) for member in plan.stack()]
    installs = [(read_manifest_file(manifest_path(*each)), each[0]) for each in staged]
    with call.session.store.scratch() as prefix:
        copy_install(installs, prefix, str(prefix), link=False)
        required = call.session.options.get("require_device", False)
        return run_suites(prefix, installs[-1][0], call.flags.filter, require_device=required, session=call.session)


def _build_systems_suite(call: Call, plan: Plan, pipeline: Pipeline) -> list[Check]:
    if plan.variant.cross and plan.variant.platform == "win-64":
        return [
            Check("tests", "not-run", "Wine cannot run in the sandbox; tests that are installed as `suites` do run")
        ]
    pipeline.bring_up("build")
    system, accelerator = build_system_named(plan.build.build_system), accelerator_of(plan.variant.backend)
    has_device = accelerator.can_run(call.session.machine) and (plan.variant.backend == "cpu" or not plan.variant.cross)
    space = system.prepare(pipeline.workspace(plan), plan)
    space = accelerator.with_device(space) if has_device and space.sandbox else space
    stand_in_prefix.before_install(space)
    with work_tree.testing(plan), report.section(f"{plan.target}: test"), files.usual_umask():
        runner = Runner(space, plan.target, "test", system.user_paths(space, plan)).start()
        checks = system.test(runner, plan, call.flags.filter, pipeline.jobs(plan))
    required = call.session.options.get("require_device", False)
    checks = [under_emulator(check, "QEMU") for check in checks] if plan.variant.cross else checks
    return [
        missing_device(check.name, f"this machine has no {accelerator.name} device", required=required)
        if check.status == "failed" and not has_device and _NO_DEVICE.search(check.detail)
        else check
        for check in checks
    ]


def test(call: Call) -> Tested:
    plan = _plan(call)
    pipeline = Pipeline(call.session, plan)
    with pipeline.holding():
        checks = (_installed_suites if plan.build.suites else _build_systems_suite)(call, plan, pipeline)
    if not checks and call.flags.filter:
        raise UsageError(
            f"no test of {plan.target} matches {call.flags.filter!r}", "give a wildcard or a regular expression"
        )
    if not checks:
        raise KilnError(f"{plan.target} has no tests", "the project may need an option that builds them")
    return Tested(plan.target, checks)
