"""What an ELF file asks of the loader."""

import os
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sourcekiln.binaries import vendors

_GLIBC = re.compile(r"(ld-linux.*|ld64|linux-vdso|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl|nss_\w+))\.so(\.\d+)*")
_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29
_TAKES_NO_ROOM = 8


class Dynamic(NamedTuple):
    needed: list[str]
    run_path: list[str]
    soname: str | None


def is_base_system(library: str) -> bool:
    """Whether a library must come from the machine."""
    return bool(_GLIBC.fullmatch(library)) or vendors.is_a_drivers(library)


def _sections(stream: BinaryIO, wanted: Callable[[bytes], bool]) -> tuple[dict[bytes, bytes], str]:
    """Their contents by name, and the layout of two addresses. pyelftools takes longer to import than a link."""
    header = stream.read(64)
    if len(header) < 64 or not header.startswith(b"\x7fELF"):
        return {}, ""
    order, word = ">" if header[5] == 2 else "<", "I" if header[4] == 1 else "Q"
    start, size, count, names_at = struct.unpack_from(f"{order}24x3{word}10x3H", header)[2:]
    length = stream.seek(0, 2)

    def read(offset: int, amount: int) -> bytes:
        stream.seek(min(offset, length))
        return stream.read(min(amount, length))

    table = read(start, size * count)
    try:
        rows = [struct.unpack_from(f"{order}2I4{word}", table, size * index) for index in range(count)]
        names = read(*rows[names_at][4:])
    except (struct.error, IndexError):  # test data that only looks like ELF
        return {}, ""
    named = ((names[row[0] : names.find(b"\0", row[0])], row) for row in rows if row[1] != _TAKES_NO_ROOM)
    return {name: read(*row[4:]) for name, row in named if wanted(name)}, f"{order}2{word}"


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
