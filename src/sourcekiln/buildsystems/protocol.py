"""What the engine asks of a build system."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from sourcekiln import files
from sourcekiln.accelerators.protocol import Device
from sourcekiln.commands.ninja import Rules, Step
from sourcekiln.commands.runner import Runner
from sourcekiln.errors import UsageError
from sourcekiln.model.check import Check
from sourcekiln.model.options import Options
from sourcekiln.model.pinned import PinnedPart
from sourcekiln.model.recipe import Build, Value, Variant, Wheel
from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan
from sourcekiln.platforms.protocol import Platform
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins

if TYPE_CHECKING:
    from sourcekiln.commands.user_paths import UserPaths


class BuildSystem(ABC):
    project_files: tuple[str, ...]
    """A project has one of these at its top."""
    packages: tuple[str, ...] = ()
    """What it adds to the locked toolchain."""
    programs: tuple[str, ...]
    """What it needs of the machine's own toolchain."""
    quotes_paths = False
    """Whether its commands are safe in a folder whose path has a space."""
    takes_torch = False
    takes_edits_in_place = False
    reserved: Mapping[str, str] = MappingProxyType({})
    """Definitions that the user may not set, each with what to use instead."""

    def check_settings(self, target: str, variant: Variant, build: Build) -> None:
        """Refuse, before anything is downloaded, what does not apply to this build system."""
        if build.configure_args:
            raise UsageError(
                f"{target} is built with {build.build_system}, which has no `configure-args`",
                'use `defines`, or build-system = "autotools" for a configure script',
            )

    def complete(self, name: str, variant: Variant, platform: Platform, build: Build) -> Build:
        """With what follows from this build system filled in. `name` is the recipe's."""
        return build

    def on_own_torch(self, target: str, variant: Variant, platform: Platform, build: Build, torch: Build) -> Build:
        """For a project that depends on the recipe which builds torch."""
        return build

    def pin_tools(self, store: Store, pins: Pins, plan: Plan) -> tuple[PinnedPart, ...]:
        """Files that this project's build needs besides the toolchain. The plan has no keys yet."""
        if plan.build.build_requires:
            raise UsageError(
                f"{plan.name} is built with {plan.build.build_system}, which has no `build-requires`",
                "use `packages`",
            )
        return ()

    def demands(self, plan: Plan, options: Options) -> Options:
        """With `takes_torch`: the options that follow from its pinned tools. The plan has no toolchain yet."""
        return {}

    def with_tools(self, store: Store, plan: Plan, space: Workspace) -> Workspace:
        """In which its pinned tools are at hand."""
        return space

    def wheel_of(self, space: Workspace, plan: Plan) -> Wheel | None:
        """Once the install is staged: its Python package, as the manifest will describe it."""
        return plan.build.wheel

    def lent_libraries(self, plan: Plan) -> dict[str, str]:
        """Those that come with other packages at run time, each with its folder in site-packages."""
        return {}

    def recognise(self, folder: Path) -> dict[str, object] | None:
        """For `kiln add`: None, or the further keys that a recipe for the project in this folder needs."""
        return {} if any((folder / name).is_file() for name in self.project_files) else None

    def claims(self, folder: Path) -> bool:
        """For `kiln add`: whether a project that it recognises is meant for it, whatever other files lie there."""
        return False

    def prepare(self, space: Workspace, plan: Plan) -> Workspace:
        """The workspace that its commands, the recipe's steps and `kiln shell` run in."""
        return space

    def user_paths(self, space: Workspace, plan: Plan) -> "UserPaths":
        from sourcekiln.commands.user_paths import UserPaths

        return UserPaths(space, plan)

    def planned_steps(self, space: Workspace) -> list[Step] | None:
        """The commands that the build is going to run, where they are known after configure."""
        return None

    def lay_out(self, space: Workspace) -> None:  # noqa: B027
        """Fill the empty build folder, before the recipe's steps."""

    def standard_defines(self, variant: Variant, device: Device, platform: Platform) -> dict[str, Value]:
        return {}

    @abstractmethod
    def configure(self, runner: Runner, plan: Plan) -> None:
        """A setting of the user's that the project does not know is a UsageError."""

    @abstractmethod
    def build(self, runner: Runner, plan: Plan, jobs: int | None) -> None:
        """With no `jobs`, the job server in MAKEFLAGS gives them."""

    @abstractmethod
    def test(self, runner: Runner, plan: Plan, pattern: str | None, jobs: int) -> list[Check]:
        """Run the project's own suite, or those of its tests that `checks.selection` picks."""

    @abstractmethod
    def install(self, runner: Runner, plan: Plan) -> None:
        """With DESTDIR."""

    @abstractmethod
    def compiler_flags(self, space: Workspace) -> Iterable[bytes]:
        """Lines with the flags of the compiles that are known so far."""

    def commands_run(self, space: Workspace) -> Iterable[str]:
        """After the build: its compiles and links, and its other commands where they are known."""
        steps = self.planned_steps(space)
        return map(files.text_of, self.compiler_flags(space)) if steps is None else (step.command for step in steps)

    def planned_files(self, space: Workspace) -> list[str] | None:
        """What the build is going to write, where that is known after configure."""
        return None

    def rules_for_edits(self, space: Workspace, looked_at: Iterable[Path]) -> tuple[Rules, bool] | None:
        """With `takes_edits_in_place`, after configure: its rules, and whether it may have used a file's size."""
        return None

    def only_copies(self, space: Workspace) -> bool:
        """Whether its install runs no code of the project's, and passes over a file that has its source's time."""
        return False

    def installed_files(self, space: Workspace) -> list[str]:
        """With `only_copies`: those of its last install, from the prefix."""
        return []
