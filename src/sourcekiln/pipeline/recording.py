"""The manifest of a staged install."""

import hashlib
import mmap
import os
import stat
from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files, work_tree
from sourcekiln.errors import KilnError
from sourcekiln.install.bundling import Bundler
from sourcekiln.install.quoting import quoting_of
from sourcekiln.install.relocate import BINARY_STARTS
from sourcekiln.install.string_lengths import tails_of
from sourcekiln.model.manifest import Component, FileRecord, Manifest
from sourcekiln.model.placeholder import find_slots
from sourcekiln.model.recipe import Wheel
from sourcekiln.plan import Plan
from sourcekiln.proof.confidential import confidential_files

_READ_BY_ALL = 0o044


def modes_in(target: str, prefix: Path) -> dict[str, int]:
    """Of the empty folders, and of whatever not everybody may read, as the project installed them."""
    modes = {}
    for parent, folders, names in os.walk(prefix):
        for path in (f"{parent}/{name}" for name in (*folders, *names)):
            name, mode = path[len(str(prefix)) + 1 :].replace(os.sep, "/"), os.lstat(path).st_mode
            if name.encode(errors="ignore").decode() != name:
                raise KilnError(f"{target} installs {name!a}, whose name is not UTF-8", "rename it, or leave it out")
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)):
                raise KilnError(f"{target} installs {name}, which is a device, a pipe or a socket")
            is_private = mode & _READ_BY_ALL != _READ_BY_ALL and os.name != "nt"
            if is_private or (stat.S_ISDIR(mode) and not any(Path(path).iterdir())):
                usable = stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR
                modes[name] = mode & 0o775 | usable if is_private else 0o755
    return modes


def _record(path: Path, private_mode: int | None, *, bundled: bool) -> FileRecord:
    if bundled or path.is_symlink() or not (status := path.stat()).st_size:
        return replace(FileRecord.of(path, bundled=bundled), private_mode=None if path.is_symlink() else private_mode)
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        padded = content[:8].startswith(BINARY_STARTS)
        slots = find_slots(content)
        slots = slots if slots and (padded or content.find(b"\0") < 0) else ()
        sha256, executable = hashlib.sha256(content).hexdigest(), bool(status.st_mode & stat.S_IXUSR)
    record = FileRecord(sha256, status.st_size, executable, None, False, private_mode, slots, padded and bool(slots))
    if record.padded:
        return replace(record, tails=tails_of(path, slots))
    return replace(record, **quoting_of(path.name, path.read_bytes(), slots)._asdict()) if slots else record


def manifest_of(
    plan: Plan,
    bundler: Bundler,
    components: tuple[Component, ...],
    modes: Mapping[str, int],
    stray: Mapping[str, str],
    wheel: Wheel | None,
    unstripped: Mapping[Path, str],
    settled: Mapping[str, FileRecord],
) -> Manifest:
    prefix, harmless = bundler.prefix, plan.build.harmless_paths
    names = sorted(files.names_in(prefix))
    paths = {name: prefix / name for name in names if name not in settled}
    records = {
        name: settled.get(name) or _record(paths[name], modes.get(name), bundled=paths[name] in bundler.bundled)
        for name in names
    }
    records |= {n: replace(records[n], unstripped=unstripped[path]) for n, path in paths.items() if path in unstripped}
    confidential = confidential_files(plan, prefix, records, modes.keys() - records.keys())
    for name in confidential.keys() & records.keys():
        if any(records[name].sha256 in member.private_files for member in plan.stack()):
            records[name] = replace(records[name], private_mode=records[name].mode & stat.S_IRWXU)
    manifest = Manifest(
        recipe=plan.recipe.name,
        backend=plan.variant.backend,
        version=plan.variant.version,
        key=plan.key("install"),
        request=plan.request,
        inputs=plan.inputs["install"],
        toolchain="locked" if plan.toolchain.locked else "system",
        packages={package.path: package.sha256 for package in plan.toolchain.packages},
        linked_packages={package.path: package.sha256 for package in plan.toolchain.linked},
        glibc=plan.platform.glibc,
        device_code=plan.build.device_code,
        opened_libraries=tuple(plan.build.opened_libraries),
        borrowed_libraries=tuple(sorted(bundler.borrowed)),
        borrowed_folders=tuple(sorted(set(bundler.borrowed.values()))),
        depends=tuple(dependency.recipe.name for dependency in plan.dependencies),
        dependency_keys={dependency.recipe.name: dependency.key("install") for dependency in plan.dependencies},
        smoke=plan.recorded_smoke,
        suites=plan.recorded_suites,
        wheel=wheel,
        platform=plan.platform.name,
        components=components,
        compiled_for=plan.compiled_for,
        machine_files=work_tree.read_of_the_machine(plan, "build"),
        confidential=confidential,
        files=records,
        folders={
            name: mode for name, mode in sorted(modes.items()) if name not in records and (prefix / name).is_dir()
        },
        unrelocated={name: path for name, path in stray.items() if not any(fnmatch(name, each) for each in harmless)},
    )
    return plan.device.recorded_in(manifest)
