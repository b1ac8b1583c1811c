"""Applying a patch: all of it, or nothing. A hunk may have moved, but its context must be there."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from sourcekiln import files, report
from sourcekiln.errors import KilnError
from sourcekiln.sources.diff import FileChange, Hunk, decoded, read_patch, split_lines
from sourcekiln.store.tree import encoded

_GIT_PREFIX = re.compile(r"[abciow12]/")
_Outcome = dict[Path, tuple[str, bool] | None]
"""Each touched file's text and executable bit, or None if it goes."""


class _Misfit(Exception):
    pass


def apply_patch(patch: Path, tree: Path, part_folders: Sequence[str] = ()) -> None:
    """Its names may be relative to the tree or to any one part, with or without a leading folder."""
    changes = read_patch(patch)
    names = [name for change in changes for name in (change.old, change.new) if name]
    levels = [1] if all(map(_GIT_PREFIX.match, names)) else [0, 1]
    readings = [(tree / folder, level) for folder in dict.fromkeys([".", *part_folders]) for level in levels]

    def files_found(reading: tuple[Path, int]) -> int:
        return sum((reading[0] / _stripped(name, reading[1])).is_file() for name in names)

    root, level = max(readings, key=files_found)
    try:
        outcome = _outcome(changes, root, level)
    except _Misfit as misfit:
        try:
            _outcome([change.reversed() for change in reversed(changes)], root, level)
        except _Misfit:
            raise KilnError(
                f"{patch} does not fit: {misfit}",
                "it may be for another version; `kiln edit` and `kiln export` make a new one",
            ) from None
        report.note(f"{patch.name} is already in the source, and can be dropped")
        return
    if all(_current(path) == result for path, result in outcome.items()):
        raise KilnError(f"{patch} changes nothing")
    for path, result in outcome.items():
        if result is None:
            path.unlink(missing_ok=True)
        else:
            files.write_atomically(path, encoded(result[0]))
            path.chmod(0o755 if result[1] else 0o644)


def _stripped(name: str, level: int) -> str:
    return name.split("/", level)[-1]


def _current(path: Path) -> tuple[str, bool] | None:
    return (decoded(path.read_bytes()), bool(path.stat().st_mode & 0o100)) if path.is_file() else None


def _outcome(changes: Sequence[FileChange], root: Path, level: int) -> _Outcome:
    outcome: _Outcome = {}

    def locate(name: str) -> Path:
        path = Path(os.path.realpath(root / _stripped(name, level)))
        if not path.is_relative_to(root.resolve()):
            raise _Misfit(f"{name} is outside the source tree")
        return path

    def state(path: Path) -> tuple[str, bool] | None:
        return outcome[path] if path in outcome else _current(path)

    for change in changes:
        old, new = (locate(name) if name else None for name in (change.old, change.new))
        if old and new and not (change.moves or change.copies):
            old = new = new if state(new) else old  # `diff -u main.c.orig main.c`
        shown = _stripped(change.old or change.new or "", level)
        before = state(old) if old else ("", False)
        if before is None:
            raise _Misfit(f"the source has no file {shown}")
        if new and new != old and state(new):
            raise _Misfit(f"{_stripped(change.new or '', level)} exists already")
        text = _apply_hunks(before[0], change.hunks, shown)
        if text and not new:
            raise _Misfit(f"{shown} is to be removed, but holds other text")
        if old and not change.copies:
            outcome[old] = None
        if new:
            outcome[new] = text, before[1] if change.executable is None else change.executable
    return outcome


def _apply_hunks(text: str, hunks: Sequence[Hunk], name: str) -> str:
    lines = split_lines(text)
    ending = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    result: list[str] = []
    done = shift = 0
    for number, hunk in enumerate(hunks, 1):
        position = _find(lines, hunk, done, hunk.old_start + shift)
        if position is None:
            raise _Misfit(f"hunk {number} of {name}, near line {hunk.old_start + 1}, is not in the file")
        shift = position - hunk.old_start
        result += lines[done:position]
        # Where the patch's line endings are not the file's, they are an accident: keep the file's.
        expected = [line for sign, line in hunk.lines if sign != "+"]
        convert = bool(expected) and expected[0].endswith("\r\n") != lines[position].endswith("\r\n")
        for sign, line in hunk.lines:
            if sign == "+":
                result.append(re.sub(r"\r?\n", ending, line) if convert else line)
            else:
                result += [lines[position]] if sign == " " else []
                position += 1
        done = position
    return "".join(result + lines[done:])


def _find(lines: list[str], hunk: Hunk, earliest: int, likely: int) -> int | None:
    """The nearest place where the hunk's old lines are. Mailers and editors drop trailing space."""

    def bare(line: str) -> str:
        return line.lstrip("\ufeff").rstrip()

    wanted = [bare(line) for sign, line in hunk.lines if sign != "+"]
    signs = "".join(sign for sign, _ in hunk.lines)
    last = len(lines) - len(wanted)
    places: Sequence[int] = range(earliest, last + 1)
    # Context on one side only means that the other side is the edge of the file.
    if " " in signs and not signs.endswith(" "):
        places = [place for place in places if place == last]
    if " " in signs and not signs.startswith(" ") and hunk.old_start == 0:
        places = [place for place in places if place == 0]
    for place in sorted(places, key=lambda place: abs(place - likely)):
        if all(bare(lines[place + offset]) == line for offset, line in enumerate(wanted)):
            return place
    return None
