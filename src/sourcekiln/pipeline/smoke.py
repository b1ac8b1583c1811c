"""Every check on an install. It needs the prefix and nothing else."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from sourcekiln import report
from sourcekiln.accelerators import accelerator_of
from sourcekiln.artifacts import interpreter
from sourcekiln.artifacts.prefix import is_system_prefix
from sourcekiln.build.explain import rule_for
from sourcekiln.checks.launching import Launcher
from sourcekiln.checks.run_paths import check_run_paths
from sourcekiln.checks.smoke import SmokeRun, missing_device
from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.check import Check
from sourcekiln.model.manifest import Manifest, broken_dependencies, compare, read_manifests, with_dependencies
from sourcekiln.model.recipe import Backend, Smoke, Suite
from sourcekiln.pipeline.emulators import is_foreign, launcher_for
from sourcekiln.planning.resolve import resolve
from sourcekiln.planning.session import Session
from sourcekiln.planning.users_text import UsersText
from sourcekiln.toolchain.machine import ThisMachine
from sourcekiln.withheld import has_mark

C = TypeVar("C", Smoke, Suite)


class SmokeFailed(KilnError):
    def __init__(self, target: str, checks: list[Check]) -> None:
        failed = [check.name for check in checks if check.status == "failed"]
        rule = rule_for(" ".join(check.detail for check in checks if check.status == "failed"))
        message = f"{target} failed {len(failed)} of its checks: {first_few(failed)}"
        super().__init__(f"{message}\ncause: {rule.cause}" if rule else message, rule.remedy if rule else "")
        self.checks = checks


def failure_of(target: str, checks: list[Check]) -> SmokeFailed | None:
    return SmokeFailed(target, checks) if any(check.status == "failed" for check in checks) else None


def _has_device(launcher: Launcher, backend: Backend) -> bool:
    return launcher.reaches(backend) and accelerator_of(backend).can_run(ThisMachine())


def run_programs(
    run: SmokeRun, folder: Path, programs: Sequence[Smoke], backend: Backend, *, require_device: bool
) -> Iterator[Check]:
    for smoke in programs:
        if obstacle := run.launcher.obstacle(folder / smoke.command[0]):
            yield missing_device(smoke.name, obstacle, required=require_device and backend != "cpu")
        elif smoke.needs_device and not _has_device(run.launcher, backend):
            lack = f"{run.launcher.emulator or 'this machine'} has no {accelerator_of(backend).name} device"
            yield missing_device(smoke.name, lack, required=require_device)
        else:
            yield from run.run(smoke.name, [folder / smoke.command[0], *smoke.command[1:]])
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
    prefix: Path, manifest: Manifest, python: Path | None, *, require_device: bool, session: Session | None = None
) -> list[Check]:
    """The `session` gives the emulator for another platform's install."""
    checks = [_check_files(prefix, manifest)]
    own = [prefix / name for name, record in manifest.files.items() if not record.bundled]
    self_contained = (
        manifest.toolchain == "locked" and not manifest.platform.startswith("osx-") and not is_system_prefix(prefix)
    )
    shipped = {name.rpartition("/")[2] for each in read_manifests(prefix) for name in each.files}
    if manifest.platform == "win-64":
        from sourcekiln.checks.dll_search import check_dlls

        checks.append(check_dlls(prefix, (prefix / name for name in manifest.files), shipped))
    elif self_contained or not is_foreign(manifest.platform):
        checks.append(check_run_paths(prefix, own, shipped if self_contained else None, manifest.borrowed_libraries))
    if manifest.device_code and (held := accelerator_of(manifest.backend).check_binaries(manifest.cuda, own)):
        checks.append(held)

    launcher = launcher_for(session.store if session else None, manifest)
    run = SmokeRun(prefix, require_device=require_device, launcher=launcher)
    programs, secret = _with_their_secrets(session, manifest, manifest.smoke)
    checks += secret
    if programs or not secret:
        checks += run_programs(run, prefix, programs, manifest.backend, require_device=require_device)
    checks.append(run.check_libraries(None if self_contained else shipped))
    if session and manifest.wheel and is_foreign(manifest.platform):
        from sourcekiln.pipeline.emulated_bindings import check_emulated_bindings

        checks += check_emulated_bindings(session, launcher, prefix, manifest, require_device=require_device)
    elif python:
        checks += _check_bindings(run, prefix, manifest, python)
    return checks


def _check_bindings(run: SmokeRun, prefix: Path, manifest: Manifest, python: Path) -> list[Check]:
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
    return checks


def run_suites(
    prefix: Path, manifest: Manifest, pattern: str | None, *, require_device: bool, session: Session | None = None
) -> list[Check]:
    """The tests that an install carries."""
    from sourcekiln.checks.suites import SuiteRun

    uses_device = manifest.backend != "cpu"  # a CPU build may still hold the tests of a GPU
    launcher = launcher_for(session.store if session else None, manifest) if manifest.suites else Launcher()
    has_device = uses_device and _has_device(launcher, manifest.backend)
    required = uses_device and require_device
    suites, secret = _with_their_secrets(session, manifest, manifest.suites)
    runs = (
        SuiteRun(prefix, suite, has_device=has_device, require_device=required, launcher=launcher) for suite in suites
    )
    return [*secret, *(check for run in runs for check in run.checks(pattern))]
