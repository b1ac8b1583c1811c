"""The one way to run a program: an argument list, never a shell."""

import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PurePath
from typing import IO

from sourcekiln import files, report
from sourcekiln.errors import KilnError

Arguments = Sequence[str | PurePath]
_LONGEST_LINE = 1 << 16


class TookTooLong(KilnError):
    pass


class Scope:
    """The programs that one piece of work has running, so that another thread can end that work."""

    def __init__(self) -> None:
        self._reason: BaseException | None = None
        self._children: set[subprocess.Popen[bytes]] = set()

    def stop(self, reason: BaseException) -> None:
        """The work gets `reason` raised, at its running program or at its next one."""
        self._reason = reason
        for child in list(self._children):
            _end_group(child)


_scopes: ContextVar[tuple[Scope, ...]] = ContextVar("scopes", default=())


@contextmanager
def scope() -> Iterator[Scope]:
    token = _scopes.set((*_scopes.get(), new := Scope()))
    try:
        yield new
    finally:
        _scopes.reset(token)


def raise_if_stopped() -> None:
    for each in _scopes.get():
        if each._reason:
            raise each._reason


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
    except (OSError, ValueError) as error:  # the second is for a NUL in an argument
        raise KilnError(f"cannot run {arguments[0]}: {getattr(error, 'strerror', error)}") from None
    with child:
        try:
            for each in _scopes.get():
                each._children.add(child)
            raise_if_stopped()
            yield child
            raise_if_stopped()
        except BaseException:
            _end_group(child)
            raise
        finally:
            for each in _scopes.get():
                each._children.discard(child)


def _end_group(child: "subprocess.Popen[bytes]") -> None:
    if os.name == "nt":
        import psutil

        with suppress(psutil.Error):
            parent = psutil.Process(child.pid)
            for each in (parent, *parent.children(recursive=True)):
                with suppress(psutil.Error):
                    each.kill()
        return
    # Ninja puts each compiler in a group of its own, and passes SIGTERM on to them.
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(child.pid, number)
            child.wait(timeout=5)


def stream(
    arguments: Arguments,
    log: IO[bytes] | None = None,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    on_start: Callable[[int], object] = lambda _: None,
    on_line: Callable[[str], None],
    timeout: float | None = None,
) -> int:
    """Run a program whose output may be of any size, and return its exit status."""
    with scope() as own, _started(arguments, cwd, env, subprocess.DEVNULL, subprocess.STDOUT) as child:
        assert child.stdout
        on_start(child.pid)
        limit = threading.Timer(timeout or 0, own.stop, [_too_long(arguments, timeout or 0)])
        if timeout:
            limit.start()
        try:
            while line := child.stdout.readline(_LONGEST_LINE):
                if b"://" in line:
                    line = files.bytes_of(report.without_secrets(files.text_of(line)))
                if log:
                    log.write(line)
                on_line(line.decode(errors="replace").rstrip())
            return child.wait()
        finally:
            limit.cancel()


def _too_long(arguments: Arguments, seconds: float) -> TookTooLong:
    return TookTooLong(f"{arguments[0]} did not finish in {seconds:.0f} seconds")


def capture(
    arguments: Arguments,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    given: bytes | IO[bytes] = b"",
    timeout: float | None = None,
    silence: float | None = None,
) -> "subprocess.CompletedProcess[bytes]":
    """Run a program whose output is small, whatever its exit status.

    `timeout` limits its whole run. `silence` limits the time in which it prints nothing.
    """
    stdin, given = (subprocess.PIPE, given) if isinstance(given, bytes) else (given.fileno(), b"")
    with _started(arguments, cwd, env, stdin, subprocess.PIPE) as child:
        started, heard = time.monotonic(), 0
        while True:
            try:
                stdout, stderr = child.communicate(given, silence or timeout)
                return subprocess.CompletedProcess(child.args, child.returncode, stdout, stderr)
            except subprocess.TimeoutExpired as waited:
                if timeout and time.monotonic() - started >= timeout:
                    raise _too_long(arguments, timeout) from None
                so_far = len(waited.stdout or b"") + len(waited.stderr or b"")
                if so_far == heard and os.name != "nt":  # Windows does not tell what has arrived
                    raise TookTooLong(f"{Path(arguments[0]).name} made no progress for {silence:.0f} seconds") from None
                given, heard = b"", so_far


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
    return files.text_of(result.stdout)


def interact(arguments: Arguments, *, cwd: Path, env: Mapping[str, str]) -> int:
    """Hand the terminal to a program. Ctrl-C is then its business."""
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.call([str(argument) for argument in arguments], cwd=cwd, env=env)
    finally:
        signal.signal(signal.SIGINT, previous)
