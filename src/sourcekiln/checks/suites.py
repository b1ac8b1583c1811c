"""Running the test programs that an install carries."""

import os
import re
import signal
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from sourcekiln import process, report
from sourcekiln.checks import sanitizers
from sourcekiln.checks.launching import Command, Launcher
from sourcekiln.checks.selection import select
from sourcekiln.checks.smoke import clean_environment, missing_device, under_emulator
from sourcekiln.errors import KilnError
from sourcekiln.model.check import Check
from sourcekiln.model.recipe import Suite

TIME_LIMIT = 4 * 3600
_EVENT = re.compile(r"\[ +(RUN|OK|FAILED|SKIPPED|SKIP) +\] ?(.*)")
_STACK_FRAME = re.compile(r" +@ +(0x|\(nil\))")
"""glog prints these after the message that tells the cause."""
_LONGEST_FILTER = 100_000
"""Linux allows an argument 128 kB."""


class SuiteRun:
    def __init__(
        self,
        prefix: Path,
        suite: Suite,
        launcher: Launcher,
        variables: Mapping[str, str],
        *,
        has_device: bool,
        require_device: bool,
        python: Path | None = None,
    ) -> None:
        self._start: Command = [python, "-IB"] if python else []
        self._prefix, self._suite, self._launcher, self._variables = prefix, suite, launcher, variables
        self._has_device, self._require_device = has_device, require_device
        self._reports: list[Check] = []

    def _run(self, arguments: Sequence[str], on_line: Callable[[str], None]) -> str:
        """Returns how it ended, or nothing for exit status 0."""
        suite = self._suite
        with TemporaryDirectory(prefix="kiln-test-") as scratch:
            environment = clean_environment(Path(scratch)) | {
                n: os.environ[n] for n in suite.variables if n in os.environ
            }
            command, variables = self._launcher.start(
                [*self._start, self._prefix / suite.command[0], *suite.command[1:], *arguments], None
            )
            environment |= {**self._variables, **variables}
            folder = self._prefix / suite.folder if suite.folder else Path(scratch)
            try:
                code = process.stream(command, cwd=folder, env=environment, on_line=on_line, timeout=TIME_LIMIT)
            except KilnError as error:
                return error.message
            finally:
                self._reports += sanitizers.take_reports(Path(scratch))
        return f"exit status {code}" if code > 0 else str(signal.strsignal(-code)) if code else ""

    def checks(self, pattern: str | None) -> list[Check]:
        program = self._suite.command[0]
        if obstacle := self._launcher.obstacle(self._prefix / program):
            return [Check(program, "not-run", obstacle)]
        try:
            listed = self._listed() if self._suite.gtest else [program]
        except KilnError as error:
            return [Check(program, "failed", error.message)]
        names, needs = select(listed, pattern), self._suite.needs_device
        lacking = {name for name in names if needs and not self._has_device and re.search(needs, name)}
        results = {name: missing_device(name, "it needs a device", required=self._require_device) for name in lacking}
        results |= {
            name: Check(name, "not-run", "its authors disabled it")
            for name in names
            if re.search(r"(^|[./])DISABLED_", name)
        }
        waiting = [name for name in names if name not in results]
        if self._suite.gtest:
            results |= {check.name: check for check in self._gtest(waiting, listed)}
        elif waiting:
            tail: deque[str] = deque(maxlen=4)
            ending = self._run([], tail.append)
            results[program] = self._failed(program, [*tail, ending]) if ending else Check(program, "passed")
        return [*(under_emulator(results[name], self._launcher.emulator) for name in names), *self._reports]

    def _failed(self, name: str, said: Sequence[str]) -> Check:
        lacks = self._suite.lacks_data
        if lacks and (reason := next((line for line in (*said, name) if re.search(lacks, line)), None)):
            return Check(name, "not-run", "it lacks its data" + (f": {reason.strip()[:200]}" if reason != name else ""))
        return Check(name, "failed", "\n".join(line[:400] for line in said[-6:]))

    def _listed(self) -> list[str]:
        lines: list[str] = []
        if ending := self._run(["--gtest_list_tests"], lines.append):
            raise KilnError("\n".join([f"cannot list its tests: {ending}", *lines[-4:]]))
        names, group = [], ""
        for line in (line.partition("  #")[0] for line in lines):
            if re.fullmatch(r"\S+\.", line):
                group = line
            elif group and re.fullmatch(r"  \S+", line):
                names.append(group + line.strip())
        return names

    def _gtest(self, waiting: list[str], listed: list[str]) -> Iterator[Check]:
        """A test that crashes fails alone: the program is started again for the rest."""
        with report.progress(Path(self._suite.command[0]).name, "test") as advance:
            total = len(waiting)
            while waiting:
                done = self._gtest_once(_filter_for(waiting, listed), lambda: advance(1, total))
                if done.keys().isdisjoint(waiting):
                    done = {
                        name: Check(name, "failed", "the program ended before it ran this test") for name in waiting
                    }
                yield from (done[name] for name in waiting if name in done)
                waiting = [name for name in waiting if name not in done]

    def _gtest_once(self, chosen: str, advance: Callable[[], None]) -> dict[str, Check]:
        done: dict[str, Check] = {}
        said: deque[str] = deque(maxlen=200)
        running, skipped = "", ""

        def read(line: str) -> None:
            nonlocal running, skipped
            event, rest = found.groups() if (found := _EVENT.search(line)) else ("", line)
            if event == "RUN":
                running, skipped = rest.partition(", where ")[0].strip(), ""  # OpenCV's adds the parameters
                said.clear()
            elif event == "SKIP":  # OpenCV's own, which GoogleTest then calls OK
                skipped = rest or "it skipped itself"
            elif event and running and rest.startswith(running):
                if event == "FAILED":
                    done[running] = self._failed(running, list(said))
                elif skipped or event == "SKIPPED":
                    done[running] = Check(running, "not-run", skipped or (said[-1] if said else "it skipped itself"))
                else:
                    done[running] = Check(running, "passed")
                running = ""
                advance()
            elif line and not _STACK_FRAME.match(line):
                said.append(line)

        ending = self._run([f"--gtest_filter={chosen}", "--gtest_color=no"], read)
        return done | ({running: self._failed(running, [*said, ending])} if running else {})


def _filter_for(waiting: list[str], listed: list[str]) -> str:
    """As many as fit in one argument, with a group that is wanted whole as one word."""
    wanted = set(waiting)
    partial = {name.partition(".")[0] for name in listed if name not in wanted}
    words = dict.fromkeys(name if (group := name.partition(".")[0]) in partial else f"{group}.*" for name in waiting)
    joined = ":".join(words)
    return joined if len(joined) < _LONGEST_FILTER else joined[:_LONGEST_FILTER].rpartition(":")[0]
