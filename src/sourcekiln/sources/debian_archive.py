"""Getting Debian's files: from this machine's archive, else from that of old releases, else from the snapshots."""

import gzip
import lzma
import platform
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import msgspec

from sourcekiln import process, report
from sourcekiln.errors import KilnError
from sourcekiln.model.source import Debian
from sourcekiln.redaction import public_url, without_secrets
from sourcekiln.sources import debian_index
from sourcekiln.sources.debian_index import Release
from sourcekiln.sources.debian_signature import require_signed
from sourcekiln.store import stall
from sourcekiln.store.blobs import Store, Transfer

T = TypeVar("T")
PUBLIC_MIRROR = "https://mirrors.kernel.org/debian"
OLD_RELEASES = "https://archive.debian.org/debian"
SECURITY_UPDATES = "https://security.debian.org/debian-security"
SECURITY = "-security"
_ENDED = ("stretch", "buster", "bullseye")
SNAPSHOTS = "https://snapshot.debian.org"
_APT_HELPER = Path("/usr/lib/apt/apt-helper")


class _Untrusted(KilnError):
    pass


class NotListed(KilnError):
    pass


def _is_named_by_hash(origin: Debian) -> bool:
    return bool(origin.sha256 and not origin.patches)


class _Archive(NamedTuple):
    store: Store
    url: str
    is_registry: bool = False
    through_apt: bool = False
    """apt knows this machine's proxy and login."""

    def get(self, path: str, transfer: Transfer) -> str:
        """Returns where it came from."""
        url = f"{self.url.rstrip('/')}/{path}"
        if not self.through_apt:
            return self.store.get(url, transfer, registry=self.is_registry)
        self.store.require_network(registry=True)
        with self.store.scratch() as scratch:
            with stall.while_growing(scratch / "file"):
                result = process.capture([_APT_HELPER, "-qq", "download-file", url, scratch / "file"])
            if result.returncode:
                said = without_secrets(result.stderr.decode(errors="replace"), self.url).strip()
                cause = next((line[3:] for line in said.splitlines() if line.startswith("E: ")), said)
                raise KilnError(f"apt failed: {cause}")
            self.store.get(str(scratch / "file"), transfer, registry=True)
        return url

    def read(self, path: str) -> tuple[bytes, bool]:
        """Also whether nobody on the way could have changed it."""
        with self.store.scratch() as scratch, report.progress("Debian's index", "B") as advance:
            last = self.get(path, Transfer(scratch / "read", lambda _: True, advance))
            is_safe = all(url.lower().startswith(("https:", "file:")) or "://" not in url for url in (self.url, last))
            return (scratch / "read").read_bytes(), is_safe

    def release(self, origin: Debian) -> Release:
        """The newest version that fits all that the origin names."""
        kind = f"binary-{origin.architecture}/Packages" if origin.architecture else "source/Sources"
        name = f"{self.url} {origin.suite} {kind} {_is_named_by_hash(origin)}"
        if name not in self.store.listings:
            self.store.listings[name] = self._listing(origin, f"main/{kind}")
        listed = list(debian_index.releases(self.store.listings[name], origin.package))
        if not listed:
            what = "package" if origin.architecture else "source package"
            raise NotListed(f"the main part of {origin.suite} has no {what} {origin.package}")
        if origin.sha256:
            listed = [release for release in listed if origin.sha256 in release.files.values()]
        elif origin.version:
            listed = [release for release in listed if release.version == origin.version]
        if not listed:
            wanted = "a file with the pinned hash" if origin.sha256 else f"version {origin.version}"
            raise KilnError(f"the suite no longer has {wanted}")
        return debian_index.newest(listed)

    def _listing(self, origin: Debian, path: str) -> bytes:
        try:
            try:
                return lzma.decompress(self._trusted(origin, f"{path}.xz"))
            except KilnError as error:
                if isinstance(error, stall.Stalled | _Untrusted) or not (
                    "404" in error.message or "no such" in error.message
                ):
                    raise
                return gzip.decompress(self._trusted(origin, f"{path}.gz"))  # all that old suites have
        except (lzma.LZMAError, gzip.BadGzipFile, zlib.error, EOFError):
            raise KilnError("it did not send Debian's list of packages") from None

    def _trusted(self, origin: Debian, path: str) -> bytes:
        """Where a hash names the one file that is wanted, the list only shows the way to it."""
        listing, is_safe = self.read(f"dists/{origin.suite}/{path}")
        if is_safe or _is_named_by_hash(origin):
            return listing
        try:
            with self.store.scratch() as scratch:
                require_signed(self.read(f"dists/{origin.suite}/InRelease")[0], origin.suite, path, listing, scratch)
        except KilnError as error:
            raise _Untrusted(
                f"its list of packages did not come over HTTPS, and has no good signature ({error.message}); "
                "set `debian-mirror` to an https:// address"
            ) from None
        return listing


def _machines_archive(branch: str) -> str | None:
    release = platform.freedesktop_os_release() if _APT_HELPER.exists() else {}
    if release.get("ID") != "debian":  # a derivative's archive has none of Debian's files
        return None
    own_suite = ["Component: main", f"Release: {release.get('VERSION_CODENAME')}{branch}"]
    listing = process.capture(["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", *own_suite])
    # Vendors name their suites after Debian's too.
    return next(
        (site for site in listing.stdout.decode().split() if "debian" in site.rstrip("/").rpartition("/")[2]), None
    )


def _archives(store: Store, suite: str) -> Iterator[_Archive]:
    branch = SECURITY if suite.endswith(SECURITY) else ""
    if store.debian_mirror:
        yield _Archive(store, store.debian_mirror.rstrip("/") + branch, is_registry=True)
    elif own := _machines_archive(branch):
        yield _Archive(store, own, is_registry=True, through_apt=True)
    else:
        yield _Archive(store, SECURITY_UPDATES if branch else PUBLIC_MIRROR, is_registry=True)
    # For a release that has ended, this is the registry.
    yield _Archive(store, OLD_RELEASES + branch, is_registry=suite.removesuffix(SECURITY) in _ENDED)


def security_update(store: Store, origin: Debian) -> Release | None:
    suite = origin.suite.removesuffix(SECURITY) + SECURITY
    try:
        return next(_archives(store, suite)).release(Debian(origin.package, suite, architecture=origin.architecture))
    except NotListed:
        return None


def _first_that_works(attempts: Iterable[tuple[str, Callable[[], T]]]) -> T:
    failures = []
    for url, attempt in attempts:
        try:
            return attempt()
        except KilnError as error:
            failures.append(f"\n  {public_url(url)}: {error.message}")
    raise KilnError("no archive has it" + "".join(failures))


def find_release(store: Store, origin: Debian) -> Release:
    try:
        return _first_that_works(
            (archive.url, partial(archive.release, origin)) for archive in _archives(store, origin.suite)
        )
    except KilnError as error:
        raise KilnError(f"Debian {origin.suite} {origin.package}: {error.message}") from None


def upstream_version(store: Store, package: str, suite: str) -> str:
    """Today's version of a source package, without Debian's epoch and revision."""
    return debian_index.split_version(find_release(store, Debian(package, suite)).version)[1]


def get_file(store: Store, origin: Debian, transfer: Transfer, path: str = "") -> None:
    """The file with the origin's hash, or else its main archive. With its `path` in the archive, no list is read."""

    def from_archive(archive: _Archive) -> None:
        if path:
            archive.get(path, transfer)
            return
        release = archive.release(origin)
        name = next(name for name, sha256 in release.files.items() if origin.sha256 in (sha256, None))
        archive.get(f"{release.folder}/{name}", transfer)

    attempts: list[tuple[str, Callable[[], None]]] = [
        (a.url, partial(from_archive, a)) for a in _archives(store, origin.suite)
    ]
    if origin.version:
        attempts.append((SNAPSHOTS, partial(_from_snapshots, store, origin, path.rpartition("/")[2], transfer)))
    _first_that_works(attempts)


class _SnapshotFile(msgspec.Struct):
    name: str


class _SnapshotListing(msgspec.Struct):
    fileinfo: dict[str, list[_SnapshotFile]]
    """By SHA-1, which is how the service addresses a file."""


def _from_snapshots(store: Store, origin: Debian, name: str, transfer: Transfer) -> None:
    service = _Archive(store, SNAPSHOTS)
    version = f"{quote(origin.package)}/{quote(origin.version)}"
    query = f"mr/binary/{version}/binfiles" if origin.architecture else f"mr/package/{version}/srcfiles"
    try:
        listing = msgspec.json.decode(service.read(f"{query}?fileinfo=1")[0], type=_SnapshotListing)
    except msgspec.DecodeError:
        raise KilnError("it did not send a list of files") from None
    endings = (f"_{origin.architecture}.deb", "_all.deb") if origin.architecture else ""

    def may_be_it(file: str) -> bool:
        return file == name if name else debian_index.is_content(file) and file.endswith(endings)

    failure = KilnError(f"it has no such file of version {origin.version}")
    for sha1, copies in listing.fileinfo.items():
        if any(may_be_it(copy.name) for copy in copies):
            try:
                service.get(f"file/{quote(sha1, safe='')}", transfer)
                return
            except stall.Stalled:
                raise
            except KilnError as error:
                failure = error
    raise failure
