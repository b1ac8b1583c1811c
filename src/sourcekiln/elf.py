"""What an ELF file asks of the loader."""

import re
from pathlib import Path
from typing import NamedTuple

_BASE_SYSTEM = re.compile(
    r"(ld-linux.*|ld64|linux-vdso|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl|nss_\w+|cuda|nvidia-.*))\.so(\.\d+)*"
)
_CUDA_TOOLKIT = re.compile(
    r"lib(cu(dart|blas|fft|rand|solver|sparse|dnn|pti)|npp|nv(rtc|JitLink|ToolsExt))[\w-]*\.so.*"
)


class Dynamic(NamedTuple):
    needed: list[str]
    run_path: list[str]
    soname: str | None


def is_base_system(library: str) -> bool:
    """Whether a library is glibc's or the NVIDIA driver's, and so must come from the machine."""
    return _BASE_SYSTEM.fullmatch(library) is not None


def is_cuda_toolkits(library: str) -> bool:
    return _CUDA_TOOLKIT.fullmatch(library) is not None


def read_dynamic(path: Path) -> Dynamic | None:
    """None for a link, or for a file that is not a dynamically linked ELF file."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile

    if path.is_symlink():
        return None
    with path.open("rb") as stream:
        if stream.read(4) != b"\x7fELF":
            return None
        try:
            section = ELFFile(stream).get_section_by_name(".dynamic")
            tags = list(section.iter_tags()) if isinstance(section, DynamicSection) else []
        except ELFError:  # test data that only looks like ELF
            return None

    def values(attribute: str) -> list[str]:
        return [getattr(tag, attribute) for tag in tags if hasattr(tag, attribute)]

    needed, soname = values("needed"), values("soname")
    if not needed and not soname:
        return None
    run_path = ":".join(values("runpath") or values("rpath"))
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
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as stream:
        try:
            sections = ELFFile(stream).iter_sections()
            return b"\0".join(each.data() for each in sections if each.name.startswith((".rodata", ".data")))
        except ELFError:
            return b""


def has_debug_information(path: Path) -> bool:
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as stream:
        return stream.read(4) == b"\x7fELF" and ELFFile(stream).get_section_by_name(".debug_info") is not None


def segments(path: Path) -> list[tuple[int, ...]]:
    """Where the loader puts which part of the file."""
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as stream:
        loaded = ELFFile(stream).iter_segments("PT_LOAD")
        return [tuple(each[field] for field in ("p_offset", "p_vaddr", "p_filesz", "p_memsz")) for each in loaded]
