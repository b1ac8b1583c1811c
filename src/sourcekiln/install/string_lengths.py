"""Whether a program's code may know the length of a string that holds the prefix.

If it does not, the string can end early, and fits the program's ordinary buffers. If it does, as with a std::string
or an inlined strcat, the string must keep its length. This looks at all the code, and any doubt counts as knowing.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from sourcekiln.binaries import elf
from sourcekiln.model.placeholder import KEEPS_ITS_LENGTH, LENGTH, PLACEHOLDER

_RELATIVE_ADDRESS = re.compile(rb"(?s)(?=[\x8d\x8b\x10\x28\x6f\x7e\xb6\xb7][\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....))")
_BEFORE_NO_LENGTH = re.compile(
    rb"(\x81[\xec\xc4]|[\x24\xe8\xe9]|\x0f[\x80-\x8f]|[\x8d\x8b][\x05\x0d\x15\x1d\x35\x3d])\Z"
)
"""The number that follows is a place on the stack, or a distance in the program."""
_ARM_MOVE, _ARM_ADD, _ARM_STACK_POINTER = 0x52800000, 0x11000000, 31


def tails_of(path: Path, slots: Sequence[int]) -> tuple[int, ...]:
    """For each slot, how much of its string follows it, or KEEPS_ITS_LENGTH. Nothing, if that is so for all."""
    content, sections = path.read_bytes(), elf.loaded_sections(path)
    strings = [(content.rfind(b"\0", 0, slot) + 1, slot, content.find(b"\0", slot)) for slot in slots]
    used = [each for each in strings if any(section.holds(each[1]) for section in sections)]
    lengths = {LENGTH, *(end - begin for start, slot, end in used for begin in (start, slot))}
    lengths |= {length + 1 for length in lengths}
    if not used or _knows(content, sections, lengths, used):
        return ()
    tails = [content[slot + LENGTH : end] for _, slot, end in strings]
    return tuple(KEEPS_ITS_LENGTH if PLACEHOLDER in tail or len(tail) >= LENGTH else len(tail) for tail in tails)


def _knows(content: bytes, sections: list[elf.Section], lengths: set[int], strings: list[tuple[int, int, int]]) -> bool:
    code = [(each.address, content[each.offset : each.offset + each.size]) for each in sections if each.is_code]
    data = [content[e.offset : e.offset + e.size] for e in sections if e.name.startswith((b".data", b".rodata"))]
    if any(at % 4 == 0 for block in data for length in lengths for at in _places(block, struct.pack("<I", length))):
        return True
    if content[18:20] == b"\xb7\0":
        return any(_arm_code_knows(block, lengths) for _, block in code)
    if content[18:20] != b"\x3e\0":
        return True
    insides = [
        range(each.address + start - each.offset + 1, each.address + end - each.offset + 1)
        for start, _, end in strings
        for each in sections
        if each.holds(start)
    ]
    return any(_x86_code_knows(block, address, lengths, insides) for address, block in code)


def _places(block: bytes, wanted: bytes) -> Iterator[int]:
    return (found.start() for found in re.finditer(re.escape(wanted), block))


def _x86_code_knows(code: bytes, address: int, lengths: set[int], insides: list[range]) -> bool:
    """It has the length as a number, copies that many words, or points into the string or at its end."""
    for number in {length - length % step for length in lengths for step in (1, 8, 16, 32, 64)}:
        if not all(
            _BEFORE_NO_LENGTH.search(code[max(at - 2, 0) : at]) for at in _places(code, struct.pack("<I", number))
        ):
            return True
    counts = {b"\xb9" + struct.pack("<I", length // word) for length in lengths for word in (4, 8)}
    if re.search(rb"\xf3\x48?\xa5", code) and any(count in code for count in counts):
        return True
    if any(struct.pack("<I", inside[-1]) in code for inside in insides):
        return True
    for found in _RELATIVE_ADDRESS.finditer(code):
        target = address + found.end(1) + int.from_bytes(found[1], "little", signed=True)
        if any(target in inside for inside in insides):
            return True
    return False


def _arm_code_knows(code: bytes, lengths: set[int]) -> bool:
    for (word,) in set(struct.iter_unpack("<I", code[: len(code) // 4 * 4])):
        if word & 0x7FE00000 == _ARM_MOVE and word >> 5 & 0xFFFF in lengths:
            return True
        if word & 0x7FC00000 == _ARM_ADD and word >> 10 & 0xFFF in lengths and word >> 5 & 31 != _ARM_STACK_POINTER:
            return True
    return False
