"""Running one build command with a log, and saying what went wrong."""

import re
from collections import deque
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path

from msgspec import Struct

from sourcekiln import process, report
from sourcekiln.errors import KilnError
from sourcekiln.model.workspace import Workspace

_REAL_ERROR = re.compile(
    r"(: |^)(fatal |catastrophic )?error( \w+\d+)?\s?:|^CMake Error|undefined reference to|ld: cannot find"
    r"|nvcc fatal|Killed signal|No space left on device|^bwrap: |^Traceback \(most|: (command )?not found$"
)
_NEXT_STEP = re.compile(r"\[\d+/\d+\] |ninja: |-- |Call Stack|CMake (Error|Warning)")
_LINES_SHOWN = 8


class Runner(Struct, frozen=True):
    """Runs the commands of one stage, into one log."""

    space: Workspace
    target: str
    stage: str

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
        def watch(line: str) -> None:
            if self.space.verbose:
                report.say(line)
            if on_line:
                on_line(line)

        with self.log.open("ab", buffering=0) as log:
            log.write(f"$ {process.quoted([self.space.seen(word) for word in arguments])}\n".encode())
            start = log.tell()
            status = process.stream(
                self.space.command(arguments),
                log,
                cwd=self.space.work / "build",
                env={**self.space.environment, **(variables or {})},
                on_line=watch,
            )
        if status:
            raise KilnError(
                f"{self.target} failed at {self.stage} (exit status {status})\n{first_error(self.log, start)}",
                f"the whole log is {self.log}\n`kiln shell {self.target}` enters the build environment; "
                "the same command goes on from here",
            )


def first_error(log: Path, start: int = 0) -> str:
    """The first real error and the lines that belong to it; where none stands out, the end of the log."""
    last: deque[str] = deque(maxlen=_LINES_SHOWN)
    with log.open(encoding="utf-8", errors="replace") as lines:
        lines.seek(start)
        for line in lines:
            if _REAL_ERROR.search(line):
                last = deque([line])
                for following in islice(lines, _LINES_SHOWN):
                    if _NEXT_STEP.match(following):
                        break
                    last.append(following)
                break
            last.append(line)
    return "\n".join(line.rstrip()[:400] for line in last if line.strip())
