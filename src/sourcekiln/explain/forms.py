"""The wording of compilers and linkers, brought to one form. The patterns are in forms.toml."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec

from sourcekiln import files

_PLAIN_MARKS = str.maketrans(dict.fromkeys('`"\u2018\u2019\u201c\u201d\u00ab\u00bb', "'") | {"\uff1a": ": "})
# A pattern that begins with a name takes quadratic time in a long word. Only its ends tell anything.
_LONG_WORD = re.compile(r"(?<!\S)(\S{200})\S+(\S{200})")
_PLACE = re.compile(r"(\S*\.(?:h|hh|hpp|hxx|cuh|inl|inc|tcc|c|cc|cpp|cxx|cu|mm|pyx)|\S*/c\+\+/\S+?)[:(]\d")
_LISTED_PLACE = re.compile(r"^Error .* (\S*/\S+\.\w+) \d+")


class Forms(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    translations: dict[str, list[str]]
    upstream: dict[str, str]
    evidence: dict[str, str]
    forms: dict[str, list[str]]


@cache
def forms() -> Forms:
    return msgspec.convert(files.read_toml(Path(__file__).with_name("forms.toml")), Forms)


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """The rules have more patterns than the cache of `re` holds."""
    return re.compile(pattern)


def flowed(lines: Sequence[str], joint: str = " ") -> str:
    """One line in English, with single spaces and one kind of quotation mark."""
    text = " ".join(joint.join(map(str.strip, lines)).translate(_PLAIN_MARKS).split())
    text = _LONG_WORD.sub(r"\1\2", text)
    for english, patterns in forms().translations.items():
        for pattern in patterns:
            text = compiled(pattern).sub(english, text)
    return text


def place_of(text: str) -> str:
    """The file in which a compiler reports the error. Visual Studio's error list names it last."""
    heading = re.split(r"\b[Ee]rror\b", text, maxsplit=1)[0]
    found = _PLACE.search(heading.replace("\\", "/")) or _LISTED_PLACE.search(text.replace("\\", "/"))
    return found[1] if found else ""


def project_of(place: str) -> str | None:
    """Whose released source a file is. That compiled for its authors, so the fault lies around it."""
    return next((title for title, pattern in forms().upstream.items() if re.search(pattern, place)), None)
