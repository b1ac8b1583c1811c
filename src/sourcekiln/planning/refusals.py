"""Finding every definition that a target refuses, so that one run names all that must change."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from sourcekiln.accelerators import are_akin
from sourcekiln.errors import UsageError
from sourcekiln.model.options import Options
from sourcekiln.model.recipe import as_text
from sourcekiln.model.target import Target, plain_name
from sourcekiln.planning.definitions import as_arguments, fitting_backends, meanings_of, translate_given, untyped
from sourcekiln.settings.schema import RecipeTable

_T = TypeVar("_T")
MOST_DEFINITIONS = 1000
Attempt = Callable[[Target, RecipeTable, Options], object]


class _Definition(NamedTuple):
    name: str
    value: str | int | bool
    in_file: bool

    def __str__(self) -> str:
        text = f"{self.name}={as_text(self.value)}"
        return f"{text} in kiln.toml" if self.in_file else f"-D {text}"


def sift(wishes: Sequence[_T], attempt: Callable[[list[_T]], object]) -> dict[_T, UsageError]:
    """The wishes that an attempt refuses. Of two that clash, the earlier stays. With none, it must succeed."""
    attempt([])
    granted: list[_T] = []
    waiting = list(wishes)
    while True:  # one may be refused only for want of a later one
        refused = {}
        for wish in waiting:
            try:
                attempt([*granted, wish])
                granted.append(wish)
            except UsageError as error:
                refused[wish] = error
        if len(refused) in (0, len(waiting)):
            return refused
        waiting = list(refused)


def reason(error: UsageError) -> str:
    return "; ".join(filter(None, (error.message, error.remedy)))


def _with_only(kept: Sequence[_Definition], table: RecipeTable, given: Options) -> tuple[RecipeTable, Options]:
    in_file, typed = ({each.name: each.value for each in kept if each.in_file == wanted} for wanted in (True, False))
    return replace(table, defines=in_file), given | {"defines": typed}


def _fitting_target(target: Target, table: RecipeTable, definitions: Sequence[_Definition]) -> Target:
    defines = {untyped(each.name): each.value for each in definitions}
    fitting = fitting_backends(target.recipe, meanings_of(target.recipe, table), defines)
    alike = [each for each in fitting if are_akin(each, target.backend)]
    backend = target.backend if target.backend in fitting else (alike or fitting)[0]
    is_named = target.name != target.plain_name
    return replace(target, backend=backend, name=target.name if is_named else plain_name(target.recipe.name, backend))


def all_that_must_change(target: Target, table: RecipeTable, given: Options, attempt: Attempt) -> UsageError | None:
    """For a request that was refused. None if its definitions are not the cause."""
    definitions = [_Definition(name, value, False) for name, value in given.get("defines", {}).items()]
    overridden = {untyped(each.name) for each in definitions}
    definitions += [_Definition(name, v, True) for name, v in table.defines.items() if untyped(name) not in overridden]
    if not 0 < len(definitions) <= MOST_DEFINITIONS:
        return None
    fitting = _fitting_target(target, table, definitions)
    try:
        refused = sift(definitions, lambda kept: attempt(fitting, *_with_only(kept, table, given)))
    except UsageError:
        return None
    kept = [each for each in definitions if each not in refused]
    meanings = meanings_of(target.recipe, table)
    problems = [
        f"{each}: it goes with {fitting.plain_name}"
        for each in kept
        if target.backend not in fitting_backends(target.recipe, meanings, {untyped(each.name): each.value})
    ]
    problems += [f"{each}: {reason(error).removeprefix(f'{untyped(each.name)}: ')}" for each, error in refused.items()]
    if not problems:
        return None
    advice = _advice(target, fitting, list(refused), *_with_only(kept, table, given))
    return UsageError("\n".join([f"{target.name} cannot take these definitions:", *problems]), "\n".join(advice))


def _advice(
    target: Target, fitting: Target, refused: Sequence[_Definition], table: RecipeTable, given: Options
) -> Iterator[str]:
    if in_file := [each.name for each in refused if each.in_file]:
        yield f"take {', '.join(in_file)} out of `defines` in kiln.toml"
    if fitting.backend != target.backend and fitting.name == target.name:
        yield f'put backend = "{fitting.backend}" under [targets.{target.name}] in kiln.toml'
    if fitting.name != target.name or len(in_file) < len(refused):
        if taken := translate_given(target, table, given)[1].taken:
            yield f"these are taken as they are: {', '.join(taken)}"
        yield f"use these arguments: {fitting.name} {as_arguments(given)}".rstrip()
