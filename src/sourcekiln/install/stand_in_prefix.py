"""Making the prefix that a project is told of lead somewhere, so that what it writes there without DESTDIR is kept."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sourcekiln import files
from sourcekiln.model.placeholder import stand_in_name
from sourcekiln.model.recipe import DEPENDENCIES, PREFIX, ROOT
from sourcekiln.model.workspace import Workspace

EARLY = "installed-early"
"""What was written into the prefix during configure and the build."""


def _link(link: Path, folder: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(os.path.relpath(folder.resolve(), link.parent.resolve()))


def _point_at(space: Workspace, folder: Path) -> None:
    if os.name != "nt":
        folder.mkdir(parents=True, exist_ok=True)
        for name in (stand_in_name(space.seen(ROOT)), PREFIX.name):
            _link(space.root / name, folder)


def before_install(space: Workspace) -> None:
    _point_at(space, space.root / EARLY)


def _prune(folder: str, staying: set[str]) -> bool:
    """Returns whether anything is left in it."""
    with os.scandir(folder) as listing:
        leaving = [each for each in listing if each.path not in staying]
    for entry in leaving:
        if not entry.is_dir(follow_symlinks=False):
            Path(entry.path).unlink()
        elif not _prune(entry.path, staying):
            Path(entry.path).rmdir()
    with os.scandir(folder) as listing:
        return any(listing)


@contextmanager
def installing(space: Workspace, staying: Collection[str] = ()) -> Iterator[None]:
    """Inside the block, the prefix leads to the new staged install, with DESTDIR and without.

    Of the last one, it has only the files that are `staying`.
    """
    stage, staged = space.work / "stage", space.real(PREFIX)
    if staying:
        _prune(str(stage), {f"{staged}/{name}" for name in staying})
    else:
        files.fresh_folder(stage)
    if os.name == "nt":
        yield
        return
    before_install(space)
    shutil.copytree(space.root / EARLY, staged, symlinks=True, dirs_exist_ok=True)
    _point_at(space, staged)
    # A dependency ends up in the same prefix, so a plugin may be installed into one of its folders.
    links = [stage / each.lstrip("/") for each in {space.stand_in, space.install_prefix, space.seen(DEPENDENCIES)}]
    for link in links:
        _link(link, staged)
    try:
        yield
    finally:
        before_install(space)
        for link in links:
            link.unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs(link.parent)
