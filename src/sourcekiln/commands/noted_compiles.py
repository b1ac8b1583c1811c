"""Learning the compiles of a build system that does not tell them, and then running only some.

The build runs once with a script in ccache's place, which compiles nothing. What it leaves is of no use afterwards.
"""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sourcekiln import files, report
from sourcekiln.commands.runner import Runner
from sourcekiln.model.recipe import TOOLCHAIN
from sourcekiln.model.workspace import SCRATCH, Workspace

STAND_IN = SCRATCH / "noting/ccache"
_NOTES = SCRATCH / "noted"
_DONE, _FAILED = "kiln-compiled", "kiln-not-compiled"


class Compile(NamedTuple):
    source: str
    size: int
    folder: str
    command: list[str]
    script: str
    """The name of a file that sets its variables."""


def _real_ccache(space: Workspace) -> str:
    return shlex.quote(space.seen(TOOLCHAIN / "bin/ccache") if space.toolchain else space.program("ccache"))


def write_stand_in(space: Workspace) -> None:
    files.fresh_folder(space.real(_NOTES))
    script = Path(__file__).with_name("noting_compiles.sh").read_text()
    script = script.replace("@CCACHE@", _real_ccache(space)).replace("@NOTES@", shlex.quote(space.seen(_NOTES)))
    files.write_script(space.real(STAND_IN), script)


def noted(space: Workspace) -> dict[str, Compile]:
    """By a name that every machine gives them."""
    found = {}
    for script in space.real(_NOTES).glob("*.sh"):
        folder, output, source, size, *command = os.fsdecode(script.with_suffix("").read_bytes()).split("\0")[:-1]
        name = f"{folder}/{output} {source}".replace(str(space.root), "")
        found[name] = Compile(source, int(size.strip() or 0), folder, command, script.name)
    return found


def run_for_real(runner: Runner, compiles: Iterable[Compile], jobs: int) -> int:
    """Returns how many failed. One may need a header that a program of the build would have written."""
    space, scripts, said = runner.space, [], []
    for each in compiles:
        line = f"cd {shlex.quote(each.folder)} && {_real_ccache(space)} {shlex.join(each.command)}"
        with space.real(_NOTES / each.script).open("ab") as script:
            script.write(os.fsencode(f"{line} && echo {_DONE} || echo {_FAILED}\n"))
        scripts.append(space.seen(_NOTES / each.script))
    space.real(_NOTES / "list").write_bytes(b"".join(os.fsencode(script) + b"\0" for script in scripts))
    with report.progress(runner.target, "file") as advance:

        def watch(line: str) -> None:
            if line.endswith((_DONE, _FAILED)):
                said.append(line)
                advance(1, len(scripts))

        if scripts:
            each_in_turn = f'xargs -0 -n 1 -P {jobs} sh <"$0"'
            runner.run(["sh", "-c", each_in_turn, _NOTES / "list"], on_line=watch)
    return len(scripts) - sum(line.endswith(_DONE) for line in said)
