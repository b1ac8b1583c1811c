"""What an ELF file asks of the loader."""

import hashlib
import os
import re
import struct
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sourcekiln.binaries import vendors

_GLIBC = re.compile(r"(ld-linux.*|ld64|linux-vdso|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl|nss_\w+))\.so(\.\d+)*")
_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29
_TAKES_NO_ROOM = 8
_STACK = 0x6474E551
_WEAK = 2


class Dynamic(NamedTuple):
    needed: list[str]
    run_path: list[str]
    soname: str | None


def is_base_system(library: str) -> bool:
    """Whether a library must come from the machine."""
    return bool(_GLIBC.fullmatch(library)) or vendors.is_a_drivers(library)


def _table(stream: BinaryIO) -> tuple[dict[bytes, tuple[int, int]], str]:
    """Each section's offset and size by name, and the layout of two addresses.

    pyelftools takes longer to import than a link.
    """
    header = stream.read(64)
    if len(header) < 64 or not header.startswith(b"\x7fELF"):
        return {}, ""
    order, word = ">" if header[5] == 2 else "<", "I" if header[4] == 1 else "Q"
    start, size, count, names_at = struct.unpack_from(f"{order}24x3{word}10x3H", header)[2:]
    table = _read(stream, start, size * count)
    try:
        rows = [struct.unpack_from(f"{order}2I4{word}", table, size * index) for index in range(count)]
        names = _read(stream, *rows[names_at][4:])
    except (struct.error, IndexError):  # test data that only looks like ELF
        return {}, ""
    places = {names[row[0] : names.find(b"\0", row[0])]: row[4:] for row in rows if row[1] != _TAKES_NO_ROOM}
    return places, f"{order}2{word}"


def _read(stream: BinaryIO, offset: int, amount: int) -> bytes:
    length = stream.seek(0, os.SEEK_END)
    stream.seek(min(offset, length))
    return stream.read(min(amount, length))


def _sections(stream: BinaryIO, wanted: Callable[[bytes], bool]) -> tuple[dict[bytes, bytes], str]:
    places, layout = _table(stream)
    return {name: _read(stream, *place) for name, place in places.items() if wanted(name)}, layout


def spans(path: Path, names: Collection[bytes]) -> list[tuple[int, int]]:
    with path.open("rb") as stream:
        return [(offset, offset + size) for name, (offset, size) in _table(stream)[0].items() if name in names]


def hash_of_code(path: Path) -> bytes:
    """The same for two copies that differ only in their run paths."""
    with path.open("rb") as stream:
        return hashlib.sha256(b"".join(_sections(stream, (b".text", b".rodata").__contains__)[0].values())).digest()


class Symbols(NamedTuple):
    supplied: frozenset[bytes]
    wanted: frozenset[bytes]
    """Less the weak ones, which it can do without."""


def symbols(path: Path) -> Symbols:
    """The dynamic ones of a 64-bit library or program."""
    with path.open("rb") as stream:
        sections, layout = _sections(stream, (b".dynsym", b".dynstr").__contains__)
    table, strings = sections.get(b".dynsym", b""), sections.get(b".dynstr", b"")
    rows = struct.iter_unpack(f"{layout[0]}IBxH16x", table) if table and not len(table) % 24 else ()
    named = [(strings[at : strings.find(b"\0", at)], kind >> 4, section) for at, kind, section in rows if at]
    return Symbols(
        frozenset(name for name, _, section in named if section),
        frozenset(name for name, binding, section in named if not section and binding != _WEAK),
    )


def constants(path: Path) -> bytes:
    with path.open("rb") as stream:
        return _sections(stream, b".rodata".__eq__)[0].get(b".rodata", b"")


def is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def is_cut_short(path: Path) -> bool:
    with path.open("rb") as stream:
        header = stream.read(64)
    if not header.startswith(b"\x7fELF\x02\x01") or len(header) < 64:
        return not header
    start, size, count = struct.unpack_from("<40xQ10x2H", header)
    return bool(start + size * count > path.stat().st_size)


def is_python_module(path: Path) -> bool:
    with path.open("rb") as stream:
        strings = _sections(stream, b".dynstr".__eq__)[0].get(b".dynstr", b"")
    return f"PyInit_{path.name.partition('.')[0]}\0".encode() in strings


def stack_flags_at(path: Path) -> int | None:
    """For a binary that asks for an executable stack: where in the file it does."""
    with path.open("rb") as stream:
        header = stream.read(64)
        if not header.startswith(b"\x7fELF\x02\x01") or len(header) < 64:
            return None
        start, size, count = struct.unpack_from("<32xQ14x2H", header)
        table = _read(stream, start, size * count)
    for at in range(0, len(table) - 7, size or 8):
        kind, flags = struct.unpack_from("<2I", table, at)
        if kind == _STACK and flags & 1:
            return int(start + at + 4)
    return None


def read_dynamic(path: Path) -> Dynamic | None:
    """None for a link, or for a file that is not a dynamically linked ELF file."""
    if path.is_symlink():
        return None
    with path.open("rb") as stream:
        sections, layout = _sections(stream, (b".dynamic", b".dynstr").__contains__)
    if len(sections) < 2 or len(sections[b".dynamic"]) % struct.calcsize(layout):
        return None
    strings = sections[b".dynstr"]
    tags = list(takewhile(lambda tag: tag[0], struct.iter_unpack(layout, sections[b".dynamic"])))

    def values(kind: int) -> list[str]:
        return [os.fsdecode(strings[at : strings.find(b"\0", at)]) for tag, at in tags if tag == kind]

    needed, soname = values(_NEEDED), values(_SONAME)
    if not needed and not soname:
        return None
    run_path = ":".join(values(_RUNPATH) or values(_RPATH))
    return Dynamic(needed, [entry for entry in run_path.split(":") if entry], soname[0] if soname else None)


def is_for_arm(path: Path) -> bool:
    with path.open("rb") as stream:
        start = stream.read(20)
    return start.startswith(b"\x7fELF") and start[18:] == b"\xb7\0"


def needed_versions(path: Path, library: str) -> list[str]:
    """The symbol versions, such as GCC_7.0.0, that a binary asks of one library."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.gnuversions import GNUVerNeedSection

    with path.open("rb") as stream:
        section = ELFFile(stream).get_section_by_name(".gnu.version_r")
        needs = section.iter_versions() if isinstance(section, GNUVerNeedSection) else ()
        return [version.name for need, versions in needs if need.name == library for version in versions]


def constant_data(path: Path) -> bytes:
    """What a program can read of itself when it runs: no debug information."""
    with path.open("rb") as stream:
        return b"\0".join(_sections(stream, lambda name: name.startswith((b".rodata", b".data")))[0].values())


class Section(NamedTuple):
    name: bytes
    address: int
    offset: int
    size: int
    is_code: bool

    def holds(self, offset: int) -> bool:
        return self.offset <= offset < self.offset + self.size


def loaded_sections(path: Path) -> list[Section]:
    """Of a program or a shared library. Nothing for any other file."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as stream, suppress(ELFError):
        file = ELFFile(stream)
        return [
            Section(each.name.encode(), each["sh_addr"], each["sh_offset"], each["sh_size"], bool(each["sh_flags"] & 4))
            for each in (file.iter_sections() if file["e_type"] != "ET_REL" else ())
            if each["sh_flags"] & 2 and each["sh_type"] != "SHT_NOBITS"
        ]
    return []


def has_debug_information(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(_sections(stream, b".debug_abbrev".__eq__)[0])


def segments(path: Path) -> list[tuple[int, ...]]:
    """Where the loader puts which part of the file."""
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as stream:
        loaded = ELFFile(stream).iter_segments("PT_LOAD")
        return [tuple(each[field] for field in ("p_offset", "p_vaddr", "p_filesz", "p_memsz")) for each in loaded]
