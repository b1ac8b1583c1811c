"""Pinning a whole source: each part, the pull requests on it, and the tree that they give."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.errors import UsageError, unknown_name
from sourcekiln.model.lock import MergePin
from sourcekiln.model.pinned import PinnedPart, PinnedPull
from sourcekiln.model.source import Git, Part, Pull, Url
from sourcekiln.sources.origins import blob_of, confirm, describe, pin_part
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins
from sourcekiln.store.tree import list_folder, tree_hash


def pin_source(store: Store, pins: Pins, parts: Sequence[Part], pulls: Sequence[Pull]) -> tuple[PinnedPart, ...]:
    for part in parts:
        urls = [origin.url for origin in part.origins if isinstance(origin, Url | Git)]
        for url in filter(None, [*urls, part.upstream]):
            pins.recognise(url)
    by_part: dict[str, list[Pull]] = {part.name: [] for part in parts}
    for pull in pulls:
        name = pull.part or parts[0].name
        if name not in by_part:
            raise unknown_name("source part", name, by_part)
        by_part[name].append(pull)
    return tuple(
        _pin_with_pulls(store, pins, part, by_part[part.name]) if by_part[part.name] else pin_part(store, pins, part)
        for part in parts
    )


def _pin_with_pulls(store: Store, pins: Pins, part: Part, pulls: list[Pull]) -> PinnedPart:
    from sourcekiln.sources.pulls import blob_of as changes_of
    from sourcekiln.sources.pulls import pin_pull

    repository = part.upstream or next((each.url for each in part.origins if isinstance(each, Git)), None)
    if not repository:
        raise UsageError(
            f"{part.name} has no git repository to take pull request {pulls[0].number} from",
            'name one: upstream = "URL"',
        )
    if any(pull.checkout for pull in pulls[1:]):
        raise UsageError("a merge commit replaces the source, so it must be the first of `pulls`")
    if pulls[0].checkout:
        pin = pin_pull(store, pins, repository, pulls[0], None)
        assert pin.merge
        merge_commit = Part(part.name, [Git(repository, pin.merge)], part.destination)
        pinned, pulls = PinnedPart(merge_commit, tree=pin.tree, commit=pin.merge), pulls[1:]
        confirm(store, pins, [blob_of(store, pinned)])
    else:
        pinned = pin_part(store, pins, part)
    requests = [PinnedPull(p.number, repository, pin_pull(store, pins, repository, p, pinned.commit)) for p in pulls]
    confirm(store, pins, [changes_of(store, request) for request in requests])
    pinned = replace(pinned, pulls=tuple(requests))
    if pinned.folder or not requests:
        return pinned

    name = f"{part.name}: {describe(pinned.part.origins[0])}" + "".join(f" + #{p.number}" for p in pulls)
    additions = pinned.debian.files[1:] if pinned.debian else ()
    inputs = files.digest([pinned.sha256 or pinned.tree, part.subfolder, [p.pin.tree for p in requests], *additions])
    merged = pins.pinned(
        MergePin, name, partial(_merge, store, pinned, name, inputs), fits=lambda pin: pin.inputs == inputs
    )
    return replace(pinned, merged_tree=merged.tree)


def _merge(store: Store, pinned: PinnedPart, name: str, inputs: str) -> MergePin:
    from sourcekiln.sources.assemble import assemble

    with store.scratch() as tree:
        assemble(store, [pinned], [], tree)
        return MergePin(name, inputs, tree_hash(list_folder(tree / pinned.part.destination)))
