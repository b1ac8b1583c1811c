"""The gdb commands that lead from the paths in debug information to the files.

Every member of a stack was compiled at the same paths, so one rule for the source folder would serve only one.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sourcekiln.commands.user_paths import UserPaths
from sourcekiln.editor.source_files import source_files
from sourcekiln.model.recipe import BUILD, ROOT, SOURCE
from sourcekiln.model.workspace import READ_FOLDERS


class Script(NamedTuple):
    commands: list[str]
    ambiguous: list[str]
    """The files of which several members have one. gdb shows that of the first."""


def script_for(members: Sequence[UserPaths]) -> Script:
    """`members` begins with the target itself."""
    places: dict[str, str] = {}
    ambiguous = set()
    for paths in members:
        for path in (path for folder in (SOURCE, BUILD) for path in source_files(paths.space, folder)):
            if path.is_relative_to(SOURCE) and paths.source_copy:
                continue
            place = paths.of(path).as_posix()
            if places.setdefault(str(path), place) != place and not path.suffix.startswith(".h"):
                ambiguous.add(path.relative_to(ROOT).as_posix().partition("/")[2])
    top = members[0]
    rules = dict(_fewest_rules(places))
    rules |= {str(folder): top.of(folder).as_posix() for folder in READ_FOLDERS}
    # Meson and ccache name a source from the build folder, and gdb does not simplify that.
    rules |= {
        f"{BUILD}/../{old.removeprefix(f'{ROOT}/')}": new
        for old, new in rules.items()
        if not old.startswith(str(BUILD))
    }
    commands = [f"set substitute-path {_quoted(old)} {_quoted(new)}" for old, new in rules.items()]
    return Script([command for command in commands if not re.search("[\r\n]", command)], sorted(ambiguous))


def _fewest_rules(places: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """For each file, the outermost folder whose files all lie together. A rule for BUILD itself would hide the rest."""
    wanted: dict[str, set[str | None]] = defaultdict(set)
    for path, place in places.items():
        for folder in _downwards(path):
            rest = path.removeprefix(folder)
            wanted[folder].add(place.removesuffix(rest) if place.endswith(rest) else None)
    for path, place in places.items():
        folder = next(each for each in _downwards(path) if len(wanted[each]) == 1 and None not in wanted[each])
        yield folder, place.removesuffix(path.removeprefix(folder))


def _downwards(path: str) -> list[str]:
    if posixpath.dirname(path) == str(ROOT):
        return [] if path == str(BUILD) else [path]
    return [*_downwards(posixpath.dirname(path)), path]


def _quoted(path: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", path) + '"'
