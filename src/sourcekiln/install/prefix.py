"""Putting staged installs into a prefix, and taking them out, without touching anybody else's files."""

import errno
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files, report, user_files
from sourcekiln.errors import KilnError, first_few
from sourcekiln.hashes import KnownHashes
from sourcekiln.model.manifest import (
    FOLDER,
    OPEN_FOLDER,
    FileRecord,
    Manifest,
    compare,
    manifest_path,
    read_manifest_file,
    read_manifests,
    with_dependencies,
)
from sourcekiln.model.placeholder import padded_path

Staged = Sequence[tuple[Manifest, Path]]
"""Installs, each with the folder that holds it."""

_ARRIVING = ".kiln-arriving"
"""Holds the new files until all are there, and the manifests of a swap that has begun."""
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local", "/opt/local", "/opt/homebrew", "~/.local")


def is_system_prefix(prefix: Path) -> bool:
    return any(prefix.resolve() == Path(os.path.expanduser(name)).resolve() for name in _SYSTEM_PREFIXES)  # noqa: PTH111


def _unfinished(prefix: Path) -> list[Manifest]:
    return [read_manifest_file(path) for path in sorted((prefix / _ARRIVING).glob("*.json"))]


def was_interrupted(prefix: Path) -> bool:
    return (prefix / _ARRIVING).exists()


def as_one_stack(staged: Staged) -> Staged:
    """What a member builds wins over the toolchain's file of that name, which another member has bundled."""
    built = {name for manifest, _ in staged for name, record in manifest.files.items() if not record.bundled}
    return [
        (replace(each, files={n: r for n, r in each.files.items() if not (r.bundled and n in built)}), folder)
        for each, folder in staged
    ]


@contextmanager
def held(prefix: Path) -> Iterator[None]:
    """Against every other run, whatever its KILN_HOME and its spelling of the path."""
    if not os.path.lexists(prefix):
        prefix.mkdir(parents=True, exist_ok=True)
    with user_files.held(prefix / _ARRIVING):
        yield


def last_place_file(prefix: Path, recipe: str) -> Path:
    """Holds the path that was last written into a recipe's files, by which an edited one can be relocated."""
    return prefix / FOLDER / f"{recipe}.at"


def note_place(prefix: Path, manifest: Manifest) -> None:
    if any(record.slots for record in manifest.files.values()):
        files.write_atomically(last_place_file(prefix, manifest.recipe), os.fsencode(prefix))
    else:
        last_place_file(prefix, manifest.recipe).unlink(missing_ok=True)


def put_in_place(prefix: Path, staged: Staged, hashes: KnownHashes, *, is_its_own: bool) -> list[Manifest]:
    """Install recipes together, in place of their earlier installs. Returns their manifests as they are there.

    In a prefix that is the last recipe's own, the dependencies that it no longer has go too.
    """
    with held(prefix):
        dropped = _dropped(prefix, [manifest for manifest, _ in staged]) if is_its_own else set()
        return _put_in_place(prefix, staged, hashes, dropped)


def _dropped(prefix: Path, stack: list[Manifest]) -> set[str]:
    present = read_manifests(prefix)
    old = {each.recipe for top in present if top.recipe == stack[-1].recipe for each in with_dependencies(prefix, top)}
    needed = {each.recipe for top in present if top.recipe not in old for each in with_dependencies(prefix, top)}
    return old - needed - {each.recipe for each in stack}


def _put_in_place(prefix: Path, staged: Staged, hashes: KnownHashes, dropped: set[str]) -> list[Manifest]:
    staged = as_one_stack(staged)
    if is_system_prefix(prefix):
        staged = [(_without_bundled(manifest), folder) for manifest, folder in staged]
    recipes = {manifest.recipe for manifest, _ in staged} | dropped
    present = read_manifests(prefix)
    staying = [_with_stripped(manifest, staged) for manifest in present if manifest.recipe not in recipes]
    replaced = [manifest for manifest in present if manifest.recipe in recipes] + _unfinished(prefix)
    _refuse_disagreement([*staying, *(manifest for manifest, _ in staged)])
    new = {name: (record, folder) for manifest, folder in staged for name, record in manifest.files.items()}
    owned = {name for manifest in (*staying, *replaced) for name in manifest.files}
    folders = [name for manifest, _ in staged for name in manifest.folders]
    _refuse_foreign_files(prefix, new.keys() - owned, folders, owned | {n for m in replaced for n in m.folders})

    differing = {name for manifest, _ in staged for names in compare(prefix, manifest, hashes) for name in names}
    incoming = [name for name in new if name in differing]
    leaving = owned - {name for manifest in staying for name in manifest.files} - new.keys()
    known = [*replaced, *present, *(manifest for manifest, _ in staged)]
    edited = [name for name in (*leaving, *incoming) if _was_edited(prefix, name, known)]
    arriving = files.fresh_folder(prefix / _ARRIVING / "files")
    try:
        for index, name in enumerate(incoming):
            record, folder = new[name]
            _copy(folder / name, arriving / str(index), record, str(prefix))
            _keep_closed(prefix / name, arriving / str(index), [m.files[name] for m in present if name in m.files])
    except BaseException as error:
        files.remove_tree(arriving)
        with suppress(OSError):
            arriving.parent.rmdir()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise KilnError(
                f"{error.strerror}: {prefix}", "the disk is full; free some, or choose another --prefix"
            ) from None
        raise

    # From here on only names change. These records let the next run finish the swap if this one is killed.
    for manifest, _ in staged:
        files.write_atomically(prefix / _ARRIVING / f"{manifest.key}.json", manifest.encode())
    parents = {*folders, *(name.rpartition("/")[0] for name in new)}
    staying_folders = {folder for name in parents for folder in (Path(name), *Path(name).parents)}
    for name in edited:
        _set_aside(prefix / name)
    _remove(prefix, leaving, [name for manifest in replaced for name in manifest.folders], staying_folders)
    for parent in {name.rpartition("/")[0] for name in incoming}:
        (prefix / parent).mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(incoming):
        os.replace(f"{arriving}/{index}", f"{prefix}/{name}")  # noqa: PTH105
    for manifest in (*staying, *(manifest for manifest, _ in staged)):
        make_folders(prefix, manifest)
    for manifest in (*(each for each in staying if each not in present), *(manifest for manifest, _ in staged)):
        (arriving / "manifest").write_bytes(manifest.encode())
        manifest_path(prefix, manifest.recipe).parent.mkdir(parents=True, exist_ok=True)
        (arriving / "manifest").replace(manifest_path(prefix, manifest.recipe))
    for file in (path(prefix, recipe) for recipe in dropped for path in (last_place_file, manifest_path)):
        file.unlink(missing_ok=True)
    for manifest, _ in staged:
        note_place(prefix, manifest)
    files.remove_tree(prefix / _ARRIVING)
    hashes.learn({name: new[name][0].identity_in(prefix) for name in incoming if new[name][0].link is None})
    hashes.save()
    return [manifest for manifest, _ in staged]


def _with_stripped(manifest: Manifest, staged: Staged) -> Manifest:
    """An earlier release bundled the same libraries with their debug information. The stripped ones take over."""
    stripped = {name: record for each, _ in staged for name, record in each.files.items() if record.unstripped}
    same = {n: r for n, r in stripped.items() if n in manifest.files and manifest.files[n].sha256 == r.unstripped}
    return replace(manifest, files=manifest.files | same)


def _was_edited(prefix: Path, name: str, manifests: Sequence[Manifest]) -> bool:
    """Whether something is there that none of these installs put there."""
    path = prefix / name
    if not os.path.lexists(path):
        return False
    records = [manifest.files[name] for manifest in manifests if name in manifest.files]
    if path.is_symlink():
        return all(record.link != path.readlink().as_posix() for record in records)
    if path.is_dir():
        return not _all_owned(path, prefix, {n for each in manifests for n in (*each.files, *each.folders)})
    return not (path.is_file() and any(r.sha256 and r.identify(path).startswith(r.sha256) for r in records))


def _without_bundled(manifest: Manifest) -> Manifest:
    left_out = [Path(name).name for name, record in manifest.files.items() if record.bundled and ".so." in name]
    if left_out:
        report.note(f"nothing is bundled into a system prefix, so the machine must supply {first_few(left_out, 20)}")
    return replace(manifest, files={name: record for name, record in manifest.files.items() if not record.bundled})


def _refuse_disagreement(manifests: Sequence[Manifest]) -> None:
    owners: dict[str, Manifest] = {}
    for one in manifests:
        if one.platform != (first := manifests[0]).platform:
            raise KilnError(
                f"{one.target} for {one.platform} cannot share a prefix with {first.target} for {first.platform}",
                "give one of them another --prefix",
            )
        differing = [n for n, r in one.files.items() if not owners.setdefault(n, one).files[n].same_content(r)]
        if differing:
            raise KilnError(
                f"{one.target} and {owners[differing[0]].target} cannot share a prefix: "
                f"they differ in {first_few(sorted(differing))}",
                "give one of them another --prefix",
            )


def _refuse_foreign_files(prefix: Path, names: Iterable[str], empty: Iterable[str], owned: set[str]) -> None:
    paths = [f"{prefix}/{name}" for name in names]
    parents = {*(prefix / name for name in empty), *map(Path, {path.rpartition("/")[0] for path in paths})}
    folders = parents | {folder for parent in parents for folder in parent.parents}
    blocking = [Path(path) for path in paths if os.path.lexists(path)]
    blocking += [folder for folder in folders if os.path.lexists(folder) and not folder.is_dir()]
    foreign = [path for path in blocking if not _all_owned(path, prefix, owned)]
    if foreign:
        raise KilnError(
            f"the install would overwrite what sourcekiln did not install: {first_few(sorted(map(str, foreign)))}",
            "move that away, or choose another --prefix",
        )


def _all_owned(path: Path, prefix: Path, owned: set[str]) -> bool:
    held = list(files.walk_files(path)) if path.is_dir() and not path.is_symlink() else []
    return all(Path(os.path.relpath(file, prefix)).as_posix() in owned for file in held or [path])


def _copy(source: Path, destination: Path, record: FileRecord, prefix: str | None) -> None:
    if record.link is not None:
        destination.symlink_to(record.link)
        return
    if record.slots:
        destination.write_bytes(record.content_for(source.read_bytes(), prefix, source.name))
    else:
        shutil.copyfile(source, destination)
    destination.chmod(record.mode)


def _keep_closed(old: Path, new: Path, records: Sequence[FileRecord]) -> None:
    """Whom the user has shut out of a file stays shut out of its next version."""
    if records and old.is_file() and not (old.is_symlink() or new.is_symlink()):
        closed = records[0].mode & ~old.stat().st_mode & 0o044
        new.chmod(stat.S_IMODE(new.stat().st_mode) & ~(closed | closed >> 2))


def make_folders(prefix: Path, manifest: Manifest) -> None:
    """One that is there may be the user's, and is never opened to others."""
    for name, mode in manifest.folders.items():
        if not (folder := prefix / name).is_dir():
            folder.mkdir(parents=True)
            folder.chmod(mode)
        elif mode != OPEN_FOLDER and (found := stat.S_IMODE(folder.stat().st_mode)) != found & mode | stat.S_IRWXU:
            folder.chmod(found & mode | stat.S_IRWXU)


def copy_install(staged: Staged, folder: Path, seen_at: str | None, *, link: bool, for_a_build: bool = False) -> None:
    """Into a new folder of our own, for use at the path `seen_at`; with None, as it was built."""
    stack = as_one_stack(staged)
    for name, (record, source) in {n: (r, at) for each, at in stack for n, r in each.files.items()}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (link or record.bundled) and not record.slots:  # CUDA's libraries are gigabytes
            files.link_or_copy(source / name, folder / name)
        else:
            # A header's path goes into the dependent's programs, where only a full length can be replaced.
            is_compiled = for_a_build and name.startswith("include/")
            _copy(source / name, folder / name, record, padded_path(seen_at) if seen_at and is_compiled else seen_at)
    for manifest, _ in stack:
        make_folders(folder, manifest)
        files.write_atomically(manifest_path(folder, manifest.recipe), manifest.encode())


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"{path.name}.kiln-saved{number or ''}") for number in count())
    saved = path.rename(next(name for name in names if not os.path.lexists(name)))
    report.note(f"{path} was changed after it was installed; that version is now {saved.name}")


def _remove(prefix: Path, names: Iterable[str], empty: Iterable[str] = (), staying: Collection[Path] = ()) -> None:
    """Remove files, and the folders that are then empty."""
    folders = {folder for name in empty for folder in (Path(name), *Path(name).parents[:-1])}
    for name in names:
        with suppress(FileNotFoundError, NotADirectoryError):
            (prefix / name).unlink()
        folders.update(Path(name).parents[:-1])
    for folder in sorted(folders.difference(staying), reverse=True):
        with suppress(OSError):
            (prefix / folder).rmdir()


def take_out(prefix: Path, manifest: Manifest) -> int:
    """Remove an install's own files, and return how many. Changed and shared files stay."""
    with held(prefix):
        return _take_out(prefix, manifest)


def _take_out(prefix: Path, manifest: Manifest) -> int:
    others = [other for other in read_manifests(prefix) if other.recipe != manifest.recipe]
    if users := [other.target for other in others if manifest.recipe in other.depends]:
        raise KilnError(f"{first_few(users)} in {prefix} needs {manifest.recipe}", "uninstall that first")
    changed = [name for name in manifest.files if _was_edited(prefix, name, [manifest])]
    if changed:
        report.note(f"left in place, because they were changed after the install: {first_few(changed)}")
    own = manifest.files.keys() - {name for other in others for name in other.files} - set(changed)
    _remove(prefix, own, manifest.folders)
    _remove(prefix, [path(Path(), manifest.recipe).as_posix() for path in (last_place_file, manifest_path)])
    for other in others:
        make_folders(prefix, other)
    return len(own)
