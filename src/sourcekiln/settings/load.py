"""Finding the project, and reading its settings."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import msgspec
from msgspec import Struct

from sourcekiln import files, report
from sourcekiln.accelerators import require_backend
from sourcekiln.errors import UsageError, nearest, unknown_name
from sourcekiln.model.options import OPTIONS, Options, is_a_version, usual_build_type
from sourcekiln.model.validation import convert
from sourcekiln.settings.schema import ProjectTable, RecipeTable, TargetTable

_SINGLE_VALUES = [name for name, option in OPTIONS.items() if not option.repeats]
_OUR_ENDINGS = (".test", ".verify", ".reproduce", ".shard", ".removing", ".base", ".new", ".kept")
"""Of the folders and files beside a target's work tree and its edit."""
_OTHER_VARIABLES = ("HOME", "TARGET", "MIRRORS", "CONDA_MIRROR", "DEBIAN_MIRROR", "DEVICE")


class Settings(Struct, frozen=True):
    project: Path
    home: Path
    file: ProjectTable
    recipes: Mapping[str, RecipeTable]
    variables: Options
    targets: Mapping[str, TargetTable]
    source: Path | None
    """The file that they were read from."""

    @property
    def default_target(self) -> str | None:
        return os.environ.get("KILN_TARGET") or self.file.default

    @property
    def mirrors(self) -> list[str]:
        listed = os.environ.get("KILN_MIRRORS")
        return [mirror.strip() for mirror in listed.split(",") if mirror.strip()] if listed else self.file.mirrors

    def registry_mirror(self, name: str) -> str | None:
        return os.environ.get(f"KILN_{name.upper()}") or getattr(self.file, name)

    def options(self, given: Options, table: RecipeTable | None = None) -> Options:
        """The command line, over the variables, over the recipe's table, over the top of the file."""
        from_file = {
            name: _as_option(name, value)
            for each in (self.file, table)
            for name in _SINGLE_VALUES
            if (value := getattr(each, name, None)) is not None
        }
        return anchored(cast(Options, from_file), self.project) | self.variables | given


def _as_option(name: str, value: object) -> object:
    """TOML lets people write 12.9 without quotes, and architectures and workers as lists."""
    if not OPTIONS[name].about.in_toml:
        return value
    words = value if isinstance(value, list) else [value]
    # No release has so high a number: that is an architecture such as 86, which was read as 86.0.
    return " ".join(f"{w:.0f}" if isinstance(w, float) and w >= 20 else str(w) for w in words)


def _in_usual_case(table: object) -> object:
    if not isinstance(table, dict):
        return table
    typed = [key for key in ("build_type", "build-type") if isinstance(table.get(key), str)]
    return table | {key: usual_build_type(table[key]) for key in typed}


def checked(options: Mapping[str, Any], where: str) -> Options:
    for name in options:
        if name not in OPTIONS:
            raise unknown_name("option", name, OPTIONS, where)
    try:
        plain = msgspec.to_builtins(options, enc_hook=os.fspath)
    except TypeError as error:
        raise UsageError(f"{where} hold a value of a wrong type: {error}") from None
    return convert(_in_usual_case(plain), Options, where, strict=False)


def anchored(options: Options, folder: Path) -> Options:
    """Make the paths absolute. Links stay, since an environment's interpreter is one."""

    def absolute(path: str) -> str:
        return os.path.normpath(folder / files.expanded(path))

    def anchor(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(anchor, value))
        return absolute(value) if value and "://" not in value else value

    result = cast(Options, {name: anchor(v) if OPTIONS[name].about.is_path else v for name, v in options.items()})
    if (python := options.get("python")) and not is_a_version(python):
        result["python"] = absolute((Path(python).name == python and shutil.which(python)) or python)
    return result


def _find_settings(start: Path) -> tuple[Path, object, str]:
    for folder in (start, *start.parents):
        if (file := folder / "kiln.toml").is_file():
            return folder, files.read_toml(file), str(file)
        if (file := folder / "pyproject.toml").is_file() and b"kiln" in file.read_bytes():
            tools = files.read_toml(file).get("tool")
            if isinstance(tools, dict) and "kiln" in tools:
                return folder, tools["kiln"], f"{file} [tool.kiln]"
    return start, {}, ""


def _read_variables() -> Options:
    known = [f"KILN_{name.upper()}" for name in (*_SINGLE_VALUES, *_OTHER_VARIABLES)]
    options: Options = {}
    for variable, value in os.environ.items():
        name = variable.removeprefix("KILN_").lower()
        if variable in known and name in _SINGLE_VALUES and value:
            options |= checked({name: value}, variable)
        elif variable.startswith("KILN_") and variable not in known:
            close = nearest(name, (each.removeprefix("KILN_") for each in known))
            report.note(f"{variable} is not a setting" + (f"; did you mean KILN_{close}?" if close else ""))
    return anchored(options, Path.cwd())


def _home() -> Path:
    if named := os.environ.get("KILN_HOME"):
        return files.expanded(named).resolve()
    if os.name == "nt":  # its cache folder is too deep for a limit of 260 characters
        return Path.home() / ".kiln"
    from platformdirs import user_cache_path

    with suppress(RuntimeError):
        if (cache := user_cache_path("sourcekiln", appauthor=False)).is_absolute():
            return cache.resolve()
    raise UsageError("this user has no home folder", "set KILN_HOME to a folder for downloads and builds")


def load_settings(start: Path) -> Settings:
    project, table, where = _find_settings(start.resolve())
    file = convert(_in_usual_case(table), ProjectTable, where)
    for name in file.recipes:
        require_recipe_name(name)
    recipes = {
        name: convert(_in_usual_case(each), RecipeTable, f"{where} [recipes.{name}]")
        for name, each in file.recipes.items()
    }
    targets = {
        name: convert(_in_usual_case(each), TargetTable, f"{where} [targets.{name}]")
        for name, each in file.targets.items()
    }
    for name, target in targets.items():
        if not re.fullmatch(r"[A-Za-z0-9]([\w.+-]*\w)?", name, re.ASCII) or name.endswith(_OUR_ENDINGS):
            raise UsageError(f"{name!r} cannot be a target's name", "use letters, digits, . - and _")
        if target.backend:
            require_backend(target.backend, f"{where} [targets.{name}]")
        if not target.recipe:
            raise UsageError(f"[targets.{name}] has no `recipe`", 'name one, as in recipe = "opencv"')
    return Settings(
        project,
        _home(),
        file,
        recipes,
        _read_variables(),
        targets,
        Path(where.removesuffix(" [tool.kiln]")) if where else None,
    )


def require_recipe_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w+-]*", name, re.ASCII):
        raise UsageError(f"{name!r} cannot be a recipe's name", "use letters, digits, - and _")
