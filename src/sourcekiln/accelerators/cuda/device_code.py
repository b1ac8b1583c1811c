"""The GPU architectures that installed binaries really hold, read from their fat binaries."""

import mmap
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from sourcekiln.binaries import elf
from sourcekiln.model.check import Check
from sourcekiln.model.cuda import Architectures

_FATBIN_START = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # magic, version, size of this header
_FATBIN = struct.Struct("<8xQ")  # size of the entries
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # kind, size of this header, size of the code, architecture, flags
_LETTERS = {0x100000: "a", 0x200000: "f"}
_PTX, _MACHINE_CODE = 1, 2
_BINARY_STARTS = (b"\x7fELF", b"!<ar", b"MZ")


def span_of_kernels(path: Path) -> tuple[int, int] | None:
    """Where nvcc has put the code. A file without such a section may still hold some as data."""
    spans = elf.spans(path, (b".nv_fatbin", b"__nv_relfatbin"))
    return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None


def _entries(path: Path) -> Iterator[tuple[int, int, str]]:
    with path.open("rb") as stream:
        if not stream.read(4).startswith(_BINARY_STARTS):
            return
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            first, last = span_of_kernels(path) or (0, len(content))
            start = content.find(_FATBIN_START, first, last)
            while 0 <= start <= len(content) - _FATBIN.size:
                position = start + _FATBIN.size
                end = min(position + _FATBIN.unpack_from(content, start)[0], len(content))
                while position + _ENTRY.size <= end:
                    kind, header_size, code_size, architecture, flags = _ENTRY.unpack_from(content, position)
                    if header_size < _ENTRY.size:
                        break
                    yield kind, architecture, "".join(each for flag, each in _LETTERS.items() if flags & flag)[:1]
                    position += header_size + code_size
                start = content.find(_FATBIN_START, max(start + _FATBIN.size, min(position, end)), last)


def architectures_in(paths: Iterable[Path]) -> Architectures:
    found = {entry for path in paths if path.is_file() and not path.is_symlink() for entry in _entries(path)}
    return Architectures.of(
        (f"{arch}{letter}" for kind, arch, letter in found if kind == _MACHINE_CODE),
        (arch for kind, arch, _ in found if kind == _PTX),
    )


def check_architectures(paths: Iterable[Path], wanted: Architectures) -> Check:
    found = architectures_in(paths)
    held = f"the binaries hold {', '.join(found.spelled()) or 'no CUDA code'}"
    if found.spelled() and found.cover(wanted):
        return Check("cuda architectures", "passed", held)
    return Check("cuda architectures", "failed", f"asked for {', '.join(wanted.spelled()) or 'CUDA'}, but {held}")
