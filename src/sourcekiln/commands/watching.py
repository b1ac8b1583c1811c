"""Seeing which files some commands look at, whatever programs they start."""

import shutil
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sourcekiln import process
from sourcekiln.model.recipe import TOOLCHAIN
from sourcekiln.model.workspace import SCRATCH, Workspace
from sourcekiln.toolchain.conda import own_triple

_PROGRAM, _LOG = SCRATCH / "watcher", SCRATCH / "watched"


class Seen(NamedTuple):
    """Files by their inodes."""

    looked_at: set[int]
    asked_about_by_cmake: set[int]


def watched(space: Workspace) -> Workspace:
    """For the locked toolchain. Where the watcher cannot be compiled, nothing is seen."""
    shutil.copyfile(Path(__file__).with_name("watcher.c"), space.real(source := _PROGRAM.with_suffix(".c")))
    compiling = space.command([TOOLCHAIN / f"bin/{own_triple()}-gcc", "-o", _PROGRAM, source])
    if process.capture(compiling, cwd=space.root, env=space.environment).returncode:
        return space
    return replace(space, watcher=(space.seen(_PROGRAM), space.seen(_LOG)))


def lose_sight(space: Workspace) -> None:
    """Something that is not watched has had the files."""
    with space.real(_LOG).open("ab") as log:
        log.write(b"begin\n")


def take_seen(space: Workspace) -> Seen | None:
    """None unless all of it was watched."""
    lines = space.real(_LOG).read_bytes().splitlines() if space.real(_LOG).exists() else []
    space.real(_LOG).unlink(missing_ok=True)
    if not 0 < lines.count(b"begin") == lines.count(b"end"):
        return None
    return Seen(*({int(line[2:]) for line in set(lines) if line.startswith(kind)} for kind in (b"o ", b"s ")))
