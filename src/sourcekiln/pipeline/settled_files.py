"""After an edit in place, the files of the last staged install that would only be copied and examined again.

They stay where they are, and CMake passes over a file that has its source's time.
"""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from sourcekiln import files
from sourcekiln.buildsystems import build_system_named
from sourcekiln.errors import KilnError
from sourcekiln.model.manifest import FileRecord, manifest_path, read_manifest_file
from sourcekiln.model.workspace import Workspace, staged_prefix
from sourcekiln.plan import Plan
from sourcekiln.work_tree import OUTDATED

_TEXTS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc", ".ipp", ".tcc", ".py", ".pyi", ".json", ".xml", ".txt")


def forget(plan: Plan) -> None:
    (plan.work / OUTDATED).unlink(missing_ok=True)


def note_install(plan: Plan) -> None:
    files.write_atomically(plan.work / OUTDATED, b"[]")


def note_edit(plan: Plan, old_hashes: Iterable[str]) -> None:
    if (record := plan.work / OUTDATED).exists():
        installed = record.stat()
        files.write_atomically(record, json.dumps([*json.loads(record.read_bytes()), *old_hashes]).encode())
        os.utime(record, ns=(installed.st_atime_ns, installed.st_mtime_ns))


def take(plan: Plan, space: Workspace) -> dict[str, FileRecord]:
    """Before the install stage: plain copies of unedited sources that nothing has touched since."""
    record, prefix = plan.work / OUTDATED, staged_prefix(plan.work)
    outdated, installed = (json.loads(record.read_bytes()), record.stat().st_mtime_ns) if record.exists() else ((), 0)
    forget(plan)
    if not (outdated and build_system_named(plan.build.build_system).only_copies(space)):
        return {}
    with suppress(KilnError, FileNotFoundError):
        manifest = read_manifest_file(manifest_path(prefix, plan.recipe.name))
        sources = {content for folder in plan.folders.values() for _, content in folder.listing.values()} - {*outdated}
        return {
            name: each
            for name, status in files.statuses(prefix)
            if name.endswith(_TEXTS) and (each := manifest.files.get(name)) and each.sha256 in sources
            if not (each.slots or each.bundled or each.private_mode or name in manifest.unrelocated)
            if status.st_ctime_ns <= installed and _is_a_sources(status) and status.st_nlink == 1
        }
    return {}


def _is_a_sources(status: os.stat_result) -> bool:
    return status.st_mtime < 2 * files.EPOCH


def only_listed(prefix: Path, settled: Mapping[str, FileRecord], listed: Collection[str]) -> dict[str, FileRecord]:
    """The others are removed, since a recipe's step had put them there."""
    unlisted = settled.keys() - listed
    for name in unlisted:
        (prefix / name).unlink(missing_ok=True)
        with suppress(OSError):
            os.removedirs((prefix / name).parent)
    return {name: record for name, record in settled.items() if name not in unlisted}


def still(prefix: Path, settled: Mapping[str, FileRecord], before: Mapping[str, int]) -> dict[str, FileRecord]:
    """Those that a step has not changed. `before` has their change times."""
    now = change_times(prefix)
    return {name: record for name, record in settled.items() if name in now and now[name] == before.get(name)}


def change_times(prefix: Path) -> dict[str, int]:
    return {name: status.st_ctime_ns for name, status in files.statuses(prefix)} if prefix.is_dir() else {}
