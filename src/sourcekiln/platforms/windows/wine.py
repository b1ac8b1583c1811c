"""The machine's Wine, which runs programs for Windows on Linux."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sourcekiln import files, process, report
from sourcekiln.checks.launching import Command, Launcher, script_obstacle
from sourcekiln.checks.smoke import clean_environment
from sourcekiln.errors import KilnError
from sourcekiln.store.home import WINE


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
        return (
            "" if program.suffix in (".bat", ".cmd") else script_obstacle(self._file_of(program), b"MZ", self.emulator)
        )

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


def set_up(home: Path) -> Wine:
    program = shutil.which("wine") or shutil.which("wine64")
    if not program:
        raise KilnError("no `wine` is on the PATH")
    folder = (home / WINE / "prefix").resolve()
    wine = Wine(Path(program), folder)
    with files.locked(home, folder), tempfile.TemporaryDirectory() as scratch:
        if not (ready := folder / ".kiln-ready").exists():
            report.say("setting up Wine, once")
            environment = clean_environment(Path(scratch)) | wine.variables
            environment.pop("DISPLAY", None)
            process.output([program, "wineboot", "--init"], cwd=files.fresh_folder(folder), env=environment)
            ready.touch()
    return wine
