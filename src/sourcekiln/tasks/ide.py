"""ide: the files with which an editor understands a target's source, and a debugger finds it."""

import hashlib
import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from sourcekiln import report, user_files, work_tree
from sourcekiln.buildsystems import build_system_named
from sourcekiln.commands.user_paths import UserPaths
from sourcekiln.editor.database import Database, Entry
from sourcekiln.editor.gdb import script_for
from sourcekiln.editor.generated import copy_generated_files
from sourcekiln.errors import UsageError, first_few
from sourcekiln.model.recipe import SOURCE
from sourcekiln.pipeline.building import holding
from sourcekiln.pipeline.workspaces import workspace_of
from sourcekiln.tasks.call import Call, Outcome

_HEADING = b"# Written by `kiln ide`. It replaces only the files that still have these hashes.\n"


class EditorFiles(Outcome, frozen=True):
    target: str
    source: Path
    """The folder to open."""
    compile_commands: Path | None
    """None for a build system that does not tell its commands."""
    entries: int
    gdb_script: Path

    def lines(self) -> Iterator[str]:
        yield f"{self.target}: the source is {self.source}"
        if database := self.compile_commands:
            yield f"  editor:    {database} has {self.entries} file(s)"
            if not self.source.is_relative_to(database.parent):
                yield f"             start clangd with --compile-commands-dir={shlex.quote(str(database.parent))}"
        yield f"  debugger:  gdb -x {shlex.quote(str(self.gdb_script))} PROGRAM"


def ide(call: Call) -> EditorFiles:
    plan = call.plan
    folder = call.flags.output or plan.project
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder", "--output names the folder for the two files")
    with holding(call.session, plan) as trees:
        trees.bring_up("configure")
        # One that came from the binary cache has no tree here.
        configured = [member for member in reversed(plan.stack()) if not work_tree.why_stale(member, "configure")]
        members = [
            build_system_named(member.build.build_system).user_paths(workspace_of(call.session, member), member)
            for member in configured
        ]
        entries = {entry["file"]: entry for paths in reversed(members) for entry in _entries(paths)}
        script = script_for(members)
    database, gdb_script = folder / "compile_commands.json", folder / "kiln.gdb"
    _write(database, list(entries.values()), gdb_script, script.commands)
    if not plan.folders:
        report.note(f"the source is the build's own copy, for reading; `kiln edit {plan.name}` gives one to change")
    if "Deb" not in plan.variant.build_type:
        report.note(f"gdb shows source only after `kiln install ide {plan.name} --build-type Debug`")
    elif script.ambiguous:
        report.note(
            f"several recipes have {first_few(script.ambiguous)}, and gdb cannot tell them apart; "
            "for a library's own, run `kiln ide` on its target"
        )
    return EditorFiles(plan.name, members[0].of(SOURCE), database if entries else None, len(entries), gdb_script)


def _entries(paths: UserPaths) -> list[Entry]:
    plan, system = paths.plan, build_system_named(paths.plan.build.build_system)
    if os.name == "nt":
        report.note(f"{plan.name} gets no compile commands: they are not written on Windows")
        return []
    if (steps := system.planned_steps(paths.space)) is None:
        report.note(
            f'{plan.name} gets no compile commands: with build-system = "{plan.build.build_system}" they are not '
            "known before they run. If the project has CMake or Meson files too, choose those"
        )
        return []
    if missing := copy_generated_files(paths, steps):
        report.note(f"the editor lacks the generated {first_few(missing, 3)} until `kiln build ide {plan.name}`")
    return list(Database(paths, steps).entries())


def _hash_line(name: str, content: bytes) -> bytes:
    return f"# {name} {hashlib.sha256(content).hexdigest()}\n".encode()


def _write(database: Path, entries: list[Entry], script: Path, commands: list[str]) -> None:
    """JSON has no place for a mark, so the script vouches for both files."""
    held = {path: path.read_bytes() for path in (database, script) if path.is_file() and not path.is_symlink()}
    hashes, _, old_commands = held.get(script, b"").partition(b"\n\n")
    vouched = f"{os.fsdecode(hashes)}\n".encode(errors="replace")
    is_ours = {
        database: database in held and _hash_line(database.name, held[database]) in vouched,
        script: _hash_line("commands", old_commands) in vouched,
    }
    listing = os.fsencode(json.dumps(entries, indent=1, ensure_ascii=False) + "\n") if entries else b""
    body = os.fsencode("".join(f"{command}\n" for command in commands))
    kept = listing or (held[database] if is_ours[database] else b"")
    heading = _HEADING + _hash_line(database.name, kept) + _hash_line("commands", body)
    contents = {**({database: listing} if entries else {}), script: heading + b"\n" + body}
    for path, content in contents.items():
        if os.path.lexists(path) and not is_ours[path] and held.get(path) != content:
            raise UsageError(
                f"{path} is not as `kiln ide` wrote it, so it stays",
                "move it away, or name another folder with --output",
            )
    for path, content in contents.items():
        user_files.save(path, content)
