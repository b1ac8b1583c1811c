"""Which conda-forge packages a build gets: from a shipped lock if one has them, else from kiln.lock."""

import platform
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path

from sourcekiln.errors import UsageError
from sourcekiln.model.lock import Package, Pool, read_lock
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins

BASE_LOCKS = Path(__file__).with_name("locks")
HELPER_SPECS = ("bubblewrap", "patchelf")
_BUILD_TOOLS = ("cmake", "ninja", "ccache", "pkg-config", "make")
_SHELL_TOOLS = ("bash", "coreutils", "findutils", "gawk", "grep", "sed")
# Recipes that share a prefix must agree on these.
_SHARED_BY_ALL = re.compile(r"(lib(gcc|gomp|stdcxx|zlib)|(gcc|gxx|binutils|ld)_impl|cuda-).*")


def this_platform() -> str:
    """conda's name for it."""
    system = {"darwin": "osx", "win32": "win"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower()
    return f"{system}-{'64' if machine in ('x86_64', 'amd64') else machine}"


def spec_name(spec: str) -> str:
    name = re.match(r"[\w.-]+(?=$|[\s=<>!~\[])", spec)
    if not name:
        raise UsageError(f"cannot read the package {spec!r}", "write a conda-forge name, such as zlib or zlib=1.3")
    return name[0].lower()


def has_locked_toolchain(platform: str) -> bool:
    """MSVC cannot be redistributed."""
    return platform.startswith(("linux-", "osx-"))


def toolchain_specs(packages: Iterable[str], toolkit: str | None) -> tuple[str, ...]:
    here = this_platform()
    if not has_locked_toolchain(here):
        raise UsageError(f"there is no locked toolchain for {here}", "pass --toolchain system")
    gcc = "12.4" if toolkit == "12.4" else "13.4"  # conda-forge's nvcc 12.4 does not go with GCC 13
    linux = (f"gcc_impl_{here}={gcc}", f"gxx_impl_{here}={gcc}", f"sysroot_{here}=2.28", *_SHELL_TOOLS)
    compiler = linux if here.startswith("linux-") else ("clang=19", "clangxx=19", "ld64", "cctools")
    cuda = (f"cuda-version={toolkit}", "cuda-nvcc", "cuda-cudart-dev") if toolkit else ()
    specs = {spec_name(spec): spec for spec in (*compiler, *_BUILD_TOOLS, *cuda, *packages)}
    return tuple(sorted(specs.values()))


@cache
def _pools_in(folder: Path) -> list[Pool]:
    return [entry for entry in read_lock(folder / f"{this_platform()}.lock") if isinstance(entry, Pool)]


def shipped_pool(specs: Sequence[str], folders: Sequence[Path]) -> Pool | None:
    pools = (pool for folder in folders for pool in _pools_in(folder))
    return next((pool for pool in pools if set(specs) <= set(pool.specs)), None)


def shared_pins(specs: Sequence[str]) -> list[Package]:
    """The base lock's choice of compiler and run-time libraries, for a new solve to keep."""
    basic = [spec for spec in specs if _SHARED_BY_ALL.fullmatch(spec_name(spec)) and "=" in spec]
    pool = shipped_pool(basic, [BASE_LOCKS])
    packages = _closure(pool, [*basic, "cmake"]) if pool and basic else ()
    return [package for package in packages if _SHARED_BY_ALL.fullmatch(package.name)]


def select_packages(store: Store, pins: Pins, specs: Sequence[str], locks: Path | None = None) -> tuple[Package, ...]:
    pool = shipped_pool(specs, [locks, BASE_LOCKS] if locks else [BASE_LOCKS])
    if not pool:
        from sourcekiln.toolchain.conda import solve

        base = toolchain_specs((), None)
        name = f"{this_platform()}: {', '.join(spec for spec in specs if spec not in base)}"
        resolve = partial(solve, store, name, this_platform(), specs, shared_pins(specs))
        pool = pins.pinned(Pool, name, resolve, fits=lambda pool: set(specs) <= set(pool.specs))
    return _closure(pool, specs)


def _closure(pool: Pool, specs: Sequence[str]) -> tuple[Package, ...]:
    available = {package.name: package for package in map(Package.parse, pool.packages)}
    chosen: dict[str, Package] = {}
    waiting = [spec_name(spec) for spec in specs]
    while waiting:
        name = waiting.pop()
        if name not in available:
            raise UsageError(f"the lock's toolchain {pool.name!r} lacks {name}", "run `kiln lock --update`")
        if name not in chosen:
            chosen[name] = available[name]
            waiting += available[name].needs
    return tuple(sorted(chosen.values()))
