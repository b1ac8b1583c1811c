"""Taking the builder's time, user and umask out of static libraries, where `ar` records them."""

import os
import stat
from pathlib import Path

_MAGIC = b"!<arch>\n"
_HEADER_LENGTH = 60
_STAMP = slice(16, 48)
_SIZE = slice(48, 58)
_NEUTRAL_STAMP = b"0".ljust(12) + b"0".ljust(6) * 2 + b"644".ljust(8)  # time, user, group, mode


def is_thin(library: Path) -> bool:
    if library.is_symlink() or not library.is_file():
        return False
    with library.open("rb") as stream:
        return stream.read(len(_MAGIC)) == b"!<thin>\n"


def neutralise_stamps(library: Path) -> None:
    """A file that is no archive, or a thin one, stays as it is."""
    mode = library.stat().st_mode
    library.chmod(mode | stat.S_IWUSR)
    with library.open("r+b") as stream:
        is_archive = stream.read(len(_MAGIC)) == _MAGIC
        while is_archive and (header := stream.read(_HEADER_LENGTH))[_SIZE].strip().isdigit():
            if header[_STAMP].strip():  # the table of long names has none
                stream.seek(-len(header), os.SEEK_CUR)
                stream.write(header[: _STAMP.start] + _NEUTRAL_STAMP + header[_STAMP.stop :])
            size = int(header[_SIZE])
            stream.seek(size + size % 2, os.SEEK_CUR)
    library.chmod(mode)
