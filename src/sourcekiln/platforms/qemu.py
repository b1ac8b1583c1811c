"""The locked QEMU, which runs programs for Arm on x86-64 Linux."""

from collections.abc import Sequence

from sourcekiln.checks.launching import Qemu
from sourcekiln.model.lock import Package
from sourcekiln.store.blobs import Store
from sourcekiln.toolchain import conda
from sourcekiln.toolchain.packages import BASE_LOCKS, closure, shipped_pool

PLATFORM, TRIPLE = "linux-aarch64", "aarch64-conda-linux-gnu"
PROGRAM = "qemu-execve-aarch64"
"""It is also the name of conda-forge's package."""
GLIBCS = ("2.17", conda.DEFAULT_GLIBC, "2.34", "2.39")
"""Those that conda-forge has a sysroot for."""


def _shipped(spec: str) -> tuple[Package, ...]:
    pool = shipped_pool(PLATFORM, [spec], [BASE_LOCKS])
    assert pool
    return closure(pool, [spec])


def sysroot_packages(glibc: str) -> list[Package]:
    return [each for each in _shipped(f"sysroot_{PLATFORM}={glibc}") if each.name.endswith(PLATFORM)]


def installed(store: Store, glibc: str = GLIBCS[-1], linked: Sequence[Package] = ()) -> Qemu:
    """With the oldest C library that the install claims to run on, and none of this machine's."""
    packages = {each.name: each for each in (*_shipped(PROGRAM), *sysroot_packages(glibc))}
    folder = conda.install(store, list(packages.values()), None, linked)
    return Qemu(folder / "bin" / PROGRAM, folder / TRIPLE / "sysroot")
