"""The one way to run a program: an argument list, never a shell. What it leaves behind ends with it."""

import marshal
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PurePath
from typing import IO, Any

from sourcekiln import files
from sourcekiln.errors import KilnError
from sourcekiln.redaction import masked_bytes, without_secrets

Arguments = Sequence[str | PurePath]
Completed = subprocess.CompletedProcess[bytes]
_LONGEST_LINE = 1 << 16
_MIND_THEIR_OWN = ("bwrap", "patchelf", "ld-linux-x86-64.so.2", "git", "wine", "wine64")
"""The first three leave nothing. What the others leave serves the user's other programs too, and ends by itself."""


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


def pause(seconds: float) -> None:
    """A sleep that ends when the work is stopped."""
    limit = time.monotonic() + seconds
    while (left := limit - time.monotonic()) > 0:
        raise_if_stopped()
        time.sleep(min(left, 0.2))


def quoted(arguments: Arguments) -> str:
    return shlex.join(map(str, arguments))


@contextmanager
def _started(
    arguments: Arguments, cwd: Path | None, env: Mapping[str, str] | None, streams: tuple[int, int, int]
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a program in its own session. What it started ends when it does, or when the block is left early."""
    words = [str(argument) for argument in arguments]
    stdin, stdout, stderr = streams

    def start(words: Arguments, **options: Any) -> "subprocess.Popen[bytes]":
        options |= {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        return subprocess.Popen(words, cwd=cwd, start_new_session=True, **options)

    may_leave_some = Path(words[0]).name not in _MIND_THEIR_OWN
    try:
        if may_leave_some and sys.platform == "linux":
            child = _under_a_keeper(start, words, os.environ if env is None else env)
        else:
            child = start(words, env=env)
            if may_leave_some:
                threading.Thread(target=_end_group_afterwards, args=[child], daemon=True).start()
    except (OSError, ValueError) as error:  # the second is for a NUL in an argument
        raise KilnError(f"cannot run {arguments[0]}: {getattr(error, 'strerror', None) or error}") from None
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


def _under_a_keeper(
    start: Callable[..., "subprocess.Popen[bytes]"], words: list[str], env: Mapping[str, str]
) -> "subprocess.Popen[bytes]":
    import socket

    variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
    request = marshal.dumps(([os.fsencode(word) for word in words], variables))
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            keeper = [sys.executable, "-I", "-S", Path(__file__).with_name("keeper.py")]
            child = start([*keeper, str(theirs.fileno()), str(os.getpid())], pass_fds=[theirs.fileno()])
        try:
            ours.sendall(request)
            if refusal := ours.recv(1000):
                raise OSError(refusal.decode())
        except BaseException:
            with child:
                _end_group(child)
            raise
    return child


def _end_group_afterwards(child: "subprocess.Popen[bytes]") -> None:
    child.wait()
    _end_group(child)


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
    streams = subprocess.DEVNULL, subprocess.PIPE, subprocess.STDOUT
    with scope() as own, _started(arguments, cwd, env, streams) as child:
        assert child.stdout
        on_start(child.pid)
        limit = threading.Timer(timeout or 0, own.stop, [_too_long(arguments, timeout or 0)])
        if timeout:
            limit.start()
        try:
            while line := child.stdout.readline(_LONGEST_LINE):
                if b"://" in line:
                    line = files.bytes_of(without_secrets(files.text_of(line)))
                if log:
                    log.write(masked_bytes(line))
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
    finished = threading.Event()

    def watch(own: Scope) -> None:
        started, heard = time.monotonic(), 0
        while not finished.wait(silence or timeout):
            so_far = sum(os.fstat(each.fileno()).st_size for each in (stdout, stderr))
            if timeout and time.monotonic() - started >= timeout:
                own.stop(_too_long(arguments, timeout))
            elif silence and so_far == heard:
                own.stop(TookTooLong(f"{Path(arguments[0]).name} made no progress for {silence:.0f} seconds"))
            heard = so_far

    # Files, since a pipe stays open for as long as any program that has inherited it.
    with _nameless_file() as typed, _nameless_file() as stdout, _nameless_file() as stderr, scope() as own:
        if isinstance(given, bytes):
            typed.write(given)
            typed.seek(0)
            given = typed
        with _started(arguments, cwd, env, (given.fileno(), stdout.fileno(), stderr.fileno())) as child:
            if timeout or silence:
                threading.Thread(target=watch, args=[own], daemon=True).start()
            try:
                status = child.wait()
            finally:
                finished.set()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(list(map(str, arguments)), status, stdout.read(), stderr.read())


def _nameless_file() -> IO[bytes]:
    if sys.platform == "linux" and hasattr(os, "memfd_create"):  # works on a full disk too
        return os.fdopen(os.memfd_create("kiln"), "w+b")
    from tempfile import TemporaryFile

    return TemporaryFile()


def last_words(result: "subprocess.CompletedProcess[bytes]", lines: int = 8) -> str:
    text = (result.stderr.strip() or result.stdout.strip()).decode(errors="replace")
    return without_secrets("\n".join(text.splitlines()[-lines:]))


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
