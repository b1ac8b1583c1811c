"""Linux, with the locked GCC."""

from pathlib import Path

from msgspec.structs import replace

from sourcekiln.checks.launching import Launcher
from sourcekiln.model.lock import Package
from sourcekiln.model.manifest import Manifest
from sourcekiln.model.recipe import DEPENDENCIES, TOOLCHAIN
from sourcekiln.model.toolchain import LINKED
from sourcekiln.model.workspace import Layout, Workspace
from sourcekiln.platforms import qemu
from sourcekiln.platforms.protocol import Platform
from sourcekiln.store.blobs import Store
from sourcekiln.toolchain import conda


def gcc_variables(space: Workspace) -> dict[str, str]:
    """For the locked compiler that builds for this machine."""
    programs, triple = TOOLCHAIN / "bin", conda.own_triple()
    libraries = space.search_path(DEPENDENCIES / "lib", TOOLCHAIN / "lib")
    return {
        # The sysroot has the C library's own programs, such as ldd and getconf, which build scripts take for granted.
        "PATH": space.search_path(programs, DEPENDENCIES / "bin", TOOLCHAIN / triple / "sysroot/usr/bin"),
        "CC": space.seen(programs / f"{triple}-gcc"),
        "CXX": space.seen(programs / f"{triple}-g++"),
        # Without -L, GCC finds its own libstdc++ first, which is older than the one that the packages need.
        "LDFLAGS": f"-L{space.seen(TOOLCHAIN / 'lib')} -Wl,-rpath-link,{libraries}",
    }


class Linux(Platform):
    emulator = "QEMU"
    has_wheels = True

    def prepare(self, space: Workspace) -> Workspace:
        if not space.toolchain:
            return space
        fortran = TOOLCHAIN / "bin" / f"{conda.own_triple()}-gfortran"
        variables = gcc_variables(space) | ({"FC": space.seen(fortran)} if space.real(fortran).exists() else {})
        return replace(space.extended(variables), layout=Layout(conda.own_triple()))

    def _emulated(self, store: Store, manifest: Manifest) -> Launcher | None:
        is_alone = manifest.toolchain == "locked" and self.name == qemu.PLATFORM
        return qemu.installed(store, self.glibc or conda.DEFAULT_GLIBC) if is_alone else None

    def emulated_python(self, store: Store, manifest: Manifest) -> tuple[Launcher, Path] | None:
        linked = [Package.parse(f"{path} {sha256}") for path, sha256 in manifest.linked_packages.items()]
        if not any(each.name == "python" for each in linked):
            return None
        launcher = qemu.installed(store, self.glibc, linked)
        return launcher, launcher.program.parents[1] / LINKED / "bin/python"
