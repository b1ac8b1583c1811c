"""How long a build has to go. A CUDA file takes far longer than a C file, so steps are not just counted."""

import math
import re
from collections import Counter
from collections.abc import Iterable

_KINDS = {"kernels": r"\.cu\.o(bj)?\b", "c++": r"\.(cc|cpp|cxx|C)\.o(bj)?\b"}
_USUAL_COST = {"kernels": 50.0, "c++": 12.0, "other": 1.0}
_AS_MUCH_AS_ITS_HEADERS = 10_000
_TRUST = 8
"""A kind's usual cost counts for as much as this many of its steps that were timed."""


def _kind(description: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, description)), "other")


def cost_of_compile(source: str, size: int) -> float:
    """Before anything is timed. Headers take most of a small file's time, and much of a large one is tables."""
    return _USUAL_COST[_kind(f"{source}.o")] * math.sqrt(1 + size / _AS_MUCH_AS_ITS_HEADERS)


class Estimate:
    """Each step is charged the time since the one before it ended, which holds for any number of jobs."""

    def __init__(self, pending: Iterable[str]) -> None:
        self._pending = Counter(map(_kind, pending))
        self._done: Counter[str] = Counter()
        self._seconds = dict.fromkeys(_USUAL_COST, 0.0)

    def finish(self, description: str, seconds: float) -> None:
        kind = _kind(description)
        self._done[kind] += 1
        self._seconds[kind] += seconds

    def seconds_for(self, steps: int) -> float | None:
        """For the steps that are left. Where their kinds are not known, they are taken to be like those so far."""
        if self._done.total() < _TRUST:
            return None
        pace = sum(self._seconds.values()) / sum(_USUAL_COST[kind] * count for kind, count in self._done.items())
        left = (self._pending - self._done) or self._done
        seconds = sum(
            count * (self._seconds[kind] + _TRUST * pace * _USUAL_COST[kind]) / (self._done[kind] + _TRUST)
            for kind, count in left.items()
        )
        return seconds * steps / left.total()
