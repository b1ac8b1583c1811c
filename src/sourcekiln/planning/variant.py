"""Checking what the user asked of a recipe: its options, definitions, patches and pull requests."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from sourcekiln.accelerators import every_kind
from sourcekiln.accelerators.protocol import Device
from sourcekiln.errors import UsageError, unknown_name
from sourcekiln.model.cmake_meanings import is_on
from sourcekiln.model.options import Options
from sourcekiln.model.recipe import Build, OptionValue, Recipe, Value, as_text
from sourcekiln.model.source import Folder, Part, Pull
from sourcekiln.planning.definitions import Translation, untyped
from sourcekiln.settings.schema import BackendTable, RecipeTable
from sourcekiln.settings.toml_recipe import as_build_value

_TRUTHS = {"on": True, "true": True, "yes": True, "1": True, "off": False, "false": False, "no": False, "0": False}


def resolve_options(recipe: Recipe, table: RecipeTable, given: Options) -> dict[str, OptionValue]:
    values = {name: option.default for name, option in recipe.options.items()}
    for name, value in {**table.options, **given.get("options", {})}.items():
        if name not in recipe.options:
            raise unknown_name(f"{recipe.name} option", name, recipe.options)
        option = recipe.options[name]
        text = ",".join(value) if isinstance(value, list) else str(value)
        if isinstance(option.default, bool):
            if text.lower() not in _TRUTHS:
                raise UsageError(f"the {recipe.name} option {name} is on or off, not {text!r}")
            values[name] = _TRUTHS[text.lower()]
        elif {"on", "off"} <= set(option.choices) and text.lower() in _TRUTHS:
            values[name] = "on" if _TRUTHS[text.lower()] else "off"
        elif option.choices and text not in option.choices:
            raise unknown_name("value", text, option.choices, f"the {recipe.name} option {name}")
        else:
            values[name] = text
    return values


def refuse_reserved(defines: Mapping[str, Value], reserved: Mapping[str, str]) -> None:
    for name in defines:
        if name in reserved:
            raise UsageError(f"{name} cannot be set as a definition", f"use {reserved[name]}")


def refuse_untaken(typed: Translation, in_file: Translation) -> None:
    """The command line wins over the file."""
    for name, error in (in_file.refused | typed.refused).items():
        if name not in typed.taken:
            raise UsageError(f"{name}: {error.message}", error.remedy)


def notes_on_taken(typed: Translation) -> list[str]:
    lines = [f"-D {name} is taken as {meaning}" for name, meaning in typed.taken.items()]
    return ["\n".join(lines)] if lines else []


def _is_same(first: Value, second: Value) -> bool:
    return is_on(first) == is_on(second) if str(as_text(first)).lower() in _TRUTHS else str(first) == str(second)


def _filled_in(name: str, value: str, device: Device) -> str:
    for each in every_kind(device) if "{" in value else ():
        value = each.filled_in(name, value)
    return value


def user_defines(table: RecipeTable, device: Device, given: Options) -> dict[str, Value]:
    own = table.backends.get(device.backend, BackendTable())
    typed = {untyped(name): value for name, value in given.get("defines", {}).items()}
    for name in typed.keys() & own.defines if device.can_be_absent else ():
        if not _is_same(own.defines[name], typed.pop(name)):
            raise UsageError(f"the {device.backend} backend depends on {name}", "build another backend's target")
    defines: dict[str, Value] = {}
    for typed_name, value in [*table.defines.items(), *own.defines.items(), *typed.items()]:
        name = untyped(typed_name)
        if not re.fullmatch(r"[\w./+:-]+", name):
            raise UsageError(f"{typed_name!r} is not the name of a definition")
        if isinstance(value, str) and re.search(r"[\n\0]", value):
            raise UsageError(f"the value of {name} has a line break or a NUL, which CMake would cut it at")
        defines[name] = as_build_value(_filled_in(name, value, device)) if isinstance(value, str) else value
    return defines


def pulls_for(table: RecipeTable, given: Options) -> list[Pull]:
    pulls = [Pull(pull) if isinstance(pull, int) else pull for pull in table.pulls]
    for text in map(str, given.get("pulls", [])):
        spelled = re.fullmatch(r"(?:(.+):)?[#!]?(\d+)(/merge)?", text)
        if not spelled:
            raise UsageError(f"cannot read the pull request {text!r}", "write 12, PART:12 or 12/merge")
        pulls.append(Pull(int(spelled[2]), spelled[1], checkout="merge" if spelled[3] else None))
    if any(pull.number < 1 for pull in pulls):
        raise UsageError("a pull request's number must be positive")
    return list(dict.fromkeys(pulls))


def check_layout(target: str, parts: Sequence[Part], build: Build) -> None:
    names = [part.name for part in parts]
    if not parts or len(set(names)) < len(names) or not all(part.origins for part in parts):
        raise UsageError(f"{target} needs source parts with origins, each with a `name` of its own")
    if any(isinstance(origin, Folder) for part in build.prebuilt for origin in part.origins):
        raise UsageError(f"the prebuilt parts of {target} must be downloads", "name a folder in `reads`")
    relative: Mapping[str, list[str]] = {
        "source folder": [
            build.folder,
            *(path for part in (*parts, *build.prebuilt) for path in (part.destination, part.subfolder)),
        ],
        "smoke program": [smoke.command[0] for smoke in build.smoke],
        "test suite": [path for suite in build.suites for path in (*suite.command[:1], suite.folder or ".")],
        "expected file": [expect.file for expect in build.expect],
    }
    for kind, paths in relative.items():
        for path in map(PurePosixPath, paths):
            if path.is_absolute() or ".." in path.parts:
                raise UsageError(f"the {kind} {str(path)!r} of {target} must be a relative path without `..`")
    for name, value in build.env.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or "\0" in value:
            raise UsageError(f"{name!r} in the `env` of {target} is not a variable with a text value")
        if name == "DESTDIR" or name.startswith("CCACHE_"):
            raise UsageError(f"the `env` of {target} cannot set {name}, which sourcekiln needs for itself")
    if not all(suite.command for suite in build.suites):
        raise UsageError(f"each of the `suites` of {target} needs a `command`")
    if any(not (expect.contains or expect.lacks) for expect in build.expect):
        raise UsageError(f"each `expect` of {target} needs `contains` or `lacks`")
