"""kiln.lock: what each moving name stood for when it was first used."""

import re
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from sourcekiln import files, user_files
from sourcekiln.errors import UsageError
from sourcekiln.model.validation import convert, require_format

FORMAT = 1
Hash = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
Commit = Annotated[str, Meta(pattern="^([0-9a-f]{40}|[0-9a-f]{64})$")]
DebianLine = Annotated[str, Meta(pattern=r"^\w[\w.+~-]* [0-9a-f]{64}$")]
WheelLine = Annotated[str, Meta(pattern=r"^\w[\w.]*(-[\w.+!]+){4,5}\.whl [0-9a-f]{64}$")]
PackageLine = Annotated[str, Meta(pattern=r"^\w[\w-]*/\w[\w-]*/\w[^/\\ ]* [0-9a-f]{64}( \S+)*$")]


def spec_name(spec: str) -> str:
    name = re.match(r"[\w.-]+(?=$|[\s=<>!~\[])", spec)
    if not name:
        raise UsageError(f"cannot read the package {spec!r}", "write a conda-forge name, such as zlib or zlib=1.3")
    return name[0].lower()


class Package(NamedTuple):
    path: str
    """Channel, subfolder and file name. Never a host."""
    sha256: str
    needs: tuple[str, ...]

    @classmethod
    def parse(cls, line: str) -> "Package":
        path, sha256, *needs = line.split()
        return cls(path, sha256, tuple(needs))

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def name(self) -> str:
        return self.file_name.rsplit("-", 2)[0]

    @property
    def version(self) -> str:
        return self.file_name.rsplit("-", 2)[1]


class _Entry(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    """What was asked for. It is the entry's identity in its table."""


class ArchivePin(_Entry, frozen=True):
    sha256: Hash
    tree: Hash


class PatchPin(_Entry, frozen=True):
    sha256: Hash


class DebianPin(_Entry, frozen=True):
    version: str
    folder: Annotated[str, Meta(pattern=r"^\w[\w.+~-]*(/\w[\w.+~-]*)*$")]
    """In Debian's archive."""
    files: Annotated[tuple[DebianLine, ...], Meta(min_length=1)]
    """Each one's name and hash. The main archive is first."""

    def hashes(self) -> dict[str, str]:
        return dict(line.partition(" ")[::2] for line in self.files)

    @property
    def sha256(self) -> str:
        return self.files[0].partition(" ")[2]


class GitPin(_Entry, frozen=True):
    commit: Commit
    tree: Hash


class PullPin(_Entry, frozen=True):
    head: Commit
    base: Commit
    tree: Hash
    """Of the stored changes; for a checkout of the merge commit, of that commit."""
    merge: Commit | None = None


class MergePin(_Entry, frozen=True):
    inputs: Hash
    """Of the part's pin and the requests' changes, in order."""
    tree: Hash
    """Of a part once its pull requests are in."""


class Pool(_Entry, frozen=True):
    """Packages that were solved together. Any subset of the specs can be served from it."""

    platform: str
    specs: tuple[str, ...]
    packages: tuple[PackageLine, ...]


class WheelsPin(_Entry, frozen=True):
    """Python wheels that were chosen together."""

    inputs: Hash
    """Of all that `requires` was read from."""
    requires: tuple[str, ...]
    packages: tuple[WheelLine, ...]


class Lock(Struct, forbid_unknown_fields=True):
    format: int = FORMAT
    archive: list[ArchivePin] = []
    debian: list[DebianPin] = []
    patch: list[PatchPin] = []
    git: list[GitPin] = []
    pull: list[PullPin] = []
    merge: list[MergePin] = []
    toolchain: list[Pool] = []
    wheels: list[WheelsPin] = []


Entry = ArchivePin | DebianPin | PatchPin | GitPin | PullPin | MergePin | Pool | WheelsPin
TABLES: dict[type, str] = {
    ArchivePin: "archive",
    DebianPin: "debian",
    PatchPin: "patch",
    GitPin: "git",
    PullPin: "pull",
    MergePin: "merge",
    Pool: "toolchain",
    WheelsPin: "wheels",
}


def read_lock(path: Path) -> list[Entry]:
    if not path.exists():
        return []
    if re.search(rb"(?m)^(<{7}|>{7})( |\r?$)", path.read_bytes()):
        raise UsageError(
            f"{path} has the conflict markers of an unfinished merge",
            "keep the entries of both sides, or take one side's file; then run `kiln lock`",
        )
    table = files.read_toml(path)
    if "format" not in table:
        raise UsageError(
            f"{path} has no `format` line" if table else f"{path} is empty",
            "restore it from version control, or delete it and run `kiln lock` to pin everything afresh",
        )
    require_format(table["format"], FORMAT, path)
    lock = convert(table, Lock, str(path))
    return [entry for name in TABLES.values() for entry in getattr(lock, name)]


def write_lock(path: Path, entries: list[Entry]) -> None:
    """Sorted, with one value a line, so that a diff shows only what moved."""
    import tomli_w

    sections = [f"# Written by sourcekiln. `kiln lock --update` moves these pins.\nformat = {FORMAT}\n"]
    for entry in sorted(entries, key=lambda entry: (TABLES[type(entry)], entry.name)):
        sections.append(f"[[{TABLES[type(entry)]}]]\n" + tomli_w.dumps(msgspec.to_builtins(entry)))
    user_files.save(path, "\n".join(sections).encode())
