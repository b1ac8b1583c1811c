"""From the definitions of a cmake line to the settings that mean the same."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.accelerators import device_for, every_kind
from sourcekiln.authoring.cmake_line import CMakeLine, Word
from sourcekiln.errors import UsageError, users_code
from sourcekiln.install.prefix import is_system_prefix
from sourcekiln.model.cmake_meanings import Draft, IsArchitectures, IsBackend, IsOption, Meaning, is_on
from sourcekiln.model.machine import Machine
from sourcekiln.model.options import DEVICE_OPTIONS
from sourcekiln.model.recipe import ROOT, Backend, Recipe
from sourcekiln.model.target import Target, plain_name
from sourcekiln.planning.definitions import fitting_backends, meanings_of, translate
from sourcekiln.planning.refusals import MOST_DEFINITIONS, reason, sift
from sourcekiln.planning.resolve import resolve_with
from sourcekiln.planning.session import Session
from sourcekiln.redaction import has_credentials, secrets_in
from sourcekiln.settings.schema import RecipeTable

_FROM_SHELL = "only a shell could fill it in, and nothing was run; write the value out"
_PATH = re.compile(rf"(?:^|[\s;,=])(?:-[IL]|-isystem ?)?(?!{ROOT}/)(?:~?/|\.\.?[/\\]|[A-Za-z]:[/\\])")
_SOURCEKILNS_OWN = {
    r"CMAKE_\w+_COMPILER_LAUNCHER|(ENABLE|USE|WITH)_CCACHE": "every build runs through ccache already",
    r"CMAKE_\w+_COMPILER|CMAKE_(AR|RANLIB|LINKER|MAKE_PROGRAM|TOOLCHAIN_FILE|SYSROOT|SYSTEM_\w+)"
    r"|VCPKG_\w+": "the toolchain is locked, and brings its own compilers",
    r"CMAKE_(INSTALL_RPATH|SKIP_\w*RPATH|BUILD_WITH_\w+_RPATH|INSTALL_LIBDIR)\w*": "sourcekiln lays out the install",
    r"CMAKE_(CONFIGURATIONS?_TYPES|GENERATOR|OSX|MSVC|VS|XCODE|MACOSX)\w*": "it is for another generator or platform",
    r"CMAKE_(VERBOSE_MAKEFILE|COLOR_\w+|EXPORT_COMPILE_COMMANDS)": "it does not change what is built",
}
_ARCHITECTURES = DEVICE_OPTIONS[IsArchitectures.option]
_FLAGS = {
    "-G": "sourcekiln always builds with Ninja",
    **dict.fromkeys(("-A", "-T"), "it is for Visual Studio's generator"),
    "-B": "sourcekiln keeps the build folder",
    **dict.fromkeys(("-C", "--preset"), "its file is not read; add the definitions in it to the line"),
    "-D": "a definition is NAME=VALUE",
    **dict.fromkeys(("-S", "-H"), "the recipe names the source"),
    "-": "it does not change what is built",
}


class Import(NamedTuple):
    target: str
    table: dict[str, Any]
    """The keys for `[recipes.NAME]`."""
    taken: dict[str, str]
    dropped: dict[str, str]
    notes: list[str]


class _Wish(NamedTuple):
    key: str
    """In the recipe's table."""
    name: str


def _meanings(recipe: Recipe, table: RecipeTable) -> dict[str, Meaning]:
    """A recipe in TOML tells its backends by their definitions."""
    values: dict[str, dict[str, str | bool]] = {}
    for backend, own in table.backends.items():
        for name, value in own.defines.items():
            is_switch = re.fullmatch(r"(?i)on|off|true|false|yes|no|0|1", str(value))
            values.setdefault(name, {})[backend] = is_on(value) if is_switch else str(value)
    return {name: IsBackend(each) for name, each in values.items()} | meanings_of(recipe, table)


def _backend(recipe: Recipe, meanings: dict[str, Meaning], defines: dict[str, str]) -> Backend:
    fitting = fitting_backends(recipe, meanings, defines)
    assumed = {n: m.default for n, m in meanings.items() if isinstance(m, IsBackend) and m.default is not None}
    return fitting_backends(replace(recipe, backends=fitting), meanings, assumed)[0]


def _why_not(word: Word) -> str:
    if word.from_shell and not word.text.startswith("-"):
        return f"the recipe names the source; if this holds definitions, {_FROM_SHELL}"
    if "=" in word.text and not word.text.startswith("-"):
        return "it lacks its -D, so CMake would pass over it too"
    return next((why for flag, why in _FLAGS.items() if word.text.startswith(flag)), _FLAGS["-S"])


def _known_value(word: Word) -> str | None:
    """Some of what a shell fills in can be said without one."""
    if not word.from_shell:
        return word.text
    text = re.sub(r"^(\$HOME|\$\{HOME\})(?=/)", "~", word.text)
    text = re.sub(r"^(?:\$\(|`)(?:which|command -v) (python[\d.]*)[)`]$", r"\1", text)
    return None if re.search(r"[$`%!<]", text) else text


def _drop_what_is_the_machines(draft: Draft) -> None:
    for name, value in list(draft.defines.items()):
        if has_credentials(value) or secrets_in(name, value):
            draft.drop(name, "it holds a secret, and the settings are no place for one; pass it with -D")
        elif _PATH.search(value):
            draft.drop(name, "it names another machine's files, or MSVC's flags; `packages` gives a library")
        elif "-march=native" in value or "-mcpu=native" in value:
            draft.native_cpu = True
    own = device_for(draft.backend)
    for each in every_kind(own):
        each.adapt_import(draft, is_the_backend=each is own)
    for pattern, why in _SOURCEKILNS_OWN.items():
        for name in draft.named(pattern):
            draft.drop(name, why)


def _prefix(draft: Draft, path: str) -> str | None:
    why = "it is a Windows path, or relative to the build folder"
    with suppress(UsageError):
        if (place := files.expanded(path)).is_absolute():
            if not is_system_prefix(place):
                return path
            why = "an install there needs root, or cannot bring its own libraries"
    draft.drop("CMAKE_INSTALL_PREFIX", f"{why}; the install goes to install/TARGET, or to `prefix`")
    return None


def _environment_for(python: str, project: Path) -> str | None:
    """The line's interpreter if that is in a virtual environment, or else the project's. Neither is run."""
    for each in filter(None, (python, ".venv/bin/python")):
        with suppress(UsageError, OSError):
            path = Path(shutil.which(each) or "") if "/" not in each else project / files.expanded(each)
            if path.is_file() and any((path.parents[1] / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")):
                return each if "/" in each else str(path)
    return None


def _architectures(draft: Draft, meanings: dict[str, Meaning]) -> Iterator[tuple[str, str]]:
    """Each that the line names, with the definition that does."""
    device = device_for(draft.backend)
    for name in [name for name in draft.taken if isinstance(meanings.get(name), IsArchitectures)]:
        meaning = meanings[name]
        assert isinstance(meaning, IsArchitectures)
        spelled = meaning.spell(draft.line[name]).strip()
        if meaning.option not in device.option_names:
            draft.drop(name, f"the line does not turn {_ARCHITECTURES.about.device} on")
        elif spelled:
            try:
                entries = device.entries_of(spelled)
            except UsageError as error:
                draft.drop(name, reason(error))
                continue
            if not entries:
                draft.take(name, "the default, which is this machine's cards")
            yield from ((each, name) for each in entries)


def _table(draft: Draft, wishes: Sequence[_Wish]) -> dict[str, Any]:
    def names(key: str) -> list[str]:
        return [wish.name for wish in wishes if wish.key == key]

    listed = " ".join(names(_ARCHITECTURES.flag))
    switches = {"ON": True, "OFF": False}
    return {
        _ARCHITECTURES.flag: device_for(draft.backend).entries_of(listed) if listed else [],
        "options": {name: draft.options[name] for name in names("options")},
        "defines": {name: switches.get(draft.defines[name], draft.defines[name]) for name in names("defines")},
    }


def _granted(session: Session, target: Target, base: RecipeTable, draft: Draft) -> dict[str, Any]:
    """What the recipe itself accepts. Python stays out of it, since planning would run the interpreter."""
    meanings = _meanings(target.recipe, base)

    def attempt(wishes: Sequence[_Wish]) -> None:
        wanted = _table(draft, wishes)
        changes = {"options": base.options | wanted["options"], "defines": base.defines | wanted["defines"]}
        table = replace(base, **changes, **{_ARCHITECTURES.name: wanted[_ARCHITECTURES.flag] or None})
        resolve_with(session, Machine(target.platform), target, table, {"toolchain": "locked", "python": ""})

    architectures = dict(_architectures(draft, meanings))
    origins = {_Wish(_ARCHITECTURES.flag, each): name for each, name in architectures.items()}
    by_option = {each.name: name for name, each in meanings.items() if isinstance(each, IsOption)}
    origins |= {_Wish("options", name): by_option.get(name, name) for name in draft.options}
    origins |= {_Wish("defines", name): name for name in draft.defines}
    refused = sift(list(origins), attempt)
    table = _table(draft, [wish for wish in origins if wish not in refused])
    for wish, error in refused.items():
        if wish.key == _ARCHITECTURES.flag:
            draft.dropped[f"{wish.name} in {origins[wish]}"] = error.message
        else:
            draft.drop(origins[wish], reason(error))
    return table


def import_line(session: Session, recipe: Recipe, line: CMakeLine) -> Import:
    if len(line.defines) > MOST_DEFINITIONS:
        raise UsageError(f"the cmake line is past the limit of {MOST_DEFINITIONS} definitions")
    base = session.settings.recipes.get(recipe.name, RecipeTable())
    if base.build_system not in (None, "cmake"):
        raise UsageError(f"{recipe.name} is built with {base.build_system}, and not with CMake")
    meanings = _meanings(recipe, base)
    known = {name: value for name, word in line.defines.items() if (value := _known_value(word)) is not None}
    backend = _backend(recipe, meanings, known)
    platform = session.machine.platform if session.machine.is_linux else "linux-64"
    target = Target(plain_name(recipe.name, backend), recipe, backend, platform)

    draft = Draft({name: word.text for name, word in line.defines.items()} | known, backend, platform, dict(known))
    draft.dropped = {name: _FROM_SHELL for name in line.defines if name not in known}
    found = translate(target, meanings, known, {})
    for name, meaning in found.taken.items():
        draft.take(name, meaning)
    for name, error in found.refused.items():
        draft.drop(name, reason(error))
    draft.options, draft.python = found.settings.get("options", {}), found.settings.get("python")
    _drop_what_is_the_machines(draft)
    if recipe.adapt_import:
        with users_code(f"the recipe {recipe.name}"):
            recipe.adapt_import(draft)

    table = {
        "build-type": found.settings.get("build_type"),
        "prefix": _prefix(draft, found.settings["prefix"]) if "prefix" in found.settings else None,
        "python": _python(draft, session.settings.project),
        "native-cpu": draft.native_cpu,
        "packages": list(dict.fromkeys(draft.packages)),
        **_granted(session, target, base, draft),
    }
    dropped = {f"{name}={draft.line[name]}" if name in draft.line else name: why for name, why in draft.dropped.items()}
    dropped |= {word.text: _why_not(word) for word in line.others if word.text.strip("./\\")}
    dropped |= dict.fromkeys(line.variables, "a build gets no variables from the shell; the key `env` sets some")
    return Import(target.name, {key: value for key, value in table.items() if value}, draft.taken, dropped, draft.notes)


def _python(draft: Draft, project: Path) -> str | None:
    if draft.python is None:
        return None
    python = _environment_for(draft.python, project)
    asking = [name for name, meaning in draft.taken.items() if meaning.startswith("--python")]
    for name in asking:
        if python:
            draft.take(name, f"--python {python}")
        else:
            draft.drop(
                name,
                "the bindings go into a virtual environment, and there is none; "
                'run `python3 -m venv .venv`, and add python = ".venv/bin/python"',
            )
    return python
