"""targets: what there is to build."""

from collections.abc import Iterator

from msgspec import Struct

from sourcekiln.model.recipe import Recipe, as_text
from sourcekiln.tasks.call import Call, Outcome


class Listed(Struct, frozen=True, omit_defaults=True):
    target: str
    recipe: str
    backend: str
    version: str
    not_yet_built: str | None = None


class Targets(Outcome, frozen=True):
    targets: list[Listed]
    recipes: list[Recipe]
    default: str | None

    def data(self) -> dict[str, object]:
        return {"targets": self.targets}

    def lines(self) -> Iterator[str]:
        for recipe in self.recipes:
            yield f"{recipe.name} {recipe.version}" + (f": {recipe.description}" if recipe.description else "")
            for row in (row for row in self.targets if row.recipe == recipe.name):
                remarks = [
                    "(default)" if row.target == self.default else "",
                    f"not yet built: {row.not_yet_built}" if row.not_yet_built else "",
                ]
                yield "  " + "  ".join(filter(None, [row.target, *remarks]))
            yield from (f"  no {name}: {why}" for name, why in recipe.lacks.items() if "-" not in name)  # not platforms
            for name, option in recipe.options.items():
                default = str(as_text(option.default))
                setting = f"{name}={default.lower() if isinstance(option.default, bool) else default}"
                yield f"    -o {setting:18} {option.help}"


def targets(call: Call) -> Targets:
    registry = call.session.registry
    rows = [
        Listed(each.name, each.recipe.name, each.backend, each.recipe.version, each.recipe.unbuilt.get(each.backend))
        for each in map(registry.target, call.session.offered())
    ]
    recipes = [registry.recipe(name) for name in registry.names() if any(row.recipe == name for row in rows)]
    return Targets(rows, recipes, call.session.settings.default_target)
