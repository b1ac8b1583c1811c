"""The `work-root` setting: one folder that gives builds fixed paths where there is no sandbox."""

import os
from pathlib import Path

from sourcekiln import files, user_files
from sourcekiln.errors import UsageError

_MARK = ".kiln-work-root"
"""Holds the work tree whose source and build folders are here."""
_TOOLCHAIN_MARK = ".kiln-copy-of"


def require_ours(root: Path) -> None:
    """What is in it gets deleted, so it must be empty when it is first used."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        if not (root / _MARK).exists():
            if any(root.iterdir()):
                raise UsageError(f"the work root {root} is not empty", "builds delete what is there; name a new folder")
            (root / _MARK).touch()
    except PermissionError:
        raise UsageError(f"cannot write to the work root {root}", "create it, and make it yours") from None
    user_files.close_folder(root)


def owner(root: Path) -> Path | None:
    """The work tree whose source and build folders are in a work root."""
    named = (root / _MARK).read_bytes() if (root / _MARK).is_file() else b""
    return Path(os.fsdecode(named)) if named else None


def belongs_to(root: Path, work: Path) -> bool:
    return root == work or owner(root) == work


def take_over(root: Path, work: Path) -> None:
    files.write_atomically(root / _MARK, os.fsencode(work))


def place_toolchain(root: Path, installed: Path) -> Path:
    """Real files and not a link to the folder, since compilers resolve links to find their headers."""
    folder = root / "toolchain"
    mark = folder / _TOOLCHAIN_MARK
    identity = f"{installed.name} {installed.stat().st_mtime_ns}"
    if not mark.is_file() or mark.read_text() != identity:
        files.link_tree(installed, files.fresh_folder(folder))
        mark.write_text(identity)
    return folder
