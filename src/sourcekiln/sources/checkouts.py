"""What git says of a folder that a person works in."""

import os
import re
import shutil
from pathlib import Path

from sourcekiln import files, process, report


def _git(folder: Path, *arguments: str) -> "process.Completed":
    environment = {name: value for name, value in os.environ.items() if not re.match("GIT_(DIR|WORK_|INDEX_)", name)}
    return process.capture(["git", "-c", "core.fsmonitor=false", "-C", folder, *arguments], env=environment)


def _is_in_a_checkout(folder: Path) -> bool:
    return any((each / ".git").exists() for each in (folder, *folder.parents)) and bool(shutil.which("git"))


def _paths(folder: Path, listed: bytes) -> set[str]:
    return {f"{folder}{os.sep}{os.path.normpath(name)}" for name in files.text_of(listed).split("\0") if name}


def ignored_in(folder: Path) -> set[str]:
    """Nothing where the folder as a whole is ignored: naming it as a source overrules that."""
    if not _is_in_a_checkout(folder):
        return set()
    if not (folder / ".git").exists() and not _git(folder, "check-ignore", ".").returncode:
        return set()
    listed = _git(folder, "ls-files", "-z", "-oi", "--exclude-standard", "--directory")
    if listed.returncode:
        report.note(f"git cannot say what it ignores in {folder}, so all of it counts: {process.last_words(listed)}")
    return _paths(folder, listed.stdout)


def tracked_in(folder: Path) -> set[str]:
    if not _is_in_a_checkout(folder):
        return set()
    return _paths(folder, _git(folder, "ls-files", "-z", "--recurse-submodules").stdout)
