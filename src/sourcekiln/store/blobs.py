"""The store in KILN_HOME, and the ways to fill it: vendor/, the mirrors, then a file's own origins.

The store, vendor/ and every mirror have one layout:

    archives/SHA256                  a source archive, as its host served it
    trees/TREE-HASH                  an archive of any kind that holds this tree
    conda/CHANNEL/SUBDIR/FILE        a toolchain package

The store alone also has origins/, which says where its files came from.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from sourcekiln import files, process, report, user_files
from sourcekiln.errors import KilnError
from sourcekiln.model.options import Network
from sourcekiln.redaction import public_url, split_url, without_secrets
from sourcekiln.store import provenance
from sourcekiln.store.provenance import Provenance
from sourcekiln.store.route import USUAL, Route
from sourcekiln.store.stall import Stalled

_PARALLEL_DOWNLOADS = 6


class Transfer(NamedTuple):
    """Where an origin must put a file, and how it knows that the file is right."""

    destination: Path
    accept: Callable[[Path], bool]
    advance: report.Advance


Supplier = tuple[str, Callable[[Transfer], object]]
"""An origin's name, without secrets, and the function that gets a file from it."""


class Blob(Struct, frozen=True):
    """A file that is known by its hash, or by the hash of the tree in it, or by either."""

    label: str
    sha256: str | None = None
    tree: str | None = None
    path: str | None = None
    suppliers: Sequence[Supplier] = ()
    remedy: str = ""

    def places(self) -> list[str]:
        by_hash = [self.path or f"archives/{self.sha256}"] if self.sha256 else []
        return by_hash + ([f"trees/{self.tree}"] if self.tree else [])

    def place_for(self, file: Path) -> str | None:
        """Where a file belongs in the store; None if it is not this blob."""
        if self.sha256 and files.sha256_of(file) == self.sha256:
            return self.places()[0]
        if self.tree:
            from sourcekiln.store.archive import BadArchive, archive_tree_hash

            try:
                return self.places()[-1] if archive_tree_hash(file) == self.tree else None
            except BadArchive:
                return None
        return None


def is_remote(location: str) -> bool:
    return split_url(location).scheme.strip().lower() in ("http://", "https://")


class Unobtainable(KilnError):
    is_contradicted = False
    """Whether an origin answered, with other content."""


class Store(Struct, frozen=True):
    home: Path
    project: Path
    network: Network = "all"
    mirrors: Sequence[str] = ()
    conda_mirror: str | None = None
    debian_mirror: str | None = None
    downloads_home: Path | None = None
    """Another KILN_HOME, whose downloads serve this one too."""
    listings: dict[str, bytes] = {}
    """Debian's lists by their URL, so that a run downloads each once."""

    @property
    def root(self) -> Path:
        return (self.downloads_home or self.home) / "store"

    @property
    def unpacked_packages(self) -> Path:
        return (self.downloads_home or self.home) / "toolchains/unpacked"

    @property
    def vendor(self) -> Path:
        return self.project / "vendor"

    def require_network(self, *, registry: bool) -> None:
        """`registry` is for the machine's package registries and the configured mirrors."""
        if self.network == "off" or (self.network == "mirrors" and not registry):
            raise KilnError(f"not tried, because network is {self.network!r}")

    def is_mirrored(self, url: str) -> bool:
        """Whether a URL lies on one of the configured mirrors."""
        return any(f"{public_url(url)}/".startswith(f"{public_url(mirror).rstrip('/')}/") for mirror in self.mirrors)

    def get(self, location: str, transfer: Transfer, *, registry: bool, route: Route = USUAL) -> str:
        """Download a URL, or copy a file. Returns where it came from, after any redirects."""
        from sourcekiln.store.download import describe, download

        if is_remote(location):
            self.require_network(registry=registry)
            return download(location, *transfer, route)
        file = self._local_file(location)
        if not file:
            raise KilnError("only http, https and file URLs can be fetched")
        if not file.is_file():
            raise KilnError("no such file")
        if not transfer.accept(file):
            raise KilnError(describe(file))
        shutil.copyfile(file, transfer.destination)
        return location

    def _local_file(self, location: str) -> Path | None:
        if location.startswith("file:"):
            from urllib.request import url2pathname

            location = url2pathname(re.sub(r"(?s)^file:(//[^/]*)?|[?#].*", "", location))
        elif "://" in location:
            return None
        return self.project / os.path.expanduser(location)  # noqa: PTH111  (pathlib fails on an unknown user)

    def is_private(self, blob: Blob) -> bool:
        """Whether it comes from a file of this machine that not everybody may read."""
        return any(map(user_files.is_private, filter(None, (self._local_file(name) for name, _ in blob.suppliers))))

    def holds(self, blob: Blob) -> bool:
        return any((self.root / place).is_file() for place in blob.places())

    def in_reach(self, blob: Blob) -> bool:
        """Whether a blob is on this machine, or may be downloaded."""
        folders = [self.root, self.vendor, *(self.project / mirror for mirror in self.mirrors)]
        return self.network != "off" or any((f / p).is_file() for f in folders for p in blob.places())

    def obtain(self, blob: Blob, advance: report.Advance | None = None) -> Path:
        """The verified file in the store. A damaged one is replaced."""
        with files.locked(self.root.parent, self.root / blob.places()[0]):
            for place in blob.places():
                if (self.root / place).is_file():
                    if blob.place_for(self.root / place):
                        return self.root / place
                    report.note(f"the stored copy of {blob.label} is damaged; fetching it again")
                    (self.root / place).unlink()
            if advance:
                return self._fetch(blob, advance)
            with report.progress(blob.label, "B") as advance:
                return self._fetch(blob, advance)

    def confirm(self, blob: Blob) -> None:
        """Refuse a stored blob that a fresh machine would not get. Each new origin is asked once."""
        if not self.holds(blob):
            return
        known = Provenance(self.root, blob.places())
        findings = {name: known.of(name) for name, _ in (*blob.suppliers, *self._copies(blob))}
        given_up = provenance.unreachable(self.network)
        if any(self._still_gives(name, found) or given_up in found for name, found in findings.items()):
            return
        has_served_before = known.is_blank() or any(findings.values())
        try:
            with files.locked(self.root.parent, self.root / blob.places()[0]), report.progress(blob.label, "B") as bar:
                self._fetch(blob, bar)
        except Unobtainable as failure:
            if failure.is_contradicted or not has_served_before:
                stale = "this machine has that content from before; if the version or origin changed, so must the hash"
                raise Unobtainable(failure.message, f"{stale}\n{failure.remedy}".strip()) from None
            for name, _ in blob.suppliers:
                known.record(name, given_up)

    def _gave(self, origin: str) -> str:
        """A file on this machine can be seen to change, so its record holds its size and time."""
        file = self._local_file(origin)
        if file and os.path.isfile(file):  # noqa: PTH113  (pathlib fails on a name that is too long)
            return f"{provenance.GAVE} {file.stat().st_size} {file.stat().st_mtime_ns}"
        return provenance.GAVE

    def _still_gives(self, origin: str, findings: set[str]) -> bool:
        return bool(findings) and any(f"{found} ".startswith(f"{self._gave(origin)} ") for found in findings)

    def _copies(self, blob: Blob) -> list[Supplier]:
        vendored = [str(self.vendor / place) for place in blob.places() if (self.vendor / place).is_file()]
        mirrored = [f"{mirror.rstrip('/')}/{place}" for mirror in self.mirrors for place in blob.places()]
        return [(public_url(location), partial(self.get, location, registry=True)) for location in vendored + mirrored]

    def _fetch(self, blob: Blob, advance: report.Advance) -> Path:
        arriving = self.root / "partial" / (blob.sha256 or blob.tree or "")
        arriving.parent.mkdir(parents=True, exist_ok=True)
        places: list[str | None] = []

        def accept(file: Path) -> bool:
            places.append(blob.place_for(file))
            return places[-1] is not None

        failures = []
        is_contradicted = False
        stalled_hosts: set[str] = set()
        copies = self._copies(blob)
        for index, (name, supply) in enumerate([*copies, *blob.suppliers]):
            host = split_url(name).place.partition("/")[0] if is_remote(name) else name
            if host in stalled_hosts:
                failures.append(f"{name}: not tried, because its host has just stalled")
                continue
            places.clear()
            try:
                supply(Transfer(arriving, accept, advance))
            except KilnError as error:
                failures.append(f"{name}: {without_secrets(error.message)}")
                is_contradicted |= index >= len(copies) and None in places
                stalled_hosts |= {host} if isinstance(error, Stalled) else set()
                continue
            assert places[-1], "a supplier returns only once its file was accepted"
            if blob.sha256 and places[-1] != blob.places()[0]:
                report.note(f"{blob.label} came as another archive with the same tree hash")
            if blob.path:  # a package's name is its origin
                return self.keep(arriving, places[-1])
            known = Provenance(self.root, [places[-1]])
            for origin in (origin for origin, _ in blob.suppliers if index < len(copies) and not known.of(origin)):
                known.record(origin, provenance.UNTRIED)
            return self.keep(arriving, places[-1], name)
        pin = f"sha256 {blob.sha256}" if blob.sha256 else f"tree {blob.tree}"
        offline = "`kiln vendor --packages`, on a machine that is online, fills vendor/ for this one"
        remedies = [blob.remedy, offline if self.network == "off" else ""]
        message = "\n".join([f"cannot get {blob.label} ({pin})", *failures])
        failure = Unobtainable(message, "\n".join(filter(None, remedies)))
        failure.is_contradicted = is_contradicted
        raise failure

    def keep(self, file: Path, place: str, origin: str = "") -> Path:
        """Move a file from the scratch folder into the store. `origin` names the supplier that gave it."""
        if origin:
            Provenance(self.root, [place]).record(origin, self._gave(origin))
        (self.root / place).parent.mkdir(parents=True, exist_ok=True)
        return file.replace(self.root / place)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        from tempfile import mkdtemp

        (self.root / "partial").mkdir(parents=True, exist_ok=True)
        folder = Path(mkdtemp(dir=self.root / "partial"))
        try:
            yield folder
        finally:
            files.remove_tree(folder)

    def obtain_all(self, blobs: Sequence[Blob], label: str) -> list[Path]:
        """In parallel, under one progress bar."""
        from concurrent.futures import ThreadPoolExecutor
        from contextvars import copy_context

        totals: dict[str, int] = {}
        with (
            report.progress(label, "B") as advance,
            process.scope() as work,
            ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as threads,
        ):

            def obtain(blob: Blob) -> Path:
                def advance_together(amount: int, total: int | None) -> None:
                    totals.setdefault(blob.label, total or 0)
                    advance(amount, sum(list(totals.values())) or None)

                return self.obtain(blob, advance_together)

            started = [threads.submit(copy_context().run, obtain, blob) for blob in blobs]
            try:
                return [each.result() for each in started]
            except BaseException:
                work.stop(KilnError("another download has failed"))
                threads.shutdown(cancel_futures=True)
                raise
