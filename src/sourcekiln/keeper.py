"""A small program that runs another on Linux, and ends all that the other leaves behind.

Linux hands it every orphan below it, so not even a daemon gets away. `process.py` starts it, and sends the command
through a socket: the command's environment may be one that would upset Python. It imports little, to start quickly.
"""

import _signal as signal  # type: ignore[import-not-found]  # without the enums, which would double the time
import ctypes
import marshal
import os
import sys
import time

_SET_PARENT_DEATH_SIGNAL, _SET_DUMPABLE, _SET_CHILD_SUBREAPER = 1, 4, 36
_AWAITED = {signal.SIGCHLD, signal.SIGTERM}
_SECONDS_TO_STOP = 3
_SECONDS_FOR_STRAGGLERS = 0.5
"""A `tee` may still be writing the last lines."""

_statuses: dict[int, int] = {}


def _set(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _start(channel: int, mask: set[int]) -> int:
    """The channel closes once the program runs. Otherwise it gets the reason."""
    with open(channel, "rb", closefd=False) as request:
        arguments, environment = marshal.load(request)
    os.set_inheritable(channel, False)
    if child := os.fork():
        os.close(channel)
        return child
    try:
        os.setpgid(0, 0)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.execvpe(arguments[0], arguments, environment)
    except (OSError, ValueError) as error:
        os.write(channel, str(getattr(error, "strerror", error)).encode())
    finally:
        os._exit(127)


def _any_left() -> bool:
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            _statuses[ended[0]] = ended[1]
    except ChildProcessError:
        return False
    return True


def _wait_for_all(seconds: float) -> None:
    limit = time.monotonic() + seconds
    while _any_left() and (left := limit - time.monotonic()) > 0:
        signal.sigtimedwait({signal.SIGCHLD}, left)


def _send_to_children(number: int) -> bool:
    """To each one's group too. Returns whether any could be reached."""
    reached = False
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as status:  # noqa: PTH123
                parent, group = map(int, status.read().rpartition(b")")[2].split()[1:3])
            if parent == os.getpid():
                os.kill(int(name) if group == parent else -group, number)
                reached = True
        except (OSError, ValueError):
            continue
    return reached


def main() -> None:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    _set(_SET_CHILD_SUBREAPER, 1)
    _set(_SET_PARENT_DEATH_SIGNAL, signal.SIGTERM)
    if os.getppid() != int(sys.argv[2]):
        return
    child = _start(int(sys.argv[1]), mask)
    while _any_left() and child not in _statuses and signal.sigwait(_AWAITED) == signal.SIGCHLD:
        pass
    if child in _statuses:
        _wait_for_all(_SECONDS_FOR_STRAGGLERS)
    if _any_left() and _send_to_children(signal.SIGTERM):
        _wait_for_all(_SECONDS_TO_STOP)
    while _any_left() and _send_to_children(signal.SIGKILL):
        _wait_for_all(0.05)
    code = os.waitstatus_to_exitcode(_statuses.get(child, signal.SIGKILL))
    if code < 0:  # end as the program did, but for a core file
        _set(_SET_DUMPABLE, 0)
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.kill(os.getpid(), -code)
    os._exit(code)


if __name__ == "__main__":
    main()
