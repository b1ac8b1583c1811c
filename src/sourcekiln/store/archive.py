"""Reading tar (plain, gz, xz, bz2, zst), zip and deb archives without trusting them."""

import calendar
import hashlib
import lzma
import os
import posixpath
import shutil
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from gzip import BadGzipFile
from itertools import accumulate
from pathlib import Path
from typing import IO, Literal, NamedTuple, cast

from sourcekiln import files, report
from sourcekiln.errors import KilnError
from sourcekiln.store.tree import Kind, Listing, link_record, tree_hash

if sys.version_info >= (3, 14):
    import tarfile
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, tarfile, zipfile

MOST_FILES = 1_000_000
MOST_BYTES = 20 * 10**9
_LONGEST_HEADER = 10**7
_EXTENDED_HEADERS = (b"L", b"K", b"x", b"g", b"X")
_GNU_FOLDER_LISTING = b"D"
_LONGEST_CHAIN_OF_LINKS = 40
_AR = b"!<arch>\n"
_UNREADABLE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    ZstdError,
    BadGzipFile,
    NotImplementedError,
)


class BadArchive(KilnError):
    pass


class _Member(NamedTuple):
    path: str
    kind: Kind | Literal["hard link", "folder"]
    size: int = 0
    content: IO[bytes] | None = None
    target: str = ""
    modified: float = 0


def _skip_to_data(deb: IO[bytes]) -> None:
    """A deb is an ar archive, whose last member is a tar of the files."""
    deb.seek(len(_AR))
    while not (header := deb.read(60)).startswith(b"data.tar"):
        if not header[48:58].strip().isdigit():
            raise EOFError("no data member")
        size = int(header[48:58])
        deb.seek(size + size % 2, os.SEEK_CUR)


class _Entry(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        """tarfile would read a long name, or any other extended header, into memory whole."""
        if self.type in _EXTENDED_HEADERS and self.size > _LONGEST_HEADER:
            raise BadArchive(f"the archive has a name or header past the limit of {report.size(_LONGEST_HEADER)}")
        return cast(tarfile.TarInfo, super()._proc_member(tar))  # type: ignore[misc]


def _tar_members(archive: Path, *, is_deb: bool) -> Iterator[_Member]:
    with ExitStack() as opened:
        stream = opened.enter_context(archive.open("rb"))
        if is_deb:
            _skip_to_data(stream)
            tar = opened.enter_context(tarfile.open(fileobj=stream, mode="r|*", encoding="utf-8", tarinfo=_Entry))
        else:
            tar = opened.enter_context(tarfile.open(fileobj=stream, encoding="utf-8", tarinfo=_Entry))
        for entry in tar:
            if entry.issym() or entry.islnk():
                yield _Member(entry.name, "link" if entry.issym() else "hard link", target=entry.linkname)
            elif entry.isdir() or entry.type == _GNU_FOLDER_LISTING or entry.name.endswith("/"):
                yield _Member(entry.name, "folder")
            elif entry.isfile():  # devices and pipes are no source, and reading one would never end
                kind: Kind = "exec" if entry.mode & stat.S_IXUSR else "file"
                yield _Member(entry.name, kind, entry.size, tar.extractfile(entry), modified=entry.mtime)


def _zip_members(archive: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as zipped:
        _check_limits(len(zipped.infolist()), sum(entry.file_size for entry in zipped.infolist()))
        for entry in zipped.infolist():
            path, mode = entry.filename.replace("\\", "/"), entry.external_attr >> 16
            if path.endswith("/"):
                yield _Member(path, "folder")
                continue
            if entry.flag_bits & 1:
                raise BadArchive("the archive is encrypted")
            with zipped.open(entry) as content:
                if stat.S_ISLNK(mode):
                    yield _Member(path, "link", target=files.text_of(content.read(4096)))
                else:
                    kind: Kind = "exec" if mode & stat.S_IXUSR else "file"
                    year, month, *rest = entry.date_time
                    modified = calendar.timegm((year, min(max(month, 1), 12), *rest))
                    yield _Member(path, kind, entry.file_size, content, modified=modified)


def _check_limits(count: int, size: int) -> None:
    if count > MOST_FILES or size > MOST_BYTES:
        raise BadArchive(f"the archive is past the limit of {MOST_FILES:,} files or {report.size(MOST_BYTES)}")


def _inside(path: str) -> str:
    """As tar does, drop leading slashes and refuse `..`."""
    steps = path.replace(os.sep, "/").split("/")  # pathlib would take a fifth of the time to unpack
    if ".." in steps or any(os.path.splitdrive(step)[0] for step in steps):
        raise BadArchive(f"the archive's {path!r} lies outside its folder")
    return "/".join(step for step in steps if step not in ("", "."))


class _Layout:
    """What tar would have on the disk so far. A later member replaces an earlier one."""

    def __init__(self) -> None:
        self.files: set[str] = set()
        self.links: dict[str, str] = {}
        self._parents = {""}

    def place(self, member: _Member) -> _Member:
        path = self._real(_inside(member.path))
        if member.kind == "hard link":
            target = self._real(_inside(member.target))
            if target not in self.files and target not in self.links:
                raise BadArchive(f"the archive's {path!r} is a hard link to {member.target!r}, which it lacks")
            is_link = target in self.links
            member = member._replace(kind="link" if is_link else "hard link", target=self.links.get(target, target))
        if member.kind != "folder" and path in self._parents:
            raise _contradiction(path or ".")
        parent = posixpath.dirname(path)
        while parent not in self._parents:
            if parent in self.files:
                raise _contradiction(parent)
            self._parents.add(parent)
            parent = posixpath.dirname(parent)
        self.files.discard(path)
        self.links.pop(path, None)
        if member.kind == "link":
            self.links[path] = member.target
        elif member.kind != "folder":
            self.files.add(path)
        return member._replace(path=path)

    def _real(self, path: str) -> str:
        """Like tar, go through a link only if it leads straight down."""
        if not self.links or posixpath.dirname(path) in self._parents:
            return path
        for _ in range(_LONGEST_CHAIN_OF_LINKS):
            parents = accumulate(path.split("/")[:-1], posixpath.join)
            link = next((parent for parent in parents if parent in self.links), None)
            if link is None:
                return path
            target = self.links[link]
            if target.startswith("/") or ".." in target.split("/"):
                break
            path = _inside(f"{posixpath.dirname(link)}/{target}/{path[len(link) :]}")
        raise BadArchive(f"the archive's {path!r} would be written through the link {link!r}")


def _contradiction(path: str) -> BadArchive:
    return BadArchive(f"the archive's entries contradict each other at {path}")


def _members(archive: Path, layout: _Layout) -> Iterator[_Member]:
    with archive.open("rb") as stream:
        magic = stream.read(len(_AR))
    members = _zip_members(archive) if magic.startswith(b"PK\x03\x04") else _tar_members(archive, is_deb=magic == _AR)
    size, sizes = 0, dict[str, int]()
    for count, member in enumerate(members, 1):
        is_copy = member.kind == "hard link"  # a patch or a build may write to one of the two
        sizes[_inside(member.path)] = sizes.get(_inside(member.target), 0) if is_copy else member.size
        size += sizes[_inside(member.path)] + len(member.path) + len(member.target)
        _check_limits(count, size)
        path = _inside(member.path)
        # macOS adds these beside the files when it makes an archive.
        if not (f"{path}/".startswith("__MACOSX/") or posixpath.basename(path).startswith("._")):
            yield layout.place(member)


def _unreadable(error: Exception) -> BadArchive:
    cause = str(error).partition("\n")[0].rstrip(":")
    return BadArchive(f"it is not a whole tar or zip archive ({cause})")


def _top_folder(paths: list[str]) -> str:
    """The one folder that holds everything, with its slash; or nothing."""
    tops = {path.partition("/")[:2] for path in paths}
    return "".join(tops.pop()) if len(tops) == 1 and "/" in paths[0] else ""


def archive_tree_hash(archive: Path) -> str:
    listing: Listing = {}
    try:
        for member in _members(archive, _Layout()):
            if member.kind == "folder":
                listing.pop(member.path, None)
            elif member.kind == "hard link":
                listing[member.path] = listing[member.target]
            elif member.content is None:
                listing[member.path] = link_record(member.target)
            else:
                content = hashlib.file_digest(member.content, "sha256")  # type: ignore[call-overload]
                listing[member.path] = member.kind, content.hexdigest()
    except _UNREADABLE as error:
        raise _unreadable(error) from None
    top = _top_folder(list(listing))
    return tree_hash({path.removeprefix(top): record for path, record in listing.items()})


def unpack(archive: Path, folder: Path, *, stray_links: bool = False, empty_folders: bool = True) -> Path:
    """Unpack into an empty folder, and return the root of the tree: the top folder, if there is one.

    With `stray_links`, links that lead out of the tree are kept. Nothing is ever written through a link.
    """
    layout = _Layout()
    written: set[str] = set()
    linked: set[str] = set()
    parents: set[str] = set()
    folders: set[str] = set()
    try:
        for member in _members(archive, layout):
            if member.kind in ("link", "folder"):  # both are made last
                if member.path in written:
                    written.remove(member.path)
                    (folder / member.path).unlink()
                folders.update([member.path] if member.kind == "folder" else [])
                continue
            if (parent := posixpath.dirname(member.path)) not in parents:
                (folder / parent).mkdir(parents=True, exist_ok=True)
                parents.add(parent)
            if member.target != member.path:  # tar writes a file that is named twice as a link to itself
                _write(member, folder, replaces=member.path in written)
            written.add(member.path)
            linked.update([member.path] if member.kind == "hard link" else [])
        for name in linked & written:  # only now, when they are known to be within the limit
            with files.replacing(folder / name) as copy:
                shutil.copy2(folder / name, copy)
        root = folder / _top_folder([*written, *layout.links])
        for name in folders - written - layout.links.keys() if empty_folders else ():
            (folder / name).mkdir(parents=True, exist_ok=True)
        _make_links(folder, layout.links)
    except _UNREADABLE as error:
        raise _unreadable(error) from None
    except (FileExistsError, NotADirectoryError, IsADirectoryError, FileNotFoundError) as error:
        raise _contradiction(error.filename) from None
    if not stray_links:
        _refuse_stray_links(folder, root, layout.links)
    return root


def _write(member: _Member, folder: Path, *, replaces: bool) -> None:
    path = f"{folder}/{member.path}"
    if replaces:
        Path(path).unlink()
    if member.content is None:
        files.link_or_copy(folder / member.target, path)
        return
    with open(path, "wb") as stream:  # noqa: PTH123
        shutil.copyfileobj(member.content, stream)
    os.chmod(path, 0o755 if member.kind == "exec" else 0o644)  # noqa: PTH101
    with suppress(OverflowError, ValueError):
        os.utime(path, (member.modified, member.modified))


def _make_links(folder: Path, links: dict[str, str]) -> None:
    for name in links:  # all folders first: a link then cannot stand where another's parent is
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name, target in links.items():
        (folder / name).symlink_to(target)


def _refuse_stray_links(folder: Path, root: Path, links: dict[str, str]) -> None:
    for name, target in links.items():
        if not Path(os.path.realpath(folder / name)).is_relative_to(root.resolve()):
            for made in links:
                (folder / made).unlink()
            raise BadArchive(f"the archive's link {name!r} leads outside its folder, to {target!r}")
