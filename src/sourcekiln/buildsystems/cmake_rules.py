"""What CMake's files tell about going on in a build folder after an edit."""

import re
from collections.abc import Iterable
from pathlib import Path

from sourcekiln import files
from sourcekiln.commands.ninja import Rules
from sourcekiln.model.recipe import BUILD
from sourcekiln.model.workspace import Workspace

_EDGE = r"(?m)^build ((?:[^:$\n]|\$.)*): (\S+)(.*)((?:\n  .*)*)"
_PLAIN = r"\w+?_(COMPILER|LINKER)_|CMAKE_SYMLINK_"
_ASKS_FOR_A_SIZE = rb"""(?i)\bfile\s*\(\s*["\[=]*(SIZE\b|\$\{)|\bCALL\s+"?(file\b|\$\{)"""
_INSTALLS_BY_CODE = rb"""(?i:\binstall)\s*\(\s*("?(CODE|SCRIPT)\b|\$\{)|(PRE|POST)_INSTALL_SCRIPT"""


def _names(text: str) -> list[str]:
    return [re.sub(r"\$(.)", r"\1", name) for name in re.findall(r"(?:\$.|[^\s|])+", text)]


def _projects_scripts(space: Workspace) -> list[Path]:
    rules = files.text_of(space.real(BUILD / "build.ninja").read_bytes())
    read = _names("".join(re.findall(r"(?m)^build build.ninja.*: RERUN_CMAKE(.*)", rules)))
    return [space.on_this_machine(name) for name in read if not re.search(r"/share/cmake-\d", name)]


def _any_has(scripts: Iterable[Path], pattern: bytes) -> bool:
    return any(path.is_file() and re.search(pattern, path.read_bytes()) for path in set(scripts))


def installs_by_code(space: Workspace) -> bool:
    return _any_has(_projects_scripts(space), _INSTALLS_BY_CODE)


def rules_of(space: Workspace, looked_at: Iterable[Path]) -> tuple[Rules, bool] | None:
    """With whether configure may have used a file's size. None where a link or a module does more than Ninja knows."""
    rules, scripts = Rules(set(), set()), [path for path in looked_at if path.suffix in (".cmake", ".txt")]
    for outputs, rule, _, variables in re.findall(_EDGE, files.text_of(space.real(BUILD / "build.ninja").read_bytes())):
        if re.search(r"_SCAN_|_DYNDEP_|^Fortran_", rule) or re.search(
            r"\n  (PRE_LINK|POST_BUILD) = (?!:$)", variables, re.M
        ):
            return None
        if re.match(_PLAIN, rule):
            rules.plain.update(_names(outputs))
            if not (re.search("SYMLINK|STATIC_LIBRARY_LINKER", rule) or "\n  DEP_FILE = " in variables):
                rules.unlisted.update(_names(outputs))
    return rules, _any_has([*scripts, *_projects_scripts(space)], _ASKS_FOR_A_SIZE)
