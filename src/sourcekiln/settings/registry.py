"""All the recipes that a project knows: built in, from entry points, from files, and from kiln.toml."""

import runpy
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import report
from sourcekiln.accelerators import are_akin, device_for, in_order, is_backend
from sourcekiln.errors import KilnError, UsageError, nearest, unknown_name
from sourcekiln.model.machine import Machine
from sourcekiln.model.recipe import Backend, Dependency, Recipe
from sourcekiln.model.target import Target, plain_name, split_name
from sourcekiln.settings import recipe_code
from sourcekiln.settings.load import Settings, require_recipe_name
from sourcekiln.settings.toml_recipe import recipe_from_table

ENTRY_POINT_GROUP = "sourcekiln.recipes"
_BUILT_IN = Path(__file__).parents[1] / "recipes"


class Registry:
    """Loads a recipe only when it is asked for, to keep an idle run quick."""

    def __init__(self, settings: Settings, machine: Machine) -> None:
        self._machine = machine
        self._settings = settings
        self._loaders: dict[str, Callable[[], object]] = {
            module.parent.name: partial(_built_in, module.parent.name) for module in _BUILT_IN.glob("*/__init__.py")
        }
        self.from_files = {
            recipe.name: recipe for file in settings.file.recipe_files for recipe in _read(settings.project / file)
        }
        for name, table in settings.recipes.items():
            if table.source is None and not self._base(name):
                close = nearest(name, set(self.names()) - {name})
                raise UsageError(
                    f"[recipes.{name}] has no `source`, and there is no such recipe to adjust",
                    f"did you mean {close!r}?" if close else 'add one, such as source = { path = "." }',
                )

    @cached_property
    def _installed(self) -> dict[str, Callable[[], object]]:
        from importlib.metadata import entry_points

        return {entry.name: entry.load for entry in entry_points(group=ENTRY_POINT_GROUP)}

    def names(self) -> list[str]:
        return sorted({*self._loaders, *self._installed, *self.from_files, *self._settings.recipes})

    def is_built_in(self, name: str) -> bool:
        return name in self._loaders and name not in self.from_files

    def _base(self, name: str) -> Recipe | None:
        if name in self.from_files:
            return self.from_files[name]
        load = self._loaders.get(name) or self._installed.get(name)
        recipe = load() if load else None
        if load and not (isinstance(recipe, Recipe) and recipe.name == name):
            raise UsageError(f"the entry point {name} must be a Recipe of that name")
        return recipe if isinstance(recipe, Recipe) else None

    def recipe(self, name: str) -> Recipe:
        base = self._base(name)
        if table := self._settings.recipes.get(name):
            return recipe_from_table(name, table, base, self._settings.project)
        if not base:
            raise unknown_name("recipe", name, self.names())
        return base

    def targets(self, recipes: Iterable[str] | None = None) -> list[str]:
        """Those of these recipes; with None, all, the named ones too."""
        names = self.names() if recipes is None else recipes
        plain = [plain_name(name, backend) for name in names for backend in self.recipe(name).backends]
        return list(dict.fromkeys([*plain, *(self._settings.targets if recipes is None else ())]))

    def target(self, name: str) -> Target:
        table = self._settings.targets.get(name)
        if not table:
            return self._plain_target(name)
        base = self.recipe(table.recipe or "")
        if not table.backend and len(base.backends) > 1 and "cpu" not in base.backends:
            raise UsageError(f"[targets.{name}] needs a `backend`", f"choose from: {', '.join(base.backends)}")
        backend = table.backend or ("cpu" if "cpu" in base.backends else base.backends[0])
        plain = self._plain_target(plain_name(base.name, backend))
        return replace(plain, name=name, recipe=recipe_from_table(base.name, table, base, self._settings.project))

    def dependency(self, wanted: Dependency, backend: Backend) -> Target:
        """`backend` is that of the recipe that depends on it."""
        named = plain_name(wanted.recipe, wanted.backend) if wanted.backend else wanted.recipe
        if wanted.backend or named in self._settings.targets:
            return self.target(named)
        offered = self.recipe(wanted.recipe).backends
        fitting = [backend, *(each for each in in_order(offered) if are_akin(each, backend))]
        return self.target(plain_name(wanted.recipe, next((each for each in fitting if each in offered), "cpu")))

    def _plain_target(self, target: str) -> Target:
        name, wanted = split_name(target)
        recipe = self.recipe(name) if name in self._settings.recipes or self._base(name) else None
        if not (recipe and (wanted == "auto" or wanted in recipe.lacks or is_backend(wanted))):
            raise unknown_name("target", target, self.targets())
        if wanted in recipe.backends:
            return Target(target, recipe, wanted, self._machine.platform)
        for backend in reversed(in_order(recipe.backends)) if wanted == "auto" else ():
            if any(not each.is_software for each in device_for(backend).found_on(self._machine)):
                report.note(f"{target} is {name}-{backend}, the best backend that this machine can run")
                return Target(plain_name(name, backend), recipe, backend, self._machine.platform)
        have = f"it has {', '.join(plain_name(name, backend) for backend in recipe.backends)}"
        if wanted == "auto":
            raise KilnError(
                f"this machine has no device for any backend of {name}", f"{have}; auto takes no software device"
            )
        reason = f": {recipe.lacks[wanted]}" if wanted in recipe.lacks else ""
        raise UsageError(f"{name} has no {wanted} backend{reason}", have)


def _built_in(name: str) -> object:
    return import_module(f"sourcekiln.recipes.{name}").recipe


def _read(file: Path) -> list[Recipe]:
    try:
        with recipe_code.loading(file):
            names = runpy.run_path(str(file))
    except Exception as error:  # whatever is wrong there is the user's to mend, and needs only its line
        from traceback import extract_tb

        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{file}, line {lines[-1]}" if lines else file
        raise UsageError(f"cannot load recipes from {place}: {type(error).__name__}: {error}") from None
    recipes = [value for value in names.values() if isinstance(value, Recipe)]
    if not recipes:
        raise UsageError(f"{file} defines no Recipe at its top level")
    for recipe in recipes:
        require_recipe_name(recipe.name)
    return recipes
