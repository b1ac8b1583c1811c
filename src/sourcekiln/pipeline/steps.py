"""Running a recipe's own steps."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from msgspec import Struct

from sourcekiln.build.runner import Runner
from sourcekiln.model.recipe import BUILD, PREFIX, SOURCE, Step, Variant


class _Context(Struct, frozen=True):
    runner: Runner
    variant: Variant
    source: Path
    build: Path
    prefix: Path

    def run(self, *command: str | PurePosixPath) -> None:
        self.runner.run(command)


def run_steps(runner: Runner, variant: Variant, steps: Sequence[Step]) -> None:
    context = _Context(runner, variant, *map(runner.space.real, (SOURCE, BUILD, PREFIX)))
    for step in steps:
        step(context)
