"""The SPDX name of a source's licence, as far as its files show it."""

import re
from collections.abc import Sequence
from pathlib import Path

from sourcekiln import files

_PHRASES = {
    "Apache-2.0": r"Apache License,? Version 2\.0",
    "MPL-2.0": r"Mozilla Public License,? (Version|v\.) 2\.0",
    "BSL-1.0": r"Boost Software License",
    "AGPL-3.0-only": r"^\W*GNU AFFERO GENERAL PUBLIC LICENSE",
    "LGPL-3.0-only": r"^\W*GNU LESSER GENERAL PUBLIC LICENSE Version 3",
    "LGPL-2.1-only": r"^\W*GNU LESSER GENERAL PUBLIC LICENSE Version 2\.1",
    "GPL-3.0-only": r"^\W*GNU GENERAL PUBLIC LICENSE Version 3",
    "GPL-2.0-only": r"^\W*GNU GENERAL PUBLIC LICENSE Version 2",
    "MIT": r"Permission is hereby granted, free of charge, to any person obtaining a copy of this software",
    "ISC": r"Permission to use, copy, modify, and(/or)? distribute this software for any purpose with or without",
    "BSD-3-Clause": r"Redistribution and use in source and binary forms.*endorse or promote",
    "BSD-2-Clause": r"Redistribution and use in source and binary forms",
    "Zlib": r"Altered source versions must be plainly marked",
    "Unlicense": r"This is free and unencumbered software",
}
_NARROWED = re.compile(
    r"(?i)commons clause|not evil|non-?commercial|no commercial|not be sold|additional (condition|restriction)"
)
_ENDING = re.compile(
    r"(?i)dealings in the\W+software|such damage|performance of this software|removed or altered|unlicense\.org"
)
"""Of the short ones, which are often changed."""
_START = 4000
"""Further on, a licence speaks of others."""


def licence_name(folder: Path, texts: Sequence[Path]) -> str:
    """Empty where one of the texts is unknown, or has been changed."""
    about = folder / "PKG-INFO"
    if about.is_file() and (stated := re.search(r"(?m)^License-Expression: (.*\S)", files.text_of(about.read_bytes()))):
        return stated[1]
    names = []
    for file in (each for each in texts if not re.match("(?i)notice|copyright", each.name)):
        start = " ".join(files.text_of(file.read_bytes()[:_START]).split())
        name = next((name for name, phrase in _PHRASES.items() if re.search(phrase, start)), "")
        is_whole = re.match("Apache|MPL|.?GPL|BSL", name) or _ENDING.search(start)
        names.append(name if is_whole and not _NARROWED.search(start) else "")
    return " AND ".join(sorted({*names})) if all(names) else ""
