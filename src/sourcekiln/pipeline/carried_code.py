"""The well-known libraries that a project has in its own tree, and in its installed binaries."""

import mmap
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from sourcekiln import files
from sourcekiln.binaries.searching import binary_has
from sourcekiln.outputs.known_libraries import Library, libraries


def carried_libraries(source: Path, installed: Sequence[Path]) -> Iterator[tuple[str, str, str]]:
    """Each one's name, version and folder. Objects would not do: a build may keep old ones, or make none."""
    telling = {each.code for each in libraries().values() if each.code}
    for folder, _, code in sorted(
        name.rpartition("/") for name in files.names_in(source) if name.endswith((*telling,))
    ):
        versions = ((name, _version(each, source / folder)) for name, each in libraries().items() if each.code == code)
        name, version = next((each for each in versions if each[1]), ("", ""))
        if name and any(binary_has(path, partial(_holds, libraries()[name])) for path in installed):
            yield name, version, folder or "."


def _holds(library: Library, content: mmap.mmap) -> bool:
    is_anothers = library.unless and content.find(library.unless.encode()) >= 0
    return not is_anothers and any(content.find(sign.encode()) >= 0 for sign in library.signs)


def _version(library: Library, folder: Path) -> str:
    for name, pattern in library.version.items():
        if (folder / name).is_file() and (
            found := re.search(pattern, files.text_of((folder / name).read_bytes()), re.S)
        ):
            return ".".join(str(int(each)) if each.isdigit() else each for each in found.groups())
    return ""
