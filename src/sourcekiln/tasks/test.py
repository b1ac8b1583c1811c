"""test: the project's own suite."""

import re
import stat
from collections.abc import Iterator

from msgspec.structs import replace

from sourcekiln import files, report, work_tree
from sourcekiln.accelerators.protocol import Device
from sourcekiln.buildsystems import build_system_named
from sourcekiln.checks import sanitizers
from sourcekiln.checks.smoke import missing_device, remarked, under_emulator
from sourcekiln.commands.runner import Runner
from sourcekiln.errors import KilnError, UsageError, first_few
from sourcekiln.install import stand_in_prefix
from sourcekiln.install.prefix import copy_install
from sourcekiln.model.check import Check
from sourcekiln.model.manifest import manifest_path, read_manifest_file
from sourcekiln.model.recipe import BUILD, SOURCE
from sourcekiln.model.workspace import SCRATCH, staged_prefix
from sourcekiln.pipeline.building import Trees, holding
from sourcekiln.pipeline.preflight import jobs_for
from sourcekiln.pipeline.sandbox_trial import tried_plan
from sourcekiln.pipeline.workspaces import workspace_of
from sourcekiln.plan import Plan
from sourcekiln.proof.install_checks import run_suites, software_remark
from sourcekiln.tasks.call import Call, Checked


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


def _installed_suites(call: Call, plan: Plan, trees: Trees) -> list[Check]:
    trees.stage()
    staged = [(staged_prefix(member.work), member.recipe.name) for member in plan.stack()]
    installs = [(read_manifest_file(manifest_path(*each)), each[0]) for each in staged]
    with call.session.store.scratch() as prefix:
        copy_install(installs, prefix, str(prefix), link=False)
        required = call.session.options.get("require_device", False)
        return run_suites(prefix, installs[-1][0], call.flags.filter, require_device=required, session=call.session)


def _build_systems_suite(call: Call, plan: Plan, trees: Trees) -> list[Check]:
    if plan.platform.no_tests:
        return [Check("tests", "not-run", plan.platform.no_tests)]
    trees.bring_up("build")
    session, device, emulator = call.session, plan.device, plan.platform.builders_emulator
    system = build_system_named(plan.build.build_system)
    space = system.prepare(workspace_of(session, plan), plan)
    space = space.extended(sanitizers.variables(space.seen(SCRATCH)) if plan.variant.sanitize else {})
    found = device.found_on(device.seen_under(emulator, session.machine))
    reaching = device.with_device(space) if found else None
    if reaching and (remark := software_remark(found)):
        report.note(f"the tests that need a device run {remark}")
    stand_in_prefix.before_install(space)
    with work_tree.spoiling(plan), report.section(f"{plan.name}: test"), files.usual_umask():
        runner = Runner(
            reaching or space.extended(device.run_variables()), plan.name, "test", system.user_paths(space, plan)
        ).start()
        started = runner.log.stat().st_mtime_ns
        checks = [
            under_emulator(c, emulator) for c in system.test(runner, plan, call.flags.filter, jobs_for(session, plan))
        ]
        checks += sanitizers.take_reports(space.real(SCRATCH), _logs(runner, started) if plan.variant.sanitize else ())
    if reaching or not device.signs_of_absence:
        return checks
    required = session.options.get("require_device", False)
    lack = f"this machine has no {device.name} device"
    if found:  # then only a run that reaches it can tell why a test fails
        lack = f"the sandbox hides this machine's {device.name} driver, and --sandbox off does not"
        checks = [remarked(check, lack) if check.status == "failed" else check for check in checks]
    else:
        checks = [
            missing_device(check.name, lack, required=required) if _lacked_only_its_device(check, device) else check
            for check in checks
        ]
    is_told = any(check.status == "failed" for check in checks)
    return [*checks, missing_device("device", lack, required=True)] if checks and required and not is_told else checks


def _lacked_only_its_device(check: Check, device: Device) -> bool:
    """A test may go on without it, and then fail for another reason."""
    *before, after = re.split(device.signs_of_absence, check.detail)
    return check.status == "failed" and bool(before) and "assert" not in after.partition("\n")[2].lower()


def test(call: Call) -> Tested:
    plan = _plan(call)
    with holding(call.session, plan) as trees:
        checks = (_installed_suites if plan.build.suites else _build_systems_suite)(call, plan, trees)
    if not checks and call.flags.filter:
        raise UsageError(
            f"no test of {plan.name} matches {call.flags.filter!r}", "give a wildcard or a regular expression"
        )
    if not checks:
        raise KilnError(f"{plan.name} has no tests", "the project may need an option that builds them")
    return Tested(plan.name, checks)


def _logs(runner: Runner, since: int) -> Iterator[list[str]]:
    """CTest, Meson and Automake keep a passing test's output only in files."""
    folders = map(runner.space.real, (BUILD, SOURCE))
    written = (
        folder / name
        for folder in folders
        for name, status in files.statuses(folder)
        if name.endswith((".log", "testlog.txt")) and status.st_mtime_ns >= since and stat.S_ISREG(status.st_mode)
    )
    return (log.read_text(errors="replace").splitlines() for log in (runner.log, *written))
