"""A source whose every piece is known by hash."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from sourcekiln.model.lock import DebianPin, PullPin
from sourcekiln.model.source import Part


class PinnedPull(Struct, frozen=True):
    number: int
    repository: str
    pin: PullPin


class PinnedPart(Struct, frozen=True):
    """A part whose contents are known by hash. A folder has a tree hash and no archive."""

    part: Part
    sha256: str | None = None
    tree: str | None = None
    commit: str | None = None
    folder: Path | None = None
    pulls: tuple[PinnedPull, ...] = ()
    merged_tree: str | None = None
    debian: DebianPin | None = None
    """The files of a Debian source package. `sha256` is that of the main one."""


class PinnedPatch(Struct, frozen=True):
    name: str
    sha256: str
    file: Path
    """For a download, its place in the store."""
    strip: int | None = None
    url: str = ""
    """May hold credentials: show it through `public_url`."""


class LiveFolder(Struct, frozen=True):
    """A folder that a person works in, as this run read it."""

    path: Path
    listing: Mapping[str, tuple[Literal["file", "exec", "link"], str]]
    """Each file's kind and hash."""
    generations: Mapping[str, int] = {}
    """What is kept of the files' times."""
    empty_folders: tuple[str, ...] = ()
    sizes: Mapping[str, int] = {}
