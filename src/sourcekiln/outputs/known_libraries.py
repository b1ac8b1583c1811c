"""What is known of common libraries, by any of their names."""

import re
from functools import cache
from pathlib import Path

import msgspec

from sourcekiln import files


class Library(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    license: str = ""
    cpe: str = ""
    also: tuple[str, ...] = ()
    code: str = ""
    signs: tuple[str, ...] = ()
    unless: str = ""
    version: dict[str, str] = {}


@cache
def libraries() -> dict[str, Library]:
    return msgspec.convert(files.read_toml(Path(__file__).with_suffix(".toml")), dict[str, Library])


def known_as(*names: str) -> Library:
    found = (each for name in names for title, each in libraries().items() if name.lower() in (title, *each.also))
    return next(found, Library())


def cpe_of(product: str, version: str) -> str:
    """A distribution's epoch, repacking and revision are no part of it."""
    upstream = re.match(r"(?:\d+:|v)?(\d+(?:\.\d+)*[a-z]?)(?![a-z\d])", version.rpartition("really")[2])
    return f"cpe:2.3:a:{product}:{upstream[1]}:*:*:*:*:*:*:*" if product and upstream else ""
