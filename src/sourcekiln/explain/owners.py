"""Whose a symbol, header or tool is, and which conda-forge package has it. The facts are in owners.toml."""

import re
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec

from sourcekiln import files

Listing = Literal["symbols", "removed", "added", "files", "tools", "modules", "wrappers", "optional"]


class Library(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    package: str = ""
    remedy: str = ""
    hint: str = ""
    symbols: str = ""
    removed: str = ""
    added: str = ""
    files: str = ""
    tools: str = ""
    modules: str = ""
    wrappers: str = ""
    optional: str = ""


@cache
def libraries() -> dict[str, Library]:
    return msgspec.convert(files.read_toml(Path(__file__).with_name("owners.toml")), dict[str, Library])


def owner_of(name: str, listing: Listing) -> str | None:
    """The first library that has `name` in that listing."""
    for title, library in libraries().items():
        pattern = getattr(library, listing)
        if not pattern:
            continue
        if listing == "files":
            found = re.match(rf"(?:lib)?(?:{pattern})(?![a-z])", name, re.IGNORECASE | re.VERBOSE)
        elif listing in ("tools", "modules"):
            found = re.fullmatch(pattern, name, re.IGNORECASE | re.VERBOSE)
        elif listing == "wrappers":
            found = re.search(pattern, name, re.VERBOSE)
        else:
            found = re.match(pattern, name, re.VERBOSE)
        if found:
            return title
    return None


def how_to_get(title: str | None) -> str:
    library = libraries()[title] if title else Library()
    line = f'packages = ["{library.package or title}"]' if title else 'packages = ["NAME"], with its conda-forge NAME'
    usual = (
        f"a locked build sees only the recipe's packages, not the machine's: add {line}; for other builds, install it"
    )
    return (library.remedy or usual) + (f" ({library.hint})" if library.hint else "")


def readable(symbol: str) -> str:
    """The qualified name within a mangled C++ symbol: _ZN2cv3MatC1Ev gives cv::Mat."""
    prefix = re.match(r"_?_Z[A-Z]*(?=\d)", symbol)
    if not prefix:
        return symbol
    parts, rest = [], symbol[prefix.end() :]
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(parts)
