"""Git LFS: a commit holds a pointer in place of each large file."""

import re
from pathlib import Path

from sourcekiln import files

_POINTER = re.compile(rb"version https://git-lfs\S+\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize \d+\s*")
_SIZES = range(100, 1024)


def pointers_in(folder: Path) -> dict[str, str]:
    """Each with the hash of the file that it stands for."""
    small = (name for name, status in files.statuses(folder) if status.st_size in _SIZES)
    regular = (name for name in small if not (folder / name).is_symlink())
    return {name: found[1].decode() for name in regular if (found := _POINTER.fullmatch((folder / name).read_bytes()))}
