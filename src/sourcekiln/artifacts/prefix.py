"""Putting staged installs into a prefix, and taking them out, without touching anybody else's files."""

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files, report
from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.manifest import (
    FileRecord,
    Manifest,
    damaged_files,
    manifest_path,
    read_manifest_file,
    read_manifests,
)

_ARRIVING = ".kiln-arriving"
"""Holds the new files until all are there, and the manifests of a swap that has begun."""
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local", "/opt/local", "/opt/homebrew", "~/.local")
_LINKED_FROM_SIZE = 32 * 10**6


def is_system_prefix(prefix: Path) -> bool:
    return any(prefix.resolve() == Path(name).expanduser().resolve() for name in _SYSTEM_PREFIXES)


def _unfinished(prefix: Path) -> list[Manifest]:
    return [read_manifest_file(path) for path in sorted((prefix / _ARRIVING).glob("*.json"))]


def was_interrupted(prefix: Path) -> bool:
    return (prefix / _ARRIVING).exists()


def put_in_place(prefix: Path, staged: Sequence[tuple[Manifest, Path]]) -> None:
    """Install recipes together, each from its staged folder, in place of their earlier installs."""
    if is_system_prefix(prefix):
        staged = [(_without_bundled(manifest), folder) for manifest, folder in staged]
    recipes = {manifest.recipe for manifest, _ in staged}
    present = read_manifests(prefix)
    staying = [manifest for manifest in present if manifest.recipe not in recipes]
    replaced = [manifest for manifest in present if manifest.recipe in recipes] + _unfinished(prefix)
    _refuse_disagreement([*staying, *(manifest for manifest, _ in staged)])
    new = {name: (record, folder) for manifest, folder in staged for name, record in manifest.files.items()}
    owned = {name for manifest in (*staying, *replaced) for name in manifest.files}
    _refuse_foreign_files(prefix, new.keys() - owned, owned)

    found = {name: _found(prefix / name) for name in owned}
    arriving = files.fresh_folder(prefix / _ARRIVING / "files")
    incoming = [name for name, (record, _) in new.items() if not _same(found.get(name), record)]
    try:
        for index, name in enumerate(incoming):
            record, folder = new[name]
            _copy(folder / name, arriving / str(index), record)
    except BaseException:
        files.remove_tree(arriving)
        with suppress(OSError):
            arriving.parent.rmdir()
        raise

    # From here on only names change. These records let the next run finish the swap if this one is killed.
    for manifest, _ in staged:
        files.write_atomically(prefix / _ARRIVING / f"{manifest.key}.json", manifest.encode())
    shared = {name for manifest in staying for name in manifest.files}
    leaving = owned - shared - new.keys()
    for name in (*leaving, *incoming):
        if found.get(name) and not any(_same(found[name], m.files.get(name)) for m in (*replaced, *staying)):
            _set_aside(prefix / name)
    _remove(prefix, leaving)
    for index, name in enumerate(incoming):
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (arriving / str(index)).replace(prefix / name)
    for manifest, _ in staged:
        (arriving / "manifest").write_bytes(manifest.encode())
        manifest_path(prefix, manifest.recipe).parent.mkdir(parents=True, exist_ok=True)
        (arriving / "manifest").replace(manifest_path(prefix, manifest.recipe))
    files.remove_tree(prefix / _ARRIVING)


def _found(path: Path) -> FileRecord | None:
    return FileRecord.of(path) if path.is_symlink() or path.is_file() else None


def _same(one: FileRecord | None, other: FileRecord | None) -> bool:
    return one is not None and other is not None and one.same_content(other)


def _without_bundled(manifest: Manifest) -> Manifest:
    left_out = [Path(name).name for name, record in manifest.files.items() if record.bundled and ".so." in name]
    if left_out:
        report.note(f"nothing is bundled into a system prefix, so the machine must supply {first_few(left_out, 20)}")
    return replace(manifest, files={name: record for name, record in manifest.files.items() if not record.bundled})


def _refuse_disagreement(manifests: Sequence[Manifest]) -> None:
    for index, one in enumerate(manifests):
        for other in manifests[:index]:
            common = sorted(one.files.keys() & other.files.keys())
            if differing := [name for name in common if not _same(one.files[name], other.files[name])]:
                raise KilnError(
                    f"{one.target} and {other.target} cannot share a prefix: they differ in {first_few(differing)}",
                    "give one of them another --prefix",
                )


def _refuse_foreign_files(prefix: Path, names: Iterable[str], owned: set[str]) -> None:
    paths = {prefix / name for name in names}
    folders = {folder for path in paths for folder in path.parents}
    blocking = [path for path in paths if os.path.lexists(path)]
    blocking += [folder for folder in folders if os.path.lexists(folder) and not folder.is_dir()]
    foreign = [path for path in blocking if not _all_owned(path, prefix, owned)]
    if foreign:
        raise KilnError(
            f"the install would overwrite what sourcekiln did not install: {first_few(sorted(map(str, foreign)))}",
            "move that away, or choose another --prefix",
        )


def _all_owned(path: Path, prefix: Path, owned: set[str]) -> bool:
    held = list(files.walk_files(path)) if path.is_dir() and not path.is_symlink() else [path]
    return bool(held) and all(os.path.relpath(file, prefix) in owned for file in held)


def _copy(source: Path, destination: Path, record: FileRecord) -> None:
    if record.link is not None:
        destination.symlink_to(record.link)
    elif record.bundled and record.size >= _LINKED_FROM_SIZE:  # CUDA's libraries are gigabytes
        files.link_or_copy(source, destination)
    else:
        shutil.copyfile(source, destination)
        destination.chmod(0o755 if record.executable else 0o644)


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"{path.name}.kiln-saved{number or ''}") for number in count())
    saved = path.rename(next(name for name in names if not os.path.lexists(name)))
    report.note(f"{path} was changed after it was installed; that version is now {saved.name}")


def _remove(prefix: Path, names: Iterable[str]) -> None:
    """Remove files, and the folders that this leaves empty."""
    folders: set[Path] = set()
    for name in names:
        (prefix / name).unlink(missing_ok=True)
        folders.update(Path(name).parents[:-1])
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            (prefix / folder).rmdir()


def take_out(prefix: Path, manifest: Manifest) -> int:
    """Remove an install's own files, and return how many. Changed and shared files stay."""
    others = [other for other in read_manifests(prefix) if other.recipe != manifest.recipe]
    if users := [other.target for other in others if manifest.recipe in other.depends]:
        raise KilnError(f"{first_few(users)} in {prefix} needs {manifest.recipe}", "uninstall that first")
    changed = [name for name in damaged_files(prefix, manifest) if os.path.lexists(prefix / name)]
    if changed:
        report.note(f"left in place, because they were changed after the install: {first_few(changed)}")
    own = manifest.files.keys() - {name for other in others for name in other.files} - set(changed)
    _remove(prefix, own)
    _remove(prefix, [manifest_path(Path(), manifest.recipe).as_posix()])
    return len(own)
