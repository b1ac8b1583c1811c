"""Deciding how a build is isolated, without downloading anything."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from sourcekiln.errors import KilnError, UsageError
from sourcekiln.model.lock import Package
from sourcekiln.model.machine import Machine
from sourcekiln.model.options import Options
from sourcekiln.model.toolchain import Toolchain
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins
from sourcekiln.toolchain import conda, system
from sourcekiln.toolchain.packages import HELPER_SPECS, select_packages


def isolated_toolchain(
    store: Store,
    pins: Pins,
    machine: Machine,
    options: Options,
    packages: Sequence[Package],
    programs: Mapping[str, Path],
    *,
    builds: bool,
    quotes_paths: bool,
) -> Toolchain:
    """Give `packages` for the locked toolchain, or `programs` for the machine's."""
    policy = options.get("sandbox", "auto")
    needs_helpers = packages and machine.is_linux
    helpers = (
        select_packages(store, pins, machine.platform, HELPER_SPECS)
        if needs_helpers
        else choose_helpers(store, pins, machine)
    )
    obstacle = None if policy == "off" else _obstacle(store, machine, helpers, builds=builds)
    if policy != "off" and not (obstacle or helpers or shutil.which("bwrap")):
        obstacle = "bubblewrap is not installed, and the network is off"
    if obstacle and policy == "require":
        raise KilnError(f"the sandbox is required, but {obstacle}", "pass --sandbox auto to build without it")
    sandboxed = policy != "off" and not obstacle
    root = Path(options["work_root"]) if options.get("work_root") and not sandboxed else None
    is_split = re.search(r"""[\s;,$'"`&|<>()*?#\[\]{}=%!]|(?<!^\w):""", str(root or store.home))
    if is_split and not sandboxed and (packages or not quotes_paths):
        raise UsageError(
            f"without the sandbox, this build's commands would take {root or store.home} apart at {is_split[0]!r}",
            f"set {'work-root' if root else 'KILN_HOME'} to a path of letters, digits and / . _ -",
        )
    return Toolchain(
        packages=tuple(packages),
        programs=programs,
        helpers=helpers,
        sandboxed=sandboxed,
        sandbox_obstacle=obstacle,
        root=root,
        variables={} if packages else system.compiler_variables(),
    )


def _obstacle(store: Store, machine: Machine, helpers: Sequence[Package], *, builds: bool) -> str | None:
    """A build does not go by a guess: it fetches bubblewrap, and plans again."""
    if not helpers:
        return machine.sandbox_obstacle(Path(found) if (found := shutil.which("bwrap")) else None)
    folder = conda.environment_folder(store, helpers)
    if conda.is_installed(folder):
        return machine.sandbox_obstacle(folder / "bin/bwrap")
    return None if builds else machine.sandbox_obstacle(None)


def choose_helpers(store: Store, pins: Pins, machine: Machine) -> tuple[Package, ...]:
    """Nothing where the locked ones cannot be had; the machine's own then serve."""
    helpers = select_packages(store, pins, machine.platform, HELPER_SPECS) if machine.is_linux else ()
    installed = conda.is_installed(conda.environment_folder(store, helpers))
    return helpers if installed or all(store.in_reach(conda.blob_of(store, each)) for each in helpers) else ()
