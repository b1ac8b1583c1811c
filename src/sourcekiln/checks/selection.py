"""Which tests `--filter` means."""

import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase


def select(names: Iterable[str], pattern: str | None) -> list[str]:
    """The names that it fits as a wildcard with `*`, or else those that it is found in as a regular expression."""
    if pattern is None:
        return list(names)
    expression = re.compile(re.escape(pattern))
    with suppress(re.error):
        expression = re.compile(pattern)
    names = list(names)
    fitting = [name for name in names if "*" in pattern and fnmatchcase(name, pattern)]
    return fitting or list(filter(expression.search, names))
