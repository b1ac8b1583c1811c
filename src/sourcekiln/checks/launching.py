"""Starting an install's programs: directly, or under an emulator. Each way tells which libraries were loaded."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

Command = Sequence[str | Path]
_TRACE = ".loader"


class Launcher:
    """For this machine's own programs."""

    emulator = ""

    def obstacle(self, program: Path) -> str:
        """Why it cannot start that one."""
        return ""

    def start(self, command: Command, traces: Path | None) -> tuple[Command, Mapping[str, str]]:
        """What to run, and the variables to add. With a folder for `traces`, the loader is watched."""
        return command, {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(traces / _TRACE)} if traces else {}

    def is_own_line(self, line: str) -> bool:
        """Whether a line of the output is not the program's."""
        return False

    def loaded(self, program: Path, prefix: Path, scratch: Path, own_lines: Sequence[str]) -> Iterator[Path]:
        """What the install's own files asked for. A driver's libraries are the machine's business."""
        for file in scratch.glob(f"{_TRACE}.*"):
            trace = file.read_text(errors="replace")
            places = {Path(path).name: Path(path) for path in re.findall(r"calling init: (.*)", trace)}
            for name, asker in re.findall(r"file=(\S+) \[\d+\];  needed by (.*) \[\d+\]", trace):
                if name in places and (Path(asker) == program or Path(asker).resolve().is_relative_to(prefix)):
                    yield places[name]


class Unable(Launcher):
    def __init__(self, why: str) -> None:
        self._why = why

    def obstacle(self, program: Path) -> str:
        return self._why


def script_obstacle(program: Path, start: bytes, emulator: str) -> str:
    if program.is_file():
        with program.open("rb") as stream:
            if stream.read(len(start)) != start:
                return f"{program.name} is a script, and {emulator} runs only programs"
    return ""


class Qemu(Launcher):
    emulator = "QEMU"

    def __init__(self, program: Path, sysroot: Path) -> None:
        self.program, self.sysroot = program, sysroot

    def obstacle(self, program: Path) -> str:
        return script_obstacle(program, b"\x7fELF", self.emulator)

    def with_variables(self, command: Command, variables: Mapping[str, str]) -> Command:
        """Only the emulated program gets them, and not QEMU's own loader."""
        settings = [word for name, value in variables.items() for word in ("-E", f"{name}={value}")]
        return [self.program, "-L", self.sysroot, *settings, *command]

    def start(self, command: Command, traces: Path | None) -> tuple[Command, Mapping[str, str]]:
        return self.with_variables(*super().start(command, traces)), {"QEMU_EXECVE": str(self.program)}
