"""What the engine asks of a platform. The defaults suit a Unix that builds for itself."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace

from sourcekiln.checks.launching import Launcher, Unable
from sourcekiln.errors import KilnError
from sourcekiln.model.check import Check
from sourcekiln.model.lock import Package
from sourcekiln.model.manifest import Manifest
from sourcekiln.model.options import Options
from sourcekiln.model.recipe import Build, Value, Variant
from sourcekiln.model.toolchain import Toolchain
from sourcekiln.model.workspace import Workspace
from sourcekiln.platforms.shell_scripts import shell_scripts
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins
from sourcekiln.toolchain import machine
from sourcekiln.toolchain.packages import merged_specs, select_packages

if TYPE_CHECKING:
    from sourcekiln.install.bundling import Bundler

CROSS_BUILDER = "linux-64"
Specs = tuple[tuple[str, ...], tuple[str, ...]]
"""Of the packages that run on the builder, and of those that are only linked."""
Packages = tuple[tuple[Package, ...], tuple[Package, ...]]


@dataclass(frozen=True)
class Platform:
    """What is built for, and the platform that builds."""

    name: str
    builder: str
    glibc: str = ""
    """In a cross build for Linux, the oldest that it runs on."""

    emulator: ClassVar[str] = ""
    """What runs its programs on x86-64 Linux."""
    no_tests: ClassVar[str] = ""
    """Why a build system's own suite cannot run."""
    has_wheels: ClassVar[bool] = False
    bundles_libraries: ClassVar[bool] = True
    """Whether an install from the locked toolchain stands alone."""
    package_format: ClassVar[str] = "tar.gz"
    consumer_paths: ClassVar[Mapping[str, Sequence[str]]] = {
        "PATH": ["bin"],
        "CPATH": ["include"],
        "LIBRARY_PATH": ["lib"],
        "LD_RUN_PATH": ["lib"],  # the linker writes it into a program, and few pkg-config files give a run path
    }
    """The variables with which a shell and a compiler find a prefix, each with its folders there."""

    @property
    def runs_on_builder(self) -> bool:
        return self.name == self.builder

    @property
    def builders_emulator(self) -> str:
        return "" if self.runs_on_builder else self.emulator

    def runs_here(self) -> bool:
        here = machine.this_platform()
        return self.name == here or (here, self.name) == ("osx-arm64", "osx-64")

    # Planning.

    def chosen(self, options: Options) -> "Platform":
        """With its settings. It raises UsageError for options that it cannot follow."""
        return self

    def options(self) -> Options:
        """Those that ask for just these settings."""
        return {"glibc": self.glibc} if self.glibc else {}

    def shown_in(self, variant: Variant) -> Variant:
        return replace(variant, platform=self.name, cross=not self.runs_on_builder, glibc=self.glibc)

    def specs(self, target: str, variant: Variant, build: Build, tools: Sequence[str]) -> Specs:
        return merged_specs(tools, build.packages, build.build_packages, build.linked_packages), ()

    def pin_packages(self, store: Store, pins: Pins, specs: Specs, locks: Path | None) -> Packages:
        return select_packages(store, pins, self.builder, specs[0], locks) if specs[0] else (), ()

    def inputs(self) -> dict[str, str]:
        """In the words of a key."""
        return {"platform": self.name}

    def describe(self, toolchain: Toolchain) -> list[str]:
        """Further lines on the toolchain, for `plan`."""
        return []

    # The build.

    def prepare(self, space: Workspace) -> Workspace:
        """With its layout, and the locked toolchain's compilers."""
        return space

    def cmake_defines(self, *, locked: bool) -> dict[str, Value]:
        """The machine's libraries stay where they are, and must be found there."""
        found: dict[str, Value] = {
            "CMAKE_INSTALL_RPATH": "$ORIGIN;$ORIGIN/../lib",
            "CMAKE_INSTALL_RPATH_USE_LINK_PATH": True,
        }
        return {} if locked else found

    def smoke_defines(self, variant: Variant) -> dict[str, Value]:
        return {}

    def configure_arguments(self, space: Workspace, script: bytes, *, is_autoconfs: bool) -> list[str]:
        return []

    def meson_arguments(self, space: Workspace) -> list[str]:
        return []

    # The install.

    def require_own_code(self, target: str, prefix: Path) -> None:
        """Refuse staged files that would not run on it."""

    def bundle(self, target: str, space: Workspace, bundler: "Bundler", device_folders: Sequence[Path]) -> None:
        """What it needs besides run paths, once everything is staged."""

    def package_scripts(self, stack: Sequence[Manifest]) -> dict[str, str]:
        """By name, those with which a package proves and relocates itself."""
        return shell_scripts(stack)

    # The proof.

    def check_loading(
        self, prefix: Path, manifest: Manifest, shipped: Collection[str], *, stands_alone: bool
    ) -> Check | None:
        """Whether the binaries find their libraries. `shipped` has the names of all the files in the prefix."""
        from sourcekiln.checks.run_paths import check_run_paths

        if not (stands_alone or self.runs_here()):
            return None
        own = [prefix / name for name, record in manifest.files.items() if not record.bundled]
        return check_run_paths(prefix, own, shipped if stands_alone else None, manifest.borrowed_libraries)

    def launcher(self, store: Store | None, manifest: Manifest) -> Launcher:
        """What runs an install's programs on this machine."""
        if self.runs_here():
            return Launcher()
        instead = f"`kiln package` makes a package that runs it on {self.name}"
        try:
            found = self._emulated(store, manifest) if store and machine.this_platform() == CROSS_BUILDER else None
        except KilnError as error:
            return Unable(f"there is no {self.emulator} ({error.message.splitlines()[0]}); {instead}")
        return found or Unable(f"this machine cannot run it; {instead}")

    def _emulated(self, store: Store, manifest: Manifest) -> Launcher | None:
        return None

    def emulated_python(self, store: Store, manifest: Manifest) -> tuple[Launcher, Path] | None:
        """The interpreter that a cross build's bindings were compiled against, and what runs it."""
        return None
