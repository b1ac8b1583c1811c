"""What the dynamic loader would do for a binary, asked of the loader itself. No code of the binary runs."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sourcekiln import process
from sourcekiln.checks.launching import Qemu
from sourcekiln.errors import KilnError

_REASONS = {
    "RPATH": "run path",
    "RUNPATH": "run path",
    "LD_LIBRARY_PATH": "LD_LIBRARY_PATH",
    "system search path": "system folders",
}


class Resolved(NamedTuple):
    name: str
    path: Path | None
    reason: str
    """The search that found it."""


class Trace(NamedTuple):
    libraries: list[Resolved]
    searched: dict[Path, str]
    """Each folder that it looked in, and why."""
    too_old: Sequence[tuple[Path, str]] = ()
    """Each library that lacks a symbol version, with that version."""


@cache
def _loader() -> str:
    """This process's own, so that a binary cannot name another program to be run."""
    maps = Path("/proc/self/maps")
    found = re.search(r"/\S*/ld[-\w.]*\.so[.\d]*$", maps.read_text(), re.MULTILINE) if maps.exists() else None
    if not found:
        raise KilnError("asking the loader works only on Linux with glibc")
    return found[0]


def trace(
    binary: Path, environment: Mapping[str, str], qemu: Qemu | None = None, *, with_reasons: bool = True
) -> Trace:
    asking = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_DEBUG": "libs" if with_reasons else ""}
    if qemu:
        command = qemu.with_variables([next(qemu.sysroot.glob("lib*/ld-linux*")), binary.resolve()], asking)
        result = process.capture(command, env=environment, timeout=60)
    else:
        result = process.capture([_loader(), binary.resolve()], env={**environment, **asking}, timeout=60)
    reasons: dict[str, str] = {}
    searched: dict[Path, str] = {}
    name = ""
    for line in os.fsdecode(result.stderr).splitlines():
        if wanted := re.search(r"find library=(\S+)", line):
            name = wanted[1]
        elif "search cache=" in line:
            reasons[name] = "ldconfig"
        elif path := re.search(r"search path=(.*?)\t+\((RPATH|RUNPATH|LD_LIBRARY_PATH|system search path)", line):
            reasons[name] = _REASONS[path[2]]
            searched = {Path(folder).resolve(): reasons[name] for folder in path[1].split(":")} | searched
    libraries = []
    for line in os.fsdecode(result.stdout).splitlines():
        if listed := re.fullmatch(r"\s*(\S+) => (?:not found|(.*) \(0x\w+\))", line):
            libraries.append(Resolved(listed[1], Path(listed[2]) if listed[2] else None, reasons.get(listed[1], "")))
        elif direct := re.fullmatch(r"\s*(/.*) \(0x\w+\)", line):
            reason = "LD_PRELOAD" if direct[1] in environment.get("LD_PRELOAD", "") else "its full path"
            libraries.append(Resolved(Path(direct[1]).name, Path(direct[1]), reason))
    said = os.fsdecode(result.stderr + result.stdout)
    lacking = re.findall(r"(?m)^.*?: (/[^:]*): version `(\S+)' not found", said)
    return Trace(libraries, searched, [(Path(library), version) for library, version in lacking])


def cached_folders() -> list[Path]:
    """The folders of the libraries that ldconfig knows."""
    ldconfig = shutil.which("ldconfig", path=f"{os.environ.get('PATH', '')}:/sbin:/usr/sbin")
    listing = process.output([ldconfig, "-p"]) if ldconfig else ""
    return [Path(folder).resolve() for folder in dict.fromkeys(re.findall(r"=> (.*)/[^/]*$", listing, re.MULTILINE))]
