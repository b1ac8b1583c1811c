"""Reading the SOURCE of `kiln add`."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from sourcekiln import files
from sourcekiln.errors import UsageError
from sourcekiln.planning.session import Session
from sourcekiln.redaction import split_url
from sourcekiln.sources import debian_archive, git

_ARCHIVE = re.compile(r"(\.orig)?\.(tar(\.(gz|xz|bz2|zst))?|tgz|txz|tbz2?|zip)$", re.IGNORECASE)
_FORGE = re.compile(r"https?://[^/]*\b(github|gitlab|codeberg|bitbucket)\b[^/]*/[^/]+/[^/?#]+/?$")
_FORGES_ARCHIVE = re.compile(r"/([^/]+)/(?:-/)?archive/")
_USAGE = "give a URL, a git URL, a folder, pypi:NAME or debian:NAME/SUITE"


class Source(NamedTuple):
    name: str
    version: str
    table: dict[str, object]


def read_source(text: str, session: Session) -> Source:
    kind, _, rest = text.partition(":")
    if kind == "pypi":
        from sourcekiln.sources import pypi  # slow to import

        name, _, version = rest.replace("==", "/").replace("@", "/").partition("/")
        return Source(name.lower(), version or pypi.newest_version(session.store, name), {"pypi": name})
    if kind == "debian":
        return _debian(rest, session)
    path = Path(os.path.normpath(session.typed_in / files.expanded(text)))
    if path.exists():
        return _local(path, session)
    if not re.match(r"[\w+]+://|[\w.-]+@[\w.-]+:", text):
        raise UsageError(f"there is no folder or file {path}", _USAGE)
    url, rev = re.fullmatch(r"(?:git\+)?(.*?)(?:(?:#|(?<=\.git)@)([^#]+))?", text).groups()  # type: ignore[union-attr]
    is_git = (
        text.startswith(("git", "ssh")) or "://" not in url or url.rstrip("/").endswith(".git") or _FORGE.match(url)
    )
    if is_git or (url.startswith("file://") and Path(url.removeprefix("file://")).is_dir()):
        return _git(url, rev, session)
    return _archive(text, split_url(text).place)


def _debian(text: str, session: Session) -> Source:
    package, _, suite = text.partition("/")
    if not (package and suite):
        raise UsageError(f"debian:{text} names no suite", f"write debian:{package or 'NAME'}/bookworm")
    version = debian_archive.upstream_version(session.store, package, suite)
    table = {"debian": package, "suite": suite, "debian-patches": True}
    return Source(re.sub(r"\d+\.\d+$", "", package), version, table)


def _local(path: Path, session: Session) -> Source:
    relative = Path(os.path.relpath(path, session.settings.project)).as_posix()
    if path.is_file():
        return _archive(relative, path.name)
    if (path / "HEAD").is_file() and (path / "objects").is_dir():
        return _git(relative, None, session)
    return Source(path.name.lower(), "", {"path": relative})


def _git(url: str, rev: str | None, session: Session) -> Source:
    name = re.split(r"[/:]", url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
    version = rev.removeprefix("v") if rev and re.fullmatch(r"v?\d+(\.\d+)+", rev) else ""
    return Source(name.lower(), version, {"git": url, "rev": rev or git.default_branch(session.store, url)})


def _archive(location: str, place: str) -> Source:
    stem = _ARCHIVE.sub("", place.rstrip("/").rpartition("/")[2])
    name, version = re.fullmatch(r"(.*?)(?:(?:^|[-_.])v?(\d+(?:[._]\d+)*[\w.+~-]*))?", stem).groups()  # type: ignore[union-attr]
    repository = _FORGES_ARCHIVE.search(place)
    return Source((repository[1] if repository else name or "project").lower(), version or "", {"url": location})
