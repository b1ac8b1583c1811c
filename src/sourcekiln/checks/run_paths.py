"""Every needed library resolves, and no run path leads to a stub folder or a build tree."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from sourcekiln.binaries import elf
from sourcekiln.checks import loader
from sourcekiln.errors import first_few
from sourcekiln.model.check import Check
from sourcekiln.model.recipe import ROOT


def _faults(
    binary: Path, dynamic: elf.Dynamic, provided: Collection[str] | None, borrowed: Collection[str]
) -> Iterator[str]:
    for entry in map(PurePosixPath, dynamic.run_path):
        if entry.name == "stubs":
            yield f"has a driver's stub folder in its run path ({entry})"
        elif entry.is_relative_to(ROOT) or (entry.is_absolute() and Path(entry, "CMakeCache.txt").exists()):
            yield f"has a build folder in its run path ({entry})"
    if provided is None:
        missing = [each.name for each in loader.trace(binary, {}).libraries if not each.path]
    else:
        missing = [name for name in dynamic.needed if name not in provided]
    for name in missing:
        if not (elf.is_base_system(name) or name in borrowed):
            yield f"needs {name}, which is not found"


def check_run_paths(
    prefix: Path, binaries: Iterable[Path], provided: Collection[str] | None, borrowed: Collection[str] = ()
) -> Check:
    """`provided` names a self-contained prefix's files. With None, the machine's libraries count too."""
    dynamics = {path: dynamic for path in binaries if path.is_file() and (dynamic := elf.read_dynamic(path))}
    faults = [
        f"{os.path.relpath(path, prefix)} {fault}"
        for path, dynamic in dynamics.items()
        for fault in _faults(path, dynamic, provided, borrowed)
    ]
    if faults:
        return Check("run paths", "failed", first_few(faults, 3))
    if not dynamics:
        return Check("run paths", "not-run", "there are no dynamically linked ELF files")
    return Check(
        "run paths", "passed", f"{len(dynamics)} binaries find all their libraries, in no stub or build folder"
    )
