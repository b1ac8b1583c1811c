"""The toolchain's packages that a consumer of the install needs in order to compile and link."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sourcekiln import files
from sourcekiln.install.bundling import Bundler
from sourcekiln.model.lock import spec_name
from sourcekiln.model.recipe import DEPENDENCIES
from sourcekiln.model.workspace import Workspace
from sourcekiln.toolchain import conda


def _descriptions(prefix: Path) -> dict[str, Path]:
    """pkg-config's files, by the name that they are asked for under."""
    return {file.stem: file for folder in ("lib", "share") for file in sorted(prefix.glob(f"{folder}/pkgconfig/*.pc"))}


def _fields(description: Path, field: str) -> str:
    return " ".join(re.findall(rf"(?m)^{field}:(.*)", description.read_text(errors="replace")))


def _required(description: Path) -> Iterator[tuple[str, bool]]:
    """Each name, and whether it is public. pkg-config fails without the private ones too."""
    for field, is_public in (("Requires", True), (r"Requires\.private", False)):
        names = re.findall(r"[^\s,]+", re.sub(r"[<>=!]+\s*[^\s,]+", "", _fields(description, field)))
        yield from ((name, is_public) for name in names)


def _environment(libraries: Path) -> Path:
    """Packages for Windows keep their `include` and `lib` one folder down."""
    return libraries.parent if libraries.name == "Library" else libraries


def _within(names: Iterable[str]) -> list[str]:
    return [name.removeprefix("Library/") for name in names]


def _add_headers(bundler: Bundler, toolchain: Path, names: Iterable[str]) -> None:
    for name in names:
        if header := re.fullmatch(r"(?:targets/[^/]+/)?(include/.*)", name):
            bundler.add_file(toolchain / name, header[1])


def _add_public(bundler: Bundler, toolchain: Path, description: Path) -> None:
    name = description.relative_to(toolchain).as_posix()
    for package in conda.installed_packages(_environment(toolchain)):
        if name in (names := _within(package.files)):
            _add_headers(bundler, toolchain, names)
    _add_linked(bundler, toolchain, description)


def _add_linked(bundler: Bundler, toolchain: Path, description: Path) -> None:
    for name in re.findall(r"(?<!\S)-l(\S+)", _fields(description, "Libs")):
        is_built = any(bundler.is_built(f"lib{name}{ending}") for ending in (".so", ".a", ".dll.a"))
        for file in () if is_built else (f"lib{name}.so", f"lib{name}.dll.a", f"{name}.lib"):
            if (library := toolchain / "lib" / file).exists():
                bundler.add_for_linking(library)


def add_public_packages(space: Workspace, bundler: Bundler, named: Iterable[str]) -> None:
    """Those that the recipe names, and those that the install's pkg-config files ask for."""
    if not space.toolchain:
        return
    toolchain = space.real(space.layout.libraries)
    for package in named:
        _add_headers(bundler, toolchain, _within(conda.files_of(_environment(toolchain), spec_name(package))))
    own = _descriptions(bundler.prefix)
    for description in own.values():
        _add_linked(bundler, toolchain, description)
    present = own.keys() | _descriptions(space.real(DEPENDENCIES)).keys()
    offered = {name: file for name, file in _descriptions(toolchain).items() if name not in present}
    waiting, seen = [each for description in own.values() for each in _required(description)], set()
    while waiting:
        name, is_public = wanted = waiting.pop()
        if name in offered and wanted not in seen:
            seen.add(wanted)
            waiting += [(below, public and is_public) for below, public in _required(offered[name])]
            # A copy of its own, which is relocated like the project's.
            files.write_atomically(bundler.prefix / f"lib/pkgconfig/{name}.pc", offered[name].read_bytes())
            if is_public:
                _add_public(bundler, toolchain, offered[name])
