"""Pinning a part's origin, and getting its archive into the store."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sourcekiln import files, report
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.model.lock import ArchivePin, DebianPin, GitPin
from sourcekiln.model.pinned import PinnedPart
from sourcekiln.model.source import Debian, Folder, Git, Origin, Part, PyPI, Url
from sourcekiln.redaction import without_secrets
from sourcekiln.sources import lfs
from sourcekiln.store.blobs import Blob, Store, Supplier, Transfer
from sourcekiln.store.pins import Pins, lock_name

_PATCHED = " with its patches"


def describe(origin: Origin) -> str:
    match origin:
        case Url():
            return lock_name(origin.url)
        case PyPI():
            return f"PyPI {origin.project} {origin.version}"
        case Debian():
            return f"Debian {origin.suite} {origin.package}"
        case Git():
            return f"{lock_name(origin.url)} at {origin.rev}" + ("" if origin.lfs else " without LFS")
        case Folder():
            return f"folder {origin.path}"


def supplier_name(origin: Origin) -> str:
    """Tells apart the origins that may give different files."""
    detail = origin.wheel if isinstance(origin, PyPI) else origin.architecture if isinstance(origin, Debian) else ""
    return describe(origin) + (f" ({detail})" if detail else "")


def confirm(store: Store, pins: Pins, blobs: Iterable[Blob]) -> None:
    if pins.mode != "check":
        for blob in blobs:
            store.confirm(blob)


def pin_part(store: Store, pins: Pins, part: Part) -> PinnedPart:
    """Uses the network only for a name that has no pin, or an origin that has not yet given what is stored."""
    pinned = _pin(store, pins, part)
    if not pinned.folder:
        confirm(store, pins, [blob_of(store, pinned), *debian_blobs(store, pinned).values()])
    return pinned


def _pin(store: Store, pins: Pins, part: Part) -> PinnedPart:
    first = part.origins[0]
    name = describe(first)
    if isinstance(first, Folder):
        return PinnedPart(part, folder=(store.project / Path(first.path).expanduser()).resolve())
    if isinstance(first, Git):
        if part.tree:
            return PinnedPart(
                part, tree=part.tree, commit=first.rev if re.fullmatch("[0-9a-f]{40}", first.rev) else None
            )
        git = pins.pinned(GitPin, name, partial(_resolve_git, store, first))
        return PinnedPart(part, tree=git.tree, commit=git.commit)
    if isinstance(first, Debian) and (first.patches or not (first.sha256 or part.tree)):
        return _pin_debian(store, pins, part, replace(first, patches=_takes_patches(pins, first)))
    if not (first.sha256 or part.tree):
        archive = pins.pinned(ArchivePin, name, partial(_resolve_archive, store, part))
        return PinnedPart(part, archive.sha256, archive.tree)

    if not part.tree and any(getattr(other, "sha256", None) != first.sha256 for other in part.origins):
        raise UsageError(f"the origins of {part.name} are not proven equal", "give them one sha256, or a `tree`")
    declared = PinnedPart(part, first.sha256, part.tree)
    if part.tree or not isinstance(first, Url):
        return declared
    if pins.mode in ("complete", "update"):
        store.confirm(blob_of(store, declared))
        record = partial(_record_tree, store, declared)
        pins.pinned(ArchivePin, name, record, fits=lambda pin: pin.sha256 == first.sha256)
    known = pins.find(ArchivePin, name)
    return PinnedPart(part, first.sha256, known.tree) if known and known.sha256 == first.sha256 else declared


def _takes_patches(pins: Pins, origin: Debian) -> bool:
    """By default, unless kiln.lock says otherwise: a pin moves only when it is told to."""
    if origin.patches is not None or origin.architecture:
        return bool(origin.patches)
    name = supplier_name(origin)
    if pins.mode == "update" or pins.find(DebianPin, name + _PATCHED) or not pins.find(DebianPin, name):
        return True
    report.note(
        f"kiln.lock pins {name} without Debian's patches, which hold its security fixes.\n"
        "`kiln lock --update` takes them; debian-patches = false keeps it as it is"
    )
    return False


def _pin_debian(store: Store, pins: Pins, part: Part, origin: Debian) -> PinnedPart:
    name = supplier_name(origin) + (_PATCHED if origin.patches else "")

    def fits(pin: DebianPin) -> bool:
        return origin.sha256 in (None, pin.sha256) and origin.version in ("", pin.version)

    def resolve() -> DebianPin:
        from sourcekiln.sources.debian_archive import find_release
        from sourcekiln.sources.debian_index import is_packaging

        release = find_release(store, origin)
        lines = [
            f"{file} {sha256}" for file, sha256 in release.files.items() if origin.patches or not is_packaging(file)
        ]
        entry = {"name": name, "version": release.version, "folder": release.folder, "files": lines}
        try:
            pin = msgspec.convert(entry, DebianPin)
        except msgspec.ValidationError as error:
            raise KilnError(f"Debian's list has a damaged entry for {origin.package}: {error}") from None
        if not fits(pin):
            raise UsageError(f"the sha256 or version of {part.name} is not that of its main archive, {pin.files[0]}")
        pinned = PinnedPart(part, pin.sha256, debian=pin)
        store.obtain_all([blob_of(store, pinned), *debian_blobs(store, pinned).values()], part.name)
        return pin

    pin = pins.pinned(DebianPin, name, resolve, fits)
    return PinnedPart(part, pin.sha256, part.tree, debian=pin)


def blob_of(store: Store, pinned: PinnedPart) -> Blob:
    part = pinned.part
    origins = list(part.origins)
    if isinstance(origins[0], Git) and pinned.commit:
        origins[0] = replace(origins[0], rev=pinned.commit)
    suppliers: list[Supplier] = [
        (supplier_name(origin), partial(_supply, store, origin, sha256=pinned.sha256)) for origin in origins
    ]
    if pinned.debian:
        suppliers[0] = _debian_supplier(store, pinned, next(iter(pinned.debian.hashes())))
    return Blob(part.name, pinned.sha256, pinned.tree, suppliers=suppliers, remedy=part.remedy)


def debian_blobs(store: Store, pinned: PinnedPart) -> dict[str, Blob]:
    """By name, the files that a Debian package has beside its main archive."""
    others = list(pinned.debian.hashes().items())[1:] if pinned.debian else []
    return {file: Blob(file, sha256, suppliers=[_debian_supplier(store, pinned, file)]) for file, sha256 in others}


def _debian_supplier(store: Store, pinned: PinnedPart, file: str) -> Supplier:
    origin, pin = pinned.part.origins[0], pinned.debian
    assert isinstance(origin, Debian) and pin

    def supply(transfer: Transfer) -> None:
        from sourcekiln.sources.debian_archive import get_file

        get_file(store, replace(origin, version=pin.version), transfer, f"{pin.folder}/{file}")

    return f"Debian {file}", supply


def keep_tree(store: Store, folder: Path, origin: str) -> str:
    """Put the files that an origin gave into the store, and return their tree hash."""
    from sourcekiln.store.archive import archive_tree_hash
    from sourcekiln.store.packing import pack

    with store.scratch() as scratch:
        pack(folder, scratch / "tree.tar")
        tree = archive_tree_hash(scratch / "tree.tar")
        store.keep(scratch / "tree.tar", f"trees/{tree}", origin)
    return tree


def hand_over(folder: Path, transfer: Transfer) -> None:
    """Supply a blob from a folder."""
    from sourcekiln.store.packing import pack

    pack(folder, transfer.destination)
    if not transfer.accept(transfer.destination):
        transfer.destination.unlink()
        raise KilnError("its files are not the pinned tree")


def get_url(store: Store, url: str, transfer: Transfer) -> None:
    store.get(url, transfer, registry=store.is_mirrored(url))


def _supply(store: Store, origin: Origin, transfer: Transfer, sha256: str | None = None) -> None:
    match origin:
        case Url():
            get_url(store, origin.url, transfer)
        case PyPI():
            from sourcekiln.sources import pypi

            pypi.get_file(store, origin, transfer, sha256)
        case Debian():
            from sourcekiln.sources import debian_archive

            debian_archive.get_file(store, replace(origin, sha256=origin.sha256 or sha256), transfer)
        case Git():
            with store.scratch() as scratch:
                _export(store, replace(origin, lfs=False), scratch)
                if origin.lfs and lfs.pointers_in(scratch / "tree"):
                    with suppress(KilnError):  # a forge's archive, or an older pin, has the pointers
                        hand_over(scratch / "tree", transfer)
                        return
                    _export(store, origin, files.fresh_folder(scratch))
                hand_over(scratch / "tree", transfer)
        case Folder():
            hand_over(store.project / origin.path, transfer)


def _export(store: Store, origin: Git, scratch: Path) -> str:
    from sourcekiln.sources.git import Clone

    clone = Clone(store, origin.url, scratch / "git", lfs=origin.lfs)
    commit = clone.fetch_commit(origin.rev)
    clone.export(commit, scratch / "tree")
    return commit


def _resolve_git(store: Store, origin: Git) -> GitPin:
    with store.scratch() as scratch:
        commit = _export(store, origin, scratch)
        return GitPin(
            describe(origin), commit, keep_tree(store, scratch / "tree", describe(replace(origin, rev=commit)))
        )


def _record_tree(store: Store, pinned: PinnedPart) -> ArchivePin:
    from sourcekiln.store.archive import archive_tree_hash

    assert pinned.sha256
    tree = archive_tree_hash(store.obtain(blob_of(store, pinned)))
    return ArchivePin(describe(pinned.part.origins[0]), pinned.sha256, tree)


def _resolve_archive(store: Store, part: Part) -> ArchivePin:
    """With no hash to go by, take the first whole archive that an origin gives."""
    from sourcekiln.store.archive import BadArchive, archive_tree_hash
    from sourcekiln.store.download import NOT_THE_PINNED_FILE

    trees = []
    refusals = []

    def is_archive(file: Path) -> bool:
        try:
            trees.append(archive_tree_hash(file))
        except BadArchive as refusal:
            refusals.append(refusal.message)
            return False
        return True

    failures = []
    for origin in part.origins:
        with store.scratch() as scratch, report.progress(part.name, "B") as advance:
            try:
                _supply(store, origin, Transfer(scratch / "archive", is_archive, advance))
            except KilnError as error:
                cause = error.message.replace(NOT_THE_PINNED_FILE, f"but {refusals[-1]}" if refusals else "")
                failures.append(f"{describe(origin)}: {without_secrets(cause)}")
                continue
            sha256 = files.sha256_of(scratch / "archive")
            store.keep(scratch / "archive", f"archives/{sha256}", supplier_name(origin))
            return ArchivePin(describe(part.origins[0]), sha256, trees[-1])
    raise KilnError("\n".join([f"cannot pin {part.name}", *failures]), part.remedy)
