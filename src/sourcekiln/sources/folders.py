"""Folders that a person works in, as sources: which of their files count, and copies of those."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.errors import KilnError, UsageError, first_few
from sourcekiln.hashes import KnownHashes
from sourcekiln.model.pinned import LiveFolder
from sourcekiln.sources import checkouts, file_times
from sourcekiln.store.tree import Listing, link_record

MOST_FILES = 1_000_000
_NEVER_SOURCE = {".git", ".hg", ".svn", ".nox", "__pycache__"}
_MARKS_OF_OUTPUT = ("pyvenv.cfg", "CMakeCache.txt", "meson-private", "share/kiln", ".kiln-arriving")
_WRITTEN_BY_US = (
    r"kiln\.gdb|.*-(linux|osx|win)-(64|aarch64|arm64)-[0-9a-f]{8}(-smoke)?\.(tar\.gz|zip)(\.sig)?"
    r"|.*\.k[0-9a-f]{8}-.*\.whl"
)
Found = Iterator[tuple[str, os.stat_result]]


def _excluder(patterns: Sequence[str]) -> Callable[[str], bool]:
    if not patterns:
        return lambda _: False
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines([pattern.removeprefix("./") for pattern in patterns]).match_file
    except ValueError as error:
        raise UsageError(f"cannot read `exclude`: {error}", "write it as in .gitignore") from None


class _Walk:
    def __init__(self, folder: Path, left_out: Collection[Path], exclude: Sequence[str] | None) -> None:
        self.empty_folders: list[str] = []
        self._top, self._left_out, self._asks_git = folder.resolve(), left_out, exclude is not None
        self._skipped, self._is_excluded = set(map(str, left_out)), _excluder(exclude or ())
        self._tracked = cache(lambda: checkouts.tracked_in(folder))
        self._own_output = set()
        for stream in (1, 2):
            with suppress(OSError):
                self._own_output.add((os.fstat(stream).st_dev, os.fstat(stream).st_ino))

    def files(self, parent: str, start: str = "", entered: Sequence[Path] = (), *, only_tracked: bool = False) -> Found:
        with os.scandir(parent) as listing:
            entries = {entry.name: entry for entry in listing}
        if start and not (entries or only_tracked):
            self.empty_folders.append(start[:-1])
        if start and "CMakeLists.txt" not in entries:
            only_tracked |= any(m.partition("/")[0] in entries and Path(parent, m).exists() for m in _MARKS_OF_OUTPUT)
        if only_tracked and not any(path.startswith(parent + os.sep) for path in self._tracked()):
            return
        if "kiln.gdb" in entries:  # `kiln ide` has been here, and then clangd
            self._skipped.update(str(Path(parent, name)) for name in ("compile_commands.json", ".cache/clangd"))
        if self._asks_git and (not start or ".git" in entries or os.path.islink(parent)):  # noqa: PTH114
            self._skipped.update(checkouts.ignored_in(Path(parent)))
        for name, entry in entries.items():
            if name in _NEVER_SOURCE or entry.path in self._skipped or self._is_excluded(start + name):
                continue
            outside = self._leads_outside(entry.path, start) if entry.is_symlink() else None
            status = entry.stat(follow_symlinks=bool(outside))
            if stat.S_ISDIR(status.st_mode):
                if self._is_excluded(f"{start}{name}/"):
                    continue
                if outside and any(each.is_relative_to(outside) for each in (self._top, *entered)):
                    raise UsageError(f"the link {entry.path} leads to a folder that holds it", "list it in `exclude`")
                below = [*entered, outside] if outside else entered
                yield from self.files(entry.path, f"{start}{name}/", below, only_tracked=only_tracked)
            elif (status.st_dev, status.st_ino) in self._own_output:
                continue
            elif not (only_tracked or re.fullmatch(_WRITTEN_BY_US, name)) or entry.path in self._tracked():
                yield start + name, status

    def _leads_outside(self, link: str, start: str) -> Path | None:
        """Where a link leads that would lead nowhere, or past the snapshot, in a copy of the folder."""
        written, target = Path(link).readlink(), Path(os.path.realpath(link))
        leaves = written.is_absolute() or os.path.normpath(start / written).partition(os.sep)[0] == ".."
        is_source = (target.is_file() or target.is_dir()) and not any(map(target.is_relative_to, self._left_out))
        return target if leaves and is_source else None


def read_folder(
    folder: Path, hashes: KnownHashes, left_out: Collection[Path] = (), exclude: Sequence[str] | None = None
) -> LiveFolder:
    """Less version control, environments and build output; with `exclude`, even if empty, less what git ignores."""
    if not folder.is_dir():
        raise UsageError(f"the source folder {folder} does not exist")
    walk, found = _Walk(folder, left_out, exclude), {}
    for name, status in walk.files(str(folder)):
        found[name] = status
        if len(found) > MOST_FILES:
            raise UsageError(f"{folder} is past the limit of {MOST_FILES:,} files", "leave some out with `exclude`")
    regular = {name: status for name, status in found.items() if stat.S_ISREG(status.st_mode)}
    return LiveFolder(
        folder,
        _listing(folder, iter(found.items()), hashes),
        file_times.generations_of(folder, {name: status.st_mtime_ns for name, status in regular.items()}),
        tuple(sorted(walk.empty_folders)),
        {name: status.st_size for name, status in regular.items()},
    )


def _listing(folder: Path, found: Found, hashes: KnownHashes) -> Listing:
    listing: Listing = {}
    for name, status in found:
        if stat.S_ISLNK(status.st_mode):
            listing[name] = link_record((folder / name).readlink().as_posix())
        elif stat.S_ISREG(status.st_mode):
            listing[name] = "exec" if status.st_mode & stat.S_IXUSR else "file", hashes.get(name, status)
    return listing


def _copy_listed(folder: Path, listing: Listing, destination: Path) -> None:
    for parent in {name.rpartition("/")[0] for name in listing}:
        (destination / parent).mkdir(parents=True, exist_ok=True)
    for name, (kind, _) in listing.items():
        shutil.copyfile(f"{folder}/{name}", copy := f"{destination}/{name}", follow_symlinks=kind != "link")
        if kind != "link":
            os.chmod(copy, 0o755 if kind == "exec" else 0o644)  # noqa: PTH101


def copy_folder(folder: LiveFolder, destination: Path) -> None:
    _copy_listed(folder.path, dict(folder.listing), destination)
    for name in folder.empty_folders:
        (destination / name).mkdir(parents=True, exist_ok=True)
    _set_times(folder, folder.listing, destination)


def _set_times(folder: LiveFolder, names: Iterable[str], copy: Path) -> None:
    for name in names:
        file_times.set_generation([f"{copy}/{name}"], folder.generations.get(name, file_times.USUAL))


def take_snapshot(folder: LiveFolder, snapshot: Path, home: Path) -> LiveFolder:
    """Make `snapshot` hold exactly the listed files. Only those that differ from the last snapshot are copied."""
    snapshot.mkdir(parents=True, exist_ok=True)
    hashes = KnownHashes(home, snapshot)
    found = dict(files.statuses(snapshot))
    held = _listing(snapshot, iter(found.items()), hashes)
    if held.keys() - folder.listing.keys():  # a folder may have become a file, or be left empty
        held = {}
        files.fresh_folder(snapshot)
    wanted = {
        name: record
        for name, record in folder.listing.items()
        if held.get(name) != record
        or found[name].st_mtime != file_times.time_of(folder.generations.get(name, file_times.USUAL))
    }
    for name in wanted.keys() & held.keys():
        (snapshot / name).unlink()
    try:
        _copy_listed(folder.path, wanted, snapshot)
    except FileNotFoundError as error:
        raise _changed([error.filename]) from None
    for name in wanted.keys() & folder.sizes.keys():
        if (snapshot / name).stat().st_size > folder.sizes[name]:  # a log, which may be this run's own
            os.truncate(snapshot / name, folder.sizes[name])
    _set_times(folder, wanted, snapshot)
    arrived = _listing(snapshot, ((name, os.lstat(f"{snapshot}/{name}")) for name in wanted), hashes)
    if changed := [f"{folder.path}/{name}" for name in wanted if arrived.get(name) != wanted[name]]:
        raise _changed(changed)
    hashes.learn({name: content for name, (kind, content) in wanted.items() if kind != "link"})
    hashes.save()
    return replace(folder, path=snapshot)


def _changed(paths: list[str]) -> KilnError:
    return KilnError(
        f"{first_few(paths)} changed while this run was reading it",
        "run the command again; if it is no source, list it in `exclude`",
    )
