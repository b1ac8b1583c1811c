"""Putting a Debian source package together, as dpkg-source does."""

import gzip
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sourcekiln import files
from sourcekiln.errors import KilnError
from sourcekiln.sources import file_times
from sourcekiln.sources.debian_index import component_of
from sourcekiln.sources.diff import NoDiff
from sourcekiln.sources.patches import apply_patch
from sourcekiln.store.archive import unpack


def complete(root: Path, archives: Mapping[str, Path], scratch: Path) -> None:
    """Add the package's other `archives`, by name, to its unpacked main one. Debian's own come last."""
    for name, archive in archives.items():
        folder = files.fresh_folder(scratch / name)
        if component := component_of(name):
            _remove(root / component)
            unpack(archive, folder, stray_links=True).rename(root / component)
            file_times.settle(root / component, keep_order=True)
            continue
        if name.endswith(".diff.gz"):
            (folder / name).write_bytes(gzip.decompress(archive.read_bytes()))
            apply_patch(folder / name, root, strip=1, as_debian=True)
        else:
            _remove(root / "debian")
            unpack(archive, folder, stray_links=True)
            file_times.settle(folder, keep_order=False)
            files.link_tree(folder, root)
        rules = root / "debian/rules"
        if rules.is_file() and rules.resolve() == root.resolve() / "debian/rules":  # a plain diff has no modes
            rules.chmod(0o755)
        _apply_series(root)


def _remove(path: Path) -> None:
    if path.is_symlink() or path.is_file():
        path.unlink()
    files.remove_tree(path)


def _apply_series(root: Path) -> None:
    def inside(name: str) -> Path:
        path = Path(os.path.realpath(root / "debian/patches" / name))
        if not path.is_relative_to(root.resolve()):
            raise KilnError(f"Debian's patch {name} lies outside the source")
        return path

    series = next((file for file in map(inside, ("debian.series", "series")) if file.is_file()), None)
    for line in series.read_text("utf-8", "surrogateescape").splitlines() if series else ():
        if not (words := re.sub(r"(^|\s)#.*", "", line).split()):
            continue
        if not inside(words[0]).is_file():
            raise KilnError(f"Debian's series names {words[0]}, which the package lacks")
        with suppress(NoDiff):  # quilt keeps a patch that has become empty
            apply_patch(inside(words[0]), root, strip=0 if "-p0" in words else 1, as_debian=True)
