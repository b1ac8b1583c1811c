"""What the engine asks of a device. The defaults suit one that has no settings and no compiler of its own."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from sourcekiln.accelerators.gate import Configured
from sourcekiln.model.check import Check, Finding
from sourcekiln.model.cmake_meanings import Draft
from sourcekiln.model.compiler import Compiler
from sourcekiln.model.lock import Package
from sourcekiln.model.machine import Machine
from sourcekiln.model.manifest import Manifest
from sourcekiln.model.native_package import NativePackage
from sourcekiln.model.options import DEVICE_OPTIONS, Options
from sourcekiln.model.recipe import Build, Recipe, Value, Variant
from sourcekiln.model.target import Target
from sourcekiln.model.workspace import Workspace


class Found(NamedTuple):
    """A device that a machine has."""

    name: str
    is_software: bool = False
    """The CPU only acts as one."""


class Request(NamedTuple):
    """What a device chooses its settings from."""

    target: Target
    options: Options
    machine: Machine
    locked: bool
    build_with: Callable[["Device"], Build] | None
    """The recipe's build with those settings. It raises WrongToolkit if the recipe, or a dependency, refuses them."""


@dataclass(frozen=True)
class Device(ABC):
    """A backend with its settings. A subclass that has some adds them as fields."""

    backend: str

    name: ClassVar[str]
    """As people write it."""
    can_be_absent: ClassVar[bool] = True
    signs_of_absence: ClassVar[str] = ""
    """A regular expression for what a test prints when it finds no such device."""
    variables: ClassVar[str] = ""
    """One for the names of the user's variables that find or choose it. The checks get those."""
    device_files: ClassVar[tuple[str, ...]] = ()
    """Patterns in /dev."""
    emulators: ClassVar[tuple[str, ...]] = ()
    """Those under which a program reaches it."""
    compiler: ClassVar[str] = ""
    """The one that `check_toolchain` tries."""
    host_compiler_settings: ClassVar[tuple[str, ...]] = ()
    """The variables and definitions that tell that one which C++ compiler to run."""
    headline_packages: ClassVar[tuple[str, ...]] = ()
    """Those whose versions `plan` shows."""
    required_by: ClassVar[str] = ""
    """For `kiln add`: a regular expression for the build files of a project that cannot do without it."""
    no_code: ClassVar[str] = ""
    """What `which` says of binaries that have no device's code."""

    # The machine.

    @abstractmethod
    def found_on(self, machine: Machine) -> Sequence[Found]: ...

    def seen_under(self, emulator: str, machine: Machine) -> Machine:
        """The machine as a program finds it. Most emulators hide its devices."""
        return machine if not emulator or emulator in self.emulators else Machine(machine.platform)

    def check_machine(self, variant: Variant, build: Build, machine: Machine) -> Iterable[Finding]:
        """Before anything is downloaded."""
        if not (found := self.found_on(machine)):
            yield Finding("device", "info", f"this machine has no {self.name} device, so kernel checks will be not-run")
        for each in found:
            if each.is_software:
                yield Finding("device", "info", f"{each.name} is a software device: it runs on the CPU")
            else:
                yield Finding("device", "ok", each.name)

    # Its settings.

    @property
    def option_names(self) -> list[str]:
        return [name for name, each in DEVICE_OPTIONS.items() if each.about.device == self.name]

    def prefers_system_toolchain(self, machine: Machine) -> bool:
        return False

    def chosen(self, request: Request) -> tuple["Device", list[str]]:
        """With its settings, and notes on what was assumed. It raises UsageError where there are none."""
        return self, []

    def as_asked(self, options: Options, machine: Machine) -> "Device":
        """With only what these options say, to check an install that somebody else has made."""
        return self

    def options(self) -> Options:
        """Those that ask for just these settings. They are in the key, and its dependencies get them."""
        return {}

    def shown_in(self, variant: Variant) -> Variant:
        return variant

    def recorded_in(self, manifest: Manifest) -> Manifest:
        return manifest

    def as_recorded(self, manifest: Manifest) -> "Device":
        return self

    # The build.

    def packages(self, builder: str) -> tuple[str, ...]:
        """What it adds to the locked toolchain of that platform."""
        return ()

    def programs(self) -> Mapping[str, str]:
        """What it needs of the machine's own toolchain: each program's name or path, by role."""
        return {}

    def toolchain_gigabytes(self) -> float:
        return 1

    def machine_inputs(self) -> Mapping[str, str]:
        """With the machine's toolchain: what else it takes from there, in the words of a key."""
        return {}

    def complete(self, variant: Variant, build: Build) -> Build:
        """With what follows from this device filled in."""
        return build

    def require_host_compiler(self, compiler: Compiler) -> None:  # noqa: B027
        """It raises WrongToolkit for one that its own compiler refuses."""

    def in_place_of_unfit(self, packages: Sequence[Package]) -> Sequence[str]:
        """Narrower specs for those of the chosen packages that cannot serve this device."""
        return ()

    def cmake_defines(self) -> Mapping[str, Value]:
        return {}

    def python_variables(self) -> Mapping[str, str]:
        """Those that tell a Python project's back end of its settings."""
        return {}

    def demands_of_torch(self, wheels: Sequence[str], options: Options) -> Options:
        """Its settings that go with the torch among these file names. It raises UsageError if none do."""
        return {}

    def with_python_packages(self, space: Workspace, site: Path, seen_at: str) -> Workspace:
        """With what a build's requirements bring of its toolkit."""
        return space

    def notes_on_build(self, space: Workspace) -> Iterable[str]:
        return ()

    def lay_out(self, variant: Variant, space: Workspace) -> None:  # noqa: B027
        """Once the prebuilt parts are unpacked."""

    def prepare(self, variant: Variant, build: Build, space: Workspace) -> Workspace:
        """With whatever lets a project find its toolkit."""
        return space

    def dll_folders(self, space: Workspace) -> Sequence[Path]:
        """Where the machine's own toolkit has its libraries on Windows."""
        return ()

    # The proof.

    def check_toolchain(self, space: Workspace) -> Iterable[Finding]:
        """Before configure."""
        return ()

    def check_configured(self, configured: Configured) -> None:  # noqa: B027
        """Raise KilnError where configure already shows that the build will lack the device's code."""

    def check_binaries(self, paths: Iterable[Path]) -> Check | None:
        """Whether installed files hold the device's code. None where that does not apply."""
        return None

    def check_stack(self, paths: Iterable[Path]) -> Check | None:
        """The same for all files of the prefix, where the recipe itself has no such code."""
        return None

    def how_to_get_its_code(self) -> str:
        return f"switch {self.name} on in the project"

    def with_device(self, space: Workspace) -> Workspace | None:
        """Where a project's tests reach it. None in a sandbox that lacks the machine's files, and so its driver."""
        return None if space.sandbox and space.toolchain else space.extended(self.run_variables(), self._binds())

    def _binds(self) -> list[str]:
        paths = [str(path) for pattern in self.device_files for path in Path("/dev").glob(pattern)]
        return [*(word for path in paths for word in ("--dev-bind", path, path)), "--ro-bind-try", "/sys", "/sys"]

    # These are asked of every built-in kind, whatever the backend.

    def run_variables(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if re.fullmatch(self.variables, name)}

    def ignored_variables(self, *, locked: bool, is_the_backend: bool) -> Mapping[str, str]:
        """Those that people set for it and that reach no build, each with what to do instead."""
        return {}

    def with_compiler(self, space: Workspace) -> Workspace:
        """A recipe of any backend may have its compiler among its packages."""
        return space

    def torch_preamble(self) -> str:
        """Python that runs before an extension's setup.py, so that it decides by the plan and not by the builder."""
        return ""

    def guess_backend(self, top: Path, script: str) -> Mapping[str, object] | None:
        """For `kiln add`: the table for its backend, if the PyTorch extension with this setup.py has its code."""
        return None

    def examine(self, package: NativePackage, options: Options, machine: Machine) -> Iterable[Finding]:
        """For `doctor`: what anybody's Python package holds and needs of it. Only a failure has to be rebuilt."""
        return ()

    def filled_in(self, name: str, value: str) -> str:
        """A definition's value, with its settings in place of their placeholders."""
        return value

    def shown(self) -> Mapping[str, tuple[str, object]]:
        """For `plan`, by heading: a line, which may be empty, and the same for --json."""
        return {}

    def code_in(self, binaries: Sequence[Path]) -> str:
        """For `which`. Empty if they have none of its."""
        return ""

    def suggestions(self, recipe: Recipe) -> Mapping[str, Sequence[str]]:
        """Values of its options, for a shell's completion."""
        return {}

    def adapt_import(self, draft: Draft, *, is_the_backend: bool) -> None:  # noqa: B027
        """For `kiln import`: drop the definitions that point to a machine's toolkit."""

    def entries_of(self, listed: str) -> list[str]:
        """For `kiln import`: its list of architectures as kiln.toml has it. Empty for the default."""
        return listed.split()
