"""Whether a pinned source has a later release, or a security update."""

import re
from collections.abc import Iterator
from fnmatch import fnmatch
from typing import NamedTuple

from packaging.version import Version

from sourcekiln.errors import KilnError
from sourcekiln.model.pinned import PinnedPart
from sourcekiln.model.source import Debian, Git, PyPI, Url
from sourcekiln.sources import debian_archive, pypi
from sourcekiln.sources.debian_index import compare_versions
from sourcekiln.sources.git import Clone
from sourcekiln.store.blobs import Store

_NUMBERED = re.compile(r"(\D*)(\d+(?:\.\d+)+)")
_ON_GITHUB = re.compile(
    r"(https://github\.com/[^/]+/[^/]+)/(?:archive/(?:refs/tags/)?(.+?)\.(?:tar\.gz|zip)$|releases/download/([^/]+)/)"
)
_WITHOUT_SECURITY_SUITE = ("sid", "unstable", "experimental")


class Newer(NamedTuple):
    pinned: str
    newest: str
    is_security: bool = False


def newer_than(store: Store, pinned: PinnedPart) -> Iterator[Newer]:
    """It raises KilnError where it cannot tell."""
    origin = pinned.part.origins[0]
    if isinstance(origin, PyPI):
        yield from _on_the_index(store, origin)
    elif isinstance(origin, Debian):
        yield from _in_debian(store, origin, pinned.debian.version if pinned.debian else origin.version)
    elif isinstance(origin, Git):
        yield from _in_git(store, origin.url, origin.rev, pinned.commit)
    elif isinstance(origin, Url):
        if not (found := _ON_GITHUB.match(origin.url)):
            raise KilnError("an archive's URL does not lead to its other releases")
        yield from _in_git(store, found[1], found[2] or found[3], None)


def _on_the_index(store: Store, origin: PyPI) -> Iterator[Newer]:
    newest = pypi.newest_version(store, origin.project, of_wheels=bool(origin.wheel))
    stated = Version(origin.version.removesuffix(".*"))
    if Version(newest) > stated and not fnmatch(newest, origin.version):
        yield Newer(origin.version, newest)


def _in_debian(store: Store, origin: Debian, version: str) -> Iterator[Newer]:
    if not version:
        raise KilnError("it is pinned by its hash alone, with no version of Debian's")
    current = debian_archive.find_release(store, Debian(origin.package, origin.suite, architecture=origin.architecture))
    has_updates = origin.suite not in _WITHOUT_SECURITY_SUITE and not re.search("-(backports|updates)", origin.suite)
    update = debian_archive.security_update(store, origin) if has_updates else None
    if update and compare_versions(update.version, version) > 0:
        yield Newer(version, update.version, is_security=True)
    if compare_versions(current.version, version) > 0 and not (update and update.version == current.version):
        yield Newer(version, current.version)


def _in_git(store: Store, url: str, rev: str, commit: str | None) -> Iterator[Newer]:
    with store.scratch() as scratch:
        refs = {
            name: at for at, name in Clone(store, url, scratch).list_refs("HEAD", "refs/tags/*", f"refs/heads/{rev}")
        }
    if not (own := _NUMBERED.fullmatch(rev)) or f"refs/heads/{rev}" in refs:
        tip, at = refs.get(f"refs/heads/{rev}") or refs.get("HEAD"), commit or rev
        yield from [Newer(at[:12], tip[:12])] if tip and tip != at else []
        return
    tags = (_NUMBERED.fullmatch(name.removeprefix("refs/tags/")) for name in refs)
    newest = max((own, *(tag for tag in tags if tag and tag[1] == own[1])), key=lambda tag: Version(tag[2]))
    yield from [Newer(rev, newest[0])] if newest is not own else []
