"""Finding what is installed, and the tasks smoke and uninstall."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from msgspec import structs

from sourcekiln import files, report
from sourcekiln.caches.binary_cache import open_cache
from sourcekiln.errors import KilnError, UsageError, first_few
from sourcekiln.install import interpreter
from sourcekiln.install.prefix import take_out
from sourcekiln.model.manifest import Manifest, read_manifest, with_dependencies
from sourcekiln.model.options import Options, build_options
from sourcekiln.model.target import Target
from sourcekiln.pipeline.sandboxed_entries import as_installed
from sourcekiln.plan import differences, summarise
from sourcekiln.planning.planner import make_plan
from sourcekiln.planning.session import last_prefix
from sourcekiln.platforms import platform_of
from sourcekiln.proof.install_checks import check_install
from sourcekiln.proof.trust import is_vouched, require_vouched
from sourcekiln.settings.load import anchored
from sourcekiln.tasks.building import advance
from sourcekiln.tasks.call import Call, Checked, Outcome
from sourcekiln.withheld import has_mark


class Install(NamedTuple):
    target: Target
    """With no target named, it may have another backend than the default one."""
    prefix: Path
    manifest: Manifest


class Uninstalled(Outcome, frozen=True):
    target: str
    prefix: Path
    removed: int
    """How many files."""
    was_installed: bool = True

    def lines(self) -> list[str]:
        if not self.was_installed:
            return [f"{self.target} is not installed in {self.prefix}"]
        return [f"{self.target}: removed {self.removed} files from {self.prefix}"]


def _existing(call: Call) -> Install | None:
    session, target = call.session, call.target
    prefix = session.prefix_for(target)
    manifest = read_manifest(prefix, target.recipe.name)
    last = None if manifest or "prefix" in session.options_of(target) else last_prefix(session.work_for(target))
    if last and (manifest := read_manifest(last, target.recipe.name)):
        report.note(f"{target.name} was last installed in {last}")
        prefix = last
    if manifest and manifest.backend != target.backend:
        if call.named:
            raise UsageError(f"{prefix} holds {manifest.target}, not {target.name}", "`install` would replace it")
        target = session.target(manifest.target)
    if manifest and manifest.platform != target.platform:
        if "platform" in session.options_of(target):
            raise UsageError(f"{prefix} holds {manifest.target} for {manifest.platform}, not for {target.platform}")
        target = structs.replace(target, platform=manifest.platform)
    return Install(target, prefix, manifest) if manifest else None


def request_of(call: Call, manifest: Manifest) -> Options:
    """The options that made an install, with what its manifest withholds."""
    request: dict[str, Any] = dict(manifest.request)
    for table, flag in (("defines", "-D"), ("options", "-o")):
        if table in request:
            restored = {n: call.session.withheld.restored(v) if has_mark(v) else v for n, v in request[table].items()}
            request[table] = restored | cast(dict[str, Any], call.session.given).get(table, {})
            if unknown := [f"{flag} {name}" for name, value in request[table].items() if has_mark(value)]:
                raise KilnError(
                    f"{manifest.target} was built with {first_few(unknown)}, whose value this machine does not know",
                    "pass it again",
                )
    return anchored(cast(Options, request), call.session.settings.project)


def find_install(call: Call, *, or_build: bool, into_python: bool = True) -> Install:
    """Without build options this is the install that exists, whatever options made it."""
    if not build_options(call.session.given):
        if found := _existing(call):
            _say_what_changed(call, found)
            return found
        if not or_build:
            name, prefix = call.target.name, call.session.prefix_for(call.target)
            platform = f" --platform {call.target.platform}" if "platform" in call.session.given else ""
            raise KilnError(f"{name} is not installed in {prefix}", f"run `kiln install {name}{platform}`")
    advance(call, "install", into_python=into_python)
    manifest = read_manifest(call.plan.prefix, call.plan.recipe.name)
    assert manifest
    return Install(call.target, call.plan.prefix, manifest)


def current_install(call: Call, *, or_build: bool) -> Install:
    """Brought up to date with the settings and the source, in no interpreter.

    The flags that made it count, unless others are given.
    """
    session = call.session
    found = None if build_options(session.given) else _existing(call)
    if not found:
        return find_install(call, or_build=or_build, into_python=False)
    if session.options.get("trusted_keys"):  # a stranger's manifest must not choose what is built
        require_vouched(session.settings.home, found.prefix, [found.manifest])
    flags = {
        name: value
        for name, value in request_of(call, found.manifest).items()
        if name not in session.settings.variables
    }
    typed = cast(Options, {**session.given, **flags, "prefix": str(found.prefix)})
    typed |= {"platform": found.target.platform} if not platform_of(found.manifest).runs_on_builder else {}
    again = Call(replace(session, typed=typed), found.target.name, call.flags)
    advance(again, "install", into_python=False)
    manifest = read_manifest(found.prefix, found.manifest.recipe)
    assert manifest
    return found._replace(manifest=manifest)


def _say_what_changed(call: Call, found: Install) -> None:
    try:
        today = make_plan(replace(call.session, pin_mode="check"), found.target, request_of(call, found.manifest))
        inputs = as_installed(call.session, today).inputs["install"]
        changes = differences(call.session.withheld.marked_like(found.manifest.inputs, inputs), inputs)
    except KilnError as error:
        changes = [error.message]
    if changes:
        report.note(
            f"settings have changed since {found.target.name} was installed; it stays as it is:\n{summarise(changes)}"
        )


def _interpreter(call: Call, found: Install) -> str | None:
    session = call.session
    request = anchored(cast(Options, found.manifest.request), session.settings.project)
    if session.options.get("trusted_keys") and not is_vouched(session.settings.home, found.prefix, found.manifest):
        request = {}  # a stranger's manifest must not choose the program that is run
    python = session.given.get("python") or session.options_of(found.target, request).get("python")
    return python if python and found.manifest.wheel else None


def smoke(call: Call) -> Checked:
    found = find_install(call, or_build=True)
    if call.session.options.get("trusted_keys"):
        require_vouched(call.session.settings.home, found.prefix, with_dependencies(found.prefix, found.manifest))
    required = call.session.options.get("require_device", False)
    python = _interpreter(call, found)
    checks = check_install(found.prefix, found.manifest, python, require_device=required, session=call.session)
    cache = open_cache(call.session)
    if cache and all(check.status != "failed" for check in checks):
        work = call.session.work_for(found.target)
        with files.locked(call.session.settings.home, work):
            cache.keep(work, found.manifest)
    return Checked(found.target.name, checks)


def uninstall(call: Call) -> Uninstalled:
    found = _existing(call)
    if not found:
        return Uninstalled(call.target.name, call.session.prefix_for(call.target), 0, was_installed=False)
    target, prefix, manifest = found
    removed = take_out(prefix, manifest)
    python = _interpreter(call, found)
    if (
        python
        and manifest.wheel
        and Path(python).is_absolute()
        and Path(python).exists()
        and platform_of(manifest).runs_on_builder
    ):
        interpreter.remove_wheels(Path(python), manifest.wheel, manifest.wheel_version)
    if prefix.parent == call.session.settings.project / "install" and not any(prefix.iterdir()):
        prefix.rmdir()
    return Uninstalled(target.name, prefix, removed)
