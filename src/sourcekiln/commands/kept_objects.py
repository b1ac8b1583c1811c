"""The objects that Ninja has finished, carried into the next, empty build folder.

An object is carried only if each file that its compiler read, or that its command names, has the same bytes there.
Ninja itself compares the commands. Links and a project's own commands always run again.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from sourcekiln import files, process
from sourcekiln.commands.ninja import planned_steps
from sourcekiln.commands.unlisted_inputs import reads_through_the_assembler
from sourcekiln.model.recipe import BUILD, ROOT
from sourcekiln.model.workspace import Workspace

_KEPT = ROOT / "kept"
_FINISHED = re.compile(rb"(?m)^(.+\.(?:o|obj)): #deps \d+, deps mtime \d+ \(VALID\)\r?\n((?:    .*\n)*)")
_OTHER_FILES = re.compile(r"profile-use|auto-profile|coverage|split-dwarf|save-temps|stack-usage|-fdump|modul|/Z[iI]")
"""Flags with which a compiler reads or writes more than its list tells."""
_LOG, _DEPS = ".ninja_log", ".ninja_deps"


class _Input(msgspec.Struct, array_like=True):
    path: bytes
    sha256: bytes
    modified: int


class _Object(msgspec.Struct, array_like=True):
    name: bytes
    modified: int
    inputs: list[int]


class _Record(msgspec.Struct):
    surroundings: str
    inputs: list[_Input]
    objects: list[_Object]


def lists_all_its_files(command: str) -> bool:
    """-MMD passes over the headers of SYSTEM folders and of dependencies."""
    return "-MMD" not in command and not any(map(_OTHER_FILES.search, re.findall(r" ([-/][fgsZ-]\S+)", command)))


def keep(space: Workspace, surroundings: str, started: int) -> None:
    """After a build that began at `started`, however it ended. `surroundings` stands for all else that counts."""
    build, kept = space.real(BUILD), files.fresh_folder(space.real(_KEPT))
    if not ((build / _DEPS).exists() and (build / _LOG).exists()):
        return
    record = _Record(surroundings, [], [])

    @cache
    def number_of(name: bytes) -> int | None:
        """-1 for what needs no watching, and None for what cannot be watched."""
        path = _real(space, files.text_of(name))
        if not path:
            return -1
        with suppress(OSError, ValueError):
            content, status = path.read_bytes(), path.stat()
            changed = status.st_mtime_ns if status.st_nlink > 1 else status.st_ctime_ns
            if changed < started and (b"\0" in content or not reads_through_the_assembler(content)):
                record.inputs.append(_Input(bytes(path), hashlib.sha256(content).digest(), status.st_mtime_ns))
                return len(record.inputs) - 1
        return None

    for name, inputs in _finished(space):
        numbers = set(map(number_of, inputs))
        if None not in numbers:
            files.link_or_copy(path := build / files.text_of(name), kept / str(len(record.objects)))
            record.objects.append(
                _Object(name, path.stat().st_mtime_ns, [n for n in numbers if n is not None and n >= 0])
            )
    for log in (_LOG, _DEPS):
        shutil.copyfile(build / log, kept / log)
    files.write_atomically(kept / "record", msgspec.msgpack.encode(record))


def _real(space: Workspace, name: str) -> Path | None:
    """None for a file of the locked toolchain."""
    path = space.on_this_machine(name)
    return None if space.toolchain and path.is_relative_to(space.toolchain) else path


def _finished(space: Workspace) -> Iterator[tuple[bytes, list[bytes]]]:
    commands = {step.output: step.command for step in planned_steps(space)}
    asking = space.command([space.program("ninja"), "-t", "deps"])
    listed = process.capture(asking, cwd=space.real(BUILD), env=space.environment).stdout
    is_a_file = cache(lambda word: bool((path := _real(space, word)) and os.path.isfile(path)))  # noqa: PTH113
    for found in _FINISHED.finditer(listed):
        output = files.text_of(found[1])
        if (command := commands.get(output)) and lists_all_its_files(command):
            words = {word for word in re.split(r"""[\s=@,"']+""", command) if not word.startswith(("-", output))}
            named = [files.bytes_of(word) for word in words if word and is_a_file(word)]
            yield found[1], [*(line[4:] for line in found[2].splitlines()), *named]


def bring_back(space: Workspace, surroundings: str) -> None:
    """Into a build folder that was just configured."""
    build, kept = space.real(BUILD), space.real(_KEPT)
    try:
        record = msgspec.msgpack.decode((kept / "record").read_bytes(), type=_Record)
    except (FileNotFoundError, msgspec.DecodeError):
        return
    if record.surroundings != surroundings or not (build / "build.ninja").exists():
        return
    is_same = [_is_same(each, space) for each in record.inputs]
    brought = set()
    for number, each in enumerate(record.objects):
        file, place = kept / str(number), build / files.text_of(each.name)
        if all(is_same[n] for n in each.inputs) and file.stat().st_mtime_ns == each.modified and not place.exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            files.link_or_copy(file, place)
            brought.add(each.name)
    if brought:
        heading, *rows = (kept / _LOG).read_bytes().splitlines(keepends=True)
        rows = [row for row in rows if row.count(b"\t") == 4 and row.split(b"\t")[3] in brought]
        (build / _LOG).write_bytes(b"".join([heading, *rows]))
        shutil.copyfile(kept / _DEPS, build / _DEPS)


def _is_same(was: _Input, space: Workspace) -> bool:
    """A file that configure has written again gets its old time back, or Ninja would take it for new."""
    path = Path(os.fsdecode(was.path))
    if not path.is_file() or hashlib.sha256(path.read_bytes()).digest() != was.sha256:
        return False
    status = path.stat()
    if status.st_mtime > 2 * files.EPOCH and status.st_nlink == 1 and path.resolve().is_relative_to(space.root):
        os.utime(path, ns=(was.modified, was.modified))
    return path.stat().st_mtime_ns == was.modified
