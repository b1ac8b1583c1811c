"""Starting an install's programs: directly, or under an emulator. Each way tells which libraries were loaded."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sourcekiln.model.recipe import Backend

Command = Sequence[str | Path]
_TRACE = ".loader"


class Launcher:
    """For this machine's own programs."""

    emulator = ""

    def obstacle(self, program: Path) -> str:
        """Why it cannot start that one."""
        return ""

    def reaches(self, backend: Backend) -> bool:
        """Whether a program can use the machine's device of that kind."""
        return True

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


def _script(program: Path, start: bytes, emulator: str) -> str:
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
        return _script(program, b"\x7fELF", self.emulator)

    def reaches(self, backend: Backend) -> bool:
        return backend == "cpu"

    def with_variables(self, command: Command, variables: Mapping[str, str]) -> Command:
        """Only the emulated program gets them, and not QEMU's own loader."""
        settings = [word for name, value in variables.items() for word in ("-E", f"{name}={value}")]
        return [self.program, "-L", self.sysroot, *settings, *command]

    def start(self, command: Command, traces: Path | None) -> tuple[Command, Mapping[str, str]]:
        return self.with_variables(*super().start(command, traces)), {"QEMU_EXECVE": str(self.program)}


class Wine(Launcher):
    emulator = "Wine"

    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.variables = {
            "WINEPREFIX": str(folder),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",  # no downloads, menus or dialogs
            "LC_ALL": "C.UTF-8",
        }

    @staticmethod
    def _file_of(program: Path) -> Path:
        with_ending = program.with_name(f"{program.name}.exe")
        return with_ending if with_ending.is_file() else program

    def obstacle(self, program: Path) -> str:
        return "" if program.suffix in (".bat", ".cmd") else _script(self._file_of(program), b"MZ", self.emulator)

    def reaches(self, backend: Backend) -> bool:
        return backend in ("cpu", "opencl")

    def start(self, command: Command, traces: Path | None) -> tuple[Command, Mapping[str, str]]:
        debug = "-all,err+module" + (",trace+loaddll" if traces else "")
        return [self.program, self._file_of(Path(command[0])), *command[1:]], self.variables | {"WINEDEBUG": debug}

    def is_own_line(self, line: str) -> bool:
        return ":trace:loaddll:" in line or line.startswith(
            ("it looks like wine32", "multiarch", "execute as", 'execute "')
        )

    def loaded(self, program: Path, prefix: Path, scratch: Path, own_lines: Sequence[str]) -> Iterator[Path]:
        for spelled in re.findall(r'Loaded L"Z:(.*\.dll)" at \w+: native', "\n".join(own_lines), re.IGNORECASE):
            yield Path(re.sub(r"\\([0-9a-f]{4}|\\)", lambda c: "/" if c[1] == "\\" else chr(int(c[1], 16)), spelled))
