"""One immutable answer to "what would this target use?". Every stage reads it; none changes it."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.accelerators.protocol import Device
from sourcekiln.errors import first_few
from sourcekiln.model.graph import dependencies_first
from sourcekiln.model.options import BuildOptions
from sourcekiln.model.pinned import LiveFolder, PinnedPart, PinnedPatch
from sourcekiln.model.recipe import DOWNLOADS, SOURCE, Build, Recipe, Smoke, Suite, Value, Variant
from sourcekiln.model.target import Target
from sourcekiln.model.toolchain import Toolchain
from sourcekiln.platforms.protocol import Platform
from sourcekiln.withheld import Secret, marked, readable

Stage = Literal["patch", "configure", "build", "install"]
Inputs = dict[str, str]
EDIT = "the edit"
CONTENTS = "contents of"


class Plan(Struct, frozen=True, kw_only=True):
    target: Target
    device: Device
    platform: Platform
    variant: Variant
    build: Build
    request: BuildOptions
    parts: tuple[PinnedPart, ...]
    pinned_patches: tuple[PinnedPatch, ...]
    edited: Path | None
    """The user's editable copy of the patched source, which is built in its place."""
    folders: Mapping[str, LiveFolder]
    """The parts that are folders, by name, or else the edit."""
    project: Path
    home: Path
    step_files: frozenset[Path]
    """Those that the recipe's Python steps depend on."""
    unhashed: frozenset[Path]
    """What is never source, when it lies inside a source folder."""
    toolchain: Toolchain
    defines: Mapping[str, Value]
    user_defines: frozenset[str]
    dependencies: tuple["Plan", ...]
    python: Path | None
    prefix: Path
    work: Path
    inputs: Mapping[Stage, Inputs]
    """All that each stage's result depends on, in words that a person can compare."""
    notes: tuple[str, ...] = ()
    compiled_for: str = ""
    """With `fixed_prefix`: the prefix of its stack."""
    tools: tuple[PinnedPart, ...] = ()
    """Files that the build system pinned for its own use. They are no part of the source."""
    prebuilt: tuple[PinnedPart, ...] = ()
    secrets: Mapping[str, Secret] = {}
    """The words of its settings that must not leave this machine."""
    private_files: Mapping[str, Path] = {}
    """The same for the files of its source, by hash."""

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def recipe(self) -> Recipe:
        return self.target.recipe

    @property
    def parts_and_tools(self) -> tuple[PinnedPart, ...]:
        return (*self.parts, *self.tools, *self.prebuilt)

    @property
    def root(self) -> Path:
        """Holds the source and build folders. Stamps, logs and the staged install are always in `work`."""
        return self.toolchain.root or self.work

    @property
    def native_cpu(self) -> bool:
        """Whether the user or the recipe asked for code that only this kind of CPU may run."""
        defined = (str(self.defines[name]) for name in self.user_defines)
        values = (*defined, *self.build.configure_args, *self.build.env.values())
        return self.build.native_cpu or any("=native" in value or value == "NATIVE" for value in values)

    @property
    def is_isolated(self) -> bool:
        """Whether the build can read nothing of this machine."""
        return self.toolchain.locked and self.toolchain.sandboxed

    @property
    def downloads(self) -> dict[str, PurePosixPath]:
        """The pinned sources that serve in place of the project's own downloads, each with its folder."""
        folders = (PurePosixPath(pinned.part.destination) for pinned in self.parts)
        return {folder.name: SOURCE / folder for folder in folders if str(folder.parent) == DOWNLOADS}

    @property
    def recorded_smoke(self) -> tuple[Smoke, ...]:
        return tuple(replace(each, command=marked(each.command, self.secrets)) for each in self.build.smoke)

    @property
    def recorded_suites(self) -> tuple[Suite, ...]:
        return tuple(replace(each, command=marked(each.command, self.secrets)) for each in self.build.suites)

    @property
    def is_confidential(self) -> bool:
        return any(member.secrets or member.private_files for member in self.stack())

    def key(self, stage: Stage) -> str:
        return files.digest(self.inputs[stage])

    def stack(self) -> list["Plan"]:
        """This plan and all that it depends on, each once, dependencies first."""
        return dependencies_first(self, lambda plan: plan.dependencies)


def changed_inputs(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """By name, each with the words for its change."""
    return {
        name: f"{name}: {readable(name, old.get(name, '(none)'))} -> {readable(name, new.get(name, '(none)'))}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    }


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return list(changed_inputs(old, new).values())


def summarise(changes: list[str], limit: int = 8) -> str:
    """One change a line; those past the limit by name alone."""
    rest = [change.partition(":")[0] for change in changes[limit:]]
    return "\n".join(changes[:limit] + ([f"and {first_few(rest, 3)}"] if rest else []))
