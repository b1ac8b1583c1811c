"""Taking the debug information out of bundled libraries. In the C++ runtime it is nine tenths of the file."""

import re
from collections.abc import Iterator
from pathlib import Path

from sourcekiln import files, process
from sourcekiln.binaries import elf
from sourcekiln.install.bundling import Bundler
from sourcekiln.model.toolchain import LINKED
from sourcekiln.model.workspace import Workspace
from sourcekiln.toolchain import conda

_FORBIDS_CHANGES = re.compile(r"LicenseRef|proprietary|EULA|^$", re.IGNORECASE)
"""Such as NVIDIA's, Intel's and Microsoft's. An open licence has a name of SPDX's own."""


def _changeable(toolchain: Path) -> Iterator[str]:
    for folder in (toolchain, toolchain / LINKED):
        for package in conda.installed_packages(folder):
            if not _FORBIDS_CHANGES.search(package.license or ""):
                yield from (f"{folder}/{name}" for name in package.files if ".so" in name or name.endswith(".dll"))


def strip_bundled(space: Workspace, bundler: Bundler) -> dict[Path, str]:
    """Returns the hash that each changed file had before."""
    if not (space.toolchain and bundler.sources):
        return {}
    toolchain, triple = space.toolchain.resolve(), space.layout.triple
    changeable, before = set(_changeable(toolchain)), {}
    for path, source in bundler.sources.items():
        is_mingws = source.suffix == ".dll" and source.is_relative_to(toolchain / triple)
        if str(source) in changeable and (is_mingws or elf.has_debug_information(path)):
            stripped = path.with_name(f"{path.name}.stripped")
            strip = toolchain / f"bin/{triple}-strip"
            process.output([strip, "--strip-debug", "-o", stripped, path], env=space.environment)
            # strip is known to move the segments of a file that patchelf has grown, which then does not load.
            if is_mingws or elf.segments(stripped) == elf.segments(path):
                before[path] = files.sha256_of(path)
                stripped.chmod(path.stat().st_mode)
                stripped.replace(path)
            stripped.unlink(missing_ok=True)
    return before
