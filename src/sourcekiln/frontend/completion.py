"""Answering a shell's request for completions. `kiln completion` prints the code that makes it ask."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import argcomplete
from argcomplete.completers import FilesCompleter

from sourcekiln.accelerators import backends, every_kind
from sourcekiln.errors import KilnError
from sourcekiln.frontend.arguments import make_parser
from sourcekiln.model.options import DEVICE_OPTIONS, FLAGS, OPTIONS
from sourcekiln.model.recipe import Recipe
from sourcekiln.planning.session import Session
from sourcekiln.settings.registry import Registry
from sourcekiln.tasks.env import PREPENDING
from sourcekiln.tasks.table import TASKS

_Completer = Callable[..., Iterable[str]]


def _from_the_project(ask: Callable[[Registry], Iterable[str]]) -> list[str]:
    with suppress(KilnError, OSError):  # a mistake in kiln.toml is told when the command runs
        return list(ask(Session(Path.cwd(), {}).registry))
    return []


def _recipes(registry: Registry, words: list[str]) -> list[Recipe]:
    """Those of the targets on the line, or else all."""
    targets = registry.targets()
    named = [registry.target(word).recipe for word in words if word in targets]
    return named or [registry.recipe(name) for name in registry.names()]


def _settings_of(recipe: Recipe) -> Iterable[str]:
    for name, option in recipe.options.items():
        values = ("on", "off") if isinstance(option.default, bool) else option.choices or ("",)
        yield from (f"{name}={value}" for value in values)


def _suggested(option: str, recipe: Recipe) -> list[str]:
    return [value for each in every_kind() for value in each.suggestions(recipe).get(option, ())]


def _completers(words: list[str]) -> dict[str, _Completer]:
    def of_recipes(ask: Callable[[Recipe], Iterable[str]]) -> _Completer:
        return lambda **_: _from_the_project(lambda registry: [w for r in _recipes(registry, words) for w in ask(r)])

    def fixed(choices: Iterable[str]) -> _Completer:
        return lambda **_: list(choices)

    def task_or_target(**context: Any) -> Iterable[str]:
        if words and words[-1] in TASKS and TASKS[words[-1]].operand:
            return list(FilesCompleter()(**context))
        return [*TASKS, *(_from_the_project(Registry.targets) if TASKS.keys() & words else ())]

    completers: dict[str, _Completer] = {}
    for each in (*OPTIONS.values(), *FLAGS.values()):
        choices = get_args(each.type) if get_origin(each.type) is Literal else ()
        completers[each.flag] = FilesCompleter() if each.about.is_path or each.name == "python" else fixed(choices)
    return completers | {
        "words": task_or_target,
        "target": lambda **_: _from_the_project(Registry.targets),
        "recipe": lambda **_: _from_the_project(Registry.names),
        "option": of_recipes(_settings_of),
        **{each.flag: of_recipes(partial(_suggested, name)) for name, each in DEVICE_OPTIONS.items()},
        "backend": fixed(backends()),
        "shell": fixed(PREPENDING),
    }


def complete(line: str) -> None:
    """`line` is what stands before the cursor. This ends the process."""
    words = argcomplete.split_line(line)[3][1:]
    parser = make_parser(words)
    for _ in range(len(words) + 1):  # a single list of words would end at the first option
        parser.add_argument("words")
    completers = _completers(words)
    for action in parser._actions:
        action.completer = completers.get(action.dest.replace("_", "-"))  # type: ignore[attr-defined]
    argcomplete.autocomplete(parser, always_complete_options=False)
