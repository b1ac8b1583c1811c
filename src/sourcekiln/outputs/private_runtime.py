"""Keeping a wheel's C++ runtime apart from the machine's, in a process that loads both.

A private file name is not enough. The loader binds a symbol to the first library that has its name and
version, and it keeps one copy of each "unique" symbol for the whole process. Two runtimes would then
share some of their state, such as the numbering of locale facets, and not the rest.
"""

import re
from pathlib import Path

from elftools.elf.elffile import ELFFile

from sourcekiln.binaries import elf

CXX_RUNTIME, UNWINDER = "libstdc++.so.6", "libgcc_s.so.1"
# The same length, so that nothing in the file moves.
_PRIVATE_VERSIONS = {
    CXX_RUNTIME: {b"\0GLIBCXX_": b"\0KILNCXX_", b"\0CXXABI_": b"\0KLNABI_"},
    UNWINDER: {b"\0GCC_": b"\0KLN_"},
}
_UNIQUE, _WEAK = 10, 2
_RUNTIME_WITH_ABI = {"CXXABI_1.3.13": 29, "CXXABI_1.3.14": 32, "CXXABI_1.3.15": 33}


def newest_needed(binary: Path) -> int:
    """The last number of the GLIBCXX version of the oldest C++ runtime that it loads with."""
    needed = " ".join(elf.needed_versions(binary, CXX_RUNTIME))
    of_the_abi = (number for version, number in _RUNTIME_WITH_ABI.items() if version in needed)
    return max([0, *map(int, re.findall(r"GLIBCXX_3\.4\.(\d+)", needed)), *of_the_abi])


def rename_versions(binary: Path, runtime: str) -> None:
    """Do this to a runtime's private copy, and to each binary that uses it. Other libraries are left alone."""
    if runtime not in _PRIVATE_VERSIONS:
        return
    with binary.open("r+b") as stream:
        section = ELFFile(stream).get_section_by_name(".dynstr")
        assert section
        strings = section.data()
        for public, private in _PRIVATE_VERSIONS[runtime].items():
            strings = strings.replace(public, private)
        stream.seek(section["sh_offset"])
        stream.write(strings)


def make_private(copy: Path, runtime: str) -> None:
    rename_versions(copy, runtime)
    if runtime != CXX_RUNTIME:
        return
    with copy.open("r+b") as stream:
        file = ELFFile(stream)
        section = file.get_section_by_name(".dynsym")
        assert section
        symbols = bytearray(section.data())
        for info in range(4 if file.elfclass == 64 else 12, len(symbols), section["sh_entsize"]):
            if symbols[info] >> 4 == _UNIQUE:
                symbols[info] = _WEAK << 4 | symbols[info] & 0xF
        stream.seek(section["sh_offset"])
        stream.write(symbols)
