"""Every check on an install. It needs the prefix and nothing else."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from sourcekiln import files, report
from sourcekiln.accelerators import device_of, every_kind
from sourcekiln.accelerators.protocol import Device, Found
from sourcekiln.checks.launching import Command, Launcher
from sourcekiln.checks.smoke import SmokeRun, missing_device, remarked
from sourcekiln.checks.suites import SuiteRun
from sourcekiln.errors import KilnError, first_few
from sourcekiln.explain.logs import rule_for
from sourcekiln.install import interpreter
from sourcekiln.install.prefix import is_system_prefix
from sourcekiln.model.check import Check
from sourcekiln.model.manifest import Manifest, broken_dependencies, compare, read_manifests, with_dependencies
from sourcekiln.model.options import is_a_version
from sourcekiln.model.recipe import Smoke, Suite
from sourcekiln.outputs.bindings import write_wheels
from sourcekiln.planning.resolve import resolve
from sourcekiln.planning.session import Session
from sourcekiln.planning.users_text import UsersText
from sourcekiln.platforms import platform_of
from sourcekiln.proof.locked_python import with_wheel
from sourcekiln.toolchain.machine import ThisMachine
from sourcekiln.withheld import has_mark

C = TypeVar("C", Smoke, Suite)
_WITH_SITE = "import runpy, sys; del sys.argv[0]; sys.path.insert(0, sys.argv.pop(0)); runpy.run_path(sys.argv[0])"


class SmokeFailed(KilnError):
    def __init__(self, target: str, checks: list[Check]) -> None:
        failed = [check.name for check in checks if check.status == "failed"]
        rule = rule_for(" ".join(check.detail for check in checks if check.status == "failed"))
        message = f"{target} failed {len(failed)} of its checks: {first_few(failed)}"
        super().__init__(f"{message}\ncause: {rule.cause}" if rule else message, rule.remedy if rule else "")
        self.checks = checks


def failure_of(target: str, checks: list[Check]) -> SmokeFailed | None:
    return SmokeFailed(target, checks) if any(check.status == "failed" for check in checks) else None


def device_variables(device: Device, launcher: Launcher) -> dict[str, str]:
    """The user's, of every kind, since a dependency may be for another. KILN_DEVICE names what the machine has."""
    found = (each.name + (", a software device" if each.is_software else "") for each in _found(launcher, device))
    variables = {name: value for each in every_kind(device) for name, value in each.run_variables().items()}
    return variables | {"KILN_DEVICE": "; ".join(found)}


def software_remark(found: Sequence[Found]) -> str:
    """For the checks that have used a device, where they had only a software one."""
    return f"on {found[0].name}, a software device" if found and all(each.is_software for each in found) else ""


def _found(launcher: Launcher, device: Device) -> Sequence[Found]:
    return device.found_on(device.seen_under(launcher.emulator, ThisMachine()))


def run_programs(
    run: SmokeRun,
    folder: Path,
    programs: Sequence[Smoke],
    device: Device,
    python: Path | None = None,
    *,
    require_device: bool,
) -> Iterator[Check]:
    for smoke in programs:
        found = _found(run.launcher, device) if smoke.needs_device else ()
        if obstacle := run.launcher.obstacle(folder / smoke.command[0]):
            yield missing_device(smoke.name, obstacle, required=require_device and device.can_be_absent)
        elif smoke.needs_device and not found:
            lack = f"{run.launcher.emulator or 'this machine'} has no {device.name} device"
            yield missing_device(smoke.name, lack, required=require_device)
        else:
            start: Command = [python, "-I"] if python else []
            checks = run.run(smoke.name, [*start, folder / smoke.command[0], *smoke.command[1:]], traced=not python)
            yield from (remarked(check, software_remark(found)) for check in checks)
    if not programs:
        yield Check("smoke", "not-run", "the recipe has no smoke command")


def _with_their_secrets(
    session: Session | None, manifest: Manifest, listed: Sequence[C]
) -> tuple[list[C], list[Check]]:
    """Those that can run here, and a result for each of the others. A manifest has only marks for secrets."""
    if session and any(has_mark(*each.command) for each in listed):
        with suppress(KilnError):  # the project's settings may not be here
            wanted = resolve(session, session.target(manifest.target), {}, session.machine)
            UsersText(session, wanted.target.recipe, wanted.variant, wanted.build, wanted.defines)
        listed = [replace(each, command=tuple(map(session.withheld.secret_in, each.command))) for each in listed]
    unknown = [each for each in listed if has_mark(*each.command)]
    reason = "an argument is a secret that this machine does not know"
    return [each for each in listed if each not in unknown], [Check(e.command[0], "not-run", reason) for e in unknown]


def _check_files(prefix: Path, manifest: Manifest) -> Check:
    """A prefix is checked as a whole: the install with all that it depends on."""
    stack = with_dependencies(prefix, manifest)
    found = [compare(prefix, member) for member in stack]
    if moved := [name for each in found for name in each.elsewhere]:
        report.note(
            f"another prefix's path is in {first_few(moved)}; `kiln relocate --prefix DIR` puts this one's there"
        )
    damaged = [name for each in found for name in each.damaged]
    faults = [
        *([f"missing or changed: {first_few(damaged)}"] if damaged else []),
        *broken_dependencies(prefix, manifest),
        *(f"{each.target} works only in {each.compiled_for}" for each in stack if not each.can_be_in(prefix)),
    ]
    if faults:
        return Check("files", "failed", "; ".join(faults))
    return Check("files", "passed", f"all {len({name for each in stack for name in each.files})} match the manifest")


def check_install(
    prefix: Path, manifest: Manifest, python: str | None, *, require_device: bool, session: Session | None = None
) -> list[Check]:
    """`python` is an interpreter or a version. The `session` gives that one, and another platform's emulator."""
    device, platform = device_of(manifest), platform_of(manifest)
    own = [prefix / name for name, record in manifest.files.items() if not record.bundled]
    stands_alone = manifest.toolchain == "locked" and platform.bundles_libraries and not is_system_prefix(prefix)
    shipped = {name.rpartition("/")[2] for each in read_manifests(prefix) for name in each.files}
    of_files = (
        _check_files(prefix, manifest),
        platform.check_loading(prefix, manifest, shipped, stands_alone=stands_alone),
        device.check_binaries(own) if manifest.device_code else device.check_stack(files.walk_files(prefix)),
    )
    checks = list(filter(None, of_files))

    launcher = platform.launcher(session.store if session else None, manifest)
    run = SmokeRun(prefix, launcher, device_variables(device, launcher), require_device=require_device)
    programs, secret = _with_their_secrets(session, manifest, manifest.smoke)
    checks += secret
    scripts, programs = [each for each in programs if each.in_python], [each for each in programs if not each.in_python]
    if programs or not (secret or (python and manifest.wheel)):
        checks += run_programs(run, prefix, programs, device, require_device=require_device)
        checks.append(run.check_libraries(None if stands_alone else shipped))
    if session and manifest.wheel and not platform.runs_here():
        emulated = platform.emulated_python(session.store, manifest) if launcher.emulator else None
        checks += _check_emulated_bindings(session, emulated, prefix, manifest, require_device=require_device)
    elif python and session and manifest.wheel and is_a_version(python):
        with with_wheel(session, prefix, manifest, python) as locked:
            checks += _check_bindings(run, prefix, manifest, locked, scripts, require_device=require_device)
    elif python:
        checks += _check_bindings(run, prefix, manifest, Path(python), scripts, require_device=require_device)
    else:
        checks += [Check(each.name, "not-run", "it needs --python") for each in scripts]
    return checks


def _check_bindings(
    run: SmokeRun, prefix: Path, manifest: Manifest, python: Path, scripts: Sequence[Smoke], *, require_device: bool
) -> list[Check]:
    wheel = manifest.wheel
    if not wheel:
        return [Check("python", "failed", "this install has no bindings; install it with --python")]
    if not python.exists():
        return [Check("python", "not-run", f"{python} is not on this machine")]
    found, version = interpreter.inspect(python, wheel), manifest.wheel_version
    ours = Path(found.site, Path(wheel.package).name)
    others = [f"{name} {other}" for name, other in found.distributions.items() if other != version]
    if others or wheel.name not in found.distributions or not Path(found.found_at or "").is_relative_to(ours):
        has = first_few(others) or found.found_at or "nothing"
        return [Check("python package", "failed", f"{python} would import {has}, not {wheel.name} {version}")]
    checks = [Check("python package", "passed", f"{wheel.name} {version}")]
    if wheel.smoke:
        checks += run.run("python", [python, "-I", prefix / wheel.smoke, manifest.backend, ours], traced=False)
    if scripts:
        checks += run_programs(run, prefix, scripts, device_of(manifest), python, require_device=require_device)
    return checks


def _check_emulated_bindings(
    session: Session, emulated: tuple[Launcher, Path] | None, prefix: Path, manifest: Manifest, *, require_device: bool
) -> list[Check]:
    """In the Python that the wheel was compiled against."""
    wheel = manifest.wheel
    if not (emulated and wheel and wheel.smoke):
        return [Check("python", "not-run", f"no Python for {manifest.platform} runs here")]
    launcher, python = emulated
    with session.store.scratch() as scratch:
        written = write_wheels(session.store, session.pins, session.machine, prefix, manifest, scratch)
        shutil.unpack_archive(written[0], site := scratch / "site", "zip")
        arguments: Command = [site, prefix / wheel.smoke, manifest.backend, site / Path(wheel.package).name]
        run = SmokeRun(prefix, launcher, {}, require_device=require_device)
        return run.run("python", [python, "-IB", "-c", _WITH_SITE, *arguments], traced=False)


def run_suites(
    prefix: Path, manifest: Manifest, pattern: str | None, *, require_device: bool, session: Session | None = None
) -> list[Check]:
    """The tests that an install carries."""
    if not manifest.suites:
        return []
    device, launcher = device_of(manifest), platform_of(manifest).launcher(session.store if session else None, manifest)
    found = _found(launcher, device) if device.can_be_absent else ()  # a CPU build may still hold the tests of a GPU
    required, variables = device.can_be_absent and require_device, device_variables(device, launcher)
    suites, secret = _with_their_secrets(session, manifest, manifest.suites)
    if remark := software_remark(found):
        report.note(f"the tests that need a device run {remark}")
    checks = secret
    for suite in suites:
        run = partial(SuiteRun, prefix, suite, launcher, variables, has_device=bool(found), require_device=required)
        if not suite.requires:
            checks += run().checks(pattern)
        elif session and manifest.wheel and platform_of(manifest).runs_here():
            with with_wheel(session, prefix, manifest, manifest.wheel.python, suite.requires) as python:
                checks += run(python=python).checks(pattern)
        else:
            checks.append(Check(suite.command[0], "not-run", "it needs a wheel for a Python that runs here"))
    return checks
