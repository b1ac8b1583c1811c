"""Linux on Arm, built for on x86-64 Linux."""

import re
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from sourcekiln.errors import UsageError
from sourcekiln.model.options import Options
from sourcekiln.model.recipe import DEPENDENCIES, TOOLCHAIN
from sourcekiln.model.toolchain import LINKED
from sourcekiln.model.workspace import Workspace
from sourcekiln.platforms import qemu
from sourcekiln.platforms.cross import Cross
from sourcekiln.platforms.linux import Linux
from sourcekiln.platforms.protocol import Packages, Platform, Specs
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins
from sourcekiln.toolchain.conda import DEFAULT_GLIBC


class ArmLinux(Cross, Linux):
    triple, cpu = qemu.TRIPLE, "aarch64"
    system, cmake_cpu, ffmpeg_system = "Linux", cpu, "linux"
    libraries = LINKED
    runtime_folders = (f"{LINKED}/lib", f"{LINKED}/lib/*", f"lib/gcc/{triple}/*", f"{triple}/sysroot/usr/lib64")
    more_tools = (f"sysroot_{qemu.PLATFORM}={DEFAULT_GLIBC}", qemu.PROGRAM)
    linked_base = ("libgcc", "libstdcxx")

    def chosen(self, options: Options) -> Platform:
        """With the newest sysroot that a machine with the given glibc can run."""
        super().chosen(options)
        asked = options.get("glibc") or DEFAULT_GLIBC
        if not re.fullmatch(r"2\.\d{1,3}", asked):
            raise UsageError(
                f"cannot read the glibc {asked!r}", "`ldd --version` on the other machine shows it, as 2.31"
            )
        if not (fitting := [each for each in qemu.GLIBCS if Version(each) <= Version(asked)]):
            raise UsageError(
                f"the oldest glibc to build for is {qemu.GLIBCS[0]}, not {asked}",
                'in kiln.toml, write it in quotes: "2.30"',
            )
        return replace(self, glibc=fitting[-1])

    def pin_packages(self, store: Store, pins: Pins, specs: Specs, locks: Path | None) -> Packages:
        """Solved with the tools, a newer sysroot would let them ask for that glibc too."""
        tools, linked = super().pin_packages(store, pins, specs, locks)
        sysroot = qemu.sysroot_packages(self.glibc) if self.glibc != DEFAULT_GLIBC else ()
        return tuple(sorted({each.name: each for each in (*tools, *sysroot)}.values())), linked

    def runs_on(self) -> str:
        return f"glibc {self.glibc} or newer"

    def emulating(self, space: Workspace) -> list[str]:
        libraries = space.search_path(DEPENDENCIES / "lib", space.layout.libraries / "lib")
        program = space.seen(TOOLCHAIN / "bin" / qemu.PROGRAM)
        return [program, "-L", space.seen(self.sysroot), "-E", f"LD_LIBRARY_PATH={libraries}"]
