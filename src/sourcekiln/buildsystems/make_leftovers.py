"""What an earlier `make` left among the sources. It may hold another prefix, other flags or other definitions.

The project's own `clean` says which files those are. It is only read, since it may remove things elsewhere too.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from sourcekiln import files
from sourcekiln.commands.runner import Runner
from sourcekiln.model.recipe import BUILD
from sourcekiln.plan import Plan
from sourcekiln.sources import checkouts, file_times
from sourcekiln.sources.remade import is_makefile, remade_from

_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".s", ".S", ".f", ".f90", ".cu")
_MOVING = re.compile(r"make(?:\[\d+\])?: (Entering|Leaving) directory [`'](.*)'")


def remove_leftovers(runner: Runner, plan: Plan, top: PurePosixPath) -> None:
    folder = runner.space.real(top)
    found = {name: status for name, status in files.statuses(folder) if not file_times.is_newly_written(status)}
    compiled = {name for name, status in found.items() if file_times.was_compiled(status)}
    is_configured = "config.status" in found
    # A release may ship files that `clean` removes, and that only its authors' tools can make.
    if not (any(each.folder for each in plan.parts) or is_configured or _has_own_objects(compiled, set(found))):
        return
    listed = {name for goal in ("clean", "distclean") for name in _removed_by(runner, top, goal)} & found.keys()
    if listed and not is_configured:
        listed &= compiled | _with_a_rule(folder, {name for name in found if (folder / name).is_file()})
    for live in plan.folders.values() if listed else ():
        tracked = checkouts.tracked_in(live.path)
        listed = {name for name in listed if str(live.path / plan.build.folder / name) not in tracked}
    for name in (*listed, *(("config.status", "config.cache") if is_configured else ())):
        (folder / name).unlink(missing_ok=True)


def _has_own_objects(compiled: set[str], names: set[str]) -> bool:
    stems = {path.stem for path in map(PurePosixPath, names) if path.suffix in _SOURCES}
    paths = map(PurePosixPath, compiled)
    return any(not path.suffix or (path.suffix in file_times.OBJECTS and path.stem in stems) for path in paths)


def _with_a_rule(folder: Path, names: set[str]) -> set[str]:
    """`distclean` also removes what a person has written, such as their configuration."""

    def read(name: str) -> str:
        return (folder / name).read_text(errors="replace")

    lines = re.findall(r"(?m)^([^\t#:=\n]+):(?!=)", "\n".join(map(read, filter(is_makefile, names))))
    targets = {word.rpartition("/")[2] for line in lines for word in line.split()}
    return {name for name in names if name.rpartition("/")[2] in targets} | remade_from(names, read).keys()


def _removed_by(runner: Runner, top: PurePosixPath, goal: str) -> Iterator[str]:
    space, folder = runner.space, runner.space.real(top)
    if not any(folder.glob("*[Mm]akefile")):
        return
    as_it_is = ("--old-file=Makefile", "--old-file=config.status")
    said = runner.output([space.program("make"), "-C", top, "-nkw", *as_it_is, goal])
    entered = [folder]
    for line in said.replace("\\\n", " ").splitlines():
        if moving := _MOVING.fullmatch(line):
            here = space.real(BUILD) / moving[2].removeprefix(space.seen(BUILD)).lstrip("/")
            entered = [*entered, here] if moving[1] == "Entering" else entered[:-1] or entered
        for arguments in re.findall(r"(?:^|[\s;/])rm +([^;&|]*)", line) if " cd " not in f" {line}" else ():
            with suppress(ValueError, NotImplementedError):
                for word in (word for word in shlex.split(arguments) if word and not word.startswith(("-", "/"))):
                    yield from _files_named(entered[-1], word, folder)


def _files_named(here: Path, pattern: str, top: Path) -> Iterator[str]:
    for path in here.glob(pattern.removeprefix("./")):
        inside = files.walk_files(path) if path.is_dir() and not path.is_symlink() else [path]
        yield from (each.relative_to(top).as_posix() for each in inside if each.is_relative_to(top))
