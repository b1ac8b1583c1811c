"""Solve shipped toolchain locks again: python scripts/refresh_locks.py [--keep] [base] [build-systems] [RECIPE ...]

A lock has one pool for each CUDA toolkit. A pool holds every package that any variant of its recipe
asks for, so that all variants, and all recipes, share one compiler and one C++ runtime. A backend
whose packages no such pool holds gets its own. With no names, every lock is solved.
Each platform that a cross build is for has a lock too, with the builder's tools and the linked packages.
With --keep, every locked package stays as it is, and only new ones are added. Compiler caches then stay valid.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import Architectures, Build, Cuda, Recipe, UsageError, Variant
from sourcekiln.accelerators import device_for
from sourcekiln.accelerators.cuda import arm, toolkit_specs
from sourcekiln.accelerators.cuda.toolkits import shipped_toolkits
from sourcekiln.buildsystems import NAMES, build_system_named
from sourcekiln.errors import KilnError, unknown_name
from sourcekiln.model.lock import Package, Pool, read_lock, write_lock
from sourcekiln.model.recipe import CUDA_BACKENDS, Backend
from sourcekiln.planning.session import Session
from sourcekiln.platforms import CROSS, platform_for
from sourcekiln.platforms.cross import Cross
from sourcekiln.platforms.qemu import GLIBCS
from sourcekiln.store.blobs import Store
from sourcekiln.toolchain import conda, packages

PLATFORM = "linux-64"
FULLEST_VALUES: dict[str, str | bool] = {"modules": "all", "hpc": False}
FULLEST_VALUES |= dict.fromkeys(("lapack", "opengl", "qt"), False)  # few want them, so they are locked on first use
PYTHON = "3.11"


Pools = Mapping[str, tuple[str, ...]]


def specs_for(wanted: Iterable[str], toolkit: str | None = None) -> tuple[str, ...]:
    return packages.merged_specs(toolkit_specs(PLATFORM, toolkit) if toolkit else packages.base_specs(PLATFORM), wanted)


def of_device(backend: Backend) -> list[str]:
    """What a backend that has no toolkits adds to every recipe."""
    device = device_for(backend)
    return [*device.packages(PLATFORM), *device.complete(Variant("", backend, {}), Build(source=())).packages]


def fullest_packages(recipe: Recipe, backend: Backend, cuda: Cuda | None) -> Sequence[str]:
    """With every option on that this backend accepts."""
    options = {name: option.default for name, option in recipe.options.items()}
    build = recipe.build(Variant(recipe.version, backend, options, cuda=cuda, python=PYTHON))
    for name, default in options.items():
        fuller = options | {name: FULLEST_VALUES.get(name, True if isinstance(default, bool) else default)}
        with suppress(UsageError):
            build, options = recipe.build(Variant(recipe.version, backend, fuller, cuda=cuda, python=PYTHON)), fuller
    return build.packages


def wanted_pools(recipe: Recipe) -> Pools:
    def needs(backends: list[Backend], cuda: Cuda | None) -> tuple[str, ...]:
        wanted = [package for backend in backends for package in fullest_packages(recipe, backend, cuda)]
        wanted += [] if cuda else of_device(backends[0])
        return specs_for(wanted, cuda.toolkit if cuda else None)

    pools = {}
    with_cuda = [backend for backend in recipe.backends if backend in CUDA_BACKENDS]
    for toolkit in shipped_toolkits(recipe.toolkits):
        with suppress(UsageError):  # a toolkit for another version of the recipe
            pools[f"cuda {toolkit}"] = needs(with_cuda, Cuda(toolkit, Architectures((75,))))
    for backend in recipe.backends:
        if backend not in with_cuda and not any(set(needs([backend], None)) <= set(pool) for pool in pools.values()):
            pools[backend] = needs([backend], None)
    return pools


def wanted_locks(session: Session) -> dict[str, tuple[Path, Pools]]:
    """The base comes first, since the others take their compiler from it."""
    base = {f"cuda {name}": specs_for((), name) for name in shipped_toolkits()} | {"helpers": packages.HELPER_SPECS}
    tools = specs_for(spec for name in NAMES for spec in build_system_named(name).packages)
    with_vulkan = specs_for([*tools, *of_device("vulkan")])
    recipes = map(session.registry.recipe, session.registry.names())
    return {
        "base": (packages.BASE_LOCKS, base),
        "build-systems": (packages.BUILD_SYSTEM_LOCKS, {"build systems": tools, "vulkan": with_vulkan}),
        **{recipe.name: (recipe.locks, wanted_pools(recipe)) for recipe in recipes if recipe.locks},
    }


def cross_pools(store: Store, platform: str, recipe: Recipe | None, kept: Mapping[str, Pool]) -> list[Pool]:
    """The builder's tools and the linked packages, filed under the platform that is built for."""
    cross = platform_for(platform, PLATFORM)
    assert isinstance(cross, Cross)
    tools = [*packages.base_specs(PLATFORM), *cross.tools]
    base = packages.shipped_pool(platform, tools, [packages.BASE_LOCKS]) if recipe else None
    shared = packages.closure(base, tools) if base else packages.shared_pins(packages.base_specs(PLATFORM))
    is_linux = platform.startswith("linux-")
    wanted: dict[str, tuple[str, ...]] = {}
    variant = Variant("", "cpu", {}, platform=platform, cross=True)
    build, more = Build(source=()), [spec for name in NAMES for spec in build_system_named(name).packages]
    if recipe:
        options = {name: option.default for name, option in recipe.options.items()}
        variant = replace(variant, version=recipe.version, options=options, python=PYTHON if is_linux else None)
        build, more = recipe.build(variant), []
    wanted["tools"], linked = cross.specs("", variant, build, [*packages.base_specs(PLATFORM), *more])
    for toolkit in arm.wheels() if is_linux else ():
        wanted[f"tools, cuda {toolkit}"], _ = cross.specs("", variant, build, toolkit_specs(PLATFORM, toolkit))
    pools = [solved(store, name, specs, kept.get(name), shared) for name, specs in wanted.items()]

    def alone(name: str, runs_on: str, specs: Sequence[str], keep: Sequence[Package], glibc: str) -> Pool:
        old = kept.get(name)
        return old if old and set(old.specs) == set(specs) else conda.solve(store, name, runs_on, specs, keep, glibc)

    base = packages.shipped_pool(platform, cross.linked_base, [packages.BASE_LOCKS])
    keep = [*map(Package.parse, base.packages)] if base and recipe else []
    pools.append(alone("linked", platform, linked, keep, GLIBCS[0]))
    for glibc in GLIBCS if is_linux and not recipe else ():
        if glibc != conda.DEFAULT_GLIBC:
            pools.append(alone(f"with glibc {glibc}", PLATFORM, [f"sysroot_{platform}={glibc}"], (), glibc))
    return [replace(pool, platform=platform) for pool in pools]


def exactly(package: Package) -> str:
    build = package.file_name.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]
    return f"{package.name} =={package.version} {build}"


def solved(store: Store, name: str, specs: tuple[str, ...], kept: Pool | None, shared: Iterable[Package]) -> Pool:
    if kept and set(specs) == set(kept.specs):
        return kept
    held = {package.name: package for package in (*shared, *map(Package.parse, kept.packages if kept else ()))}
    return replace(conda.solve(store, name, PLATFORM, [*specs, *map(exactly, held.values())]), specs=specs)


def shared_with_other_toolkits(specs: tuple[str, ...], solved_so_far: Iterable[Pool]) -> list[Package]:
    """A build without CUDA takes whichever pool comes first, so they must agree on everything else."""
    alike = (pool for pool in solved_so_far if all(s.startswith("cuda-version") for s in {*specs} ^ {*pool.specs}))
    everything = [Package.parse(line) for pool in islice(alike, 1) for line in pool.packages]
    return [each for each in everything if not any(name.startswith("cuda") for name in (each.name, *each.needs))]


def main(arguments: list[str]) -> None:
    session = Session(Path(__file__).parent, {})
    locks = wanted_locks(session)
    names = {word for word in arguments if word != "--keep"}
    if unknown := sorted(names - locks.keys()):
        raise unknown_name("lock", unknown[0], locks)
    for title, (folder, wanted) in locks.items():
        if names and title not in names:
            continue
        lock = folder / f"{PLATFORM}.lock"
        kept = {each.name: each for each in read_lock(lock) if isinstance(each, Pool) and "--keep" in arguments}
        pools: list[Pool] = []
        for name, specs in wanted.items():
            shared = [] if title == "base" else packages.shared_pins(specs)
            shared += [] if name in kept else shared_with_other_toolkits(specs, pools)
            pools.append(solved(session.store, name, specs, kept.get(name), shared))
        write_lock(lock, [*pools])
        recipe = session.registry.recipe(title) if title in session.registry.names() else None
        for platform in [each for each in CROSS if title == "base" or (recipe and each in recipe.platforms)]:
            lock = folder / f"{platform}.lock"
            kept = {each.name: each for each in read_lock(lock) if isinstance(each, Pool) and "--keep" in arguments}
            write_lock(lock, [*cross_pools(session.store, platform, recipe, kept)])
            packages.forget_shipped_locks()


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KilnError as error:
        sys.exit(error.render())
