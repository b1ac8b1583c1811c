"""clean: free disk space in KILN_HOME. Only what sourcekiln made, and nobody is using, is removed."""

import errno
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from sourcekiln import files, hashes, report, work_tree
from sourcekiln.errors import UsageError
from sourcekiln.store import home as homes
from sourcekiln.tasks.call import Call, Outcome

_REMOVING = ".removing"
_WORK_TREES = homes.WORK_TREES
_WHOLE = ("store/", "repodata", "ccache")
"""These go whole, unless they were there before us."""
_OURS = {
    "store/partial": r"tmp\w{8}|[0-9a-f]{64}",
    "repodata": r"[0-9a-f]{8,}\..*|shards-v\d+",
    hashes.FOLDER: "[0-9a-f]{32}",
    homes.WINE: "prefix",
    _WORK_TREES: ".+",
    "git": "[0-9a-f]{16}",
    "toolchains": "[0-9a-f]{16}|unpacked",
    "store/conda": "conda-forge",
    "store/archives": "[0-9a-f]{64}",
    "ccache": "[0-9a-f]|lock|tmp",
}
"""The names that we give in each folder, from what is cheapest to make again.

store/trees stays: it may hold the last copy of a pull request.
"""


class Cleaned(Outcome, frozen=True):
    freed: dict[str, int]
    """Bytes, by the folder that they were in."""

    def lines(self) -> list[str]:
        lines = [f"{report.size(size):>9}  {folder}" for folder, size in self.freed.items()]
        return [*lines, f"freed {report.size(sum(self.freed.values()))}"]


def _bytes_of(limit: str) -> float:
    spelled = re.fullmatch(r"(\d+(?:\.\d+)?) ?(b|[kmgt](i?)b?)", limit.lower())
    if not spelled:
        raise UsageError(f"the size {limit!r} is not a number with a unit", "write it like 10GB or 500MB")
    return float(spelled[1]) * (1024.0 if spelled[3] else 1000.0) ** "bkmgt".index(spelled[2][0])


def _sizes(path: Path, *, unshared: bool = False) -> dict[int, int]:
    """By inode, since toolchains are hard links to each other."""
    found = [status for _, status in files.statuses(path)] if path.is_dir() else [path.lstat()]
    links = Counter(status.st_ino for status in found)
    return {each.st_ino: each.st_size for each in found if not unshared or each.st_nlink <= links[each.st_ino]}


def _everything(home: Path) -> Iterator[Path]:
    for pattern, names in _OURS.items():
        ours = re.compile(rf"({names})(\{_REMOVING})*")
        is_whole = pattern.startswith(_WHOLE) and not homes.was_there_before(home, pattern.partition("/")[0])
        entries = [
            entry
            for folder in filter(Path.is_dir, (*home.glob(pattern), *home.glob(pattern + _REMOVING)))
            for entry in ([folder] if is_whole else folder.iterdir())
            if not entry.is_symlink() and (entry == folder or ours.fullmatch(entry.name))
        ]
        yield from sorted(entries, key=lambda path: path.lstat().st_mtime)


def _remove(path: Path) -> int:
    freed = sum(_sizes(path, unshared=True).values())
    if not path.is_dir():
        path.unlink()
        return freed
    with suppress(OSError):  # gone in one step, so that an interrupt cannot leave half a tree that looks whole
        path = path if path.name.endswith(_REMOVING) else path.rename(f"{path}{_REMOVING}")
    files.remove_tree(path)
    return freed


def _remove_work_tree(home: Path, folder: Path) -> int:
    with ExitStack() as held:
        try:
            held.enter_context(files.locked(home, folder, wait=False))
        except files.InUse:
            report.note(f"another run uses {folder}, so it stays")
            return 0
        except OSError as error:  # a lock that there is no room to make is held by nobody
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        work_tree.keep_changes_by_hand(folder)
        return _remove(folder)


def _clean_home(home: Path, limit: float | None) -> dict[str, int]:
    freed: dict[str, int] = {}
    with homes.taking_over(home) as alone:
        entries = list(_everything(home))
        if not alone:
            report.note(f"another run uses {home}, so its downloads, toolchains and ccache stay")
            entries = [entry for entry in entries if entry.parent.match(_WORK_TREES)]
        left = sum({i: size for entry in entries for i, size in _sizes(entry).items()}.values()) if limit else 0
        for entry in entries:
            if limit and left <= limit:
                break
            is_work_tree = entry.parent.match(_WORK_TREES)
            size = _remove_work_tree(home, entry) if is_work_tree else _remove(entry)
            shown = entry if is_work_tree or entry.relative_to(home).as_posix() in _OURS else entry.parent
            freed[str(shown)], left = freed.get(str(shown), 0) + size, left - size
            if alone and shown != entry:
                with suppress(OSError):
                    entry.parent.rmdir()
    return freed


def clean(call: Call) -> Cleaned:
    session, flags = call.session, call.flags
    if flags.all or flags.limit is not None:
        return Cleaned(_clean_home(session.settings.home, None if flags.limit is None else _bytes_of(flags.limit)))
    folders = sorted(filter(Path.is_dir, session.work_trees.glob("*")))
    if call.named:
        name = session.work_for(call.target).name
        folders = [
            folder
            for folder in folders
            if re.fullmatch(rf"{re.escape(name)}(\.(reproduce|verify|test|\d+\.shard|removing))*", folder.name)
        ]
    return Cleaned({str(folder): _remove_work_tree(session.settings.home, folder) for folder in folders})
