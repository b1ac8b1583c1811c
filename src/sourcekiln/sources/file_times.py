"""The times of a source's files, by which Make and its kin decide what to make again.

Real times would get into the result, and differ on every machine. So a file has a *generation*, which keeps only the
order that matters: a file that is newer than one made from it stays newer. Generations are part of the key.
"""

import os
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from pathlib import Path

from sourcekiln import files
from sourcekiln.sources.remade import remade_from

COMPILED, USUAL = 0, 1
"""What an earlier build has compiled is older than everything, since it may have had other flags and headers."""
DEBIAN, PULLS, FIRST_PATCH = range(2_000_000, 2_000_003)
_SECONDS = 2
"""The least that every file system can tell apart."""
_LATEST = files.EPOCH + 3_000_000 * _SECONDS
OBJECTS = (".o", ".lo", ".obj")
_COMPILED = (*OBJECTS, ".a", ".la", ".so", ".dylib", ".dll", ".pyd", ".exe", ".gch", ".pch")
_STARTS_OF_PROGRAMS = (b"\x7fELF", b"\xcf\xfa\xed\xfe")


def generations_of(folder: Path, times: Mapping[str, float]) -> dict[str, int]:
    """Of the files that are not USUAL."""
    rules = remade_from(times, lambda name: (folder / name).read_text(errors="replace"))
    compiled = {name for name in times if name.endswith(_COMPILED)}
    compiled |= {name for name in rules if is_a_program(folder / name)}
    made = {name: origins - compiled for name, origins in rules.items() if name not in compiled}
    outdated = sorted({times[name] for name, origins in made.items() if any(times[n] > times[name] for n in origins)})
    related = {*made, *(name for origins in made.values() for name in origins)}
    later = {name: USUAL + steps for name in related if (steps := bisect_left(outdated, times[name]))}
    return later | dict.fromkeys(compiled, COMPILED)


def is_a_program(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(4) in _STARTS_OF_PROGRAMS


def time_of(generation: int) -> int:
    return files.EPOCH + generation * _SECONDS


def set_generation(paths: Iterable[Path | str], generation: int) -> None:
    time = time_of(generation)
    for path in paths:
        if os.utime in os.supports_follow_symlinks:
            os.utime(path, (time, time), follow_symlinks=False)
        elif not Path(path).is_symlink():
            os.utime(path, (time, time))


def settle(tree: Path, *, keep_order: bool) -> None:
    """For a tree that was just unpacked."""
    found = dict(files.statuses(tree))
    regular = (name for name in found if not os.path.islink(f"{tree}/{name}"))  # noqa: PTH114
    generations = generations_of(tree, {name: found[name].st_mtime if keep_order else 0 for name in regular})
    for name in found:
        set_generation([f"{tree}/{name}"], generations.get(name, USUAL))


def was_compiled(status: os.stat_result) -> bool:
    return status.st_mtime == time_of(COMPILED)


def is_newly_written(status: os.stat_result) -> bool:
    return status.st_mtime > _LATEST


def advance(tree: Path, generation: int) -> None:
    """Give it to all that was written since the tree was settled."""
    written = (f"{tree}/{name}" for name, status in files.statuses(tree) if is_newly_written(status))
    set_generation(written, generation)
