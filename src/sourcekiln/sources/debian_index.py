"""Reading Debian's lists of packages."""

import re
from collections.abc import Iterator
from functools import cmp_to_key
from itertools import zip_longest
from typing import NamedTuple

_COMPONENT = r"\.orig-([A-Za-z0-9-]+)\.tar\.\w+$"
_PACKAGING = r"\.(debian\.tar\.\w+|diff\.gz)$"
_CONTENT = r"\.(tar\.\w+|diff\.gz|u?deb)$"


class Release(NamedTuple):
    """One version of a package."""

    version: str
    folder: str
    files: dict[str, str]
    """Each one's hash by its name, with the main archive first. Signatures and the .dsc are left out."""
    is_current: bool = True
    """Debian also lists old sources, for as long as some binary was built with them."""


def component_of(file: str) -> str | None:
    """The folder that an extra upstream archive is unpacked into."""
    found = re.search(_COMPONENT, file)
    return found[1] if found else None


def is_packaging(file: str) -> bool:
    return bool(re.search(_PACKAGING, file))


def is_content(file: str) -> bool:
    return bool(re.search(_CONTENT, file))


def releases(listing: bytes, package: str) -> Iterator[Release]:
    """`listing` is a Sources or Packages file."""
    listing = b"\n" + listing + b"\n\n"
    for found in re.finditer(b"\nPackage: " + re.escape(package.encode()) + b"\n", listing):
        stanza = listing[found.start() : listing.find(b"\n\n", found.start())].decode(errors="replace")
        fields = {name: value.strip() for name, value in re.findall(r"(?m)^([\w-]+):(.*(?:\n .*)*)", stanza)}
        if "Filename" in fields:
            folder, _, name = fields["Filename"].rpartition("/")
            hashes = {name: fields["SHA256"]} if "SHA256" in fields else {}
        else:
            folder = fields.get("Directory", "")
            hashes = {name: sha for sha, name in re.findall(r"(\w+) +\d+ +(\S+)", fields.get("Checksums-Sha256", ""))}
        names = sorted(filter(is_content, hashes), key=lambda name: (is_packaging(name), component_of(name) or ""))
        if names:
            is_current = fields.get("Extra-Source-Only") != "yes"
            yield Release(fields.get("Version", ""), folder, {name: hashes[name] for name in names}, is_current)


def split_version(version: str) -> tuple[str, str, str]:
    """The epoch, upstream's version, and Debian's revision."""
    epoch, rest = version.split(":", 1) if ":" in version else ("", version)
    upstream, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "")
    return epoch, upstream, revision


def is_version_of(stated: str, debians: str) -> bool:
    """Either may say more, as 1.2.13.dfsg does of 1.2.13, and 1.2.13 of 1.2."""
    upstream = split_version(debians)[1].rpartition("really")[2].lstrip(".")
    ours, theirs = (re.findall(r"\d+|[a-z]+", each) for each in (split_version(stated.removeprefix("v"))[1], upstream))
    return all(one == other for one, other in zip(ours, theirs, strict=False) if one.isdigit() and other.isdigit())


def _weight(character: str) -> int:
    return -1 if character == "~" else ord(character) + (0 if character.isalpha() else 256)


def compare_versions(one: str, other: str) -> int:
    """Runs of digits count as numbers. Elsewhere `~` sorts before the end, and letters before other signs."""
    for pieces in zip(split_version(one), split_version(other), strict=True):
        runs = [re.findall(r"(\D*)(\d*)", piece) for piece in pieces]
        for pair in zip_longest(*runs, fillvalue=("", "")):
            ours, theirs = (([*map(_weight, text), 0], int(digits or 0)) for text, digits in pair)
            if ours != theirs:
                return -1 if ours < theirs else 1
    return 0


def newest(candidates: list[Release]) -> Release:
    by_version = cmp_to_key(compare_versions)
    return max(candidates, key=lambda release: (release.is_current, by_version(release.version)))
