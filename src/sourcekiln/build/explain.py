"""The first real error in any build log, and its cause where a rule knows it. The log is streamed."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import IO

import msgspec

from sourcekiln import files

_ERROR_TEXTS = (
    *("error:", "error :", "error   :", "error C", "error LNK", "Error:", "CMake Error", "nvcc fatal"),
    *("undefined reference to", ": cannot find -l", "bwrap: ", "command not found", "Check failed:"),
)
# A compiler quotes source lines and commands, and those may hold any words.
_NOT_AN_ERROR = re.compile(r"^\s*\d* \| |warning:|note:|^\$ |^\[\d+/\d+\] |^-- |^FAILED: |^\s*[\w.]*(error|Error):\s*$")
_NEXT_STEP = re.compile(r"\[\d+/\d+\] |ninja: |-- |Call Stack|CMake (Error|Warning)|make(\[\d+\])?: ")
_DECORATION = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|^\ufeff|^\d{4}-\d\d-\d\dT[\d:.]+Z ")  # colours, BOM, CI's times
_BLOCK, _LONGEST_LINE, _LINES_SHOWN = 1 << 22, 1 << 16, 9


class Rule(msgspec.Struct, frozen=True):
    name: str
    texts: list[str]
    cause: str
    remedy: str
    warning: bool = False


class Explanation(msgspec.Struct, frozen=True):
    line: int | None
    """Where the excerpt begins. None if nothing stands out, and the excerpt is the end of the log."""
    excerpt: str
    rule: Rule | None = None


@cache
def rules() -> list[Rule]:
    return msgspec.convert(files.read_toml(Path(__file__).with_name("rules.toml"))["rule"], list[Rule])


def rule_for(text: str, *, warning: bool = False) -> Rule | None:
    flowed = " ".join(text.split())  # CMake wraps its messages
    return next((r for r in rules() if r.warning == warning and any(each in flowed for each in r.texts)), None)


def _plain(line: bytes) -> str:
    return _DECORATION.sub("", line.decode(errors="replace")).rstrip()


def _blocks(log: IO[bytes]) -> Iterator[bytes]:
    while block := log.read(_BLOCK):
        yield block + log.readline(_LONGEST_LINE)


def _first_line_with(block: bytes, texts: Sequence[str]) -> int | None:
    """Plain searches, since a regular expression over every line would take minutes for a large log."""
    starts = []
    for text in texts:
        found = block.find(text.encode())
        while found >= 0:
            start = max(block.rfind(b"\n", 0, found) + 1, found - 2000)
            end = block.find(b"\n", found)
            end = end if end >= 0 else len(block)
            if not _NOT_AN_ERROR.search(_plain(block[start : min(end, found + 2000)])):
                starts.append(start)
                break
            found = block.find(text.encode(), end)
    return min(starts, default=None)


def _excerpt(log: IO[bytes], offset: int) -> str:
    log.seek(offset)
    first, *rest = (_plain(log.readline(_LONGEST_LINE)) for _ in range(_LINES_SHOWN))
    lines = [first, *takewhile(lambda line: not _NEXT_STEP.match(line), rest)]
    return "\n".join(line[:2000] for line in lines if line)


def explain(path: Path, start: int = 0) -> Explanation:
    """`start` is where in the file to begin."""
    errors = [*_ERROR_TEXTS, *(text for rule in rules() if not rule.warning for text in rule.texts)]
    warnings = [text for rule in rules() if rule.warning for text in rule.texts]
    warned: tuple[int, int] | None = None
    with path.open("rb") as log:
        offset, line = log.seek(start), 1
        for block in _blocks(log):
            if (found := _first_line_with(block, errors)) is not None:
                excerpt = _excerpt(log, offset + found)
                return Explanation(line + block.count(b"\n", 0, found), excerpt, rule_for(_own_words(excerpt)))
            if not warned and (found := _first_line_with(block, warnings)) is not None:
                warned = offset + found, line + block.count(b"\n", 0, found)
            offset, line = offset + len(block), line + block.count(b"\n")
        if warned:
            excerpt = _excerpt(log, warned[0])
            return Explanation(warned[1], excerpt, rule_for(excerpt, warning=True))
        log.seek(max(start, offset - 4000))
        return Explanation(None, "\n".join(filter(None, map(_plain, log.readlines()[-_LINES_SHOWN:]))))


def _own_words(excerpt: str) -> str:
    """Without the source lines that it quotes: a name that merely stands near the error proves nothing."""
    return "\n".join(line for line in excerpt.splitlines() if not re.match(r"\s*\d* \| ", line))
