"""Which conda-forge packages a build gets: from a shipped lock if one has them, else from kiln.lock."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sourcekiln.errors import KilnError, UsageError
from sourcekiln.model.lock import Package, Pool, read_lock
from sourcekiln.model.platforms import CROSS, CROSS_BUILDER, DEFAULT_GLIBC, qemu_name
from sourcekiln.model.recipe import Variant
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins

_PACKAGE = Path(__file__).parents[1]
BASE_LOCKS = Path(__file__).with_name("locks")
BUILD_SYSTEM_LOCKS = BASE_LOCKS / "build-systems"
GCC = "13.4"
CROSS_GCC = "14.3"
"""conda-forge has no 13 for Arm, and CUDA 12 accepts no 15."""
HELPER_SPECS = ("bubblewrap", "patchelf")
_BUILD_TOOLS = ("cmake", "ninja", "ccache", "pkg-config", "make")
_SHELL_TOOLS = ("bash", "coreutils", "findutils", "gawk", "grep", "sed")
# Recipes that share a prefix must agree on these.
_SHARED_BY_ALL = re.compile(r"(lib(gcc|gomp|stdcxx|winpthread|zlib)|(gcc|gxx|binutils|ld)_impl|cuda-).*")


class CannotSolve(KilnError):
    pass


def spec_name(spec: str) -> str:
    name = re.match(r"[\w.-]+(?=$|[\s=<>!~\[])", spec)
    if not name:
        raise UsageError(f"cannot read the package {spec!r}", "write a conda-forge name, such as zlib or zlib=1.3")
    return name[0].lower()


def base_specs(platform: str, *, gcc: str = GCC) -> tuple[str, ...]:
    """What every build on that platform has."""
    linux = (f"gcc_impl_{platform}={gcc}", f"gxx_impl_{platform}={gcc}", f"sysroot_{platform}=2.28", *_SHELL_TOOLS)
    compiler = linux if platform.startswith("linux-") else ("clang=19", "clangxx=19", "ld64", "cctools")
    return (*compiler, *_BUILD_TOOLS)


def cross_specs(platform: str) -> tuple[str, ...]:
    """What the builder adds to build for that platform."""
    linux = (f"sysroot_{platform}={DEFAULT_GLIBC}", qemu_name(CROSS[platform]))
    compiler = (f"gcc_impl_{platform}={CROSS_GCC}", f"gxx_impl_{platform}={CROSS_GCC}")
    return (*compiler, *(linux if platform.startswith("linux-") else ()))


def linked_base_specs(platform: str) -> tuple[str, ...]:
    """The run-time libraries that the cross compiler does not bring."""
    return ("libgcc", "libstdcxx") if platform.startswith("linux-") else ("libwinpthread",)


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
    # tomllib reads literal strings several times faster, and our locks have no escapes.
    return msgspec.toml.decode(table.replace('"', "'"), type=Pool)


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
    pool = shipped_pool(platform, basic, [BASE_LOCKS])
    packages = closure(pool, [*basic, "cmake"]) if pool and basic else ()
    return [package for package in packages if _SHARED_BY_ALL.fullmatch(package.name)]


def select_packages(
    store: Store, pins: Pins, platform: str, specs: Sequence[str], locks: Path | None = None
) -> tuple[Package, ...]:
    """`platform` is that of the machine that builds."""
    pool = shipped_pool(platform, specs, [*filter(None, [locks]), BASE_LOCKS, BUILD_SYSTEM_LOCKS])
    if not pool:
        from sourcekiln.toolchain.conda import solve

        name = f"{platform}: {', '.join(spec for spec in specs if spec not in base_specs(platform))}"
        resolve = partial(solve, store, name, platform, specs, shared_pins(specs, platform))
        pool = pins.pinned(Pool, name, resolve, fits=lambda pool: set(specs) <= set(pool.specs))
    return closure(pool, specs)


def select_cross_tools(
    store: Store, pins: Pins, variant: Variant, specs: Sequence[str], locks: Path | None
) -> tuple[Package, ...]:
    """The builder's packages. Their pools are filed under the platform that is built for."""
    platform, tools = variant.platform, (*base_specs(CROSS_BUILDER), *cross_specs(variant.platform))
    name = f"{CROSS_BUILDER} for {platform}: {', '.join(spec for spec in specs if spec not in tools)}"
    chosen = _select_for(store, pins, platform, name, specs, locks, tools, CROSS_BUILDER)
    if variant.glibc in ("", DEFAULT_GLIBC):
        return chosen
    # Solved with the tools, a newer sysroot would let them ask for that glibc too.
    sysroot = sysroot_packages(platform, variant.glibc)
    return tuple(sorted({each.name: each for each in (*chosen, *sysroot)}.values()))


def sysroot_packages(platform: str, glibc: str) -> tuple[Package, ...]:
    specs = [f"sysroot_{platform}={glibc}"]
    pool = shipped_pool(platform, specs, [BASE_LOCKS])
    assert pool
    return tuple(each for each in closure(pool, specs) if each.name.endswith(platform))


def emulator_packages(platform: str, glibc: str) -> tuple[Package, ...]:
    specs = [qemu_name(CROSS[platform])]
    pool = shipped_pool(platform, specs, [BASE_LOCKS])
    assert pool
    return tuple({each.name: each for each in (*closure(pool, specs), *sysroot_packages(platform, glibc))}.values())


def select_linked(
    store: Store, pins: Pins, variant: Variant, specs: Sequence[str], locks: Path | None
) -> tuple[Package, ...]:
    """The packages of the platform that is built for. The shipped ones suit every glibc."""
    platform, base = variant.platform, linked_base_specs(variant.platform)
    glibc = f", glibc {variant.glibc}" if variant.glibc else ""
    name = f"{platform}, linked{glibc}: {', '.join(spec for spec in specs if spec not in base)}"
    try:
        return _select_for(store, pins, platform, name, specs, locks, base, platform, variant.glibc)
    except CannotSolve as error:
        error.remedy = "a package that runs during the build belongs in `build-packages`; one that conda-forge lacks"
        error.remedy += f" for {platform} can be a recipe of yours, in `depends`"
        raise


def _select_for(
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
    """A new solve keeps the shipped choice for the `shared` specs, so that recipes can share a prefix."""
    pool = shipped_pool(platform, specs, [*filter(None, [locks]), BASE_LOCKS])
    if not pool:
        from sourcekiln.toolchain.conda import solve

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
