"""package: what is installed, as an archive or as wheels."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from sourcekiln import files, report, user_files
from sourcekiln.errors import KilnError, UsageError, first_few
from sourcekiln.install.moved import relocate_in_place
from sourcekiln.model.manifest import Manifest, broken_dependencies, damaged_files, with_dependencies, with_own_torch
from sourcekiln.outputs.bindings import write_wheels
from sourcekiln.outputs.package import lay_out_package, smoke_only
from sourcekiln.planning.resolve import resolve
from sourcekiln.platforms import platform_of
from sourcekiln.proof.confidential import require_shareable
from sourcekiln.proof.install_checks import check_install, failure_of
from sourcekiln.proof.trust import require_vouched
from sourcekiln.store.packing import pack_files, zip_files
from sourcekiln.store.signatures import sign
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.tasks.installed import current_install


class Packaged(Outcome, frozen=True):
    target: str
    files: list[Path]
    has_wheel: bool
    """Whether --wheel would write one."""

    def lines(self) -> list[str]:
        return list(map(str, self.files))


def package(call: Call) -> Packaged:
    flags = call.flags
    if flags.wheel and flags.smoke_only:
        raise UsageError("--wheel and --smoke-only are different packages", "ask for one at a time")
    target, prefix, manifest = current_install(call, or_build=not flags.wheel or _always_has_a_wheel(call))
    if flags.wheel and not manifest.wheel:
        raise UsageError(f"{manifest.target} was installed without Python bindings", "pass --python EXE")
    stack = with_dependencies(prefix, manifest)
    if damaged := [name for each in stack for name in damaged_files(prefix, each)]:
        raise KilnError(f"missing or changed in {prefix}: {first_few(damaged)}", "`install` restores them")
    if faults := broken_dependencies(prefix, manifest):
        raise KilnError(f"{prefix} is not whole: {'; '.join(faults)}", f"`kiln install {target.name}` restores it")
    for each in stack:
        require_shareable(each)
    key = call.session.options.get("signing_key")
    if key or call.session.options.get("trusted_keys"):
        require_vouched(call.session.settings.home, prefix, stack)
    output = flags.output or call.session.settings.project / "dist"
    if flags.wheel:
        write = partial(write_wheels, call.session.store, call.session.pins, call.session.machine, prefix)
        made = [file for each in reversed(with_own_torch(prefix, manifest)) for file in write(each, output)]
    else:
        made = [_write_archive(call, prefix, stack, output)]
    if key:
        made += [sign(file, key) for file in made]
    return Packaged(target.name, made, manifest.wheel is not None)


def _always_has_a_wheel(call: Call) -> bool:
    """Bindings need --python, and a Python project does not."""
    with suppress(KilnError):
        return resolve(call.session, call.target, call.session.given, call.session.machine).build.wheel is not None
    return False


def _write_archive(call: Call, prefix: Path, stack: list[Manifest], output: Path) -> Path:
    manifest = stack[-1]
    name = re.sub(r"[^\w.+-]", "_", f"{manifest.target}-{manifest.version}-{manifest.platform}-{manifest.key[:8]}")
    if not manifest.components:
        report.note("this install has no record of its licences and components; `kiln install` adds it")
    if fixed := next((each for each in stack if each.compiled_for), None):
        report.note(f"{fixed.target} has a fixed prefix, so this package works only in {fixed.compiled_for}")
    if manifest.toolchain == "system":
        report.note("this was built with the machine's own toolchain, and may need that machine's libraries")
    if call.flags.smoke_only:
        if not manifest.smoke:
            raise UsageError(f"{manifest.target} has no smoke command, so --smoke-only would hold nothing")
        name, stack = f"{name}-smoke", smoke_only(prefix, stack)
    platform = platform_of(manifest)
    scripts = platform.package_scripts(stack)
    with call.session.store.scratch() as scratch:
        folder = scratch / "package"
        if call.flags.smoke_only:
            lay_out_package(prefix, stack, scripts, scratch / "trial")
            _require_enough(call, scratch / "trial", stack)
        lay_out_package(prefix, stack, scripts, folder)
        modes = {name: mode for each in stack for name, mode in each.folders.items()}
        empty = sorted(modes)
        modes |= {name: r.mode for each in stack for name, r in each.files.items() if r.link is None}
        names = [path.relative_to(folder).as_posix() for path in files.walk_files(folder)]
        made = output / f"{name}.{platform.package_format}"
        has_private_files = any(record.private_mode for each in stack for record in each.files.values())
        with user_files.saving(made, private=has_private_files) as archive:
            if made.suffix == ".zip":
                zip_files(folder, [*empty, *names], archive, name, modes)
            else:
                pack_files(folder, [*empty, *names], archive, name, "gzip", modes)
    return made


def _require_enough(call: Call, folder: Path, stack: list[Manifest]) -> None:
    """Only a run shows whether a program reads files that it does not link."""
    for manifest in stack:
        relocate_in_place(folder, manifest)
    checks = check_install(folder, manifest, None, require_device=False, session=call.session)
    if failure := failure_of(manifest.target, checks):
        raise KilnError(
            f"cut down to its smoke programs, {failure.message}",
            f"leave out --smoke-only, or install what they read in libexec/kiln/{manifest.recipe}",
        )
