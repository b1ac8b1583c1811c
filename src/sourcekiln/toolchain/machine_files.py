"""The headers, libraries and other files of this machine that a build could read, where no sandbox hid them.

They are known only after the build, so they are no part of its key. Its manifest lists them, and the build counts as
current, or is taken from a cache, only where they are the same.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sourcekiln import files, process
from sourcekiln.hashes import KnownHashes
from sourcekiln.model.recipe import ROOT
from sourcekiln.model.workspace import Workspace

_NAMED = (
    r"""(?:^|(?<=[\s,="'@]))(-I ?|-isystem ?|-idirafter ?|-iquote ?|-L ?|-include|-T)?(?:"(/[^"]+)"|(/[^\s,;"']+))"""
)
_LIBRARY = r"(?<!\S)-l(\S+)"
_ALWAYS_LINKED = ("c", "m", "stdc++", "gcc")
_NO_FILES = ("/dev", "/proc", "/sys", "/run")
_ABSENT = "absent"


def named_by(space: Workspace, home: Path, commands: Iterable[str], included: Iterable[str]) -> dict[str, str]:
    """`included` are further files, which the source names."""
    headers, libraries = ([], []) if space.toolchain else _searched(space)
    paths, linked = {*headers, *included}, {*_ALWAYS_LINKED}
    named: set[tuple[str, str, str]] = set()
    for command in commands:
        named.update(re.findall(_NAMED, command))
        linked.update(re.findall(_LIBRARY, command))
    for flag, quoted, plain in named:
        if flag.startswith("-L"):
            libraries.append(quoted or plain)
        elif flag or os.path.isfile(quoted or plain):  # noqa: PTH113
            paths.add(quoted or plain)
    for folder in libraries:
        paths.update(path for name in linked for path in _libraries_named(folder, name))
    ours = [*map(Path, _NO_FILES), Path(ROOT), home, space.root, *filter(None, [space.toolchain])]
    found = {Path(os.path.normpath(path)) for path in paths}
    found = {path for path in found if path.parent != path and not any(map(path.is_relative_to, ours))}
    outermost = (path for path in found if path.is_file() or found.isdisjoint(path.parents))
    return {str(path): _digest(home, str(path)) for path in sorted(outermost)}


def _libraries_named(folder: str, name: str) -> Iterator[str]:
    names = [name[1:]] if name.startswith(":") else [f"lib{name}{ending}" for ending in (".so", ".a", ".dylib")]
    return filter(os.path.exists, (f"{folder}/{each}" for each in names))


def _searched(space: Workspace) -> tuple[list[str], list[str]]:
    """Where the machine's compiler looks by itself."""
    compiler, environment = space.programs["c++"], space.environment
    if compiler.stem.lower() == "cl":
        return [each for each in environment.get("INCLUDE", "").split(os.pathsep) if each], []
    said = process.capture([compiler, "-E", "-v", "-x", "c++", "-"], env=environment).stderr
    searched = files.text_of(said).partition("search starts here:")[2].partition("End of search list")[0]
    listed = files.text_of(process.capture([compiler, "-print-search-dirs"], env=environment).stdout)
    libraries = "".join(re.findall(r"(?m)^libraries: =?(.*)", listed)).split(os.pathsep)
    headers = re.findall(r"(?m)^ (\S.*?)(?: \(framework directory\))?$", searched)
    return [*map(os.path.realpath, headers)], [*map(os.path.realpath, filter(None, libraries))]


def _digest(home: Path, path: str) -> str:
    is_folder = os.path.isdir(path)  # noqa: PTH112
    hashes, found = KnownHashes(home, Path(path)), []
    for name in _names_in(path) if is_folder else [""]:
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(f"{path}/{name}" if name else path)).st_mode):  # noqa: PTH116
                found.append((name, hashes.get(name, status)))
    hashes.save()
    return files.digest(sorted(found))[:16] if found else _ABSENT


def _names_in(folder: str) -> Iterator[str]:
    """Less what a build itself changes, in case the folder is a whole project."""
    for parent, below, names in os.walk(folder):
        below[:] = [name for name in below if name != ".git" and not Path(parent, name, "share/kiln").is_dir()]
        yield from (f"{parent}/{name}"[len(folder) + 1 :] for name in names)


def changes(home: Path, recorded: Mapping[str, str]) -> list[str]:
    return [f"{path} of this machine is another" for path, was in recorded.items() if _digest(home, path) != was]
