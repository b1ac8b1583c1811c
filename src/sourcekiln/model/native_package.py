"""A distribution with native code, as it is installed in somebody's Python environment."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct


class NativePackage(Struct, frozen=True):
    name: str
    version: str
    requires: Sequence[str]
    binaries: Mapping[Path, str]
    """Each with the hash that was recorded for it."""
    lost: Sequence[Path]
    """Those that were recorded, and are gone or cut short."""
    needed: frozenset[str]
    """The names of the libraries that they ask for."""
    source: str
    """As `kiln add` takes it."""
    other_platform: str
    """That of its wheel, where it is not this machine's."""
    torch: "NativePackage | None" = None
    """The environment's, for an extension of it."""
