"""Windows, built for on Linux with the locked MinGW."""

from collections.abc import Sequence
from pathlib import Path

from sourcekiln.install.bundling import Bundler
from sourcekiln.model.recipe import DEPENDENCIES, Value, Variant
from sourcekiln.model.toolchain import LINKED
from sourcekiln.model.workspace import Workspace
from sourcekiln.platforms.cross import Cross
from sourcekiln.platforms.windows import Windows
from sourcekiln.platforms.windows.dlls import put_dlls_beside_programs, replace_links


class MinGw(Cross, Windows):
    triple, cpu = "x86_64-w64-mingw32", "x86_64"
    system, cmake_cpu, ffmpeg_system = "Windows", "AMD64", "mingw32"
    libraries = f"{LINKED}/Library"
    runtime_folders = (f"{triple}/lib", f"{libraries}/bin")  # a package's C++ runtime is not this compiler's
    linked_base = ("libwinpthread",)
    more_programs = (("RC", "windres"), ("WINDRES", "windres"), ("DLLTOOL", "dlltool"))
    has_run_paths = False
    no_tests = "Wine cannot run in the sandbox; tests that are installed as `suites` do run"

    def runs_on(self) -> str:
        return "MinGW's C++ ABI"

    def smoke_defines(self, variant: Variant) -> dict[str, Value]:
        return {}

    def _add_dlls(self, space: Workspace, bundler: Bundler, device_folders: Sequence[Path]) -> None:
        """Windows' own are those that MinGW has an import library for."""
        libraries = space.real(self.sysroot / "usr/lib").glob("lib*.a")
        own = {f"{each.stem.removeprefix('lib').lower()}.dll" for each in libraries if not each.stem.endswith(".dll")}
        replace_links(bundler.prefix)
        put_dlls_beside_programs(bundler, space.real(DEPENDENCIES), space.library_folders(), own)
