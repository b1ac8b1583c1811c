"""What a check's program wrote, and the part of it that explains a failure."""

import re
from collections import deque
from tempfile import NamedTemporaryFile

from sourcekiln.redaction import masked

_SHOWN, _LONGEST_SHOWN, _MOST_KEPT = 4, 1000, 20 << 20
_ERROR = re.compile(r"(?i)\berror\b|\w(error|exception):|sanitizer|\bassert|terminate called|\bfatal\b|\bpanic")
_CONTROL = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x08\x0b-\x1f]")


class Output:
    def __init__(self) -> None:
        self.last = ""
        self.first: list[str] = []
        self._size = 0
        self._tail: deque[str] = deque(maxlen=_SHOWN)
        self._count = 0

    def add(self, line: str) -> None:
        self.last, self._size, self._count = line, self._size + len(line) + 60, self._count + 1
        self._tail.append(line)
        if self._size < _MOST_KEPT:
            self.first.append(line)

    def excerpt(self) -> list[str]:
        """The first error and the end. If that is not all, the whole is saved and named."""
        before = self.first[: max(self._count - _SHOWN, 0)]
        start = next((at for at, line in enumerate(before) if _ERROR.search(line)), len(before))
        error = before[start : start + _SHOWN]
        gap = ["..."] if error and start + len(error) < self._count - _SHOWN else []
        shown = [_CONTROL.sub("", line[:_LONGEST_SHOWN]) for line in (*error, *gap, *self._tail)]
        if len(error) == len(before):
            return shown
        is_cut = self._count > len(self.first)
        whole = [*self.first, *(["...", *self._tail] if is_cut else [])]
        with NamedTemporaryFile("w", encoding="utf-8", prefix="kiln-check-", suffix=".log", delete=False) as log:
            log.write(masked("\n".join([*whole, ""])))
        return [*shown, f"{'its first 20 MB are' if is_cut else 'all its output is'} in {log.name}"]
