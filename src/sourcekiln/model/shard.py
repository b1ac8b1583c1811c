"""One of several machines' shares of a build's compiles."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from sourcekiln.errors import UsageError

MOST_SHARDS = 1000


class Shard(NamedTuple):
    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip(), re.ASCII)
        if not (found and 1 <= int(found[1]) <= int(found[2]) <= MOST_SHARDS):
            raise UsageError(
                f"cannot read the shard {text!r}",
                f"write 2/4 for the second of four; they count from 1, and there may be {MOST_SHARDS}",
            )
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def share_of(self, costs: Mapping[str, float]) -> list[str]:
        """Each goes, the dearest first, to the shard that has least so far. So all machines agree without a word."""
        loads, own = [0.0] * self.of, []
        for name in sorted(costs, key=lambda name: (-costs[name], name)):
            lightest = loads.index(min(loads))
            loads[lightest] += costs[name]
            own += [name] if lightest == self.number - 1 else []
        return own
