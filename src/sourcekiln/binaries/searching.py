"""Looking for bytes in a compiled file of any size."""

import mmap
from collections.abc import Callable
from pathlib import Path

_STARTS = (b"\x7fELF", b"!<ar", b"MZ", b"\xcf\xfa\xed\xfe")


def binary_has(path: Path, found: Callable[[mmap.mmap], object]) -> bool:
    """False for a link, and for a file that is no binary."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as stream:
        if not stream.read(4).startswith(_STARTS):
            return False
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return bool(found(content))
