"""A recipe's steps in the words of a key."""

import inspect
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType

import msgspec

from sourcekiln import files
from sourcekiln.errors import UsageError
from sourcekiln.model.recipe import Recipe, Step
from sourcekiln.settings.recipe_code import files_behind, is_installed
from sourcekiln.settings.toml_recipe import CommandStep


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


class _Reader:
    """Describes the values that a step holds or refers to, and collects the files of its code."""

    def __init__(self, project: Path) -> None:
        self.code: set[Path] = set()
        self._project = str(project)
        self._seen: dict[int, object] = {}

    def describe(self, value: object) -> object:
        if isinstance(value, str | PurePath):
            return str(value).replace(self._project, ".")
        if value is None or isinstance(value, int | float | bytes):
            return repr(value)
        if id(value) in self._seen or isinstance(value, Recipe):
            return "known"
        self._seen[id(value)] = value
        if isinstance(value, Mapping):
            return [[self.describe(key), self.describe(each)] for key, each in value.items()]
        if isinstance(value, set | frozenset):
            return [self.describe(each) for each in sorted(value, key=repr)]
        if isinstance(value, list | tuple):
            return list(map(self.describe, value))
        if isinstance(value, partial):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, MethodType):
            return self.describe((value.__func__, value.__self__))
        return self._function(value) if isinstance(value, FunctionType) else self._object(value)

    def _is_recipes(self, file: str) -> bool:
        is_first = not self.code
        if Path(file).is_file() and (is_first or not is_installed(Path(file)) or Path(file) in self.code):
            self.code.add(Path(file))
            return True
        return False

    def _function(self, function: FunctionType) -> object:
        if not self._is_recipes(function.__code__.co_filename):
            return function.__qualname__
        scope = function.__globals__
        used = {name: scope[name] for name in _names_in(function.__code__) if name in scope}
        held = inspect.getclosurevars(function).nonlocals
        place = function.__qualname__, function.__code__.co_firstlineno
        return self.describe((place, used, held, function.__defaults__, function.__kwdefaults__))

    def _object(self, value: object) -> object:
        kind = value if isinstance(value, type) else type(value)
        methods = [each for base in kind.__mro__ for each in vars(base).values() if isinstance(each, FunctionType)]
        ours = [each for each in methods if self._is_recipes(each.__code__.co_filename)]
        if isinstance(value, msgspec.Struct):
            return self.describe((ours, msgspec.structs.astuple(value)))
        state = getattr(value, "__dict__", None) if ours and kind is not value else None
        return self.describe((kind.__qualname__, ours, state))


def describe_step(step: Step, project: Path, unhashed: Collection[Path]) -> tuple[str, set[Path]]:
    """Its words, and the files that they cover."""
    if isinstance(step, CommandStep):
        return repr(step), set()
    reader = _Reader(project)
    values = reader.describe(step)
    if not reader.code:
        raise UsageError(f"cannot find the file that defines the step {step!r}", "define it in a recipe file")
    covered = {path for file in reader.code for path in files_behind(file, project)} - set(unhashed)
    contents = sorted((path.name, files.sha256_of(path)) for path in covered)
    name = getattr(getattr(step, "func", step), "__name__", type(step).__name__)
    return f"{name}, whose code and data hash to {files.digest([values, contents])[:16]}", covered
