"""Who may look into KILN_HOME, and who is using it, so that `clean` takes nothing from under a run."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sourcekiln import user_files

WORK_TREES = "work/" + "[0-9a-f]" * 12
WINE = "wine"
_WITH_COPIES = ("work", "store", "git", "ccache")
"""The folders that hold copies of the user's sources, or what was made from them."""
_FOUND = ".kiln-found"
"""Lists what was in the home before sourcekiln first used it."""


def _has_been_used(home: Path) -> bool:
    return (home / _FOUND).exists() or (home / "locks").is_dir() or any(home.glob(WORK_TREES))


def was_there_before(home: Path, name: str) -> bool:
    """Whether a folder at its top may be somebody else's."""
    listing = home / _FOUND
    return os.fsencode(name) in listing.read_bytes().split(b"\n") if listing.exists() else not _has_been_used(home)


@contextmanager
def _holding(home: Path, *, alone: bool) -> Iterator[bool]:
    """The lock is on the folder itself, so it needs no room on the disk. Windows protects open files anyway."""
    if sys.platform == "win32" or not home.is_dir():
        yield True
        return
    import fcntl

    descriptor, held = os.open(home, os.O_RDONLY), True
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        except OSError as error:  # NFS cannot lock a folder
            held = not isinstance(error, BlockingIOError)
        yield held
    finally:
        os.close(descriptor)


def close(home: Path) -> None:
    """As a whole, unless it holds other people's files too."""
    if _is_all_ours(home):
        user_files.close_folder(home)
    for name in _WITH_COPIES:
        if (home / name).is_dir() and not was_there_before(home, name):
            user_files.close_folder(home / name)


def _is_all_ours(home: Path) -> bool:
    return (home / _FOUND).is_file() and not (home / _FOUND).stat().st_size and not home.stat().st_mode & stat.S_IWOTH


@contextmanager
def using(home: Path, work_trees: Path) -> Iterator[None]:
    """`work_trees` is this project's folder in it."""
    with suppress(OSError):  # whatever needs it will say why it cannot be made
        if not _has_been_used(home):
            home.mkdir(parents=True, exist_ok=True)
            found = b"\n".join(os.fsencode(entry.name) for entry in home.iterdir())
            with (home / _FOUND).open("xb") as listing:
                listing.write(found)
    close(home)
    with suppress(OSError):
        if home.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH):
            for folder in (work_trees, home / "store", home / "git", home / "ccache"):
                folder.mkdir(parents=True, exist_ok=True)
            close(home)
    user_files.close_folder(work_trees, even_to_its_team=True)
    with _holding(home, alone=False):
        yield


@contextmanager
def taking_over(home: Path) -> Iterator[bool]:
    """Yields whether nobody is using it. New runs then wait until the block ends."""
    with _holding(home, alone=True) as held:
        yield held
