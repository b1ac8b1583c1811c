"""Pinning a pull request: its head, its base, and its own changes.

The changes are a tree with two folders, `base` and `head`, each holding only the files that differ.
That is all that a three-way merge needs, so the repository is not needed again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from sourcekiln import files, report
from sourcekiln.errors import KilnError
from sourcekiln.model.lock import PullPin
from sourcekiln.model.pinned import PinnedPull
from sourcekiln.model.source import Git, Pull
from sourcekiln.sources.git import Clone
from sourcekiln.sources.origins import describe, hand_over, keep_tree
from sourcekiln.store.blobs import Blob, Store, Transfer
from sourcekiln.store.pins import Pins, lock_name

_REF_FOLDERS = ("refs/pull", "refs/merge-requests")
_BRANCHES, _TAGS = "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"


class _FastForwarded(KilnError):
    pass


def pin_pull(store: Store, pins: Pins, repository: str, pull: Pull, source_commit: str | None) -> PullPin:
    name = f"{lock_name(repository)} #{pull.number}"
    if pull.checkout:
        name += " merge commit"
        return pins.pinned(PullPin, name, partial(_resolve_checkout, store, repository, pull, name))
    name += f" against {pull.base}" if pull.base else ""
    # A request that was fast-forwarded has no base left. That is no loss to a source that contains it.
    contained_name = f"{name} contained in {source_commit}"
    if pins.mode != "update" and (contained := pins.find(PullPin, contained_name)):
        return contained
    try:
        return pins.pinned(PullPin, name, partial(_resolve_changes, store, repository, pull, name))
    except _FastForwarded:
        with _history(store, repository, pull.number) as (clone, head, _):
            clone.fetch(_BRANCHES, _TAGS)
            if not (source_commit and _is_ancestor(clone, head, source_commit)):
                raise
            nothing = PullPin(contained_name, head, head, _keep_changes(store, clone, head, head))
        return pins.pinned(PullPin, contained_name, lambda: nothing)


def blob_of(store: Store, pull: PinnedPull) -> Blob:
    def export_again(transfer: Transfer) -> None:
        with store.scratch() as scratch:
            clone = Clone(store, pull.repository, scratch / "git")
            base, head = clone.fetch_commit(pull.pin.base), clone.fetch_commit(pull.pin.head)
            _export_changes(clone, base, head, scratch / "changes")
            hand_over(scratch / "changes", transfer)

    return Blob(
        f"pull request {pull.number}",
        tree=pull.pin.tree,
        suppliers=[(_supplier_name(pull.repository, pull.pin.base, pull.pin.head), export_again)],
        remedy="`kiln vendor`, on a machine that has built it, keeps a request for good;\n"
        "`kiln lock --update` takes the request as it is now",
    )


def _supplier_name(repository: str, base: str, head: str) -> str:
    return f"{lock_name(repository)} from {base} to {head}"


@contextmanager
def _history(store: Store, repository: str, number: int) -> Iterator[tuple[Clone, str, dict[str, str]]]:
    """A clone with the request and no branch; its head; and the commits `merge` and `HEAD`, if any."""
    folder = store.home / "git" / files.digest([repository, str(store.project)])[:16]
    with files.locked(store.home, folder):
        clone = Clone(store, repository, folder)
        patterns = [f"{refs}/{number}/{end}" for refs in _REF_FOLDERS for end in ("head", "merge")]
        listing = clone.list_refs("HEAD", *patterns)
        refs = {ref: commit for commit, ref in listing if ref in ("HEAD", *patterns)}
        commits = {ref.rpartition("/")[2]: commit for ref, commit in refs.items()}
        if "head" not in commits:
            raise KilnError(f"{lock_name(repository)} has no pull request {number}")
        clone.fetch(*(f"+{ref}:{ref}" for ref in refs if ref != "HEAD"))
        yield clone, commits["head"], commits


def _resolve_checkout(store: Store, repository: str, pull: Pull, name: str) -> PullPin:
    with _history(store, repository, pull.number) as (clone, _, commits), store.scratch() as scratch:
        if "merge" not in commits:
            raise KilnError(
                f"the host has no merge commit for pull request {pull.number}: it is merged, closed or in conflict",
                f"`pulls = [{pull.number}]` applies the request's own changes",
            )
        base, head = clone.run("rev-parse", f"{commits['merge']}^1", f"{commits['merge']}^2").split()
        clone.export(commits["merge"], scratch)
        tree = keep_tree(store, scratch, describe(Git(repository, commits["merge"])))
        return PullPin(name, head, base, tree, commits["merge"])


def _resolve_changes(store: Store, repository: str, pull: Pull, name: str) -> PullPin:
    with _history(store, repository, pull.number) as (clone, head, commits):
        if pull.base:
            clone.fetch(_BRANCHES, _TAGS)
            against = clone.commit_of(pull.base)
            if not against:
                raise KilnError(f"{lock_name(repository)} has no branch or commit {pull.base!r}")
        elif "merge" in commits and clone.commit_of(f"{commits['merge']}^2") == head:
            against = f"{commits['merge']}^1"
        else:
            clone.fetch(_BRANCHES)
            against = _infer_target(clone, pull.number, head, commits.get("HEAD"))
        base = clone.attempt("merge-base", against, head)
        if not base or base == head:
            raise KilnError(
                f"pull request {pull.number} has no commits of its own against {pull.base or against}",
                "set its `base` to the commit that it started from",
            )
        return PullPin(name, head, base, _keep_changes(store, clone, base, head))


def _is_ancestor(clone: Clone, older: str, newer: str) -> bool:
    return clone.attempt("merge-base", "--is-ancestor", older, newer) is not None


def _infer_target(clone: Clone, number: int, head: str, default_tip: str | None) -> str:
    """What a request was made against, once the host's merge ref is gone."""
    merges = clone.run("rev-list", "--merges", "--parents", "--reverse", "--branches", f"^{head}")
    for _, first_parent, *others in map(str.split, merges.splitlines()):
        if head in others:
            return first_parent
    remedy = f'name it: pulls = [{{ number = {number}, base = "BRANCH-OR-COMMIT" }}]'
    if default_tip and _is_ancestor(clone, head, default_tip):
        raise _FastForwarded(f"pull request {number} was fast-forwarded, so its base is unknown", remedy)
    listing = ("for-each-ref", "--format=%(refname)", f"--no-contains={head}")
    branches = clone.run(*listing, "refs/heads").split()
    # One walk for all branches. The nearest is the one that has the nearest of the commits where the walk ends.
    excluded = files.bytes_of("".join(f"^{name}\n" for name in branches))
    ends = [
        line[1:]
        for line in clone.run("rev-list", "--boundary", "--stdin", head, given=excluded).split()
        if line[0] == "-"
    ]
    if not ends:
        raise KilnError(f"no branch can be the base of pull request {number}", remedy)
    count, end = min((int(clone.run("rev-list", "--count", f"{each}..{head}")), each) for each in ends)
    branch = clone.run(*listing, f"--contains={end}", "--count=1", "refs/heads")
    report.note(
        f"pull request {number} has no merge ref; taking its {count} commit(s) beyond the nearest branch, "
        f"{branch.removeprefix('refs/heads/')}. If that is wrong, {remedy}"
    )
    return branch


def _export_changes(clone: Clone, base: str, head: str, folder: Path) -> None:
    changed = set(clone.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", base, head).split("\0"))
    clone.export(base, folder / "base", changed)
    clone.export(head, folder / "head", changed)


def _keep_changes(store: Store, clone: Clone, base: str, head: str) -> str:
    with store.scratch() as scratch:
        _export_changes(clone, base, head, scratch)
        return keep_tree(store, scratch, _supplier_name(clone.repository, base, head))
