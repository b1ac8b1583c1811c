"""Solve the shipped toolchain locks again: python scripts/refresh_locks.py

A lock has one pool for each CUDA toolkit. A pool holds every package that any variant of its recipe
asks for, so that all variants, and all recipes, share one compiler and one C++ runtime.
"""

from collections.abc import Iterator
from pathlib import Path

from sourcekiln import Architectures, Cuda, Recipe, Variant
from sourcekiln.model.lock import Entry, write_lock
from sourcekiln.model.recipe import CUDA_BACKENDS
from sourcekiln.planning.session import Session
from sourcekiln.toolchain import conda, packages
from sourcekiln.toolchain.cuda import locked_toolkits

FULLEST_VALUES = {"modules": "all"}
PYTHON = "3.11"


def all_packages(recipe: Recipe, toolkit: str) -> Iterator[str]:
    options = {
        name: True if isinstance(option.default, bool) else FULLEST_VALUES.get(name, option.default)
        for name, option in recipe.options.items()
    }
    cuda = Cuda(toolkit, Architectures((75,)))
    for backend in recipe.backends:
        if backend in CUDA_BACKENDS:
            yield from recipe.build(Variant(recipe.version, backend, options, cuda=cuda, python=PYTHON)).packages


def main() -> None:
    session = Session(Path(__file__).parent, {})
    platform = packages.this_platform()

    def pool(name: str, specs: tuple[str, ...], *, shared: bool) -> Entry:
        keep = packages.shared_pins(specs) if shared else ()
        return conda.solve(session.store, name, platform, specs, keep)

    base = [pool(f"cuda {name}", packages.toolchain_specs((), name), shared=False) for name in locked_toolkits()]
    write_lock(packages.BASE_LOCKS / f"{platform}.lock", [*base, pool("helpers", packages.HELPER_SPECS, shared=False)])
    for recipe in map(session.registry.recipe, session.registry.names()):
        if recipe.locks:
            pools = [
                pool(f"cuda {name}", packages.toolchain_specs(all_packages(recipe, name), name), shared=True)
                for name in locked_toolkits(recipe.toolkits)
            ]
            write_lock(recipe.locks / f"{platform}.lock", pools)


if __name__ == "__main__":
    main()
