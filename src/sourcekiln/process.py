"""The one way to run a program: an argument list, never a shell."""

import os
import shlex
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import IO

from sourcekiln import report
from sourcekiln.errors import KilnError

Arguments = Sequence[str | PurePath]
_LONGEST_LINE = 1 << 16


def quoted(arguments: Arguments) -> str:
    return shlex.join(map(str, arguments))


@contextmanager
def _started(
    arguments: Arguments, cwd: Path | None, env: Mapping[str, str] | None, stdin: int, stderr: int
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a program in its own process group, and end that group if the block is left early."""
    try:
        child = subprocess.Popen(
            [str(argument) for argument in arguments],
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        )
    except OSError as error:
        raise KilnError(f"cannot run {arguments[0]}: {error.strerror}") from None
    with child:
        try:
            yield child
        except BaseException:
            _end_group(child)
            raise


def _end_group(child: "subprocess.Popen[bytes]") -> None:
    if os.name == "nt":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(child.pid)], capture_output=True, check=False)
        return
    # Ninja puts each compiler in a group of its own, and passes SIGTERM on to them.
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(child.pid, number)
            child.wait(timeout=5)


def stream(
    arguments: Arguments,
    log: IO[bytes],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    on_start: Callable[[int], object],
    on_line: Callable[[str], None],
) -> int:
    """Run a program with its output going to a log, and return its exit status."""
    with _started(arguments, cwd, env, subprocess.DEVNULL, subprocess.STDOUT) as child:
        assert child.stdout
        on_start(child.pid)
        while line := child.stdout.readline(_LONGEST_LINE):
            log.write(line)
            on_line(line.decode(errors="replace").rstrip())
        return child.wait()


def capture(
    arguments: Arguments,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    given: bytes = b"",
    timeout: float | None = None,
) -> "subprocess.CompletedProcess[bytes]":
    """Run a program whose output is small, whatever its exit status."""
    try:
        with _started(arguments, cwd, env, subprocess.PIPE, subprocess.PIPE) as child:
            stdout, stderr = child.communicate(given, timeout)
    except subprocess.TimeoutExpired:
        raise KilnError(f"{arguments[0]} did not finish in {timeout:.0f} seconds") from None
    return subprocess.CompletedProcess(child.args, child.returncode, stdout, stderr)


def last_words(result: "subprocess.CompletedProcess[bytes]", lines: int = 8) -> str:
    text = (result.stderr.strip() or result.stdout.strip()).decode(errors="replace")
    return report.without_secrets("\n".join(text.splitlines()[-lines:]))


def output(
    arguments: Arguments, *, cwd: Path | None = None, env: Mapping[str, str] | None = None, given: bytes = b""
) -> str:
    """What a program prints. It must succeed."""
    result = capture(arguments, cwd=cwd, env=env, given=given)
    if result.returncode:
        raise KilnError(f"{Path(arguments[0]).name} failed: {last_words(result)}")
    return os.fsdecode(result.stdout)


def relay(arguments: Arguments, *, env: Mapping[str, str]) -> int:
    """Run another sourcekiln, which speaks on our stderr. It is asked to stop if we are."""
    with subprocess.Popen([str(argument) for argument in arguments], env=env, stdout=subprocess.DEVNULL) as child:
        try:
            return child.wait()
        except BaseException:
            child.terminate()
            raise


def interact(arguments: Arguments, *, cwd: Path, env: Mapping[str, str]) -> int:
    """Hand the terminal to a program. Ctrl-C is then its business."""
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.call([str(argument) for argument in arguments], cwd=cwd, env=env)
    finally:
        signal.signal(signal.SIGINT, previous)
