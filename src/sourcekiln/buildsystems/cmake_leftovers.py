"""What an earlier `cmake .` made among the sources. A compiler would find it before this build's own."""

import shutil
from pathlib import Path

from sourcekiln import files
from sourcekiln.build import ninja
from sourcekiln.sources import file_times


def renew(source: Path, build: Path) -> None:
    """After configure. In the user's folder, CMake would have written each of these files again."""
    if not (source / "CMakeCache.txt").is_file():
        return
    for name, _ in files.statuses(build):
        old = source / name
        if old.is_file() and not (old.is_symlink() or (build / name).is_symlink() or "CMakeFiles/" in name):
            shutil.copyfile(build / name, old)
            file_times.set_generation([old], file_times.USUAL)
    for output in (word for line in ninja.planned_files(build) for word in line.partition(" |")[0].split()):
        old = source / output
        if not (Path(output).is_absolute() or (build / output).exists()) and old.is_file() and old.suffix:
            old.unlink()
