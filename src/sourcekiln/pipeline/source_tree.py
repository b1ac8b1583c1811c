"""The source in a work tree: laying it out, and knowing when the tree may be used again.

A tree is reused after an edit only if configure never read the edited file, and the build either never read it or is
sure to follow it. Which files were read is told by their access times.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.buildsystems import build_system_named
from sourcekiln.errors import KilnError
from sourcekiln.model.plan import CONTENTS, EDIT, Plan, Stage, differences
from sourcekiln.model.workspace import Workspace
from sourcekiln.pipeline import stamps
from sourcekiln.sources.assemble import assemble
from sourcekiln.sources.folders import copy_listed, take_snapshot
from sourcekiln.store.blobs import Store
from sourcekiln.store.tree import Listing, list_folder
from sourcekiln.toolchain import work_root

_UNREAD = (files.EPOCH - 1) * 10**9


@dataclass
class Tree:
    """What is known of a work tree's source."""

    marks: dict[str, int] = field(default_factory=dict)
    """Each file's change time, as we left it."""
    hashes: dict[str, str] = field(default_factory=dict)
    """Of the files as they were laid out, for a source that has a folder in it."""
    pristine: bool = False
    """Nothing has written to it."""
    fresh: bool = False
    """It has been built only from these very files, so its result may be shared."""
    vouched: bool = False
    """No dependency that it was configured with owes anything to an unsigned entry of a binary cache."""
    reusable: bool = False
    spent: bool = False
    """A step has written into the build folder, and must not meet that again."""
    unsafe: list[str] = field(default_factory=list)
    """The files in which a change calls for a fresh tree."""


def read_tree(plan: Plan) -> Tree:
    try:
        return Tree(**json.loads((plan.work / "stamps/tree.json").read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return Tree()


def write_tree(plan: Plan, tree: Tree) -> None:
    files.write_atomically(plan.work / "stamps/tree.json", json.dumps(vars(tree)).encode())


def marks_of(folder: Path) -> dict[str, int]:
    return _look_at(folder)[0]


def _look_at(folder: Path) -> tuple[dict[str, int], dict[str, int]]:
    """Each file's mark, and the modification time of each that has been read. A large tree makes every look count."""
    marks, read = {}, {}
    for name, status in files.statuses(folder) if folder.is_dir() else ():
        marks[name] = max(status.st_ctime_ns, status.st_mtime_ns)
        if status.st_atime_ns != _UNREAD:
            read[name] = status.st_mtime_ns
    return marks, read


def _marks_of_some(folder: Path, names: Iterable[str]) -> dict[str, int]:
    found = ((name, os.lstat(f"{folder}/{name}")) for name in names)
    return {name: max(status.st_ctime_ns, status.st_mtime_ns) for name, status in found}


def forget_if_touched(plan: Plan) -> None:
    """What a person or a killed build has changed in the source must not pass for the plan's."""
    tree = read_tree(plan)
    if stamps.read(plan, "patch") is not None and (tree.spent or tree.marks != marks_of(plan.root / "src")):
        stamps.forget(plan, "patch", "configure", "build")


def _snapshot_of(plan: Plan, label: str) -> Path:
    return plan.work / "snapshots" / files.digest(label)[:8]


def take_snapshots(store: Store, plan: Plan) -> None:
    for label, folder in plan.folders.items():
        take_snapshot(folder.path, dict(folder.listing), _snapshot_of(plan, label), store.home)


def _plain_folder(plan: Plan) -> str | None:
    """The label of the one folder that is the whole source as it stands."""
    first = plan.parts[0]
    is_whole = len(plan.parts) == 1 and first.part.subfolder == first.part.destination == "."
    is_plain = first.folder and is_whole and not (first.pulls or plan.pinned_patches)
    return EDIT if plan.edited else first.part.name if is_plain else None


def _assemble(store: Store, plan: Plan, folder: Path) -> None:
    parts = [replace(each, folder=_snapshot_of(plan, each.part.name)) if each.folder else each for each in plan.parts]
    assemble(store, parts, plan.pinned_patches, folder, ())


def lay_out(store: Store, plan: Plan, *, afresh: bool = False) -> None:
    if not work_root.belongs_to(plan.root, plan.work):
        stamps.forget(plan, "patch", "configure", "build")
        work_root.take_over(plan.root, plan.work)
    tree, new = read_tree(plan), files.fresh_folder(plan.root / "src.new")
    if plain := _plain_folder(plan):
        origin, listing = _snapshot_of(plan, plain), dict(plan.folders[plain].listing)
    else:
        _assemble(store, plan, new)
        origin, listing = new, list_folder(new) if plan.folders else {}
    hashes = {name: content for name, (_, content) in listing.items()}
    changed = {name: record for name, record in listing.items() if tree.hashes.get(name) != record[1]}
    is_edit = not afresh and hashes.keys() == tree.hashes.keys() and _may_reuse(plan, tree, changed)

    stamps.forget(plan, "patch", "configure", "build", "install")
    if is_edit:
        copy_listed(origin, changed, plan.root / "src")
        files.remove_tree(new)
        tree.hashes, tree.pristine, tree.fresh = hashes, False, False
        tree.marks |= _marks_of_some(plan.root / "src", changed)
    else:
        if plain:
            copy_listed(origin, listing, new)
        _replace_source(plan, new)
        tree = Tree(marks_of(plan.root / "src"), hashes, pristine=True, fresh=True, reusable=True)
    write_tree(plan, tree)
    if is_edit:
        stamps.write(plan, "configure")


def _may_reuse(plan: Plan, tree: Tree, changed: Listing) -> bool:
    configured = stamps.read(plan, "configure")
    if not (plan.folders and tree.reusable and configured) or not changed.keys().isdisjoint(tree.unsafe):
        return False
    return all(change.startswith(CONTENTS) for change in differences(configured, plan.inputs["configure"]))


def _replace_source(plan: Plan, new: Path) -> None:
    folder, wanted = plan.build.project_folder, build_system_named(plan.build.build_system).project_files
    if not (plan.build.before_configure or any((new / folder / name).is_file() for name in wanted)):
        raise KilnError(
            f"the source of {plan.target} has no {Path(folder, wanted[0])}",
            "name its `build-system`, or its `folder` (also called `cmake-folder`); `kiln add` finds both",
        )
    _set_times(new, {name: files.EPOCH * 10**9 for name, _ in files.statuses(new)})  # or rules depend on the unpacking
    files.remove_tree(plan.root / "src")
    new.rename(plan.root / "src")


def _set_times(source: Path, modified: Mapping[str, int]) -> None:
    for name, time in modified.items():
        if not os.path.islink(path := f"{source}/{name}"):  # noqa: PTH114
            os.utime(path, ns=(_UNREAD, time))


@contextmanager
def watching(plan: Plan, stage: Stage, space: Workspace) -> Iterator[Tree]:
    """Note what a stage reads of the source and writes to it."""
    source, tree = plan.root / "src", read_tree(plan)
    if plan.folders and stage == "build":
        marks, read = _look_at(source)
        _set_times(source, read)
        tree.marks |= _marks_of_some(source, (name for name in read if marks[name] == tree.marks.get(name)))
    before = tree.marks
    spent = stage == "install" and bool(plan.build.after_install)
    write_tree(plan, Tree(before, fresh=tree.fresh, vouched=tree.vouched, spent=spent))  # for a run that is killed
    try:
        yield tree
    finally:
        tree.marks, read = _look_at(source)
        tree.pristine &= tree.marks == before
        altered = {name for name in before if tree.marks.get(name) != before[name]}
        if altered and stage != "configure":  # where a project's own changes cannot be told from a person's
            tree.fresh = tree.reusable = False
        if plan.folders and stage != "install":
            _note_reads(plan, stage, space, tree, read.keys() & tree.hashes.keys(), altered)
        write_tree(plan, tree)


def _note_reads(plan: Plan, stage: Stage, space: Workspace, tree: Tree, read: set[str], altered: set[str]) -> None:
    if stage == "configure":
        tree.reusable &= bool(read)  # or the file system keeps no access times
    elif tree.reusable:
        followed = build_system_named(plan.build.build_system).followed_files(space)
        tree.reusable = followed is not None
        read -= followed or set()
    tree.unsafe = sorted({*tree.unsafe, *read, *altered})
