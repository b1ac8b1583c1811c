"""Running smoke programs, and watching which libraries they load.

A program that exits with 0 has passed. It may also report checks of its own, one a line:

    kiln-check STATUS NAME: DETAIL

STATUS is `passed`, `failed`, `not-run`, or `no-device` for a check that lacks its accelerator.
"""

import os
import re
import signal
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sourcekiln import process
from sourcekiln.binaries import elf
from sourcekiln.checks import sanitizers
from sourcekiln.checks.launching import Launcher
from sourcekiln.checks.output import Output
from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.check import Check

TIME_LIMIT = 600
_REPORT = re.compile(r"""(?<!["'])kiln-check (passed|failed|not-run|no-device) ([^:]+):? ?(.*)""")
"""A traceback may quote the line that would have printed one."""
_MOST_CHECKS, _LONGEST_DETAIL = 10_000, 1000
_ALWAYS_PASSED_ON = ("DISPLAY", "XAUTHORITY", "SYSTEMROOT")


def missing_device(name: str, detail: str, *, required: bool) -> Check:
    return Check(name, "failed", f"{detail}, and a device is required") if required else Check(name, "not-run", detail)


def remarked(check: Check, remark: str) -> Check:
    """With a remark on where it ran, if it did."""
    if not remark or check.status == "not-run":
        return check
    return Check(check.name, check.status, f"{check.detail} ({remark})".lstrip())


def under_emulator(check: Check, emulator: str) -> Check:
    return remarked(check, emulator and f"under {emulator}")


def clean_environment(scratch: Path) -> dict[str, str]:
    return {
        **{name: os.environ[name] for name in _ALWAYS_PASSED_ON if name in os.environ},
        **dict.fromkeys(("HOME", "TMPDIR", "TEMP", "TMP"), str(scratch)),
        **sanitizers.variables(str(scratch)),
        "PATH": os.defpath,
        "LC_ALL": "C",
    }


class SmokeRun:
    """Runs the programs of one install, and remembers what the loader did for each."""

    def __init__(self, prefix: Path, launcher: Launcher, variables: Mapping[str, str], *, require_device: bool) -> None:
        """The `variables` are those with which a program finds its device."""
        self.launcher = launcher
        self._variables = variables
        self._prefix = prefix.resolve()
        self._require_device = require_device
        self._loaded: set[Path] = set()

    def run(self, name: str, command: Sequence[str | Path], *, traced: bool = True) -> list[Check]:
        return [under_emulator(check, self.launcher.emulator) for check in self._run(name, command, traced=traced)]

    def _run(self, name: str, command: Sequence[str | Path], *, traced: bool) -> list[Check]:
        checks: list[Check] = []
        of_the_launcher: deque[str] = deque(maxlen=_MOST_CHECKS)
        output = Output()

        def read(line: str) -> None:
            if "kiln-check " in line and (found := _REPORT.search(line)):
                check = self._reported(*found.groups())
                if len(checks) < _MOST_CHECKS * (2 if check.status == "failed" else 1):
                    checks.append(check)
            elif self.launcher.is_own_line(line):
                of_the_launcher.append(line)
            elif line:
                output.add(line)

        with TemporaryDirectory(prefix="kiln-smoke-") as folder:
            scratch = Path(folder)
            started, variables = self.launcher.start(command, scratch if traced else None)
            environment = {**clean_environment(scratch), **self._variables, **variables}
            try:
                code = process.stream(started, cwd=scratch, env=environment, on_line=read, timeout=TIME_LIMIT)
            except KilnError as error:
                stopped = Check(name, "failed", "\n".join([error.message, *output.excerpt()]))
                return [stopped, *sanitizers.take_reports(scratch, [output.first])]
            reports = sanitizers.take_reports(scratch, [output.first])
            self._loaded.update(self.launcher.loaded(Path(command[0]), self._prefix, scratch, of_the_launcher))
        if code and not any(check.status == "failed" for check in checks):
            ending = f"exit status {code}" if code > 0 else str(signal.strsignal(-code))
            checks.append(Check(name, "failed", ": ".join(filter(None, [ending, "\n".join(output.excerpt())]))))
        return checks + reports or [Check(name, "passed", output.last.strip()[:200])]

    def _reported(self, status: Any, title: str, detail: str) -> Check:
        title, detail = title[:_LONGEST_DETAIL], detail[:_LONGEST_DETAIL]
        if status == "no-device":
            return missing_device(title, detail, required=self._require_device)
        return Check(title, status, detail)

    def check_libraries(self, must_be_ours: Collection[str] | None) -> Check:
        """`must_be_ours` names libraries; None means all but the base system's."""
        title = "libraries"
        if not self._loaded:
            return Check(title, "not-run", "the loader reported nothing: no dynamically linked program ran")
        inside = {path for path in self._loaded if path.resolve().is_relative_to(self._prefix)}
        strays = sorted(
            str(path)
            for path in self._loaded - inside
            if (not elf.is_base_system(path.name) if must_be_ours is None else path.name in must_be_ours)
        )
        if strays:
            return Check(title, "failed", f"loaded from outside the prefix: {first_few(strays)}")
        others = "the base system's" if must_be_ours is None else "the machine's own"
        found = f"{len({path.name for path in inside})} from the prefix; the rest are {others}"
        return under_emulator(Check(title, "passed", found), self.launcher.emulator)
