"""What a person sees while work goes on. It all goes to stderr; stdout is for results."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Protocol

from sourcekiln import actions
from sourcekiln.redaction import masked

_SECONDS_BETWEEN_PLAIN_LINES = 15
_WITH_OWN_ESTIMATE = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} [{elapsed}{postfix}]"

Advance = Callable[[int, int | None], None]
"""Takes the amount done since the last call, and the total where it is known."""


class Reporter(Protocol):
    """Takes what would otherwise go to stderr. Its methods may be called from several threads."""

    def say(self, text: str) -> None:
        """A stage has begun or ended, or the build has printed a line."""

    def note(self, text: str) -> None:
        """Something that a person should know."""

    def progress(self, label: str, done: int, total: int | None) -> None: ...


_reporter: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


@contextmanager
def to(reporter: Reporter | None) -> Iterator[None]:
    token = _reporter.set(reporter or _reporter.get())
    try:
        yield
    finally:
        _reporter.reset(token)


class Silence:
    def say(self, text: str) -> None: ...
    def note(self, text: str) -> None: ...
    def progress(self, label: str, done: int, total: int | None) -> None: ...


def _write(text: str) -> None:
    text = masked(text)
    line = text + "\n"  # one write, so that the lines of two threads do not mix
    if reporter := _reporter.get():
        reporter.say(text)
    elif "tqdm" in sys.modules:  # a bar may be on the screen
        from tqdm import tqdm  # waits for a thread that is still importing it

        tqdm.write(line, file=sys.stderr, end="")
    else:
        sys.stderr.write(line)
    sys.stderr.flush()


def say(text: str) -> None:
    _write(actions.inert(text))


def failure(text: str) -> None:
    _write(actions.command("error", text) if actions.is_running() else text)


@contextmanager
def section(title: str) -> Iterator[None]:
    """Under GitHub Actions, what is said inside is folded away."""
    _write(actions.command("group", title) if actions.is_running() else title)
    try:
        yield
    finally:
        if actions.is_running():
            _write(actions.command("endgroup"))


def note(text: str) -> None:
    if reporter := _reporter.get():
        reporter.note(masked(text))
        return
    _write(actions.command("notice", text) if actions.is_running() else "note:  " + text.replace("\n", "\n       "))


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{int(seconds // 60)} min {int(seconds % 60)} s"


def _roughly(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


@contextmanager
def progress(label: str, unit: str, seconds_left: Callable[[], float | None] | None = None) -> Iterator[Advance]:
    """A bar with an ETA on a terminal; elsewhere, a plain line now and then. `seconds_left` replaces the usual ETA."""
    in_bytes = unit == "B"
    reporter = _reporter.get()
    layout = _WITH_OWN_ESTIMATE if seconds_left else None

    def estimate() -> str:
        seconds = seconds_left() if seconds_left else None
        return "" if seconds is None else f"about {_roughly(seconds)} left"

    if sys.stderr.isatty() and not reporter:
        from tqdm import tqdm

        with tqdm(desc=label, unit=unit, unit_scale=in_bytes, leave=False, smoothing=0.02, bar_format=layout) as bar:

            def advance_bar(amount: int, total: int | None) -> None:
                bar.total = total
                bar.set_postfix_str(estimate(), refresh=False)
                bar.update(amount)

            yield advance_bar
        return

    started = last_line = time.monotonic()
    done = 0
    guard = threading.Lock()

    def advance_plainly(amount: int, total: int | None) -> None:
        nonlocal done, last_line
        with guard:
            done += amount
            if reporter:
                reporter.progress(label, done, total)
            elif time.monotonic() - last_line >= _SECONDS_BETWEEN_PLAIN_LINES:
                from tqdm import tqdm  # a short build need not pay for it

                last_line = time.monotonic()
                elapsed = last_line - started
                plain = layout and layout.replace("|{bar}|", "")
                meter = partial(tqdm.format_meter, unit=unit, unit_scale=in_bytes)
                say(meter(done, total or 0, elapsed, 0, label, postfix=estimate(), bar_format=plain if total else None))

    yield advance_plainly
