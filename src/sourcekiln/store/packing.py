"""Writing archives."""

import gzip
import shutil
import stat
import sys
import time
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from sourcekiln import files

if sys.version_info >= (3, 14):
    import tarfile

    from compression.zstd import ZstdFile
else:
    from backports.zstd import ZstdFile, tarfile


def pack(folder: Path, archive: Path) -> None:
    """The same tree always gives the same tar file."""
    pack_files(folder, [path.relative_to(folder).as_posix() for path in files.walk_files(folder)], archive, "tree")


def pack_files(
    folder: Path,
    names: Iterable[str],
    archive: Path,
    top: str,
    compression: Literal["gzip", "zstd", None] = None,
    modes: Mapping[str, int] | None = None,
) -> None:
    """The same files always give the same bytes. `modes` has those that are not 644 or 755."""
    with ExitStack() as opened:
        stream: Any = opened.enter_context(archive.open("wb"))
        if compression == "gzip":
            stream = opened.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
        elif compression == "zstd":
            stream = opened.enter_context(ZstdFile(stream, "wb"))
        tar = opened.enter_context(tarfile.open(fileobj=stream, mode="w", encoding="utf-8"))
        for name in names:
            path, entry = folder / name, tarfile.TarInfo(f"{top}/{name}")
            status = path.lstat()
            entry.mode, entry.mtime = 0o755 if status.st_mode & stat.S_IXUSR else 0o644, files.EPOCH
            entry.mode = (modes or {}).get(name, entry.mode)
            if stat.S_ISDIR(status.st_mode):
                entry.type = tarfile.DIRTYPE
                tar.addfile(entry)
            elif path.is_symlink():
                entry.type, entry.linkname = tarfile.SYMTYPE, path.readlink().as_posix()
                tar.addfile(entry)
            else:
                entry.size = status.st_size
                with path.open("rb") as content:
                    tar.addfile(entry, content)


def zip_files(folder: Path, names: Iterable[str], archive: Path, top: str, modes: Mapping[str, int]) -> None:
    """As `pack_files`, for a tree without links."""
    with zipfile.ZipFile(archive, "w") as packed:
        for name in names:
            path = folder / name
            entry = zipfile.ZipInfo(f"{top}/{name}{'/' * path.is_dir()}", time.gmtime(files.EPOCH)[:6])
            status, entry.create_system = path.stat(), 3  # Unix, on every machine, so that the modes count
            mode = modes.get(name, 0o755 if status.st_mode & stat.S_IXUSR else 0o644)
            entry.external_attr = (stat.S_IFMT(status.st_mode) | mode) << 16
            if path.is_dir():
                packed.writestr(entry, b"")
            else:
                entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, status.st_size
                with path.open("rb") as content, packed.open(entry, "w") as stream:
                    shutil.copyfileobj(content, stream)
