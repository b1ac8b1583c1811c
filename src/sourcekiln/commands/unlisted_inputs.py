"""What a source has the compiler read in ways that ccache, or the compiler's own list, does not tell."""

import os
import re
import shutil
import stat
from pathlib import Path
from typing import NamedTuple

from sourcekiln import files

_COMPILED = (
    ".s",
    ".sx",
    ".asm",
    ".inc",
    ".c",
    ".cc",
    ".cpp",
    ".cxx",
    ".h",
    ".hh",
    ".hpp",
    ".hxx",
    ".inl",
    ".cu",
    ".cuh",
)
_BY_THE_ASSEMBLER = re.compile(rb"""\.include[ \t]+(?:\\?"([^"\\\n]*)|\\\w)""")
_RUNS_PROGRAMS = re.compile(r"(?i)(makefile(\.am)?|\.mk|CMakeLists\.txt|\.cmake|meson\.build|configure\.ac|setup\.py)$")
_BY_FULL_PATH = re.compile(rb"""(?:#\s*(?:include|embed)|\.include|\.incbin)\s*\\?["<](/[^">\\\n]+)""")
_SIGNS_OF_A_FULL_PATH = (b'"/', b"</")


class Unlisted(NamedTuple):
    assembled: str | None
    """A hash of the files that the assembler includes: empty if there are none, and None if they cannot be told."""
    of_the_machine: list[str]
    embeds_files: bool


def reads_through_the_assembler(content: bytes) -> bool:
    return b".incbin" in content or b".include" in content


def has_an_assemblers_include(content: bytes) -> bool:
    """Narrower: not any mention of those words."""
    return b".incbin" in content or bool(b".include" in content and _BY_THE_ASSEMBLER.search(content))


def unlisted_inputs(folders: list[Path]) -> Unlisted:
    paths: dict[str, list[str]] = {}
    included: set[bytes] = set()
    absolute: set[bytes] = set()
    embeds_files = False
    for path, status in (
        (f"{each}/{name}", status) for each in folders for name, status in sorted(files.statuses(each))
    ):
        if stat.S_ISREG(status.st_mode) or Path(path).is_file():
            paths.setdefault(path.rpartition("/")[2], []).append(path)
            content = _content(path) if path.lower().endswith(_COMPILED) else b""
            included.update(_BY_THE_ASSEMBLER.findall(content) if b".include" in content else ())
            embeds_files |= b".incbin" in content
            absolute.update(_BY_FULL_PATH.findall(content) if any(s in content for s in _SIGNS_OF_A_FULL_PATH) else ())
    return Unlisted(_hash_of(included, paths), sorted(map(files.text_of, absolute)), embeds_files)


def _content(path: str) -> bytes:
    with open(path, "rb", buffering=0) as stream:  # noqa: PTH123  (pathlib would double the time for a large tree)
        return stream.read()


def programs_named(source: Path, path: str) -> list[str]:
    """The programs on a search path whose names stand in a source's build files."""
    names = (name for name in files.names_in(source) if _RUNS_PROGRAMS.search(name) and (source / name).is_file())
    words = {word for name in names for word in re.findall(r"[\w+.-]+", (source / name).read_text(errors="replace"))}
    offered = {each.name for folder in path.split(os.pathsep) if os.path.isdir(folder) for each in os.scandir(folder)}  # noqa: PTH112
    return [found for word in sorted(words & offered) if (found := shutil.which(word, path=path))]


def _hash_of(included: set[bytes], paths: dict[str, list[str]]) -> str | None:
    hashes: dict[str, list[str]] = {}
    while included:
        name = files.text_of(included.pop()).rpartition("/")[2]
        if name not in paths:
            return None
        if name not in hashes:
            hashes[name] = [files.sha256_of(Path(path)) for path in paths[name]]
            included.update(each for path in paths[name] for each in _BY_THE_ASSEMBLER.findall(Path(path).read_bytes()))
    return files.digest(hashes) if hashes else ""
