"""Keeping a build's real folders out of what it makes, where it does not see them at the fixed paths."""

import os
import re
import shlex
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files, process
from sourcekiln.model.workspace import SCRATCH, Workspace

_RUN_PATH_LENGTH = 1000


def hide_paths(space: Workspace) -> Workspace:
    moved = space.moved_paths()
    if not moved:
        return space
    variables = {"CCACHE_BASEDIR": str(space.root)}
    compiler = space.environment["CC"]
    maps = [f"-ffile-prefix-map={real}={fixed}" for real, fixed in moved.items()]
    if Path(compiler).stem.lower() == "cl":
        variables |= {"CFLAGS": "/Brepro", "CXXFLAGS": "/Brepro", "LDFLAGS": "/Brepro"}
    elif space.toolchain or not process.capture([compiler, *maps, "-E", "-x", "c", "-"]).returncode:  # GCC 8 or newer
        variables |= dict.fromkeys(("CFLAGS", "CXXFLAGS", "FFLAGS"), shlex.join(maps))
        space = _with_launcher(space, maps) if os.name != "nt" else space
    if specs := _specs_with_even_run_path(space):
        variables["LDFLAGS"] = f"{space.environment['LDFLAGS']} -specs={specs}"
    return space.extended(variables)


def _with_launcher(space: Workspace, flags: list[str]) -> Workspace:
    """A user's or a project's own flags take the place of CFLAGS. These come last whatever they do."""
    script = space.real(SCRATCH / "launcher")
    ccache = shlex.quote(space.ccache) if space.ccache else ""
    files.write_script(script, f'#!/bin/sh\nexec {ccache} "$@" {shlex.join(flags)}\n')
    return replace(space, launcher=str(script))


def _specs_with_even_run_path(space: Workspace) -> Path | None:
    """The locked GCC puts its own folder in every run path. That is replaced later, but its length would stay."""
    triple = space.layout.triple or "*"
    specs = next(space.toolchain.glob(f"lib/gcc/{triple}/*/specs"), None) if space.toolchain else None
    rule = specs and re.search(r"^\*link_command:\n(.+\n)+", specs.read_text(), re.MULTILINE)
    if not rule:
        return None
    libraries = f"{space.toolchain}/lib"
    padded = space.real(SCRATCH / "link.specs")
    files.write_script(
        padded, rule[0].replace(f"-rpath {libraries}", f"-rpath {libraries.ljust(_RUN_PATH_LENGTH, '/')}") + "\n"
    )
    return padded
