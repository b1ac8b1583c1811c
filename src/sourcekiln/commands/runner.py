"""Running one build command with a log, and saying what went wrong."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from sourcekiln import files, process, report
from sourcekiln.errors import KilnError
from sourcekiln.model.recipe import BUILD
from sourcekiln.model.workspace import Workspace
from sourcekiln.redaction import masked, without_secrets

if TYPE_CHECKING:
    from sourcekiln.commands.user_paths import UserPaths

_RUNNING = "running"
"""In a work tree: the session of the command that is at work there."""
_ENTERING = re.compile(r"Entering directory [`'](.*)'")


class CommandFailed(KilnError):
    pass


class OutOfMemory(CommandFailed):
    pass


class Runner(Struct, frozen=True):
    """Runs the commands of one stage, into one log."""

    space: Workspace
    target: str
    stage: str
    paths: "UserPaths | None" = None
    """With these, what a person is shown names their own files. The log keeps the build's words."""

    @property
    def log(self) -> Path:
        return self.space.work / "logs" / f"{self.stage}.log"

    def start(self) -> "Runner":
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.log.write_bytes(b"")
        return self

    def run(
        self,
        arguments: process.Arguments,
        variables: Mapping[str, str] | None = None,
        on_line: Callable[[str], None] | None = None,
    ) -> None:
        start = self.log.stat().st_size
        if status := self.status_of(arguments, variables, on_line):
            raise self.failure(status, start)

    def output(self, arguments: process.Arguments) -> str:
        """What a query prints on stdout, whatever its exit status. It is not logged."""
        space = self.space
        return files.text_of(
            process.capture(space.command(arguments), cwd=space.real(BUILD), env=space.environment).stdout
        )

    def status_of(
        self,
        arguments: process.Arguments,
        variables: Mapping[str, str] | None = None,
        on_line: Callable[[str], None] | None = None,
    ) -> int:
        entered: list[str] = []

        def watch(line: str) -> None:
            if self.space.verbose:
                entered.extend(_ENTERING.findall(line))
                report.say(self._shown(line, entered))
            if on_line:
                on_line(line)

        marker = self.space.work / _RUNNING
        with self.log.open("ab", buffering=0) as log:
            words = [masked(self.space.seen(word)) for word in arguments]
            shown = process.quoted([without_secrets(word) if "://" in word else word for word in words])
            log.write(os.fsencode(f"$ {shown}\n"))
            status = process.stream(
                self.space.command(arguments),
                log,
                cwd=self.space.real(BUILD),
                env={**self.space.environment, **(variables or {})},
                on_start=lambda pid: marker.write_text(str(pid)),
                on_line=watch,
            )
        marker.unlink()
        return status

    def failure(self, status: int, start: int = 0) -> CommandFailed:
        from sourcekiln.explain.logs import explain

        found = explain(self.log, start)
        entered = self._entered(start, found.line)
        lines = [f"{self.target} failed at {self.stage} (exit status {status})"]
        lines += [self._shown(line[:400], entered) for line in found.excerpt.splitlines()]
        lines += [f"cause: {self._shown(found.rule.cause, entered)}"] if found.rule else []
        remedy = found.rule.remedy if found.rule else f"`kiln shell {self.target}` enters the build environment"
        kind = OutOfMemory if found.rule and found.rule.name == "out-of-memory" else CommandFailed
        return kind("\n".join(lines), f"{remedy}\nthe whole log is {self.log}")

    def _shown(self, line: str, entered: list[str]) -> str:
        return self.paths.in_message(line, entered) if self.paths else line

    def _entered(self, start: int, last_line: int | None) -> list[str]:
        from sourcekiln.explain.log_lines import lines_with

        with self.log.open("rb") as log:
            lines = lines_with(log, ["Entering directory"], start)
            earlier = [line for number, _, line in lines if last_line is None or number <= last_line]
        return _ENTERING.findall("\n".join(earlier))


def end_orphans(work: Path, root: Path) -> None:
    """Without the sandbox, the compilers of a run that was killed outright go on writing into its work tree."""
    marker = work / _RUNNING
    if not marker.exists() or os.name == "nt":
        return
    import psutil

    session, orphans = marker.read_text(), []
    for each in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            # Process numbers are used again, so the folder must agree too.
            if str(os.getsid(each.pid)) == session and Path(each.cwd()).is_relative_to(root):
                each.kill()
                orphans.append(each)
    psutil.wait_procs(orphans, timeout=2)
    marker.unlink()
