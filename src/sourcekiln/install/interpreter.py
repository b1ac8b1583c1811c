"""The user's Python environment: what it is, and putting wheels into it."""

import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from sourcekiln import process, report
from sourcekiln.errors import KilnError, UsageError, first_few
from sourcekiln.model.recipe import Wheel

_DESCRIBE = """
import importlib.metadata, importlib.util, json, os, re, sys, sysconfig
package = importlib.util.find_spec(sys.argv[1]) if sys.argv[1] else None
normalised = lambda name: re.sub(r"[-_.]+", "-", name).lower()
asked, owners = {normalised(name): name for name in sys.argv[2:]}, {}
for each in importlib.metadata.distributions():
    name = asked.get(normalised(each.metadata["Name"] or ""))
    if name:
        owners.setdefault(name, each.version)
shared = package and owners and next(iter(package.submodule_search_locations or ()), None)  # a namespace package
marker = os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
print(json.dumps({
    "version": "%d.%d" % sys.version_info[:2],
    "usable": sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED"),
    "managed": sys.prefix == sys.base_prefix and os.path.exists(marker),
    "site": sysconfig.get_path("platlib"),
    "found_at": package and package.origin or shared or None,
    "distributions": owners,
}))
"""
_OWNED = """
import importlib.metadata, json, os, sys
listed = (each for name in sys.argv[1:] for each in importlib.metadata.distribution(name).files or ())
print(json.dumps([os.path.realpath(file.locate()) for file in listed]))
"""
_DISTRIBUTION = """
import importlib.metadata, json, sys
found = next(iter(importlib.metadata.distributions(name=sys.argv[1])), None)
print(json.dumps([found.version, (found.read_text("INSTALLER") or "").strip()] if found else ["", ""]))
"""
_FIND = """
import importlib.machinery, importlib.metadata, json, os, sys
name, places = sys.argv[1], []
listed = [os.path.abspath(folder) for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
for entry in dict.fromkeys(sys.path):
    folder = os.path.abspath(entry)
    spec = importlib.machinery.PathFinder.find_spec(name, [folder])
    if not (spec and spec.origin):
        continue
    owners = [
        each for each in importlib.metadata.distributions(path=[folder])
        if any(file.parts[0].split(".")[0] == name for file in each.files or ())
    ]
    places.append({
        "path": os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin,
        "reached_by": "the current folder" if not entry else "PYTHONPATH" if folder in listed else "sys.path",
        "owners": ["%s %s" % (each.metadata["Name"], each.version) for each in owners],
        "all_ours": bool(owners) and all("sourcekiln" in (each.read_text("WHEEL") or "") for each in owners),
    })
print(json.dumps(places))
"""


class Place(msgspec.Struct, frozen=True):
    path: str
    reached_by: str
    owners: list[str]
    all_ours: bool


class Interpreter(msgspec.Struct, frozen=True):
    version: str
    usable: bool
    managed: bool
    site: str
    found_at: str | None
    """Where the wheel's package would be imported from."""
    distributions: dict[str, str]
    """The installed versions of the wheel and of those that it stands in for, by the wheel's names for them."""


def _names(wheel: Wheel) -> list[str]:
    return [wheel.name, *wheel.stands_in_for]


def inspect(python: Path, wheel: Wheel | None = None) -> Interpreter:
    asked = [Path(wheel.package).name.partition(".")[0], *_names(wheel)] if wheel else [""]
    try:
        answer = process.output([python, "-I", "-c", _DESCRIBE, *asked])
        interpreter = msgspec.json.decode(answer.strip().rpartition("\n")[2], type=Interpreter)
    except (KilnError, msgspec.DecodeError) as error:
        remedy = f"name the program, as in {python / 'bin/python'}" if python.is_dir() else ""
        raise UsageError(f"{python} is not a working Python 3 interpreter: {error}", remedy) from None
    if not interpreter.usable:
        raise UsageError(f"{python} cannot load the bindings, which are for CPython with its global lock")
    return interpreter


def version_of(python: Path, *, runs: bool) -> str:
    """An interpreter for another platform does not run here, and its file's name tells."""
    named = None if runs or not python.is_file() else re.fullmatch(r"python(3\.\d+)", python.resolve().name)
    return named[1] if named else inspect(python).version


def _facts(python: Path, name: str) -> list[str]:
    answer = process.output([python, "-I", "-c", _DISTRIBUTION, name])
    return msgspec.json.decode(answer.strip().rpartition("\n")[2], type=list[str])


def version_in(python: Path, name: str) -> str | None:
    return _facts(python, name)[0] or None


def is_from_a_wheel(python: Path, name: str) -> bool:
    return _facts(python, name)[1] not in ("", "conda", "debian", "rpm")


def find_module(python: Path, module: str) -> list[Place]:
    """Every place that has a module, in the order that an import from here would try. Nothing is imported."""
    inspect(python)
    answer = process.output([python, "-c", _FIND, module])
    places = msgspec.json.decode(answer.strip().rpartition("\n")[2], type=list[Place])
    if not places:
        raise KilnError(f"{python} has no module {module}", f"`kiln install TARGET --python {python}` installs ours")
    return places


def require_installable(python: Path, wheel: Wheel) -> None:
    """Refuse, before the build, an environment that the wheel could not go into."""
    interpreter = inspect(python, wheel)
    if interpreter.managed:
        raise UsageError(
            f"{python} belongs to the operating system, which allows no installs into it",
            f"make an environment with `{python} -m venv .venv`, and pass --python .venv/bin/python",
        )
    found = interpreter.found_at
    is_known = bool(wheel.version)  # what a Python project installs is known only once it is built
    if is_known and found and not interpreter.distributions and Path(found).is_relative_to(interpreter.site):
        raise KilnError(
            f"{python} has a {Path(wheel.package).name} that pip did not install: {found}",
            "remove it the way that it was installed, or use a new environment",
        )


def has_wheel(python: Path, wheel: Wheel, version: str) -> bool:
    interpreter = inspect(python, wheel)
    return bool(interpreter.found_at) and interpreter.distributions == dict.fromkeys(_names(wheel), version)


def pip(python: Path, *arguments: str | Path) -> None:
    # Our own pip works on environments that have none.
    result = process.capture([sys.executable, "-m", "pip", "--python", python, "--no-input", *arguments])
    if result.returncode:
        raise KilnError(f"pip could not {arguments[0]} for {python}:\n{process.last_words(result)}")


def _refuse_foreign_files(python: Path, wheel: Wheel, wheel_files: Sequence[Path]) -> None:
    """pip overwrites whatever is in a wheel's way."""
    from zipfile import ZipFile

    interpreter, foreign = inspect(python, wheel), []
    answer = process.output([python, "-I", "-c", _OWNED, *interpreter.distributions])
    replaced = set(msgspec.json.decode(answer.strip().rpartition("\n")[2], type=list[str]))
    folders = {"scripts": python.parent, "data": python.parents[1]}
    for file in wheel_files:
        with ZipFile(file) as archive:
            places = {}
            for name in archive.namelist():
                data = re.fullmatch(r"[^/]+\.data/(\w+)/(.*)", name)
                kind, rest = data.groups() if data else ("", name)
                places[folders.get(kind, Path(interpreter.site)) / rest] = name
            foreign += [
                str(path)
                for path, name in places.items()
                if path.is_file() and str(path.resolve()) not in replaced and path.read_bytes() != archive.read(name)
            ]
    if foreign:
        raise KilnError(
            f"{wheel.name} would overwrite what is not its own in {python}: {first_few(foreign)}",
            "move that away, or use a new environment",
        )


def install_wheels(
    python: Path, wheel: Wheel, wheel_files: Sequence[Path], try_out: Callable[[], None], *, offline: bool
) -> None:
    """`try_out` is called once the requirements are there, and before anything is replaced."""
    _refuse_foreign_files(python, wheel, wheel_files)
    if wheel.requires:  # first, so that a failure here leaves the old package working
        pip(python, "install", *(["--no-index"] if offline else []), *wheel.requires)
    try_out()
    # They share files, so removing one after ours is in would break ours.
    if present := inspect(python, wheel).distributions:
        report.note(f"replacing {first_few(f'{name} {version}' for name, version in present.items())} in {python}")
        pip(python, "uninstall", "--yes", *present)
    pip(python, "install", "--no-deps", "--no-index", *wheel_files)


def remove_wheels(python: Path, wheel: Wheel, version: str) -> None:
    if ours := [name for name, found in inspect(python, wheel).distributions.items() if found == version]:
        report.note(f"removing {first_few(ours)} from {python}")
        pip(python, "uninstall", "--yes", *ours)
