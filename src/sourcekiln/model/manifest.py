"""The record of an install: every input, and the hash of every file."""

import hashlib
import os
import re
import stat
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from sourcekiln import files
from sourcekiln.errors import KilnError
from sourcekiln.hashes import KnownHashes
from sourcekiln.model import placeholder
from sourcekiln.model.cuda import Cuda
from sourcekiln.model.graph import dependencies_first
from sourcekiln.model.options import BuildOptions, ToolchainKind
from sourcekiln.model.recipe import Backend, Smoke, Suite, Wheel
from sourcekiln.model.target import plain_name
from sourcekiln.model.validation import require_format

FORMAT = 1
OPEN_FOLDER = 0o755
FOLDER = "share/kiln"
LICENSES = f"{FOLDER}/licenses"


class FileRecord(Struct, frozen=True, omit_defaults=True, gc=False):
    sha256: str = ""
    size: int = 0
    executable: bool = False
    link: str | None = None
    bundled: bool = False
    """It came from the toolchain, not from the build."""
    private_mode: int | None = None
    """For a file that not everybody may read."""
    slots: tuple[int, ...] = ()
    """Where it holds the prefix's path. Its hash and size are those with the stand-in there."""
    padded: bool = False
    """Its slots have a fixed length."""
    unstripped: str = ""
    """Of a bundled library: its hash with the debug information."""
    tails: tuple[int, ...] = ()
    """For each padded slot, how much of its string follows it. With none, all strings keep their length."""
    escapes: str = ""
    """In a text, the characters of a path that get a backslash."""
    forbids: str = ""
    """Those that cannot be written there."""

    @classmethod
    def of(cls, path: Path, *, bundled: bool = False) -> "FileRecord":
        if path.is_symlink():
            return cls(link=path.readlink().as_posix(), bundled=bundled)
        status = path.stat()
        return cls(files.sha256_of(path), status.st_size, bool(status.st_mode & 0o100), bundled=bundled)

    def same_content(self, other: "FileRecord") -> bool:
        return (self.sha256, self.link) == (other.sha256, other.link)

    @property
    def mode(self) -> int:
        return self.private_mode or (0o755 if self.executable else 0o644)

    def spelled(self, prefix: str, name: str) -> bytes:
        if self.padded and len(os.fsencode(prefix)) > placeholder.LENGTH:
            raise KilnError(
                f"{name} holds its prefix's path, which may have {placeholder.LENGTH} bytes at most",
                "choose a shorter --prefix",
            )
        if odd := [each for each in (*self.forbids, "\n") if each in prefix and not self.padded]:
            raise KilnError(
                f"{name} holds its prefix's path, and would read the {odd[0]!r} in it as something else",
                "choose a --prefix without that",
            )
        return os.fsencode("".join(f"\\{each}" if each in self.escapes else each for each in prefix))

    def content_for(self, content: bytes, prefix: str | None, name: str = "") -> bytes:
        """A file with slots as it must be in that prefix; with None, as it was built."""
        path = placeholder.PLACEHOLDER if prefix is None else self.spelled(prefix, name)
        texts = [path] * len(self.slots)
        if self.padded:
            tails = zip_longest(self.slots, self.tails, fillvalue=placeholder.KEEPS_ITS_LENGTH)
            texts = [placeholder.padded(path, content, slot, tail) for slot, tail in tails]
        return placeholder.filled(content, self.slots, self.size, texts)

    def prefix_in(self, content: bytes) -> str | None:
        """None if its slots disagree."""
        held = placeholder.in_slots(content, self.slots, self.size)[0]
        if b"\0" in held and self.tails:
            held = held[: held.index(b"\0") - self.tails[0]]
        prefix = os.fsdecode(b"/" + (re.sub(rb"\\(.)", rb"\1", held) if self.escapes else held).lstrip(b"/"))
        with suppress(KilnError):
            return prefix if self.content_for(content, prefix) == content else None
        return None

    def identify(self, path: Path) -> str:
        """A file's hash as this record would have it; then, if it has slots, a space and the prefix in them."""
        if not self.slots:
            return files.sha256_of(path)
        content = path.read_bytes()
        neutral, prefix = hashlib.sha256(self.content_for(content, None)).hexdigest(), self.prefix_in(content)
        return self.identity_in(prefix, neutral) if prefix else "damaged"

    def identity_in(self, prefix: Path | str, sha256: str | None = None) -> str:
        return (sha256 or self.sha256) + (f" {str(prefix)!a}" if self.slots else "")


class Component(Struct, frozen=True, omit_defaults=True):
    """Something that is in an install: a part of the source, a library in its tree, or a bundled package."""

    name: str
    kind: Literal["source", "carried", "package"]
    version: str = ""
    origin: str = ""
    sha256: str = ""
    license: str = ""
    purl: str = ""
    product: str = ""
    """The vendor and product of its CPE."""
    patches: dict[str, str] = {}
    """Ours, and the pull requests, each with its hash."""


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    recipe: str
    backend: Backend
    version: str
    key: str
    request: BuildOptions
    inputs: dict[str, str]
    toolchain: ToolchainKind
    packages: dict[str, str]
    cuda: Cuda | None = None
    device_code: bool
    opened_libraries: tuple[str, ...]
    depends: tuple[str, ...]
    smoke: tuple[Smoke, ...]
    wheel: Wheel | None
    files: dict[str, FileRecord]
    platform: str = "linux-64"
    components: tuple[Component, ...] = ()
    suites: tuple[Suite, ...] = ()
    folders: dict[str, int] = {}
    """The modes of those that are empty or private."""
    dependency_keys: dict[str, str] = {}
    """By recipe: the very builds that this one was made against."""
    unrelocated: dict[str, str] = {}
    """The files that still name a folder of the build, each with one such path."""
    borrowed_libraries: tuple[str, ...] = ()
    """Those that another package loads first, as PyTorch does for its extensions."""
    borrowed_folders: tuple[str, ...] = ()
    """Where those lie, from site-packages."""
    linked_packages: dict[str, str] = {}
    """Of a cross build: those for its platform. `packages` has the builder's."""
    glibc: str = ""
    """Of a cross build for Linux: the oldest that it runs on."""
    compiled_for: str = ""
    """The one prefix in which it works, if there is only one."""
    confidential: dict[str, str] = {}
    """The files that hold a secret, each with where that is from."""
    machine_files: dict[str, str] = {}
    """The hashes of what its build could read of the machine."""

    @property
    def target(self) -> str:
        return plain_name(self.recipe, self.backend)

    @property
    def wheel_version(self) -> str:
        """Its local part names the backend, CUDA and torch, and tells two builds apart."""
        assert self.wheel
        toolkit = f".cu{self.cuda.toolkit.replace('.', '')}" if self.cuda else ""
        torch = f".torch{self.wheel.torch.partition('+')[0]}" if self.wheel.torch else ""
        return f"{self.wheel.version}+{self.backend}{toolkit}{torch}.k{self.key[:8]}"

    def can_be_in(self, prefix: Path) -> bool:
        return not self.compiled_for or Path(self.compiled_for).resolve() == prefix.resolve()

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


class _Header(Struct):
    format: int


def manifest_path(prefix: Path, recipe: str) -> Path:
    return prefix / FOLDER / f"{recipe}.json"


def read_manifest_file(path: Path) -> Manifest:
    content = path.read_bytes()
    try:
        require_format(msgspec.json.decode(content, type=_Header).format, FORMAT, path)
        manifest = msgspec.json.decode(content, type=Manifest)
    except msgspec.DecodeError as error:
        raise KilnError(f"{path} is damaged: {error}", "remove that install and install again") from None
    for name in (*manifest.files, *manifest.folders):
        if name.startswith("/") or (".." in name and ".." in PurePosixPath(name).parts):
            raise KilnError(f"{path} lists {name!r}, which is outside its prefix")
    return manifest


def read_manifest(prefix: Path, recipe: str) -> Manifest | None:
    path = manifest_path(prefix, recipe)
    return read_manifest_file(path) if path.is_file() else None


def read_manifests(prefix: Path) -> list[Manifest]:
    return [read_manifest_file(path) for path in sorted((prefix / FOLDER).glob("*.json"))]


def with_dependencies(prefix: Path, manifest: Manifest) -> list[Manifest]:
    """The manifests in a prefix that this one needs, then itself."""
    present = {each.recipe: each for each in read_manifests(prefix)} if manifest.depends else {}
    return dependencies_first(manifest, lambda each: [present[name] for name in each.depends if name in present])


def with_own_torch(prefix: Path, manifest: Manifest) -> list[Manifest]:
    """The installs whose wheels go into an interpreter together: the torch that this one was built on, then itself."""
    below = with_dependencies(prefix, manifest)[:-1] if manifest.wheel else []
    return [*(each for each in below if each.wheel and each.wheel.is_torch), manifest]


class Differences(NamedTuple):
    damaged: list[str]
    """Missing or changed."""
    other_mode: list[str]
    """Whole, and more open than it was installed, or less useful to its owner."""
    elsewhere: list[str]
    """Whole, with another prefix's path in them."""
    linked: list[str]
    """Whole, and hard links: a write to one would reach another place."""


def compare(prefix: Path, manifest: Manifest, hashes: KnownHashes | None = None) -> Differences:
    """With `hashes`, files that cannot have changed are not read."""
    hashes, found = hashes or KnownHashes(None, prefix), Differences([], [], [], [])
    has_modes = manifest.platform != "win-64"  # a zip file may have lost them, and Wine asks for none
    for name, record in manifest.files.items():
        try:
            status = os.lstat(f"{prefix}/{name}")  # pathlib would double the time of an idle install
        except (FileNotFoundError, NotADirectoryError):
            found.damaged.append(name)
            continue
        if record.link is not None:
            if not stat.S_ISLNK(status.st_mode) or (prefix / name).readlink().as_posix() != record.link:
                found.damaged.append(name)
            continue
        identity = hashes.get(name, status, record.identify) if stat.S_ISREG(status.st_mode) else ""
        if identity.partition(" ")[0] != record.sha256 or (has_modes and _lost_its_execute_bit(record, status)):
            found.damaged.append(name)
        elif record.slots and identity != record.identity_in(prefix):
            found.elsewhere.append(name)
        elif _is_another_mode(status.st_mode, record.mode):
            found.other_mode.append(name)
        elif status.st_nlink > 1 and record.bundled:
            found.linked.append(name)
    for name, mode in manifest.folders.items():
        if not (prefix / name).is_dir():
            found.damaged.append(name)
        elif mode != OPEN_FOLDER and _is_another_mode((prefix / name).stat().st_mode & 0o777, mode):
            found.other_mode.append(name)
    return found


def _is_another_mode(found: int, installed: int) -> bool:
    """A person may close a file to others."""
    return os.name != "nt" and bool(stat.S_IMODE(found) & ~installed or installed & ~found & stat.S_IRWXU)


def _lost_its_execute_bit(record: FileRecord, status: os.stat_result) -> bool:
    """A library loads without one, and a bundled one's is of no account."""
    return record.executable and not (status.st_mode & stat.S_IXUSR or record.bundled or os.name == "nt")


def damaged_files(prefix: Path, manifest: Manifest) -> list[str]:
    return compare(prefix, manifest).damaged


def broken_dependencies(prefix: Path, manifest: Manifest) -> list[str]:
    """How the installs beside this one differ from those that it was built against."""
    present, faults = {each.recipe: each for each in read_manifests(prefix)}, []
    for member in with_dependencies(prefix, manifest):
        for name in member.depends:
            if name not in present:
                faults.append(f"{member.target} needs {name}, which is not there")
            elif member.dependency_keys.get(name, present[name].key) != present[name].key:
                faults.append(f"{member.target} was built against another {present[name].target}")
    return faults
