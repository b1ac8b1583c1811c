"""Finding what is installed, and the tasks smoke and uninstall."""

from pathlib import Path
from typing import cast

from sourcekiln import files, report
from sourcekiln.artifacts import interpreter
from sourcekiln.artifacts.prefix import take_out
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.model.check import Check
from sourcekiln.model.manifest import Manifest, read_manifest
from sourcekiln.model.options import Options, build_options
from sourcekiln.model.plan import differences
from sourcekiln.pipeline.binary_cache import open_cache
from sourcekiln.pipeline.proving import check_install, failure_of
from sourcekiln.pipeline.run import summarise
from sourcekiln.settings.load import anchored
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.tasks.stages import advance


def _existing(call: Call) -> tuple[Path, Manifest | None]:
    recipe, backend = call.resolve()
    prefix = call.session.prefix_of(recipe, backend)
    manifest = read_manifest(prefix, recipe.name)
    named = "prefix" in call.session.settings.options(call.session.given, recipe.name)
    last = None if manifest or named else call.session.last_prefix(str(call.target))
    if last and (manifest := read_manifest(last, recipe.name)):
        report.note(f"{call.target} was last installed in {last}")
        prefix = last
    if manifest and manifest.backend != backend:
        if call.named:
            raise UsageError(f"{prefix} holds {manifest.target}, not {call.target}", "`install` would replace it")
        call.target = manifest.target
    return prefix, manifest


def request_of(call: Call, manifest: Manifest) -> Options:
    return anchored(cast(Options, manifest.request), call.session.settings.project)


def find_install(call: Call, *, or_build: bool) -> tuple[Path, Manifest]:
    """Without build options this is the install that exists, whatever options made it."""
    if not build_options(call.session.given):
        prefix, manifest = _existing(call)
        if manifest:
            _say_what_changed(call, manifest)
            return prefix, manifest
        if not or_build:
            raise KilnError(f"{call.target} is not installed in {prefix}", f"run `kiln install {call.target}`")
    advance(call, "install")
    manifest = read_manifest(call.plan().prefix, call.plan().recipe.name)
    assert manifest
    return call.plan().prefix, manifest


def _say_what_changed(call: Call, manifest: Manifest) -> None:
    try:
        with call.session.pins.looking():
            today = Call(call.session, manifest.target).plan_with(request_of(call, manifest))
        changes = differences(manifest.inputs, today.inputs["install"])
    except KilnError as error:
        changes = [error.message]
    if changes:
        report.note(
            f"settings have changed since {manifest.target} was installed; it stays as it is:\n{summarise(changes)}"
        )


def _interpreter(call: Call, manifest: Manifest) -> Path | None:
    python = call.session.settings.options(request_of(call, manifest), manifest.recipe).get("python")
    return Path(python) if python and manifest.wheel else None


def checks_outcome(target: str, checks: list[Check]) -> Outcome:
    width = max(len(check.name) for check in checks)
    lines = [f"  {check.status:8} {check.name:{width}}  {check.detail}".rstrip() for check in checks]
    lines = [line.replace("\n", "\n" + " " * (width + 13)) for line in lines]
    statuses = [check.status for check in checks]
    counts = [f"{statuses.count(status)} {status}" for status in ("passed", "failed", "not-run") if status in statuses]
    failure = failure_of(target, checks)
    return Outcome({"checks": checks}, [*lines, f"{target}: {', '.join(counts)}"], failure, checks)


def run_checks(call: Call) -> list[Check]:
    prefix, manifest = find_install(call, or_build=True)
    required = call.session.options.get("require_device", False)
    checks = check_install(prefix, manifest, _interpreter(call, manifest), require_device=required)
    cache = open_cache(call.session)
    if cache and all(check.status != "failed" for check in checks):
        cache.keep(prefix, manifest)
    return checks


def smoke(call: Call) -> Outcome:
    checks = run_checks(call)
    return checks_outcome(str(call.target), checks)


def uninstall(call: Call) -> Outcome:
    prefix, manifest = _existing(call)
    if not manifest:
        return Outcome({"removed": 0}, [f"{call.target} is not installed in {prefix}"])
    with files.locked(call.session.settings.home, prefix):
        removed = take_out(prefix, manifest)
    python = _interpreter(call, manifest)
    if python and manifest.wheel and python.exists():
        interpreter.remove_wheels(python, manifest.wheel, manifest.wheel_version)
    if prefix.parent == call.session.settings.project / "install" and not any(prefix.iterdir()):
        prefix.rmdir()
    return Outcome({"removed": removed}, [f"{manifest.target}: removed {removed} files from {prefix}"])
