"""Applying a patch: all of it, or nothing. A hunk may have moved, but its context must be there."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from sourcekiln import files, report
from sourcekiln.errors import KilnError
from sourcekiln.sources.diff import FileChange, decoded, read_patch, split_lines
from sourcekiln.sources.hunks import Misfit, apply_hunks
from sourcekiln.store.tree import Kind, encoded

_GIT_PREFIX = re.compile(r"[abciow12]/")
_DEEPEST_STRIP = 8


class _Reading(NamedTuple):
    """What a patch's names are relative to, once they have lost `strip` leading folders."""

    root: Path
    strip: int

    def relative(self, name: str) -> str:
        return re.split("/+", name, maxsplit=self.strip)[-1] if self.strip else name

    def count_found(self, names: Sequence[str]) -> int:
        return sum(os.path.lexists(self.root / self.relative(name)) for name in names)


class _File(NamedTuple):
    lines: list[str]
    """A link's one line is its target."""
    kind: Kind = "file"


def apply_patch(
    patch: Path,
    tree: Path,
    part_folders: Sequence[str] = (),
    *,
    strip: int | None = None,
    label: str = "",
    as_debian: bool = False,
) -> list[Path]:
    """Returns the files that it wrote. Its names may be relative to the tree or to any one part.

    `label` is what messages call it. Debian removes the files that a patch leaves empty, and allows an idle patch.
    """
    label = label or (f"Debian's {patch.name}" if as_debian else str(patch))
    changes = read_patch(patch, label)
    tree = tree.resolve()
    roots = [Path(os.path.realpath(tree / folder)) for folder in dict.fromkeys([".", *part_folders])]
    reading = _choose_reading(changes, [root for root in roots if root.is_relative_to(tree)], strip, label)
    draft = _fit(changes, reading, label)
    if draft and draft.changes_nothing() and any(change.hunks for change in changes) and not as_debian:
        raise KilnError(f"{label} changes nothing")
    if not draft or draft.changes_nothing():
        report.note(f"{label.rpartition(os.sep)[2]} is already in the source, and can be dropped")
        return []
    return draft.write(keep_empty=not as_debian)


def _fit(changes: Sequence[FileChange], reading: _Reading, label: str) -> "_Draft | None":
    """None if the patch is in already."""
    try:
        return _Draft(reading, changes)
    except Misfit as misfit:
        with suppress(Misfit):
            _Draft(reading, [change.reversed() for change in reversed(changes)])
            return None
        with suppress(Misfit):  # someone has trimmed the context by hand
            return _Draft(reading, changes, anchored=False)
        remedy = "it may be for another version; `kiln edit` and `kiln export` make a new one"
        if "has no file" in str(misfit):
            remedy += f"\nits names lost {reading.strip} leading folder(s); `strip` in its table sets another number"
        raise KilnError(f"{label} does not fit: {misfit}", remedy) from None


def _choose_reading(changes: Sequence[FileChange], roots: list[Path], strip: int | None, label: str) -> _Reading:
    names = [name for change in changes for name in (change.old, change.new) if name]
    if strip is not None:
        if short := [name for name in names if len(re.findall("/+", name)) < strip]:
            raise KilnError(f"{label} cannot lose {strip} leading folder(s) from {short[0]}", "lower its `strip`")
        return max((_Reading(root, strip) for root in roots), key=lambda reading: reading.count_found(names))
    has_prefix = all(map(_GIT_PREFIX.match, names)) or all(change.compares_folders for change in changes)
    usual = [_Reading(root, level) for root in roots for level in ([1] if has_prefix else [0, 1])]
    best = max(usual, key=lambda reading: reading.count_found(names))
    if best.count_found(names):
        return best
    if needed := [change.new or change.old for change in changes if change.old and not change.may_add]:
        return _unusual_reading(changes, roots, needed, label) or best
    if has_prefix or not all("/" in name for name in names):
        return best
    # It only adds files, so only their folders can show what it means.
    for reading in usual:
        if any("/" in (path := reading.relative(n)) and (reading.root / path.split("/")[0]).is_dir() for n in names):
            return reading
    report.note(f"{label} adds {names[0]} under that very name; `strip = 1` would drop its leading folder")
    return best


def _unusual_reading(
    changes: Sequence[FileChange], roots: list[Path], needed: list[str], label: str
) -> _Reading | None:
    depth = min(_DEEPEST_STRIP, *(name.count("/") for name in needed))
    for reading in (_Reading(root, level) for level in range(depth + 1) for root in roots):
        if reading.count_found(needed):
            with suppress(KilnError):
                _fit(changes, reading, label)
                report.note(f"{label} is read with strip = {reading.strip}")
                return reading
    return None


def _on_disk(path: Path) -> _File | None:
    if os.path.islink(path):  # noqa: PTH114  (pathlib fails on a name that is too long)
        return _File([path.readlink().as_posix()], "link")
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    return _File(split_lines(decoded(path.read_bytes())), "exec" if path.stat().st_mode & 0o100 else "file")


class _Draft:
    """What a patch makes of a tree, before anything is written. Raises Misfit."""

    def __init__(self, reading: _Reading, changes: Sequence[FileChange], *, anchored: bool = True) -> None:
        self._reading, self._anchored = reading, anchored
        self._files: dict[Path, _File | None] = {}
        for _, commit in groupby(changes, lambda change: change.commit):
            self._apply_commit(list(commit))
        for path in (path for path, file in self._files.items() if file):
            self._require_room(path)

    def _is_below_a_change(self, path: Path) -> bool:
        """Whether the patch replaces a file or link above it, so that the disk knows nothing of it."""
        return any(parent in self._files and (parent.is_symlink() or not parent.is_dir()) for parent in path.parents)

    def _locate(self, name: str, *, follow: bool = False) -> Path:
        root = self._reading.root
        path = Path(os.path.normpath(root / self._reading.relative(name)))
        if not self._is_below_a_change(path):
            follow = follow and path not in self._files
            path = Path(os.path.realpath(path)) if follow else Path(os.path.realpath(path.parent), path.name)
        if root not in path.parents:
            raise Misfit(f"{name} is outside the source tree")
        return path

    def _state(self, path: Path) -> _File | None:
        if path in self._files:
            return self._files[path]
        return None if self._is_below_a_change(path) else _on_disk(path)

    def _apply_commit(self, changes: list[FileChange]) -> None:
        """Within one commit, copies and renames read the files as they were before it."""
        sources = {self._locate(c.old): c.moves for c in changes if c.old and (c.moves or c.copies)}
        at_start = {path: self._state(path) for path in sources}
        replaced: set[Path] = set()
        for change in changes:
            is_in_place = bool(change.old and change.new and not (change.moves or change.copies))
            follow = is_in_place and change.kind != "link"
            old, new = (self._locate(name, follow=follow) if name else None for name in (change.old, change.new))
            if is_in_place and new:
                old = new = new if self._state(new) or change.may_add else old  # `diff -u main.c.orig main.c`
            shown = self._reading.relative(change.old or change.new or "")
            before = self._state(old) if old else _File([])
            if old and (change.copies or (change.moves and old in replaced)):
                before = at_start[old] or before
            if before is None and not change.may_add:
                raise Misfit(f"the source has no file {shown}")
            if change.may_add and before and before.lines and before.lines == [t for _, t in change.hunks[0].lines]:
                raise Misfit(f"{shown} exists already")
            if new and new != old and (standing := self._state(new)):
                if not sources.get(new) and (standing.lines or not change.hunks):
                    raise Misfit(f"{self._reading.relative(change.new or '')} exists already")
                replaced.add(new)
            after = self._changed(before or _File([]), change, shown)
            if after.lines and not new:
                raise Misfit(f"{shown} is to be removed, but holds other text")
            if old and not change.copies and not (change.moves and old in replaced):
                self._files[old] = None
            if new:
                self._files[new] = after

    def _changed(self, before: _File, change: FileChange, shown: str) -> _File:
        if not change.binary:
            lines = apply_hunks(before.lines, change.hunks, shown, anchored=self._anchored)
            return _File(lines, change.kind or before.kind)
        content = encoded("".join(before.lines))
        if not change.binary.fits(content):
            raise Misfit(f"{shown} is not the binary file that it changes")
        try:
            return _File(split_lines(decoded(change.binary.applied_to(content))), change.kind or before.kind)
        except ValueError as error:
            raise Misfit(f"{shown}: {error}") from None

    def _require_room(self, path: Path) -> None:
        root, file = self._reading.root, self._files[path]
        shown = path.relative_to(root).as_posix()
        if file and file.kind == "link" and not re.fullmatch("[^\0]+", "".join(file.lines)):
            raise Misfit(f"the link {shown} has no target")
        for parent in path.parents[: len(path.parts) - len(root.parts) - 1]:
            if (parent in self._files or parent.is_symlink() or not parent.is_dir()) and self._state(parent):
                raise Misfit(f"{shown} would lie below {parent.name}, which is not a folder")
        is_folder = path.is_dir() and not path.is_symlink() and not self._is_below_a_change(path)
        if is_folder and any(self._files.get(inner, True) for inner in files.walk_files(path)):
            raise Misfit(f"{shown} is a folder")

    def changes_nothing(self) -> bool:
        return all(_on_disk(path) == file for path, file in self._files.items())

    def write(self, *, keep_empty: bool) -> list[Path]:
        """Every old file goes first: it may be a link, or share its content with another tree."""
        kept = {path: file for path, file in self._files.items() if file and (file.lines or keep_empty)}
        for path in sorted(self._files):
            if path.is_symlink() or path.is_file():
                path.unlink()
        for path in self._files.keys() - kept.keys():
            with suppress(OSError):  # as with git and patch, a folder goes with its last file
                for parent in path.parents[: len(path.parts) - len(self._reading.root.parts) - 1]:
                    parent.rmdir()
        for path in kept:  # all folders first, so that none is ever reached through a new link
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, file in kept.items():
            files.remove_tree(path)
            if file.kind == "link":
                path.symlink_to("".join(file.lines))
            else:
                with path.open("xb") as stream:
                    stream.write(encoded("".join(file.lines)))
                path.chmod(0o755 if file.kind == "exec" else 0o644)
        return list(kept)
