"""Going on in the same build folder after an edit, where that is sure to give what a clean build gives.

Configure is watched, and an edit to a file that it never looked at cannot change its result. Compilers and linkers
list what they read, so Ninja knows which to run again. A project's own commands list nothing that can be trusted, so
they are run once more from nothing, and must give the same files.
"""

import filecmp
import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from sourcekiln import files
from sourcekiln.buildsystems import build_system_named
from sourcekiln.commands import ninja, watching
from sourcekiln.commands.kept_objects import lists_all_its_files
from sourcekiln.commands.runner import Runner
from sourcekiln.commands.unlisted_inputs import has_an_assemblers_include
from sourcekiln.install.stand_in_prefix import EARLY
from sourcekiln.model.recipe import BUILD, SOURCE
from sourcekiln.model.workspace import SCRATCH, Workspace
from sourcekiln.pipeline import settled_files
from sourcekiln.pipeline.source_tree import plain_folder, snapshot_of
from sourcekiln.plan import Plan

_RECORD, _SCRIPT = SCRATCH / "configured", SCRATCH / "own-commands.sh"
_FOLDERS = (SOURCE.name, BUILD.name, EARLY)
_BOOKKEEPING = (".ninja_log", ".ninja_deps", ".gch.sum", "/link.d", "/install_manifest.txt", "/cmake.verify_globs")
Marks = dict[bytes, tuple[int, int, int]]
"""Each file's size, time and mode, by its name in the work tree."""


class _Record(msgspec.Struct):
    free: dict[bytes, str]
    """The files of the source that configure never looked at, with their hashes."""
    fixed: dict[bytes, str]
    configured: Marks
    """All that was there after configure, but for the outputs of plain steps."""
    plain_steps: list[ninja.Step]
    plain_outputs: set[str]
    unlisted: set[str]
    own_steps: list[ninja.Step]
    own_commands: list[str]


def _marks(root: Path) -> Marks:
    found = (
        each for folder in _FOLDERS if (root / folder).is_dir() for each in files.statuses(root / folder, f"{folder}/")
    )
    return {
        os.fsencode(name): (status.st_size, status.st_mtime_ns, status.st_mode)
        for name, status in found
        if not name.endswith(_BOOKKEEPING) and not name.startswith("build/Testing/")
    }


def _in_the_tree(space: Workspace, outputs: set[str]) -> set[bytes]:
    return {os.fsencode(os.path.relpath(space.on_this_machine(name), space.root)) for name in outputs}


class Watch:
    """Around configure."""

    def __init__(self, plan: Plan, space: Workspace) -> None:
        self._plan, self._label, self._space = plan, plain_folder(plan), space
        system = build_system_named(plan.build.build_system)
        applies = self._label and system.takes_edits_in_place and plan.is_isolated and plan.platform.runs_on_builder
        self.space = watching.watched(space) if applies else space
        self._before = dict(files.statuses(space.real(SOURCE))) if applies else {}

    def record(self) -> None:
        plan, space, seen = self._plan, self._space, watching.take_seen(self._space)
        if not (seen and self._label):
            return
        looked_at = (
            space.real(SOURCE) / name for name, status in self._before.items() if status.st_ino in seen.looked_at
        )
        if not (found := build_system_named(plan.build.build_system).rules_for_edits(space, looked_at)):
            return
        rules, may_use_sizes = found
        used = seen.looked_at | (seen.asked_about_by_cmake if may_use_sizes else set())
        commands = ninja.default_commands(space)
        wanted = set(commands)
        steps = [step for step in ninja.planned_steps(space, expanded=False) if step.command in wanted]
        plain = [step for step in steps if step.output in rules.plain]
        try:
            "".join(commands).encode()
        except UnicodeError:
            return
        if not all(lists_all_its_files(step.command) for step in plain):
            return
        after = {name: (status.st_ino, status.st_ctime_ns) for name, status in files.statuses(space.real(SOURCE))}
        hashes: tuple[dict[bytes, str], dict[bytes, str]] = {}, {}
        for name, (kind, content) in plan.folders[self._label].listing.items():
            was = self._before.get(name)
            is_free = (
                was and kind != "link" and was.st_ino not in used and after.get(name) == (was.st_ino, was.st_ctime_ns)
            )
            hashes[not is_free][os.fsencode(name)] = content
        outputs, of_plain = _in_the_tree(space, rules.plain), {step.command for step in plain}
        record = _Record(
            *hashes,
            configured={name: mark for name, mark in _marks(space.root).items() if name not in outputs},
            plain_steps=plain,
            plain_outputs=rules.plain,
            unlisted=rules.unlisted,
            own_steps=[step for step in steps if step.command not in of_plain],
            own_commands=[command for command in commands if command not in of_plain],
        )
        space.real(_RECORD).write_bytes(msgspec.msgpack.encode(record))


def _read(plan: Plan) -> _Record | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.msgpack.decode((plan.root / SCRATCH.name / _RECORD.name).read_bytes(), type=_Record)
    return None


def edited_files(plan: Plan) -> list[str]:
    """Nothing, unless the edit can be made in place. The work tree must differ from the plan in contents alone."""
    if not ((label := plain_folder(plan)) and (record := _read(plan))):
        return []
    old, listing = record.free | record.fixed, plan.folders[label].listing
    edited = [name for name, (_, content) in listing.items() if old.get(os.fsencode(name)) != content]
    if not record.free.keys() >= set(map(os.fsencode, edited)):
        return []
    contents = ((snapshot_of(plan, label) / name).read_bytes() for name in edited)
    return [] if any(map(has_an_assemblers_include, contents)) else edited


def make(plan: Plan, space: Workspace, edited: list[str]) -> None:
    """Puts the files into the source, and removes what Ninja would make again if they were newer."""
    label, record = plain_folder(plan), _read(plan)
    assert label and record
    settled_files.note_edit(plan, (record.free[os.fsencode(name)] for name in edited))
    paths = {name: space.real(SOURCE) / name for name in edited}
    for name, path in paths.items():
        path.unlink()
        shutil.copy(snapshot_of(plan, label) / name, path)
    pending = set(ninja.pending_steps(space, BUILD, as_commands=True))
    for name, path in paths.items():
        shutil.copystat(snapshot_of(plan, label) / name, path)  # a compiler can see the time
        record.free[os.fsencode(name)], status = plan.folders[label].listing[name][1], path.stat()
        record.configured[os.fsencode(f"{SOURCE.name}/{name}")] = status.st_size, status.st_mtime_ns, status.st_mode
    names = {path.name for path in paths.values()}
    for step in (*record.plain_steps, *record.own_steps):
        if step.command in pending or step.output in record.unlisted or any(name in step.command for name in names):
            output = space.on_this_machine(step.output)
            if os.fsencode(os.path.relpath(output, space.root)) not in record.configured and not output.is_dir():
                output.unlink(missing_ok=True)
    space.real(_RECORD).write_bytes(msgspec.msgpack.encode(record))


def is_as_a_clean_build(runner: Runner, plan: Plan) -> bool:
    """After Ninja has run. Where it is not, the tree is of no further use."""
    space, record = runner.space, _read(plan)
    assert record
    before = _marks(space.root)
    if not record.configured.items() <= before.items():
        return False
    made = [
        os.fsdecode(name)
        for name in before.keys() - record.configured.keys() - _in_the_tree(space, record.plain_outputs)
    ]
    if not record.own_commands:
        return not made
    aside = files.fresh_folder(space.root / "aside")
    for number, name in enumerate(made):
        (space.root / name).rename(aside / str(number))
    lines = (f"sh -c {shlex.quote(command)} || exit\n" for command in record.own_commands)
    space.real(_SCRIPT).write_text("".join(lines), encoding="utf-8")
    if runner.status_of(["sh", _SCRIPT]) or not all(_are_same(aside, space.root, made)):
        return False
    for number, name in enumerate(made):  # with the times that Ninja knows
        (aside / str(number)).replace(space.root / name)
    return _marks(space.root) == before


def _are_same(aside: Path, root: Path, names: list[str]) -> Iterator[bool]:
    for number, name in enumerate(names):
        old, new = aside / str(number), root / name
        if not os.path.lexists(new) or (mode := old.lstat().st_mode) != new.lstat().st_mode:
            yield False
        elif stat.S_ISLNK(mode):
            yield old.readlink() == new.readlink()
        else:
            yield stat.S_ISREG(mode) and filecmp.cmp(old, new, shallow=False) and not _may_embed(new)


def _may_embed(path: Path) -> bool:
    content = path.read_bytes()
    return b"\0" not in content and has_an_assemblers_include(content)
