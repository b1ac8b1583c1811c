"""What the engine asks of an accelerator. The defaults suit one that needs no compiler of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from sourcekiln.model.check import Check, Finding
from sourcekiln.model.cuda import Cuda
from sourcekiln.model.machine import Machine
from sourcekiln.model.options import Options
from sourcekiln.model.plan import Plan
from sourcekiln.model.recipe import Backend, Build, Variant
from sourcekiln.model.target import Target
from sourcekiln.model.workspace import Workspace

BuildWith = Callable[[Cuda], Build]
"""The recipe's build with those settings. It raises UsageError if the recipe, or a dependency, refuses them."""


class Accelerator(ABC):
    name: str
    """As people write it."""
    programs: tuple[str, ...] = ()
    """What it needs of the machine's own toolchain."""

    @abstractmethod
    def can_run(self, machine: Machine) -> bool: ...

    def prefers_system_toolchain(self, machine: Machine) -> bool:
        return False

    def choose(
        self,
        target: Target,
        options: Options,
        given: Options,
        machine: Machine,
        *,
        locked: bool,
        build_with: BuildWith | None,
    ) -> tuple[Cuda | None, list[str]]:
        """Its settings for a target, and notes on what was assumed. It raises UsageError where there are none."""
        unused = "cuda" in given or "cuda_arch" in given
        return None, [f"{target.name} has no CUDA in it, so --cuda and --cuda-arch do not apply"] if unused else []

    def complete(self, variant: Variant, build: Build) -> Build:
        """With what follows from this accelerator filled in."""
        return build

    def packages(self, variant: Variant, machine: Machine) -> tuple[str, ...]:
        """What it adds to the locked toolchain."""
        return ()

    def toolchain_gigabytes(self, backend: Backend) -> float:
        return 1

    def shared_options(self, variant: Variant) -> Options:
        """What dependencies on the same accelerator must be built with."""
        return {}

    def inputs(self, variant: Variant) -> Mapping[str, str]:
        """Its settings, in the words of a key."""
        return {}

    def check_machine(self, plan: Plan, machine: Machine) -> Iterable[Finding]:
        """Before anything is downloaded."""
        return ()

    def check_toolchain(self, variant: Variant, space: Workspace) -> Iterable[Finding]:
        """Before configure."""
        return ()

    def lay_out(self, variant: Variant, space: Workspace) -> None:  # noqa: B027
        """Once the prebuilt parts are unpacked."""

    def prepare(self, variant: Variant, space: Workspace) -> Workspace:
        """With whatever lets a project find its toolkit."""
        return space

    def check_configured(self, plan: Plan, space: Workspace) -> None:  # noqa: B027
        """Raise KilnError where configure already shows that the build will lack the requested device code."""

    def with_device(self, space: Workspace) -> Workspace:
        """A sandbox in which a project's tests reach the device."""
        return space

    def check_binaries(self, settings: Cuda | None, paths: Iterable[Path]) -> Check | None:
        """Whether installed files hold code for the requested devices. None where that does not apply."""
        return None
