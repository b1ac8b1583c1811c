"""Giving a wheel all the libraries that it needs, once each, under names that no other library in the process has."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from sourcekiln import files, process
from sourcekiln.binaries import elf, vendors
from sourcekiln.binaries.forwarder import forwarder
from sourcekiln.install.bundling import from_origin
from sourcekiln.model.manifest import Manifest
from sourcekiln.model.recipe import Wheel
from sourcekiln.outputs.private_runtime import CXX_RUNTIME, UNWINDER, make_private, newest_needed, rename_versions
from sourcekiln.outputs.wheel_content import WheelContent

_OPENMP = ("libomp.so", "libgomp.so.1")
"""torch and its extensions must share one. It answers to GCC's name, which code from the machine's g++ asks for."""
_NEWEST_UNWINDER_EVERYWHERE = 7
_NEWEST_RUNTIME_FOR_TORCH = 30
"""A packaged library that needs a later one, as oneDNN does behind its C interface, gets a private runtime."""
_LAUNCHER = """\
#!python
import os, sys
for folder in sys.path:
    program = os.path.join(folder, {path!r})
    if os.path.isfile(program):
        os.execv(program, sys.argv)
sys.exit({path!r} + " is not on Python's path")
"""


def shares_runtime(wheel: Wheel | None) -> bool:
    return bool(wheel and (wheel.torch or wheel.is_torch))


def _private_folder(wheel: Wheel) -> str:
    return f"{PurePosixPath(wheel.package).name.partition('.')[0]}.libs"


def _lent_by(torches: Sequence[Manifest]) -> dict[str, str]:
    """The libraries that keep their names in the wheel of a torch from source, each with its folder."""
    return {
        library: _private_folder(torch.wheel) if record.bundled else "torch/lib"
        for torch in torches
        for name, record in torch.files.items()
        if torch.wheel and (library := name.removeprefix("lib/")) != name and ".so" in library
        if not record.bundled or vendors.is_a_toolkits(library)
    }


def add_libraries(
    content: WheelContent,
    stack: Sequence[Manifest],
    wheel: Wheel,
    lenders: Sequence[Manifest],
    patchelf: Callable[[], Path],
) -> None:
    """`lenders` are the members of the stack whose own wheels will be there."""
    top, mark = content.folder, stack[-1].key[:8]
    private, of_torch = top / _private_folder(wheel), _lent_by(lenders)
    borrowed = {*stack[-1].borrowed_libraries, *of_torch}
    torch = lenders[0] if lenders else stack[-1] if wheel.is_torch else None
    runtimes = [name for name in (f"lib/{each}" for each in _OPENMP) if torch and name in torch.files]
    openmp = f"libomp-{torch.key[:8]}.so" if torch and runtimes else ""
    _move_programs(top, private)
    own = _one_copy_of_each(top)
    waiting = list(files.walk_files(top))
    lib_last = sorted(content.installed, key=lambda name: name.rpartition("/")[0] == "lib")
    installed = {name.rpartition("/")[2]: name for name in lib_last}

    def carry(name: str, copy: Path) -> None:
        if not copy.exists():
            content.copy(name, copy)
            make_private(copy, name.rpartition("/")[2])
            waiting.append(copy)

    for name in _opened(content, [each for each in stack if each not in lenders]):
        carry(name, private / name.removeprefix("lib/"))
    while waiting:
        binary = waiting.pop()
        if not (dynamic := elf.read_dynamic(binary)):
            continue
        is_vendors, here = vendors.is_a_toolkits(binary.name), _in_environment(binary.relative_to(top), wheel)
        soname = _OPENMP[-1] if binary.name == openmp else binary.name
        edits = ["--set-soname", soname] if binary.parent == private else []
        if dynamic.soname and not (binary.is_relative_to(private) or wheel.is_torch):
            edits = ["--set-soname", dynamic.soname.replace(".so", f"-{mark}.so", 1)]
        for name in dynamic.needed:
            if openmp and name in _OPENMP and not is_vendors:
                edits += ["--replace-needed", name, openmp]
                if not lenders:
                    carry(runtimes[0], private / openmp)
                continue
            keeps_name = vendors.is_a_toolkits(name)
            # By its path, since another wheel may have loaded one of that name.
            if name in own and not (keeps_name or wheel.is_torch):
                there = _in_environment(own[name].relative_to(top), wheel)
                edits += ["--replace-needed", name, from_origin(there, here)]
            # A vendor's stay untouched: they open each other by name, and the machine's runtime will do for them.
            if name in own or name not in installed or name in borrowed:
                continue
            if (is_vendors and not keeps_name) or _machines_will_do(binary, name, wheel, private):
                continue
            copy = private / (name if keeps_name else name.replace(".so", f"-{mark}.so", 1))
            edits += [] if keeps_name else ["--replace-needed", name, copy.name]
            rename_versions(binary, name)
            carry(installed[name], copy)
            for plugin in _plugins_of(content, stack, installed[name]):
                carry(plugin, private / plugin.removeprefix("lib/"))
        if is_vendors:
            continue
        if edits:
            process.output([patchelf(), *edits, binary])
        # A vendor's own wheels come first: torch loads those, and a process can have only one.
        lent = [*stack[-1].borrowed_folders, *(each for name in dynamic.needed for each in vendors.wheel_folders(name))]
        lent += [of_torch[name] for name in dynamic.needed if name in of_torch]
        lent += [_private_folder(each.wheel) for each in lenders if each.wheel and {*_OPENMP} & {*dynamic.needed}]
        folders = [*(top / each for each in lent), private, *(own[n].parent for n in dynamic.needed if n in own)]
        theres = (from_origin(_in_environment(path.relative_to(top), wheel), here) for path in folders)
        kept = [each for each in dynamic.run_path if _stays_inside(top, binary, each) and private not in binary.parents]
        process.output([patchelf(), "--force-rpath", "--set-rpath", ":".join(dict.fromkeys([*theres, *kept])), binary])
        _without_executable_stack(binary)


def _stays_inside(top: Path, binary: Path, entry: str) -> bool:
    """A library may open its wheel's plugins by name."""
    folder = Path(os.path.normpath(entry.replace("$ORIGIN", str(binary.parent))))
    return folder.is_relative_to(top) and folder.is_dir()


def _move_programs(top: Path, private: Path) -> None:
    """An installer puts scripts anywhere, so a program could not find its libraries from there."""
    for program in filter(elf.read_dynamic, sorted(top.glob("*.data/scripts/*"))):
        (private / "bin").mkdir(parents=True, exist_ok=True)
        moved = program.rename(private / "bin" / program.name)
        files.write_script(program, _LAUNCHER.format(path=moved.relative_to(top).as_posix()))


def _one_copy_of_each(top: Path) -> dict[str, Path]:
    """The wheel's own libraries, by each name that they may be asked for under.

    A wheel has no links, so its back end has made a copy for each of a library's names, and they would load apart.
    """
    paths = sorted(
        files.walk_files(top),
        key=lambda path: (len(path.name), path.parent.name == "lib" and path.parent.parent == top),
    )
    groups: dict[object, list[Path]] = {}
    for path in paths:
        if ".so" in path.name and (dynamic := elf.read_dynamic(path)):
            identity = (dynamic.soname, elf.hash_of_code(path)) if dynamic.soname else path
            groups.setdefault(identity, []).append(path)
    own: dict[str, Path] = {}
    for first, *copies in groups.values():
        for copy in copies:
            if copy.parent in (first.parent, top / "lib", top / "lib64"):
                with first.open("rb") as stream:  # code may open it under any of its names
                    copy.write_bytes(forwarder(stream.read(64), from_origin(first, copy)))
        own |= {each.name: first for each in (first, *copies)}
    return own


def _opened(content: WheelContent, stack: Sequence[Manifest]) -> list[str]:
    patterns = [f"/lib/{pattern}" for manifest in stack for pattern in manifest.opened_libraries]
    return sorted({name for pattern in patterns for name in content.installed if Path("/", name).match(pattern)})


def _plugins_of(content: WheelContent, stack: Sequence[Manifest], library: str) -> Iterator[str]:
    """What the recipe that built a library has in the folders beside it, or beside it with no SONAME."""
    for manifest in (each for each in stack if library in each.files and not each.files[library].bundled):
        for name, record in manifest.files.items():
            if name.startswith("lib/") and name.endswith(".so") and not (record.bundled or name == library):
                dynamic = elf.read_dynamic(content.prefix / name)
                is_nested = name.count("/") > 1 and not name.startswith("lib/python")
                if is_nested or (name.count("/") == 1 and dynamic and not dynamic.soname):
                    yield name


def _machines_will_do(binary: Path, library: str, wheel: Wheel, private: Path) -> bool:
    """A process should have one unwinder. Only a binary that needs its newer arithmetic gets a private one."""
    if library == CXX_RUNTIME and wheel.is_torch and binary.is_relative_to(private):
        return newest_needed(binary) <= _NEWEST_RUNTIME_FOR_TORCH
    if library != UNWINDER:
        return library == CXX_RUNTIME and shares_runtime(wheel)
    versions = re.findall(r"GCC_(\d+)", " ".join(elf.needed_versions(binary, library)))
    return all(int(major) <= _NEWEST_UNWINDER_EVERYWHERE for major in versions)


def _without_executable_stack(binary: Path) -> None:
    """An assembly file asks for one merely by not saying otherwise, and glibc 2.41 then refuses the module."""
    if (at := elf.stack_flags_at(binary)) is not None:
        with binary.open("r+b") as stream:
            stream.seek(at)
            stream.write(b"\6")


def _in_environment(path: Path, wheel: Wheel) -> Path:
    """Where an installer puts a file of the wheel, with / for the top of a virtual environment."""
    site = f"/lib/python{wheel.python}/site-packages"
    if not path.parts or not path.parts[0].endswith(".data"):
        return site / path
    return Path({"scripts": "/bin", "data": "/"}.get(path.parts[1], site), *path.parts[2:])
