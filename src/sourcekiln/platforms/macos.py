"""macOS, with the locked Clang and Apple's own SDK."""

import os

from sourcekiln import process
from sourcekiln.model.recipe import DEPENDENCIES, TOOLCHAIN, Value, Variant
from sourcekiln.model.workspace import Workspace
from sourcekiln.platforms.protocol import Platform


class MacOs(Platform):
    bundles_libraries = False

    def prepare(self, space: Workspace) -> Workspace:
        """Apple's SDK and its shell tools cannot be locked."""
        if not space.toolchain:
            return space
        programs = TOOLCHAIN / "bin"
        return space.extended(
            {
                "PATH": space.search_path(programs, DEPENDENCIES / "bin") + ":/usr/bin:/bin",
                "CC": space.seen(programs / "clang"),
                "CXX": space.seen(programs / "clang++"),
                "SDKROOT": os.environ.get("SDKROOT") or process.output(["xcrun", "--show-sdk-path"]).strip(),
                "LDFLAGS": "-L{0} -Wl,-rpath,{0}".format(space.seen(TOOLCHAIN / "lib")),
            }
        )

    def cmake_defines(self, *, locked: bool) -> dict[str, Value]:
        return {"CMAKE_INSTALL_RPATH": "@loader_path;@loader_path/../lib", "CMAKE_INSTALL_RPATH_USE_LINK_PATH": True}

    def smoke_defines(self, variant: Variant) -> dict[str, Value]:
        return {"CMAKE_INSTALL_RPATH": "@loader_path/../../../lib"}
