"""What a log shows apart from its error: versions and environments. The patterns are in forms.toml."""

import re
from typing import IO

from sourcekiln.explain.forms import forms

_REACH = 1 << 18


def evidence_near(log: IO[bytes], start: int, offset: int) -> dict[str, str]:
    """Configure reports at the head of a log, and the failed command stands near the error. The rest is not read."""
    begin = log.seek(max(start, offset - _REACH))
    near = log.read(offset - begin + _REACH // 16)
    log.seek(start)
    head = log.read(min(_REACH, begin - start))
    return evidence_in((head + b"\n" + near).decode(errors="replace"))


def evidence_in(text: str) -> dict[str, str]:
    """The last mention of each wins, since a log may hold several attempts."""
    found = {}
    for title, pattern in forms().evidence.items():
        if matches := list(re.finditer(pattern, text, re.VERBOSE)):
            found[title] = next(filter(None, matches[-1].groups()))
    return found
