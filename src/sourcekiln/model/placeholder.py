"""Files that hold the prefix's own path.

A build is given a long stand-in for its prefix, so its result is the same for every prefix. Where the stand-in is in
a file is a slot, which gets the real path when the file is put in place. In a binary nothing may move. There the
string ends early, or, where the code may know its length, the path is padded with leading slashes.
"""

import os
from collections.abc import Sequence
from mmap import mmap

from sourcekiln.model.recipe import ROOT

LENGTH = 320
"""GCC copies a string of up to 256 bytes in pieces, and then the path cannot be found in the program."""
KEEPS_ITS_LENGTH = -1


def stand_in_name(parent: str) -> str:
    """The path under `parent` that makes LENGTH bytes, where that can be. It is too long for a single name."""
    room = max(LENGTH - len(parent.encode(errors="replace")) - 2, 2 * len("prefix_"))
    padding = "prefix" + "_placeholder" * 14
    return f"{padding[: room // 2]}/{padding[: room - room // 2]}"


PLACEHOLDER = f"{ROOT}/{stand_in_name(str(ROOT))}".encode()


def padded_path(path: str) -> str:
    return os.fsdecode(os.fsencode(path).rjust(LENGTH, b"/"))


def find_slots(content: bytes | mmap) -> tuple[int, ...]:
    slots, start = [], content.find(PLACEHOLDER)
    while start >= 0:
        slots.append(start)
        start = content.find(PLACEHOLDER, start + LENGTH)
    return tuple(slots)


def _growth(content: bytes, slots: Sequence[int], neutral_size: int) -> int:
    """By how much each slot is longer than the stand-in."""
    return (len(content) - neutral_size) // len(slots)


def in_slots(content: bytes, slots: Sequence[int], neutral_size: int) -> list[bytes]:
    growth = _growth(content, slots, neutral_size)
    return [content[slot + n * growth : slot + (n + 1) * growth + LENGTH] for n, slot in enumerate(slots)]


def filled(content: bytes, slots: Sequence[int], neutral_size: int, texts: Sequence[bytes]) -> bytes:
    """With a text for each slot, whatever was there."""
    growth = _growth(content, slots, neutral_size)
    starts = [0, *(slot + (n + 1) * growth + LENGTH for n, slot in enumerate(slots))]
    ends = [*(slot + n * growth for n, slot in enumerate(slots)), len(content)]
    return b"".join(content[start:end] + text for start, end, text in zip(starts, ends, [*texts, b""], strict=True))


def padded(path: bytes, content: bytes, slot: int, tail: int) -> bytes:
    """The rest of the string is copied into the slot, and stays where it is too: another string may share it."""
    if tail == KEEPS_ITS_LENGTH or len(path) + tail >= LENGTH:
        return path.rjust(LENGTH, b"/")
    return (path + content[slot + LENGTH : slot + LENGTH + tail]).ljust(LENGTH, b"\0")
