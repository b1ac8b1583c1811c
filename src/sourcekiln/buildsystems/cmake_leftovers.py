"""What an earlier `cmake .` made among the sources. CMake and the compiler would find it before this build's own."""

import re
import shutil
from pathlib import Path

from sourcekiln import files
from sourcekiln.sources import file_times


def _was_built_in(source: Path) -> bool:
    return (source / "CMakeCache.txt").is_file()


def remove_built(source: Path) -> None:
    """Before configure. That build's own rules say what it made."""
    if not _was_built_in(source):
        return
    made: list[Path] = []
    for rules in source.glob("build.ninja"):
        lines = re.findall(r"(?m)^build ([^|:]+).*: CUSTOM_COMMAND", rules.read_text(errors="replace"))
        made += [source / name.replace("$ ", " ") for line in lines for name in re.findall(r"(?:\$ |\S)+", line)]
    for rules in source.rglob("CMakeFiles/*.dir/cmake_clean.cmake"):
        made += [rules.parents[2] / name for name in re.findall(r'(?m)^  "(.+)"$', rules.read_text(errors="replace"))]
    for path in made:
        if path.is_file() and path.resolve().is_relative_to(source.resolve()):
            path.unlink()


def renew_configured(source: Path, build: Path) -> None:
    """After configure. In the user's folder, CMake would have written each of these files again."""
    for name in files.names_in(build) if _was_built_in(source) else ():
        old = source / name
        if old.is_file() and not (old.is_symlink() or (build / name).is_symlink() or "CMakeFiles/" in name):
            shutil.copyfile(build / name, old)
            file_times.set_generation([old], file_times.USUAL)
