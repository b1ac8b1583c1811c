"""Giving a wheel all the libraries that it needs, under names that no other library in the process has."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from sourcekiln import files, process
from sourcekiln.binaries import elf, vendors
from sourcekiln.install.bundling import from_origin
from sourcekiln.model.manifest import Manifest
from sourcekiln.model.recipe import Wheel
from sourcekiln.outputs.private_runtime import UNWINDER, make_private, rename_versions
from sourcekiln.outputs.wheel_content import WheelContent

_NEWEST_UNWINDER_EVERYWHERE = 7


def add_libraries(content: WheelContent, stack: Sequence[Manifest], wheel: Wheel, patchelf: Callable[[], Path]) -> None:
    private, mark = content.folder / f"{PurePosixPath(wheel.package).name.partition('.')[0]}.libs", stack[-1].key[:8]
    waiting = list(files.walk_files(content.folder))
    own = {path.name: path.parent for path in waiting}
    lib_last = sorted(content.installed, key=lambda name: name.rpartition("/")[0] == "lib")
    installed = {name.rpartition("/")[2]: name for name in lib_last}
    for name in _opened(content, stack):
        waiting.append(private / name.removeprefix("lib/"))
        content.copy(name, waiting[-1])
    while waiting:
        binary = waiting.pop()
        dynamic = elf.read_dynamic(binary)
        if not dynamic:
            continue
        is_vendors = vendors.is_a_toolkits(binary.name)
        edits = ["--set-soname", binary.name] if binary.parent == private else []
        for name in dynamic.needed:
            keeps_name = vendors.is_a_toolkits(name)
            # NVIDIA's stay untouched: they open each other by name, and the machine's runtime is new enough for them.
            if name in own or name not in installed or (is_vendors and not keeps_name):
                continue
            if _machines_will_do(binary, name):
                continue
            copy = private / (name if keeps_name else name.replace(".so", f"-{mark}.so", 1))
            edits += [] if keeps_name else ["--replace-needed", name, copy.name]
            rename_versions(binary, name)
            if not copy.exists():
                content.copy(installed[name], copy)
                make_private(copy, name)
                waiting.append(copy)
        if not is_vendors:
            if edits:
                process.output([patchelf(), *edits, binary])
            folders = [private, *(own[name] for name in dynamic.needed if name in own)]
            here, *theres = (_in_environment(path.relative_to(content.folder), wheel) for path in (binary, *folders))
            run_path = ":".join(dict.fromkeys(from_origin(there, here) for there in theres))
            process.output([patchelf(), "--force-rpath", "--set-rpath", run_path, binary])


def _opened(content: WheelContent, stack: Sequence[Manifest]) -> list[str]:
    patterns = [f"/lib/{pattern}" for manifest in stack for pattern in manifest.opened_libraries]
    return sorted({name for pattern in patterns for name in content.installed if Path("/", name).match(pattern)})


def _machines_will_do(binary: Path, library: str) -> bool:
    """A process should have one unwinder. Only a binary that needs its newer arithmetic gets a private one."""
    if library != UNWINDER:
        return False
    versions = re.findall(r"GCC_(\d+)", " ".join(elf.needed_versions(binary, library)))
    return all(int(major) <= _NEWEST_UNWINDER_EVERYWHERE for major in versions)


def _in_environment(path: Path, wheel: Wheel) -> Path:
    """Where an installer puts a file of the wheel, with / for the top of a virtual environment."""
    site = f"/lib/python{wheel.python}/site-packages"
    if not path.parts or not path.parts[0].endswith(".data"):
        return site / path
    return Path({"scripts": "/bin", "data": "/"}.get(path.parts[1], site), *path.parts[2:])
