"""Saying how two files that should be the same differ."""

import hashlib
import mmap
import re
import shutil
from itertools import zip_longest
from pathlib import Path

from sourcekiln import process
from sourcekiln.errors import first_few

_PRINTABLE = re.compile(rb"[ -~]{4,}")
_SHOWN = 3
_LONGEST_SHOWN = 160


def _sections(path: Path) -> dict[str, bytes]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as stream:
        try:
            sections = (section for section in ELFFile(stream).iter_sections() if section["sh_type"] != "SHT_NOBITS")
            return {section.name: hashlib.sha256(section.data()).digest() for section in sections}
        except ELFError:
            return {}


def _strings(path: Path) -> set[bytes]:
    if not path.stat().st_size:
        return set()
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return set(_PRINTABLE.findall(content))


def _telling(strings: set[bytes]) -> str:
    """Machine code is printable now and then, but only in short runs."""
    longest = sorted(strings, key=lambda string: (-len(string), string))[:_SHOWN]
    return ", ".join(repr(string[:_LONGEST_SHOWN].decode()) for string in longest)


def describe_difference(first: Path, second: Path) -> list[str]:
    one, other = _sections(first), _sections(second)
    changed = [name for name in {**one, **other} if one.get(name) != other.get(name)]
    lines = [f"sections {first_few(changed, 8)}"] if changed else []
    one_has, other_has = _strings(first), _strings(second)
    for which, only in (("first", one_has - other_has), ("second", other_has - one_has)):
        lines += [f"only in the {which}: {_telling(only)}"] if only else []
    return lines or [f"the first different byte is at offset {_first_different_byte(first, second)}"]


def _first_different_byte(first: Path, second: Path) -> int:
    with first.open("rb") as one, second.open("rb") as other:
        while (block := one.read(1 << 16)) == (other_block := other.read(1 << 16)) and block:
            pass
        offset = next((at for at, (a, b) in enumerate(zip_longest(block, other_block)) if a != b), 0)
        return one.tell() - len(block) + offset


def write_diffoscope_report(first: Path, second: Path, report: Path) -> bool:
    """Returns whether diffoscope is installed and wrote one."""
    if program := shutil.which("diffoscope"):
        report.parent.mkdir(parents=True, exist_ok=True)
        process.capture([program, "--exclude-directory-metadata=recursive", "--text", report, first, second])
    return report.is_file()
