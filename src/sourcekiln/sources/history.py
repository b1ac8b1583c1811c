"""Telling the user when a build will miss the history that a git source leaves behind."""

import re
from pathlib import Path

from sourcekiln import report

_BUILD_FILES = (
    ".gitattributes",
    "CMakeLists.txt",
    "cmake/**/*.cmake",
    "meson.build",
    "configure",
    "configure.ac",
    "Makefile",
    "*.sh",
    "setup.py",
    "pyproject.toml",
)
_ASKS_GIT = (
    rb"(?i)git\S{0,20}\s+(describe|rev-parse|rev-list)|git_describe|export-subst|vcs_tag|git-version-gen"
    rb"|setuptools.scm|hatch-vcs|versioneer"
)


def note_missing_history(tree: Path, name: str) -> None:
    for file in (file for pattern in _BUILD_FILES for file in sorted(tree.glob(pattern))):
        if file.is_file() and not file.is_symlink() and re.search(_ASKS_GIT, file.read_bytes()):
            report.note(
                f"{file.relative_to(tree).as_posix()} of {name} expects git's history, and a git source has none: "
                "`git describe` finds nothing, and export-subst is not applied.\n"
                "Pass the version as a build option, or take a release archive"
            )
            return
