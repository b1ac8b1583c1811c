"""Programs that the long stand-in for the prefix has spoilt, so that no real path can be put in its place."""

import re
from collections.abc import Container, Iterator
from fnmatch import fnmatch
from pathlib import Path

from sourcekiln.binaries import elf
from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.manifest import Manifest
from sourcekiln.model.placeholder import LENGTH, PLACEHOLDER
from sourcekiln.model.recipe import PREFIX, Build

REMEDY = "set fixed-prefix = true in its recipe: it is then compiled for the one prefix that it is installed in"
_OVERFLOW = re.compile(
    r"(?:writing (\d+) bytes into a region of size|forming offset \[\d+, (\d+)\] is out of the bounds) \[?\d+"
)
_WIDE = "_placeholder_".encode("utf-32-le")


def require_whole_prefix(prefix: Path, manifest: Manifest, build: Build, build_log: str, texts: Container[str]) -> None:
    if spoilt := [
        n for n in _spoilt(prefix, manifest, build_log, texts) if not any(fnmatch(n, p) for p in build.harmless_paths)
    ]:
        raise KilnError(
            f"{manifest.target} keeps its prefix in too small a buffer, in pieces or in wide characters, "
            f"so a path padded to {LENGTH} bytes cannot go into {first_few(spoilt)}",
            REMEDY,
        )


def padded_c_programs(prefix: Path, manifest: Manifest) -> list[str]:
    """C++ keeps its paths in strings that grow."""
    padded = (name for name, record in manifest.files.items() if record.padded and not record.tails)
    return [n for n in padded if (dynamic := elf.read_dynamic(prefix / n)) and "libstdc++.so.6" not in dynamic.needed]


def _spoilt(prefix: Path, manifest: Manifest, build_log: str, texts: Container[str]) -> Iterator[str]:
    overflows = {int(written or offset) for written, offset in _OVERFLOW.findall(build_log)}
    for name, record in manifest.files.items():
        if name in texts or record.bundled or record.link is not None or not (data := elf.constant_data(prefix / name)):
            continue
        lengths = {len(found) + more for found in re.findall(PLACEHOLDER + rb"[^\0]*", data) for more in (0, 1)}
        overflowed = not record.tails and overflows & {*lengths, *([LENGTH] if lengths else [])}
        if manifest.unrelocated.get(name) == str(PREFIX) or _WIDE in data or overflowed:
            yield name
