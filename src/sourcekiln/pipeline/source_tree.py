"""Laying out the source that a plan names."""

from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files, work_tree
from sourcekiln.buildsystems import build_system_named
from sourcekiln.errors import KilnError
from sourcekiln.plan import EDIT, Plan
from sourcekiln.sources.assemble import assemble
from sourcekiln.sources.folders import copy_folder, take_snapshot
from sourcekiln.store.blobs import Store


def snapshot_of(plan: Plan, label: str) -> Path:
    return plan.work / "snapshots" / files.digest(label)[:8]


def take_snapshots(store: Store, plan: Plan) -> None:
    for label, folder in plan.folders.items():
        take_snapshot(folder, snapshot_of(plan, label), store.home)


def plain_folder(plan: Plan) -> str | None:
    """The label of the one folder that is the whole source as it stands."""
    first = plan.parts[0]
    is_whole = len(plan.parts) == 1 and first.part.subfolder == first.part.destination == "."
    is_plain = first.folder and is_whole and not (first.pulls or plan.pinned_patches)
    return EDIT if plan.edited else first.part.name if is_plain else None


def lay_out(store: Store, plan: Plan) -> None:
    snapshots = {label: replace(folder, path=snapshot_of(plan, label)) for label, folder in plan.folders.items()}
    plain = plain_folder(plan)
    if plain and work_tree.differs_only_in_contents(plan):
        with work_tree.replacing_source(plan) as source:
            take_snapshot(snapshots[plain], source, store.home)
        return
    new = files.fresh_folder(plan.root / "src.new")
    if plain:
        copy_folder(snapshots[plain], new)
    else:
        assemble(store, plan.parts, plan.pinned_patches, new, snapshots)
    folder, wanted = plan.build.folder, build_system_named(plan.build.build_system).project_files
    if not (plan.build.before_configure or any((new / folder / name).is_file() for name in wanted)):
        raise KilnError(
            f"the source of {plan.name} has no {Path(folder, wanted[0])}",
            "name its `build-system`, or its `folder`; `kiln add` finds both",
        )
    with work_tree.replacing_source(plan) as source:
        files.remove_tree(source)
        new.rename(source)
