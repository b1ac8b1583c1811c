"""Noticing that an installed toolchain has been damaged."""

import json
from pathlib import Path

from sourcekiln import files
from sourcekiln.model.toolchain import LINKED


def discard_if_damaged(folder: Path) -> list[str]:
    """Returns the damaged files. The next use installs the toolchain again from its verified packages."""
    damaged = []
    for record in (*folder.glob("conda-meta/*.json"), *folder.glob(f"{LINKED}/conda-meta/*.json")):
        paths = json.loads(record.read_bytes())["paths_data"]["paths"]
        top = record.parents[1]
        if broken := [entry["_path"] for entry in paths if not _is_intact(top / entry["_path"], entry)]:
            damaged += broken
            # The files are hard links into the unpacked package, which is therefore damaged too.
            for unpacked in (folder.parent / "unpacked").glob(f"{record.stem}*"):
                files.remove_tree(unpacked)
    if damaged:
        files.remove_tree(folder)
    return damaged


def _is_intact(path: Path, entry: dict[str, str]) -> bool:
    expected = entry.get("sha256_in_prefix") or entry.get("sha256")
    if entry.get("path_type") != "hardlink" or not expected or path.is_symlink():
        return True
    return path.is_file() and files.sha256_of(path) == expected
