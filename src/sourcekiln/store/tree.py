"""The tree hash: one identity for a set of files, whatever archive, commit or folder holds them.

It is the SHA-256 of one record for each file, sorted by the path's bytes: `KIND HASH PATH\\0`. KIND is
`file`, `exec` or `link`, and HASH is the SHA-256 of the contents or of the link's target. Folders, times,
owners and other permission bits do not count.
"""

import hashlib
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Literal

from sourcekiln import files
from sourcekiln.errors import UsageError

Kind = Literal["file", "exec", "link"]
Listing = dict[str, tuple[Kind, str]]
"""Each path's kind and hash."""

_NEVER_SOURCE = {".git", ".hg", ".svn", ".nox", "__pycache__"}
_MARKS_OF_OUTPUT = ("pyvenv.cfg", "CMakeCache.txt", "share/kiln")


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def tree_hash(listing: Mapping[str, tuple[Kind, str]]) -> str:
    whole = hashlib.sha256()
    for path in sorted(listing, key=encoded):
        kind, content = listing[path]
        whole.update(encoded(f"{kind} {content} {path}\0"))
    return whole.hexdigest()


def link_record(target: str) -> tuple[Kind, str]:
    return "link", hashlib.sha256(encoded(target)).hexdigest()


def _record(path: Path) -> tuple[Kind, str]:
    if path.is_symlink():
        return link_record(path.readlink().as_posix())
    return "exec" if path.stat().st_mode & stat.S_IXUSR else "file", files.sha256_of(path)


def list_folder(root: Path) -> Listing:
    return {path.relative_to(root).as_posix(): _record(path) for path in files.walk_files(root)}


def source_files(folder: Path, unhashed: Collection[Path]) -> Iterator[Path]:
    """The files of a folder that a person works in, less version control, environments and build output."""
    if not folder.is_dir():
        raise UsageError(f"the source folder {folder} does not exist")
    for path in sorted(folder.iterdir()):
        if path.name in _NEVER_SOURCE or path in unhashed:
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and not any(os.path.lexists(path / mark) for mark in _MARKS_OF_OUTPUT):
            yield from source_files(path, unhashed)


def list_source_folder(root: Path, unhashed: Collection[Path]) -> Listing:
    return {path.relative_to(root).as_posix(): _record(path) for path in source_files(root, unhashed)}
