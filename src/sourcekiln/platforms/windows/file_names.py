"""The names that Windows cannot keep, or keep apart."""

import re
from collections.abc import Iterable
from itertools import accumulate
from posixpath import join

from sourcekiln.errors import KilnError, first_few

_IMPOSSIBLE = re.compile(r'(?i)(^|/)(con|prn|aux|nul|com[1-9]|lpt[1-9])(\.[^/]*)?$|[<>:"\\|?*\x00-\x1f]|[. ]$')


def require_windows_names(target: str, names: Iterable[str]) -> None:
    names, spellings = set(names), dict[str, set[str]]()
    paths = {path for name in names for path in accumulate(name.split("/"), join)}
    for path in paths:
        spellings.setdefault(path.lower(), set()).add(path)
    faults = [f"{path} is no name there" for path in sorted(paths) if _IMPOSSIBLE.search(path)]
    faults += sorted(
        f"{' and '.join(sorted(same))} are one file" for same in spellings.values() if len(same) > 1 and same & names
    )
    if faults:
        raise KilnError(f"{target} is for Windows, and {first_few(faults)}", "rename that, or leave it out")
