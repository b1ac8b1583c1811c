"""One run's view of a project."""

import os
from collections.abc import Callable
from pathlib import Path

from sourcekiln import files
from sourcekiln.errors import UsageError
from sourcekiln.model.options import Options
from sourcekiln.model.recipe import Recipe
from sourcekiln.model.workspace import Workspace
from sourcekiln.settings.load import anchored, checked, load_settings
from sourcekiln.settings.registry import Registry
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins

LAST_PREFIX = "last-prefix"
"""In a work tree: where it was last installed."""


class Session:
    def __init__(self, start: Path, given: Options, typed_in: Path | None = None) -> None:
        """The project is found from `start`. Relative paths among the options mean `typed_in`."""
        self.settings = settings = load_settings(start)
        self.typed_in = typed_in or Path.cwd()
        self.given = anchored(checked(given, "the options"), self.typed_in)
        self.options = settings.options(self.given)
        self.registry = Registry(settings)
        self.store = Store(
            settings.home,
            settings.project,
            self.options.get("network", "all"),
            settings.mirrors,
            settings.registry_mirror("conda_mirror"),
            settings.registry_mirror("debian_mirror"),
        )
        self.pins = Pins(settings.project, settings.home)
        self.preflown: set[str] = set()
        # So that a project can be its own source folder.
        ours = ("kiln.toml", "kiln.lock", "edits", "vendor/archives", "vendor/trees", "vendor/conda")
        self.never_source = {settings.home, *(settings.project / name for name in ours)}
        if cache := self.options.get("binary_cache"):
            self.never_source.add(Path(cache))
        self.asked_of_the_cache: dict[str, bool] = {}
        """The binary cache's entries that this run has looked for, and whether each is there and whole."""
        self.disturb: Callable[[Workspace], Workspace] | None = None
        """For the second build of `reproduce`: changes what must not matter."""

    def own_targets(self) -> list[str]:
        """The targets of the recipes that the project's settings name."""
        return [target for target in self.registry.targets() if target.rpartition("-")[0] in self.settings.recipes]

    def default_target(self) -> str:
        if target := self.settings.default_target:
            return target
        own = self.own_targets()
        if len(own) == 1:
            return own[0]
        raise UsageError(
            "no target was named, and the project has no default",
            f'name one, or put default = "{own[0] if own else "opencv-cpu"}" in kiln.toml; `kiln targets` lists them',
        )

    def prefix_of(self, recipe: Recipe, backend: str) -> Path:
        named = self.settings.options(self.given, recipe.name).get("prefix")
        return Path(named) if named else self.settings.project / "install" / self.folder_name(recipe, backend)

    def folder_name(self, recipe: Recipe, backend: str) -> str:
        """On Windows, Debug and Release libraries cannot stand in for each other, so people keep both."""
        is_debug = os.name == "nt" and self.settings.options(self.given, recipe.name).get("build_type") == "Debug"
        return f"{recipe.name}-{backend}" + ("-debug" if is_debug else "")

    def last_prefix(self, target: str) -> Path | None:
        record = self.work_root / target / LAST_PREFIX
        return Path(os.fsdecode(record.read_bytes())) if record.exists() else None

    def known_prefixes(self) -> list[Path]:
        last = (self.last_prefix(work.name) for work in self.work_root.glob("*"))
        return sorted({*(self.settings.project / "install").glob("*"), *filter(None, last)})

    @property
    def work_root(self) -> Path:
        """Holds this project's work trees, one for each target."""
        return self.settings.home / "work" / files.digest(str(self.settings.project))[:12]

    def edit_folder(self, target: str) -> Path:
        return self.settings.project / "edits" / target
