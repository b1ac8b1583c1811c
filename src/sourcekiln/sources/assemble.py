"""Putting a source tree together: the parts, then their pull requests, then the patches."""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sourcekiln import files
from sourcekiln.errors import KilnError
from sourcekiln.hashes import KnownHashes
from sourcekiln.model.pinned import LiveFolder, PinnedPart, PinnedPatch
from sourcekiln.redaction import public_url
from sourcekiln.sources import file_times, origins, patch_files
from sourcekiln.sources.folders import copy_folder, read_folder
from sourcekiln.sources.history import note_missing_history
from sourcekiln.store.blobs import Blob, Store
from sourcekiln.store.tree import list_folder, source_files, tree_hash


def blobs_of(store: Store, parts: Sequence[PinnedPart], patches: Sequence[PinnedPatch] = ()) -> list[Blob]:
    """Everything that the parts and patches need from the store, each once."""
    blobs = [origins.blob_of(store, part) for part in parts if not part.folder]
    blobs += [blob for part in parts for blob in origins.debian_blobs(store, part).values()]
    blobs += [patch_files.blob_of(store, patch) for patch in patches if patch.url]
    if any(part.pulls for part in parts):
        from sourcekiln.sources import pulls

        blobs += [pulls.blob_of(store, pull) for part in parts for pull in part.pulls]
    return list({blob.places()[0]: blob for blob in reversed(blobs)}.values())[::-1]


def copy_source_folder(folder: Path, destination: Path, unhashed: Collection[Path]) -> None:
    for path in source_files(folder, unhashed):
        copy = destination / path.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy, follow_symlinks=False)
        if not path.is_symlink():
            copy.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def assemble(
    store: Store,
    parts: Sequence[PinnedPart],
    patches: Sequence[PinnedPatch],
    tree: Path,
    folders: Mapping[str, LiveFolder] | None = None,
) -> None:
    """Build the tree in an empty folder, from pristine copies. `folders` has the parts that were read already."""
    from sourcekiln.sources.patches import apply_patch

    with store.scratch() as scratch:
        unpacked: dict[object, Path] = {}
        for index, pinned in enumerate(parts):
            if pinned.folder:
                root = files.fresh_folder(scratch / str(index))
                read = (folders or {}).get(pinned.part.name)
                copy_folder(read or read_folder(pinned.folder, KnownHashes(None, pinned.folder)), root)
            else:
                identity = pinned.sha256, pinned.tree, pinned.debian
                if identity not in unpacked:  # one archive may hold several parts
                    unpacked[identity] = _pristine(store, pinned, scratch / str(index))
                root = unpacked[identity]
            content = _within(root, pinned.part.subfolder, pinned.part.name)
            if not content.is_dir():
                raise KilnError(f"the source of {pinned.part.name} has no folder {pinned.part.subfolder!r}")
            _take_in_linked(content, root)
            if pinned.commit:
                note_missing_history(content, pinned.part.name)
            if pinned.pulls:
                content = _with_pulls(store, pinned, content, files.fresh_folder(scratch / f"merge-{index}"))
            destination = _within(tree, pinned.part.destination, pinned.part.name)
            _place(content, destination, is_shared=_is_needed_later(pinned, parts[index + 1 :]))
    for generation, patch in enumerate(patches, file_times.FIRST_PATCH):
        file = store.obtain(patch_files.blob_of(store, patch)) if patch.url else patch.file
        tops = [pinned.part.destination for pinned in parts]
        written = apply_patch(file, tree, tops, strip=patch.strip, label=public_url(patch.url))
        file_times.set_generation(written, generation)


def _take_in_linked(content: Path, root: Path) -> None:
    """A subfolder's links to the rest of its source would lead nowhere once it stands alone."""
    inside, whole = content.resolve(), root.resolve()
    for link in [path for path in files.walk_files(content) if path.is_symlink()] if inside != whole else ():
        target = Path(os.path.realpath(link))
        is_beside = target.is_relative_to(whole) and not (
            target.is_relative_to(inside) or inside.is_relative_to(target)
        )
        if is_beside and target.exists():
            link.unlink()
            (files.link_tree if target.is_dir() else files.link_or_copy)(target, link)


def _within(root: Path, folder: str, name: str) -> Path:
    """A source may hold links that lead anywhere, and none of those is followed."""
    if not Path(os.path.realpath(root / folder)).is_relative_to(root.resolve()):
        raise KilnError(f"the folder {folder!r} of {name} leads outside the source, through a link")
    return root / folder


def _pristine(store: Store, pinned: PinnedPart, scratch: Path) -> Path:
    archive = store.obtain(origins.blob_of(store, pinned))
    # A tree hash sees neither empty folders nor times, so only an archive's own hash can stand for them.
    root = _unpack(archive, scratch / "main", pinned.part.name, empty_folders=bool(pinned.sha256))
    file_times.settle(root, keep_order=bool(pinned.sha256))
    if others := origins.debian_blobs(store, pinned):
        from sourcekiln.sources.debian_source import complete

        complete(root, {name: store.obtain(blob) for name, blob in others.items()}, scratch)
        file_times.advance(root, file_times.DEBIAN)
    return root


def _is_needed_later(pinned: PinnedPart, later: Sequence[PinnedPart]) -> bool:
    ours = Path(pinned.part.subfolder)
    theirs = [Path(each.part.subfolder) for each in later]
    return any(ours.is_relative_to(other) or other.is_relative_to(ours) for other in theirs)


def _place(content: Path, destination: Path, *, is_shared: bool) -> None:
    """One rename where that will do, in place of a link for each file."""
    if not is_shared and content.resolve() == content:
        with suppress(OSError):  # the destination has files already, or is on another disk
            content.rename(destination)
            return
    files.link_tree(content, destination)


def _unpack(archive: Path, folder: Path, name: str, *, empty_folders: bool = False) -> Path:
    from sourcekiln.store.archive import BadArchive, unpack

    try:
        return unpack(archive, files.fresh_folder(folder), stray_links=True, empty_folders=empty_folders)
    except BadArchive as error:
        raise KilnError(f"cannot unpack {name}: {error.message}") from None


def _with_pulls(store: Store, pinned: PinnedPart, content: Path, scratch: Path) -> Path:
    from sourcekiln.sources import merge, pulls

    changes = []
    for index, pull in enumerate(pinned.pulls):
        archive = store.obtain(pulls.blob_of(store, pull))
        changes.append((pull.number, _unpack(archive, scratch / str(index), f"pull request {pull.number}")))
    merged = scratch / "merged"
    files.link_tree(content, merged)
    merge.merge_pulls(merged, changes, scratch)
    file_times.advance(merged, file_times.PULLS)
    if pinned.merged_tree and (found := tree_hash(list_folder(merged))) != pinned.merged_tree:
        raise KilnError(
            f"the pull requests of {pinned.part.name} merged to tree {found}, but kiln.lock has {pinned.merged_tree}",
            "this git merges differently from the one that wrote the lock; `kiln lock --update` accepts that",
        )
    return merged
