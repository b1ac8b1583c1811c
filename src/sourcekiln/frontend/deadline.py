"""--deadline: stop in time, so that a CI job can still save its caches."""

import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sourcekiln.errors import KilnError, UsageError

_STARTED = time.monotonic()
_SECONDS = {"h": 3600, "m": 60, "s": 1}


class DeadlineReached(BaseException):
    """Not an Exception, so that no retry or fallback takes it for a passing fault."""


def seconds_of(duration: str) -> float:
    if not re.fullmatch(r"(\d+(\.\d+)?[hms])+", duration):
        raise UsageError(f"cannot read the deadline {duration!r}", "give a duration with units, such as 5h30m or 90s")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(r"([\d.]+)(\w)", duration))


@contextmanager
def deadline(duration: str | None) -> Iterator[None]:
    """The time counts from the start of the command, however many tasks it has."""
    if not duration:
        yield
        return
    if not hasattr(signal, "setitimer"):
        raise UsageError("--deadline needs Linux or macOS")

    def stop(*_: object) -> None:
        raise DeadlineReached

    left = seconds_of(duration) - (time.monotonic() - _STARTED)
    previous = signal.signal(signal.SIGALRM, stop)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(left, 0.001))
        yield
    except DeadlineReached:
        raise KilnError(
            f"stopped at the deadline of {duration}", "all that is compiled is kept in KILN_HOME; run it again to go on"
        ) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
