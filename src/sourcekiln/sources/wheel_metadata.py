"""A wheel's hash and requirements, learned with as little of a download as its server allows."""

import zipfile
from contextlib import suppress
from email import message_from_bytes
from pathlib import Path
from typing import IO, NamedTuple

from pypi_simple import DistributionPackage

from sourcekiln import files, report
from sourcekiln.errors import KilnError
from sourcekiln.model.source import PyPI
from sourcekiln.sources.origins import supplier_name
from sourcekiln.sources.pypi import Index
from sourcekiln.store import remote_zip
from sourcekiln.store.blobs import Store, Transfer, is_remote


class Described(NamedTuple):
    file_name: str
    sha256: str
    requires: list[str]


def describe_wheel(store: Store, index: Index, package: DistributionPackage) -> Described:
    name, listed = package.filename, package.digests.get("sha256", "")
    stored = store.root / "archives" / listed
    if file := stored if stored.is_file() else index.file_of(package):
        return Described(name, listed or files.sha256_of(file), requirements_in(file, name))
    if listed and is_remote(package.url):
        with suppress(KilnError, OSError):
            return Described(name, listed, _asked_of_the_server(store, index, package))

    def is_whole(file: Path) -> bool:
        return zipfile.is_zipfile(file) and listed in ("", files.sha256_of(file))

    with store.scratch() as scratch, report.progress(name, "B") as advance:
        index.get(package, Transfer(file := scratch / "wheel", is_whole, advance))
        found = Described(name, files.sha256_of(file), requirements_in(file, name))
        store.keep(file, f"archives/{found.sha256}", supplier_name(PyPI.of_wheel(name, found.sha256)))
    return found


def _asked_of_the_server(store: Store, index: Index, package: DistributionPackage) -> list[str]:
    url, route = index.with_login(package.url), index.settings.route
    if not package.has_metadata:
        return requirements_in(remote_zip.opened(url, route), package.filename)
    listed = (package.metadata_digests or {}).get("sha256")
    with store.scratch() as scratch:
        transfer = Transfer(scratch / "metadata", lambda file: listed in (None, files.sha256_of(file)), lambda *_: None)
        store.get(index.with_login(package.metadata_url), transfer, registry=True, route=route)
        return message_from_bytes(transfer.destination.read_bytes()).get_all("Requires-Dist", [])


def requirements_in(wheel: Path | IO[bytes], name: str) -> list[str]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            found = next(each for each in archive.namelist() if each.split("/")[1:] == ["METADATA"])
            return message_from_bytes(archive.read(found)).get_all("Requires-Dist", [])
    except (StopIteration, zipfile.BadZipFile):
        raise KilnError(f"{name} is no wheel: it has no METADATA") from None
