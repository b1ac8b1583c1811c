"""When a fetch counts as stalled. A slow one goes on for as long as it keeps this pace."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TypeVar

from sourcekiln import process
from sourcekiln.errors import KilnError

T = TypeVar("T")
SECONDS: float = 60
FEWEST_BYTES = 2000
"""In that time."""


class Unreachable(KilnError):
    """The host does not answer, or keeps failing."""


class Stalled(Unreachable):
    """Asking the same host in another way would only mean a second long wait."""


def too_slow() -> Stalled:
    return Stalled(f"it stalled: fewer than {FEWEST_BYTES} bytes came in {SECONDS:.0f} seconds")


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


@contextmanager
def while_growing(file: Path) -> Iterator[None]:
    """End the programs of this block if the file that they download stops growing."""
    finished = threading.Event()

    def watch(work: process.Scope) -> None:
        had = 0
        while not finished.wait(SECONDS):
            if size_of(file) - had < FEWEST_BYTES:
                work.stop(too_slow())
                return
            had = size_of(file)

    with process.scope() as work:
        threading.Thread(target=watch, args=[work], daemon=True).start()
        try:
            yield
        finally:
            finished.set()


def answered(ask: Callable[[], T], seconds: float) -> T:
    """A socket's timeout starts again with each byte, so it never ends an answer that trickles."""
    results: SimpleQueue[tuple[T] | Exception] = SimpleQueue()

    def run() -> None:
        try:
            results.put((ask(),))
        except Exception as error:
            results.put(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        result = results.get(timeout=seconds)
    except Empty:
        raise Stalled(f"it stalled: the server gave no answer in {seconds:.0f} seconds") from None
    if isinstance(result, Exception):
        raise result
    return result[0]
