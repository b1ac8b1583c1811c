"""A finished install from elsewhere as a work tree's staged install, and finding one in this machine's other trees."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sourcekiln import actions, files, report, work_tree
from sourcekiln.errors import KilnError, first_few
from sourcekiln.install.prefix import make_folders
from sourcekiln.model.manifest import damaged_files, read_manifest
from sourcekiln.model.workspace import staged_prefix
from sourcekiln.plan import Plan
from sourcekiln.store.home import WORK_TREES
from sourcekiln.toolchain import machine_files


def adopt(plan: Plan, bring: Callable[[Path], Path], *, vouched: bool) -> None:
    """`bring` fills an empty folder, and returns where in it the install is."""
    arrived = bring(files.fresh_folder(plan.work / "stage/arriving"))
    manifest = read_manifest(arrived, plan.recipe.name)
    if not manifest or manifest.inputs != plan.inputs["install"]:
        raise KilnError("the entry is damaged: it is not this build")
    make_folders(arrived, manifest)
    if damaged := damaged_files(arrived, manifest):
        raise KilnError(f"the entry is damaged: {first_few(damaged)} missing or changed")
    if changes := machine_files.changes(plan.home, manifest.machine_files):
        raise KilnError(f"it was built from other files: {first_few(changes)}")
    work_tree.adopt(plan, arrived, manifest.machine_files, vouched=vouched)


def announce(plan: Plan, place: str, started: float) -> None:
    took = report.duration(time.monotonic() - started)
    report.say(f"{plan.name}: taken from the {place} ({took})")
    actions.add_to_summary(plan.name, place, took)


def neighbours(home: Path, plan: Plan) -> list[Path]:
    """The other work trees that have this very build."""
    trees, key = (mark.parents[1] for mark in home.glob(f"{WORK_TREES}/*/{work_tree.SHAREABLE}")), plan.key("install")
    return [work for work in trees if work != plan.work and _can_give(work, key)]


def _can_give(work: Path, key: str) -> bool:
    return work_tree.is_shareable(work, key) and work_tree.is_vouched(work, key)


def take_from_a_neighbour(home: Path, plan: Plan) -> bool:
    """A staged install is never written to, only replaced, so hard links are safe."""
    started = time.monotonic()
    for work in neighbours(home, plan):

        def bring(folder: Path, work: Path = work) -> Path:
            files.link_tree(staged_prefix(work), folder)
            return folder

        with suppress(KilnError, FileNotFoundError), files.locked(home, work, wait=False):
            if _can_give(work, plan.key("install")):
                adopt(plan, bring, vouched=True)
                announce(plan, "work tree of the same build", started)
                return True
    return False
