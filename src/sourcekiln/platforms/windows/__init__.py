"""Windows, with the machine's own compiler."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.checks.launching import Launcher
from sourcekiln.install.bundling import Bundler
from sourcekiln.model.check import Check
from sourcekiln.model.manifest import Manifest
from sourcekiln.model.recipe import DEPENDENCIES, Value, Variant
from sourcekiln.model.workspace import Layout, Workspace
from sourcekiln.platforms.protocol import Platform
from sourcekiln.platforms.windows import wine
from sourcekiln.platforms.windows.dll_search import check_dlls
from sourcekiln.platforms.windows.dlls import put_dlls_beside_programs
from sourcekiln.platforms.windows.file_names import require_windows_names
from sourcekiln.platforms.windows.verify_cmd import verify_cmd
from sourcekiln.store.blobs import Store


class Windows(Platform):
    emulator = "Wine"
    package_format = "zip"
    consumer_paths: ClassVar[Mapping[str, Sequence[str]]] = {"PATH": ["bin"]}

    def prepare(self, space: Workspace) -> Workspace:
        return replace(space, layout=Layout(has_run_paths=False))

    def smoke_defines(self, variant: Variant) -> dict[str, Value]:
        """MSVC's Debug and Release runtimes do not mix."""
        return {"CMAKE_BUILD_TYPE": variant.build_type}

    def bundle(self, target: str, space: Workspace, bundler: Bundler, device_folders: Sequence[Path]) -> None:
        self._add_dlls(space, bundler, device_folders)
        require_windows_names(target, files.names_in(bundler.prefix))

    def _add_dlls(self, space: Workspace, bundler: Bundler, device_folders: Sequence[Path]) -> None:
        put_dlls_beside_programs(bundler, space.real(DEPENDENCIES), [space.programs["c++"].parent, *device_folders])

    def package_scripts(self, stack: Sequence[Manifest]) -> dict[str, str]:
        return {"verify.cmd": verify_cmd(stack[-1].smoke)}

    def check_loading(self, prefix: Path, manifest: Manifest, shipped: Collection[str], *, stands_alone: bool) -> Check:
        return check_dlls(prefix, (prefix / name for name in manifest.files), shipped)

    def _emulated(self, store: Store, manifest: Manifest) -> Launcher:
        return wine.set_up(store.home)
