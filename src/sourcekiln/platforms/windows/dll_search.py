"""Where Windows would find a program's DLLs, worked out from its rules. No code of the program runs."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from sourcekiln.binaries import pe
from sourcekiln.checks.loader import Resolved, Trace
from sourcekiln.errors import first_few
from sourcekiln.model.check import Check

BESIDE = "the program's folder"


def _search_order(program: Path, cwd: Path, environment: Mapping[str, str]) -> dict[Path, str]:
    order = [(program.resolve().parent, BESIDE)]
    if os.name == "nt":
        order += [(Path(environment["SYSTEMROOT"], name), "Windows' folders") for name in ("System32", "")]
    order.append((cwd, "the current folder"))
    variable = "PATH" if os.name == "nt" else "WINEPATH"
    for folder in filter(None, environment.get(variable, "").split(";")):
        order.append((Path(folder if os.name == "nt" else folder.replace("\\", "/").lstrip("Zz:")), variable))
    searched: dict[Path, str] = {}
    for path, why in order:
        searched.setdefault(path.resolve(), why)
    return searched


def trace(program: Path, cwd: Path, environment: Mapping[str, str]) -> Trace:
    """On Linux, Windows' own DLLs are among those that are not found."""
    searched = _search_order(program, cwd, environment)
    reach = {
        name: Resolved(name, dll, why)
        for folder, why in reversed(searched.items())
        for name, dll in pe.dlls_in(folder).items()
    }
    found: dict[str, Resolved] = {}
    waiting = pe.imports(program) or []
    while waiting:
        name = waiting.pop(0)
        if name not in found and not pe.is_always_windows_own(name):
            found[name] = each = reach.get(name, Resolved(name, None, ""))
            waiting += (pe.imports(each.path) or ()) if each.path and each.reason != "Windows' folders" else ()
    return Trace(list(found.values()), searched)


def check_dlls(prefix: Path, binaries: Iterable[Path], shipped: Collection[str]) -> Check:
    """Each DLL of the install that a binary needs lies beside it, where nothing on the PATH can win."""
    needs, ours = {path: names for path in binaries if (names := pe.imports(path))}, {name.lower() for name in shipped}
    faults = [
        f"{os.path.relpath(path, prefix)} needs {name}, which is not beside it"
        for path, names in needs.items()
        for name in sorted(ours.intersection(names) - pe.dlls_in(path.parent).keys())
        if name.endswith(".dll")
    ]
    if faults:
        return Check("dlls", "failed", first_few(faults, 3))
    if not needs:
        return Check("dlls", "not-run", "there are no Windows binaries")
    return Check("dlls", "passed", f"{len(needs)} binaries have their DLLs beside them")
