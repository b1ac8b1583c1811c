"""Taking the definitions that mean an option or a backend, such as -D CMAKE_BUILD_TYPE=RELEASE."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple, cast, get_args

from msgspec.structs import replace

from sourcekiln.accelerators import in_order
from sourcekiln.errors import UsageError, unknown_name
from sourcekiln.model.cmake_meanings import CMAKES_OWN, IsArchitectures, IsBackend, IsOption, Meaning, is_on
from sourcekiln.model.options import OPTIONS, BuildType, Options, usual_build_type
from sourcekiln.model.recipe import Backend, Recipe, as_text
from sourcekiln.model.target import Target
from sourcekiln.settings.schema import BackendTable, RecipeTable

Defines = Mapping[str, str | int | bool]


class Translation(NamedTuple):
    settings: dict[str, Any]
    """What the taken definitions come to, as `Options`."""
    taken: dict[str, str]
    """Each of them, as the arguments that mean the same."""
    refused: dict[str, UsageError]


def untyped(name: str) -> str:
    """CMake's NAME:BOOL is NAME. Meson's SUBPROJECT:NAME stays."""
    return re.sub(r":(BOOL|STRING|PATH|FILEPATH|INTERNAL|UNINITIALIZED|STATIC)$", "", name, flags=re.IGNORECASE)


def meanings_of(recipe: Recipe, table: RecipeTable) -> dict[str, Meaning]:
    return {**(CMAKES_OWN if table.build_system in (None, "cmake") else {}), **recipe.meanings}


def as_arguments(options: Mapping[str, Any]) -> str:
    """As they would be typed."""
    words: list[str] = []
    for name, value in options.items():
        flag = OPTIONS[name].about.short or f"--{OPTIONS[name].flag}"
        if isinstance(value, dict):
            switch = as_text if name == "defines" else lambda v: ("on" if v else "off") if isinstance(v, bool) else v
            words += [word for key, each in value.items() for word in (flag, f"{key}={switch(each)}")]
        elif isinstance(value, bool):
            words += [flag] if value else []
        else:
            words += [word for each in (value if isinstance(value, list) else [value]) for word in (flag, str(each))]
    return shlex.join(words)


def fitting_backends(recipe: Recipe, meanings: Mapping[str, Meaning], defines: Defines) -> list[Backend]:
    """Those that agree with the definitions. Where these contradict each other, the recipe's first meanings win."""
    fitting = in_order(recipe.backends)
    for name, meaning in meanings.items():
        if name in defines and isinstance(meaning, IsBackend):
            fitting = [backend for backend in fitting if meaning.fits(backend, defines[name])] or fitting
    return fitting


def _settings_for(target: Target, meaning: Meaning, value: str) -> dict[str, Any]:
    recipe = target.recipe
    if isinstance(meaning, IsBackend):
        if meaning.fits(target.backend, value):
            return {}
        others = [f"{recipe.name}-{backend}" for backend in recipe.backends if meaning.fits(backend, value)]
        raise UsageError(f"it goes with {' or '.join(others) or 'no target'}, and not with {target.name}")
    if isinstance(meaning, IsArchitectures):
        return {meaning.option: spelled} if (spelled := meaning.spell(value).strip()) else {}
    if isinstance(meaning, IsOption):
        is_switch = isinstance(recipe.options[meaning.name].default, bool)
        return {"options": {meaning.name: is_on(value) if is_switch else value}}
    if meaning.name == "build_type" and (value := usual_build_type(value)) not in get_args(BuildType):
        raise unknown_name("build type", value, get_args(BuildType))
    return {meaning.name: value} if value else {}


def _refuse_contradiction(found: Mapping[str, Any], stated: Mapping[str, Any]) -> None:
    """A place to install to, or an interpreter, is not compared: a task may have put its own there."""
    for name in found.keys() & stated.keys() - {"prefix", "python"}:
        ours, theirs = found[name], stated[name]
        if name == "options":
            theirs = {
                key: is_on(theirs[key]) if isinstance(each, bool) else theirs[key]
                for key, each in ours.items()
                if key in theirs
            }
        if theirs and ours != theirs:
            raise UsageError(f"it means {as_arguments(found)}, which contradicts {as_arguments({name: theirs})}")


def translate(
    target: Target, meanings: Mapping[str, Meaning], defines: Defines, stated: Mapping[str, Any]
) -> Translation:
    """`stated` has the options that stand beside the definitions."""
    result = Translation({}, {}, {})
    for name, value in {untyped(name): value for name, value in defines.items()}.items():
        if name not in meanings:
            continue
        try:
            found = _settings_for(target, meanings[name], str(as_text(value)))
            _refuse_contradiction(found, stated)
        except UsageError as error:
            result.refused[name] = error
            continue
        result.taken[name] = as_arguments(found) or f"part of {target.name}"
        for setting, meant in found.items():
            if setting == "options":
                meant = result.settings.get(setting, {}) | meant
            elif setting == IsArchitectures.option and setting in result.settings:
                meant = f"{result.settings[setting]} {meant}"
            result.settings[setting] = meant
    return result


def _without(defines: Defines, taken: Mapping[str, str]) -> dict[str, str | int | bool]:
    return {name: value for name, value in defines.items() if untyped(name) not in taken}


def _together(translation: Translation, stated: Mapping[str, Any]) -> dict[str, Any]:
    merged = translation.settings | dict(stated)
    if "options" in translation.settings:
        merged["options"] = translation.settings["options"] | stated.get("options", {})
    return merged


def translate_given(target: Target, table: RecipeTable, given: Options) -> tuple[Options, Translation]:
    """The command line's options, with those in place of the definitions that mean them."""
    defines = given.get("defines", {})
    translation = translate(target, meanings_of(target.recipe, table), defines, given)
    if not translation.taken:
        return given, translation
    options = _together(translation, given) | {"defines": _without(defines, translation.taken)}
    return cast(Options, {name: value for name, value in options.items() if value != {}}), translation


def translate_table(target: Target, table: RecipeTable) -> tuple[RecipeTable, Translation]:
    """The same for a table of kiln.toml."""
    own = table.backends.get(target.backend, BackendTable())
    names = ("build_type", IsArchitectures.option, "prefix", "python", "options")
    stated = {name: value for name in names if (value := getattr(table, name))}
    translation = translate(target, meanings_of(target.recipe, table), table.defines | own.defines, stated)
    if not translation.taken:
        return table, translation
    backends = {**table.backends, target.backend: replace(own, defines=_without(own.defines, translation.taken))}
    defines = _without(table.defines, translation.taken)
    return replace(table, defines=defines, backends=backends, **_together(translation, stated)), translation
