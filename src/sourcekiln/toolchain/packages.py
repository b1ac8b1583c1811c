"""Which conda-forge packages a build gets: from a shipped lock if one has them, else from kiln.lock."""

import ast
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sourcekiln.binaries import vendors
from sourcekiln.errors import UsageError
from sourcekiln.model.lock import Package, Pool, read_lock, spec_name
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins
from sourcekiln.toolchain.conda import DEFAULT_GLIBC, CannotSolve, solve

_PACKAGE = Path(__file__).parents[1]
BASE_LOCKS = Path(__file__).with_name("locks")
BUILD_SYSTEM_LOCKS = BASE_LOCKS / "build-systems"
GCC = "13.4"
HELPER_SPECS = ("bubblewrap", "patchelf")
_BUILD_TOOLS = ("cmake", "ninja", "ccache", "pkg-config", "make")
_SHELL_TOOLS = ("bash", "coreutils", "findutils", "gawk", "grep", "sed")
_RUN_TIME = re.compile("lib(gcc|gomp|stdcxx|zlib)")
# Recipes that share a prefix must agree on these.
_SHARED_BY_ALL = re.compile(
    rf"(lib(gcc|gomp|stdcxx|winpthread|zlib)|(gcc|gxx|binutils|ld)_impl|{vendors.SHARED_PACKAGES}).*"
)


def base_specs(platform: str, *, gcc: str = GCC) -> tuple[str, ...]:
    """What every build on that platform has."""
    linux = (
        f"gcc_impl_{platform}={gcc}",
        f"gxx_impl_{platform}={gcc}",
        f"sysroot_{platform}={DEFAULT_GLIBC}",
        *_SHELL_TOOLS,
    )
    compiler = linux if platform.startswith("linux-") else ("clang=19", "clangxx=19", "ld64", "cctools")
    return (*compiler, *_BUILD_TOOLS)


def merged_specs(*lists: Iterable[str]) -> tuple[str, ...]:
    """Where two name the same package, the later one wins."""
    return tuple(sorted({spec_name(spec): spec for specs in lists for spec in specs}.values()))


@cache
def _pools_in(lock: Path) -> list[Pool]:
    return [entry for entry in read_lock(lock) if isinstance(entry, Pool)]


@cache
def _own_tables(lock: Path) -> list[str]:
    return lock.read_text(encoding="utf-8").split("\n[[toolchain]]\n")[1:]


@cache
def _own_pool(table: str) -> Pool:
    # Our locks hold only strings and lists of them, which Python reads many times faster than tomllib does.
    fields = re.split(r"(?m)^(\w+) = ", table)[1:]
    return msgspec.convert(dict(zip(fields[::2], map(ast.literal_eval, fields[1::2]), strict=True)), Pool)


def forget_shipped_locks() -> None:
    """For whoever has just written one."""
    _own_tables.cache_clear()


def _candidates(lock: Path, specs: Sequence[str]) -> Iterable[Pool]:
    """Our own locks are long and every command reads them, so only the tables that may serve are parsed."""
    if not (lock.is_relative_to(_PACKAGE) and lock.exists()):
        return _pools_in(lock)
    return (_own_pool(table) for table in _own_tables(lock) if all(spec in table for spec in specs))


def shipped_pool(platform: str, specs: Sequence[str], folders: Sequence[Path]) -> Pool | None:
    pools = (pool for folder in folders for pool in _candidates(folder / f"{platform}.lock", specs))
    return next((pool for pool in pools if set(specs) <= set(pool.specs)), None)


def shared_pins(specs: Sequence[str], platform: str = "linux-64") -> list[Package]:
    """The base lock's choice of compiler and run-time libraries, for a new solve to keep."""
    basic = [spec for spec in specs if _SHARED_BY_ALL.fullmatch(spec_name(spec)) and "=" in spec]
    pool = shipped_pool(platform, basic, [BASE_LOCKS]) if basic else None
    if pool:
        return [package for package in closure(pool, [*basic, "cmake"]) if _SHARED_BY_ALL.fullmatch(package.name)]
    # With another compiler, the libraries that end up in a prefix must still be the same.
    pool = shipped_pool(platform, base_specs(platform), [BASE_LOCKS]) if basic else None
    return [package for package in closure(pool, ["cmake"]) if _RUN_TIME.fullmatch(package.name)] if pool else []


def _recipes_own_pins(platform: str, specs: Sequence[str], locks: Path | None) -> list[Package]:
    """With these, another Python or one more package leaves the compiles as the shipped lock has them."""
    pools = _pools_in(locks / f"{platform}.lock") if locks else []
    nearest = max(pools, key=lambda pool: len({*specs} & {*pool.specs}), default=None)
    same = closure(nearest, [spec for spec in specs if spec in nearest.specs]) if nearest else ()
    changed = {spec_name(spec) for spec in specs if nearest and spec not in nearest.specs}
    return [
        each for each in same if not each.name.startswith("python") and changed.isdisjoint([each.name, *each.needs])
    ]


def select_packages(
    store: Store, pins: Pins, platform: str, specs: Sequence[str], locks: Path | None = None
) -> tuple[Package, ...]:
    """`platform` is that of the machine that builds."""
    pool = shipped_pool(platform, specs, [*filter(None, [locks]), BASE_LOCKS, BUILD_SYSTEM_LOCKS])
    if not pool:
        name = f"{platform}: {', '.join(spec for spec in specs if spec not in base_specs(platform))}"

        def resolve() -> Pool:
            shared = shared_pins(specs, platform)
            if kept := _recipes_own_pins(platform, specs, locks):
                with suppress(CannotSolve):
                    return solve(store, name, platform, specs, [*shared, *kept])
            return solve(store, name, platform, specs, shared)

        pool = pins.pinned(Pool, name, resolve, fits=lambda pool: set(specs) <= set(pool.specs))
    return closure(pool, specs)


def select_for(
    store: Store,
    pins: Pins,
    platform: str,
    name: str,
    specs: Sequence[str],
    locks: Path | None,
    shared: Sequence[str],
    runs_on: str,
    glibc: str = "",
) -> tuple[Package, ...]:
    """For a cross build, whose pools are filed under the `platform` that is built for.

    A new solve keeps the shipped choice for the `shared` specs, so that recipes can share a prefix.
    """
    pool = shipped_pool(platform, specs, [*filter(None, [locks]), BASE_LOCKS])
    if not pool:

        def resolve() -> Pool:
            base = shipped_pool(platform, shared, [BASE_LOCKS])
            kept = [each for each in closure(base, shared) if _SHARED_BY_ALL.fullmatch(each.name)] if base else []
            return replace(solve(store, name, runs_on, specs, kept, glibc), platform=platform)

        pool = pins.pinned(Pool, name, resolve, fits=lambda pool: set(specs) <= set(pool.specs))
    return closure(pool, specs)


def closure(pool: Pool, specs: Sequence[str]) -> tuple[Package, ...]:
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
