"""The editor's own copies of generated sources: those that name a path of the build, and those not yet made."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.commands.ninja import Step
from sourcekiln.commands.runner import Runner
from sourcekiln.commands.user_paths import UserPaths
from sourcekiln.editor.source_files import SOURCE_FILE, source_files
from sourcekiln.model.recipe import BUILD, SOURCE
from sourcekiln.model.workspace import Workspace

_COMPILED = shutil.ignore_patterns("*.o", "*.gch", "*.pch", "*.a")


def copies_folder(paths: UserPaths) -> Path:
    """It is laid out like the build folder."""
    return paths.plan.work / "editor"


def copy_generated_files(paths: UserPaths, steps: Sequence[Step]) -> list[str]:
    """Returns those that only a build can make."""
    space, copies = paths.space, files.fresh_folder(copies_folder(paths))
    outputs = {step.command: paths.fixed(step.output) for step in steps if SOURCE_FILE.search(step.output)}
    missing = {command: path for command, path in outputs.items() if path and not space.real(path).exists()}
    trial = copies.with_name("editor-trial")
    try:
        made = _generated_aside(paths, list(missing), trial) if missing and space.sandbox else space
        for path in source_files(made, BUILD):
            text = files.text_of(made.real(path).read_bytes())
            is_forced = path.name.startswith("cmake_pch")  # Clang would take GCC's .gch beside it
            if (translated := paths.in_text(text)) != text or is_forced or not space.real(path).exists():
                files.write_atomically(copies / path.relative_to(BUILD), files.bytes_of(translated))
        return [path.name for path in missing.values() if not made.real(path).exists()]
    finally:
        files.remove_tree(trial)


def _generated_aside(paths: UserPaths, commands: Sequence[str], trial: Path) -> Workspace:
    """Out of their turn, the commands may leave what a build must not meet. One that needs a compiled tool fails."""
    space = paths.space
    shutil.copytree(space.real(BUILD), build := files.fresh_folder(trial) / BUILD.name, symlinks=True, ignore=_COMPILED)
    aside = space.extended({}, ["--bind", str(build), str(BUILD), "--ro-bind", str(space.real(SOURCE)), str(SOURCE)])
    runner = Runner(aside, paths.plan.name, "ide").start()
    for command in commands:
        runner.status_of(["/bin/sh", "-c", command])
    return replace(space, root=trial)
