"""A folder as a wheel file, with the same bytes whenever it is written; and the reverse."""

import shutil
import stat
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipInfo

from wheel.wheelfile import WheelFile

from sourcekiln import files, user_files
from sourcekiln.outputs.wheel_metadata import file_stem, read_headers
from sourcekiln.store.archive import unpack


class _TimelessWheel(WheelFile):
    def writestr(self, entry: str | ZipInfo, *arguments: Any) -> None:
        """WheelFile would give RECORD the time of day."""
        super().writestr(_entry(entry) if isinstance(entry, str) else entry, *arguments)


def _entry(name: str, *, executable: bool = False) -> ZipInfo:
    entry = ZipInfo(name)  # dated 1980
    entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
    entry.compress_type = ZIP_DEFLATED
    entry._compresslevel = 1  # type: ignore[attr-defined]  # CUDA's libraries are gigabytes
    return entry


def unpack_wheel(wheel: Path, site: Path) -> None:
    """With its folders named as `file_stem` does and no local version. RECORD goes, since binaries will change."""
    unpack(wheel, site)
    (info,) = site.glob("*.dist-info")
    metadata, data = read_headers(info / "METADATA"), info.with_suffix(".data")
    stem = file_stem(metadata["Name"], metadata["Version"].partition("+")[0])
    for record in info.glob("RECORD*"):
        record.unlink()
    info.rename(site / f"{stem}.dist-info")
    for folder in (*data.glob("purelib"), *data.glob("platlib")):
        files.link_tree(folder, site)
        files.remove_tree(folder)
    if data.exists():
        data.rename(site / f"{stem}.data")


def write_wheel(info: Path, tags: Sequence[str], output: Path) -> Path:
    """Of the folder that holds the .dist-info folder `info`."""
    columns = zip(*(tag.split("-") for tag in tags), strict=True)
    name = "-".join([info.stem, *(".".join(sorted(set(column))) for column in columns)]) + ".whl"
    with TemporaryDirectory(dir=info.parents[1]) as unfinished:  # WheelFile needs the final name
        with _TimelessWheel(Path(unfinished, name), "w") as archive:
            for path in sorted(files.walk_files(info.parent), key=lambda path: path.is_relative_to(info)):
                executable = bool(path.stat().st_mode & stat.S_IXUSR)
                entry = _entry(path.relative_to(info.parent).as_posix(), executable=executable)
                archive.writestr(entry, path.read_bytes())
        with user_files.saving(output / name) as scratch:
            shutil.copyfile(Path(unfinished, name), scratch)
    return output / name
