"""Running a recipe's own steps."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from msgspec import Struct

from sourcekiln.commands.runner import Runner
from sourcekiln.commands.watching import lose_sight
from sourcekiln.errors import KilnError, first_few, users_code
from sourcekiln.model.recipe import BUILD, PREFIX, SOURCE, Step, Variant
from sourcekiln.plan import Plan
from sourcekiln.settings.recipe_code import watching
from sourcekiln.settings.toml_recipe import CommandStep


class _Context(Struct, frozen=True):
    runner: Runner
    variant: Variant
    build: Path
    prefix: Path

    @property
    def source(self) -> Path:
        if self.runner.space.watcher:
            lose_sight(self.runner.space)
        return self.runner.space.real(SOURCE)

    def run(self, *command: str | PurePosixPath) -> None:
        self.runner.run(command)


def run_steps(runner: Runner, plan: Plan, steps: Sequence[Step]) -> None:
    space = runner.space
    context = _Context(runner, plan.variant, *map(space.real, (BUILD, PREFIX)))
    for step in steps:
        if isinstance(step, CommandStep):
            step(context)
            continue
        with watching() as read, users_code(f"a step of {plan.name}"):
            step(context)
        _require_keyed(plan, read, [space.work, space.root, *filter(None, [space.toolchain])])


def _require_keyed(plan: Plan, read: set[Path], own_folders: list[Path]) -> None:
    near = {plan.project, *(path.parent for path in plan.step_files)}
    keyed = [*own_folders, *(plan.project / path for path in plan.build.reads)]
    unkeyed = [
        str(path)
        for path in sorted(read - plan.step_files)
        if any(map(path.is_relative_to, near)) and not any(map(path.is_relative_to, keyed))
    ]
    if unkeyed:
        raise KilnError(
            f"a step of {plan.name} reads {first_few(unkeyed)}, and a change there would not be noticed",
            "name it in the recipe, as in Build(reads=[Path(...)]), or read it from context.source",
        )
