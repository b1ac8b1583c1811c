"""The well-known libraries that a project has in its own tree, and has compiled."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from sourcekiln import files
from sourcekiln.outputs.known_libraries import Library, libraries

_OBJECT = re.compile(r"(?:.*-)?(\w+?)(?:\.(?:c|cc|cpp))?\.(?:o|obj)")
"""Automake puts a target's name in front."""


def carried_libraries(source: Path, build: Path) -> Iterator[tuple[str, str, str]]:
    """Each one's name, version and folder."""
    telling = {each.code for each in libraries().values() if each.code}
    stems = {name.partition(".")[0] for name in telling}

    def with_stem(top: Path) -> Iterator[PurePosixPath]:
        return (PurePosixPath(name) for name, _ in files.statuses(top) if any(map(name.__contains__, stems)))

    in_source = list(with_stem(source))
    objects = [(found[1], path) for path in (*with_stem(build), *in_source) if (found := _OBJECT.fullmatch(path.name))]
    for code in (path for path in in_source if path.name in telling):
        namesakes = [path for path in in_source if path.name == code.name]
        compiled = (max(namesakes, key=lambda each: _shared(each, path)) for stem, path in objects if stem == code.stem)
        if code in compiled:
            candidates = (
                (name, _version(each, source / code.parent))
                for name, each in libraries().items()
                if each.code == code.name
            )
            if library := next(((name, version) for name, version in candidates if version), None):
                yield *library, code.parent.as_posix()


def _shared(code: PurePosixPath, compiled: PurePosixPath) -> int:
    return len({*code.parts} & {*compiled.parts}) - len(code.parts)


def _version(library: Library, folder: Path) -> str:
    for name, pattern in library.version.items():
        if (folder / name).is_file() and (
            found := re.search(pattern, files.text_of((folder / name).read_bytes()), re.S)
        ):
            return ".".join(str(int(each)) if each.isdigit() else each for each in found.groups())
    return ""
