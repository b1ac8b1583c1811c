"""which: each copy of our libraries in a program's or an interpreter's reach, and the one that loads."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from sourcekiln import files
from sourcekiln.accelerators import every_kind
from sourcekiln.binaries import elf, pe
from sourcekiln.checks import loader
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.install import interpreter
from sourcekiln.model.manifest import Manifest, read_manifests
from sourcekiln.platforms import platform_of, qemu
from sourcekiln.platforms.windows import dll_search
from sourcekiln.tasks.call import Call, Outcome

_REMEDIES = {
    "LD_LIBRARY_PATH": "take {other} out of LD_LIBRARY_PATH",
    "LD_PRELOAD": "unset LD_PRELOAD",
    "PATH": 'put the install first on PATH: eval "$(kiln env {target})"',
}
_OUR_WHEEL = "sourcekiln's {} wheel"
_COPY_DLLS = "copy the DLLs of {prefix}/bin beside the program, where Windows looks first"
_RELINK = "configure the program afresh with -DCMAKE_PREFIX_PATH={prefix}, which gives it a run path to ours"


class Copy(Struct, frozen=True):
    library: str
    path: str
    loads: bool
    why: str
    """How it is in reach."""
    built_by: str | None
    """The target, for a copy that sourcekiln installed."""
    backend: str


class Copies(Outcome, frozen=True):
    subject: str
    copies: list[Copy]
    fault: str
    """Empty where only wanted copies load."""
    remedy: str

    def lines(self) -> list[str]:
        lines = [
            f"{'loads ' if copy.loads else 'unused'}  {copy.path}\n"
            f"        {copy.library}, {copy.backend}; {copy.built_by or 'not built by sourcekiln'}; {copy.why}"
            for copy in self.copies
        ]
        return lines or [f"{self.subject}: no copy of any recipe's library is in use"]

    def failure(self) -> KilnError | None:
        return KilnError(self.fault, self.remedy) if self.fault else None


def _backend(binaries: Iterable[Path]) -> str:
    paths, kinds = list(binaries), every_kind()
    held = [code for each in kinds if (code := each.code_in(paths))]
    return ", ".join(held or [each.no_code for each in kinds if each.no_code])


def _installs(call: Call) -> dict[Path, list[Manifest]]:
    session = call.session
    prefixes = [session.prefix_for(call.target)] if call.named else [*session.known_prefixes()]
    prefixes += [Path(session.options["prefix"])] if "prefix" in session.options else []
    return {prefix.resolve(): manifests for prefix in prefixes if (manifests := read_manifests(prefix))}


def _patterns(recipe: str, manifests: Iterable[Manifest]) -> set[str]:
    """The names of a recipe's libraries, whatever their version."""
    own = [name for each in manifests if each.recipe == recipe for name, r in each.files.items() if not r.bundled]
    stems = {found[1] for name in own if (found := re.fullmatch(r"lib/([^/]+)\.so[.\d]*", name))}
    stem = recipe if recipe.startswith("lib") else f"lib{recipe}"
    return {f"{each}.so*" for each in (stem, f"{stem}_*", *stems)}


def _built_by(folder: Path, recipe: str) -> str | None:
    return next((each.target for each in read_manifests(folder.parent) if each.recipe == recipe), None)


def _library_copies(call: Call, program: Path, installs: dict[Path, list[Manifest]]) -> Iterator[Copy]:
    is_emulated = elf.is_for_arm(program) and call.session.machine.platform != qemu.PLATFORM
    trace = loader.trace(program, os.environ, qemu.installed(call.session.store) if is_emulated else None)
    platform = qemu.PLATFORM if is_emulated else call.session.machine.platform
    installs = {prefix: manifests for prefix, manifests in installs.items() if manifests[0].platform == platform}
    listed = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    reach = {
        **{prefix / "lib": "not in its search path" for prefix in installs},
        **dict.fromkeys(() if is_emulated else loader.cached_folders(), "ldconfig"),
        **{Path(folder).resolve(): "LD_LIBRARY_PATH" for folder in listed if folder},
        **{folder: why for folder, why in trace.searched.items() if why == "run path"},
    }
    manifests = [manifest for each in installs.values() for manifest in each]
    for recipe in sorted({*call.session.registry.names(), *(manifest.recipe for manifest in manifests)}):
        patterns = _patterns(recipe, manifests)
        needed = [each for each in trace.libraries if any(map(Path(each.name).match, patterns))]
        loaded = {each.path.parent.resolve(): each.reason for each in needed if each.path}
        if missing := [each.name for each in needed if not each.path]:
            yield Copy(recipe, missing[0], True, "not found", None, "nothing")
        for folder, why in ({**loaded, **reach, **loaded} if needed else {}).items():
            if held := [path for pattern in patterns for path in folder.glob(pattern)]:
                yield Copy(recipe, str(folder), folder in loaded, why, _built_by(folder, recipe), _backend(held))


def _dll_copies(call: Call, program: Path, installs: dict[Path, list[Manifest]]) -> Iterator[Copy]:
    """People copy DLLs beside their programs, so ours are known by their content and not by their place."""
    trace = dll_search.trace(program, call.session.typed_in, os.environ)
    reach = {**{prefix / "bin": "not in its search path" for prefix in installs}, **trace.searched}
    built = [
        (each, name.rpartition("/")[2].lower(), record.sha256)
        for each in (manifest for manifests in installs.values() for manifest in manifests)
        for name, record in each.files.items()
        if name.lower().endswith(".dll") and not record.bundled
    ]
    makers = {sha256: each.target for each, _, sha256 in reversed(built)}
    owners = {name: each.recipe for each, name, _ in reversed(built)}  # a dependency's is copied by those above it
    owners |= {name: each.recipe for each, name, _ in built if not each.depends}
    for recipe in sorted({*call.session.registry.names(), *owners.values()}):
        usual = re.compile(rf"(lib)?{re.escape(recipe.removeprefix('lib'))}([-_\d].*)?\.dll")
        needed = [each for each in trace.libraries if usual.fullmatch(each.name) or owners.get(each.name) == recipe]
        if missing := [each.name for each in needed if not each.path]:
            yield Copy(recipe, missing[0], True, "not found", None, "nothing")
        loading = {each.path for each in needed}
        for folder, why in sorted(reach.items(), key=lambda each: each[0] not in trace.searched):
            held = [dll for name, dll in pe.dlls_in(folder).items() if any(name == each.name for each in needed)]
            if held := [dll for dll in held if dll in loading] or held:
                targets = {makers.get(files.sha256_of(dll)) for dll in held}
                built_by = targets.pop() if len(targets) == 1 else None
                yield Copy(recipe, str(folder), held[0] in loading, why, built_by, _backend(held))


def _program_copies(name: str, installs: dict[Path, list[Manifest]]) -> Iterator[Copy]:
    """For one of an install's own programs, given by name alone."""
    ours = {
        prefix / "bin": each.target
        for prefix, manifests in installs.items()
        for each in manifests
        if (f"bin/{name}" in each.files or f"bin/{name}.exe" in each.files) and platform_of(each).runs_here()
    }
    on_path = [Path(folder).resolve() for folder in os.get_exec_path() if shutil.which(name, path=folder)]
    for folder in dict.fromkeys([*on_path, *ours]) if ours else ():
        why = "PATH" if folder in on_path else "not on PATH"
        yield Copy(name, str(folder), [folder] == on_path[:1], why, ours.get(folder), "a program")


def _module_copies(python: Path, module: str) -> Iterator[Copy]:
    for index, place in enumerate(interpreter.find_module(python, module)):
        path = Path(place.path)
        binaries = [file for file in files.walk_files(path) if ".so" in file.name] if path.is_dir() else [path]
        needed = [each.path for file in binaries for each in loader.trace(file, os.environ).libraries if each.path]
        # Two wheels that hold the same package overwrite each other, so ours counts only when it is alone.
        ours = re.search(r"\+(\w+)\.", place.owners[0]) if place.all_ours else None
        why = f"the wheel {' and '.join(place.owners)}" if place.owners else "no wheel"
        built_by = _OUR_WHEEL.format(ours[1]) if ours else None
        yield Copy(
            module, place.path, index == 0, f"{place.reached_by}; {why}", built_by, _backend({*binaries, *needed})
        )


def _find_program(call: Call, name: str) -> Path:
    found = shutil.which(name) if Path(name).name == name else None
    program = Path(found) if found else call.session.typed_in / files.expanded(name)
    if not program.is_file():
        raise UsageError(f"there is no program {name}", "for a Python module, pass --python EXE")
    return program


def which(call: Call) -> Copies:
    subject = call.require_operand("which PROGRAM, or which --python EXE MODULE")
    installs = _installs(call)
    if python := call.session.given.get("python"):
        copies = list(_module_copies(Path(python), subject))
    else:
        program = _find_program(call, subject)
        copies = list(_program_copies(subject, installs))
        if pe.imports(program) is not None:
            copies += _dll_copies(call, program, installs)
        elif sys.platform == "linux" and elf.read_dynamic(program.resolve()):
            copies += _library_copies(call, program, installs)
        elif not copies:
            raise UsageError(
                f"{program} is not a dynamically linked Linux or Windows program", "for a script, pass --python"
            )
    failure = _verdict(call, subject, copies, python)
    return Copies(subject, copies, failure.message if failure else "", failure.remedy if failure else "")


def _is_wanted(call: Call, copy: Copy, *, is_module: bool) -> bool:
    """Any copy of ours will do, unless a target was named."""
    if not (copy.built_by and call.named):
        return bool(copy.built_by)
    recipe, backend = call.target.recipe, call.target.backend
    return (
        copy.built_by == _OUR_WHEEL.format(backend)
        if is_module
        else copy.library != recipe.name or copy.built_by == call.target.plain_name
    )


def _verdict(call: Call, subject: str, copies: list[Copy], python: str | None) -> KilnError | None:
    for copy in (copy for copy in copies if copy.loads and not _is_wanted(call, copy, is_module=bool(python))):
        others = [other for other in copies if other.library == copy.library and other.built_by and not other.loads]
        message = f"{python or subject} loads {copy.library} from {copy.path} ({copy.backend}), through {copy.why}"
        if python:
            by_path = "take that folder out of PYTHONPATH or the current folder; " if others else ""
            return KilnError(
                message, f"{by_path}`kiln install {call.named or 'TARGET'} --python {python}` installs ours"
            )
        if not others:
            return KilnError(message, "no install of it was found here; build one, or name it with --prefix")
        best = max(others, key=lambda other: other.backend != _backend(()))
        remedy = _COPY_DLLS if pe.dlls_in(Path(best.path)) else _REMEDIES.get(copy.why, _RELINK)
        return KilnError(message, remedy.format(other=copy.path, target=best.built_by, prefix=Path(best.path).parent))
    return None
