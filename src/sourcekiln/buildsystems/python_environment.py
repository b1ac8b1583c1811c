"""Pinned wheels, installed together. Each is unpacked once on a machine, and builds only read the result."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from sourcekiln import files, report
from sourcekiln.errors import KilnError
from sourcekiln.model.pinned import PinnedPart
from sourcekiln.sources.origins import blob_of
from sourcekiln.store.blobs import Store

INTERPRETER = "/kiln-python"
"""In the first line of its scripts."""
SITE, SCRIPTS, DATA = "site", "bin", "data"


def folder_of(home: Path, wheels: Sequence[PinnedPart]) -> Path:
    return (home / "toolchains").resolve() / files.digest(["wheels", [each.sha256 for each in wheels]])[:16]


def installed(store: Store, wheels: Sequence[PinnedPart]) -> Path:
    folder = folder_of(store.home, wheels)
    if not folder.exists():
        with files.locked(store.home, folder):
            if not folder.exists():
                arriving = files.fresh_folder(folder.with_name(f"{folder.name}.removing"))
                (arriving / SITE).mkdir()
                with report.progress("requirements", "wheel") as advance:
                    for wheel in wheels:
                        files.link_tree(_unpacked(store, wheel), arriving)
                        advance(1, len(wheels))
                arriving.rename(folder)
    return folder


def _unpacked(store: Store, wheel: PinnedPart) -> Path:
    from zipfile import BadZipFile, ZipFile

    from installer import install
    from installer.destinations import SchemeDictionaryDestination
    from installer.exceptions import InstallerError
    from installer.sources import WheelFile

    folder = store.unpacked_packages / f"wheel-{wheel.sha256}"
    with files.locked(store.root.parent, folder):
        if not folder.exists():
            arriving = files.fresh_folder(folder.with_name(f"{folder.name}.arriving"))
            places = {"purelib": SITE, "platlib": SITE, "scripts": SCRIPTS, "data": DATA, "headers": f"{DATA}/include"}
            scheme = {kind: str(arriving / name) for kind, name in places.items()}
            try:
                with ZipFile(store.obtain(blob_of(store, wheel))) as archive, files.usual_umask():
                    archive.filename = wheel.part.name
                    warnings.filterwarnings("ignore", "Skip installing")  # bytecode that a wheel holds by mistake
                    install(WheelFile(archive), SchemeDictionaryDestination(scheme, INTERPRETER, "posix"), {})
            except (InstallerError, BadZipFile, ValueError, KeyError) as error:
                raise KilnError(f"cannot unpack {wheel.part.name}: {error}") from None
            arriving.rename(folder)
    return folder
