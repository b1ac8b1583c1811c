"""A cross build's files are for the platform that was asked for, and for no newer glibc."""

import mmap
import re
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from sourcekiln.binaries import elf
from sourcekiln.errors import KilnError, first_few

_BUILDERS_ELF = re.compile(rb"\x7fELF\x02\x01\x01[\x00\x03]\x00{8}[\x01-\x03]\x00\x3e\x00")
_ARCHIVE = b"!<arch>\n"


def _is_the_builders(path: Path) -> bool:
    with path.open("rb") as stream:
        start = stream.read(24)
        if not start.startswith(_ARCHIVE):
            return bool(_BUILDERS_ELF.match(start))
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return bool(re.search(b"`\n" + _BUILDERS_ELF.pattern, content))


def _needs_newer(path: Path, glibc: str) -> str | None:
    dynamic = elf.read_dynamic(path)
    libraries = filter(elf.is_base_system, dynamic.needed if dynamic else ())
    versions = re.findall(r"GLIBC_(2\.\d+)", " ".join(v for name in libraries for v in elf.needed_versions(path, name)))
    newest = max(versions, key=Version, default=glibc)
    return newest if Version(newest) > Version(glibc) else None


def require_platform(target: str, prefix: Path, paths: Iterable[Path], platform: str, glibc: str) -> None:
    paths = [path for path in paths if not path.is_symlink()]
    if wrong := [path.relative_to(prefix).as_posix() for path in paths if _is_the_builders(path)]:
        raise KilnError(
            f"{target} is built for {platform}, but installs code for this machine: {first_few(wrong)}",
            "have the project compile that with $CC, or leave it out of the install",
        )
    if newer := [f"{path.name} ({needed})" for path in paths if glibc and (needed := _needs_newer(path, glibc))]:
        raise KilnError(
            f"{target} is built for glibc {glibc}, but these need a newer one: {first_few(newer)}",
            "raise --glibc, or ask for an older version of that package",
        )
