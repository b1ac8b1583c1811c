"""One run's view of a project."""

import fnmatch
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.errors import UsageError, unknown_name
from sourcekiln.model.machine import Machine
from sourcekiln.model.options import Options
from sourcekiln.model.target import Target
from sourcekiln.planning.definitions import Translation, translate_given, translate_table
from sourcekiln.platforms import require_platform_name
from sourcekiln.settings.load import Settings, anchored, checked, load_settings
from sourcekiln.settings.registry import Registry
from sourcekiln.settings.schema import RecipeTable
from sourcekiln.settings.toml_recipe import merged_tables
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Mode, Pins
from sourcekiln.store.shared_folder import SharedFolder
from sourcekiln.toolchain.machine import ThisMachine
from sourcekiln.withheld import Withheld

LAST_PREFIX = "last-prefix"
"""In a work tree: where it was last installed."""


class Memory(Struct):
    """What one run need not do twice. Nothing in it changes what a task means."""

    past_preflight: set[str] = set()
    asked_of_the_cache: dict[str, bool] = {}
    """The binary cache's entries that were looked for, and whether each is there and whole."""
    misses_explained: set[str] = set()
    shared_folders: dict[str, SharedFolder] = {}
    """Each knows whether it has stopped answering."""


@dataclass(frozen=True, eq=False, repr=False)
class Session:
    """A task that needs other settings makes another session, with `dataclasses.replace`."""

    start: Path
    """The project is found from here."""
    typed: Options
    typed_in: Path = field(default_factory=Path.cwd)
    """What relative paths among the options mean."""
    machine: Machine = field(default_factory=ThisMachine)
    pin_mode: Mode = "use"
    builds: bool = False
    """Its tasks may run a stage, so the sandbox is tried with the real bubblewrap."""
    memory: Memory = field(default_factory=Memory)
    also_never_source: frozenset[Path] = frozenset()
    downloads_home: Path | None = None
    """For the second build of `reproduce`, as the next is: another KILN_HOME, whose downloads serve."""
    compiled_for: str = ""
    """The first build's prefix."""
    only: Sequence[str] | None = None
    """The targets that a noxfile or a tasks.py offers, as names or wildcards."""

    @property
    def only_looks(self) -> bool:
        """Then nothing is downloaded, pinned or written."""
        return self.pin_mode == "check"

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.start)

    @cached_property
    def given(self) -> Options:
        return anchored(checked(self.typed, "the options"), self.typed_in)

    @cached_property
    def options(self) -> Options:
        return self.settings.options(self.given)

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.settings, self.machine)

    @cached_property
    def store(self) -> Store:
        settings = self.settings
        return Store(
            settings.home,
            settings.project,
            self.options.get("network", "all"),
            settings.mirrors,
            settings.registry_mirror("conda_mirror"),
            settings.registry_mirror("debian_mirror"),
            self.downloads_home,
        )

    @cached_property
    def pins(self) -> Pins:
        return Pins(self.settings.project, self.settings.home, self.pin_mode)

    @cached_property
    def withheld(self) -> Withheld:
        return Withheld(self.settings.home, writes=not self.only_looks)

    @cached_property
    def never_source(self) -> frozenset[Path]:
        """So that a project can be its own source folder."""
        ours = ("kiln.toml", "kiln.lock", "install", "dist", "edits", "vendor/archives", "vendor/trees", "vendor/conda")
        places = self.options.get("binary_cache"), self.options.get("remote_ccache"), self.options.get("work_root")
        cache = map(Path, filter(None, places))
        return self.also_never_source | {self.settings.home, *(self.settings.project / name for name in ours), *cache}

    def target(self, name: str) -> Target:
        """For the platform that the options or its own table name."""
        target = self.registry.target(name)
        platform = self.settings.options(self.given, self.written_table_of(target)).get("platform")
        return replace(target, platform=require_platform_name(platform)) if platform else target

    def _tables_of(self, target: Target) -> list[RecipeTable]:
        own = self.settings.targets.get(target.name)
        return [self.settings.recipes.get(target.recipe.name, RecipeTable()), *([own] if own else [])]

    def written_table_of(self, target: Target) -> RecipeTable:
        return reduce(merged_tables, self._tables_of(target))

    def table_of(self, target: Target) -> RecipeTable:
        """With options in place of the definitions that mean them."""
        return reduce(merged_tables, (translate_table(target, table)[0] for table in self._tables_of(target)))

    def options_of(self, target: Target, given: Options | None = None) -> Options:
        table = self.table_of(target)
        translated, _ = self.translated(target, table, self.given if given is None else given)
        return self.settings.options(translated, table)

    def translated(self, target: Target, table: RecipeTable, given: Options) -> tuple[Options, Translation]:
        options, translation = translate_given(target, table, given)
        return anchored(options, self.typed_in) if translation.taken else options, translation

    def own_targets(self) -> list[str]:
        """The targets of the recipes that the project's settings name or define."""
        recipes = sorted({*self.settings.recipes, *self.registry.from_files})
        return list(dict.fromkeys([*self.registry.targets(recipes), *self.settings.targets]))

    def offers(self, target: str) -> bool:
        return self.only is None or any(fnmatch.fnmatchcase(target, pattern) for pattern in self.only)

    def offered(self) -> list[str]:
        known = self.registry.targets()
        for pattern in self.only or ():
            if not (fnmatch.filter(known, pattern) or pattern.endswith("-auto")):
                raise unknown_name("target", pattern, known)
        return list(filter(self.offers, known))

    def default_target(self) -> str:
        if (target := self.settings.default_target) and (self.offers(target) or target.endswith("-auto")):
            return target
        if self.only and len(offered := self.offered()) == 1:
            return offered[0]
        own = [*self.settings.targets] or self.registry.targets(sorted(self.settings.recipes)) or self.own_targets()
        if len(own) == 1:
            return own[0]
        raise UsageError(
            "no target was named, and the project has no default",
            f'name one, or put default = "{own[0] if own else "opencv-cpu"}" in kiln.toml; `kiln targets` lists them',
        )

    def prefix_for(self, target: Target) -> Path:
        named = self.options_of(target).get("prefix")
        return Path(named) if named else self.settings.project / "install" / self._folder_name(target)

    def work_for(self, target: Target) -> Path:
        return self.work_trees / self._folder_name(target)

    def _folder_name(self, target: Target) -> str:
        """On Windows, Debug and Release libraries cannot stand in for each other, so people keep both."""
        is_debug = os.name == "nt" and self.options_of(target).get("build_type") == "Debug"
        usual = getattr(self.settings.targets.get(target.name), "platform", None) or self.machine.platform
        return (
            target.name + ("" if target.platform == usual else f"-{target.platform}") + ("-debug" if is_debug else "")
        )

    def known_prefixes(self) -> list[Path]:
        last = map(last_prefix, self.work_trees.glob("*"))
        return sorted({*(self.settings.project / "install").glob("*"), *filter(None, last)})

    @property
    def work_trees(self) -> Path:
        """Holds this project's work trees, one for each target."""
        return self.settings.home / "work" / files.digest(str(self.settings.project))[:12]

    def edit_folder(self, target: str) -> Path:
        return self.settings.project / "edits" / target


def last_prefix(work: Path) -> Path | None:
    record = work / LAST_PREFIX
    return Path(os.fsdecode(record.read_bytes())) if record.exists() else None
