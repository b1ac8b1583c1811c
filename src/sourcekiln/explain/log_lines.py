"""Reading the lines of a log as the tools wrote them, without what terminals, CI and quoting add."""

import re
from collections.abc import Iterator, Sequence
from typing import IO

_BLOCK, _LONGEST_LINE, _SURROUNDINGS = 1 << 20, 4000, 1 << 16
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_MARGIN = re.compile(
    r"""^\ufeff?
    (?:\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,]*(?:Z|\ \+0000\ UTC)?\]?\ )?  # a time
    (?:[A-Z][a-z]{2}\ \d\d\ \d\d:\d\d:\d\d\ )?  # Jenkins's time
    (?:\#\d+\ \d+\.\d+\ |\#\#\[error\])?  # Docker's step and seconds; CI's mark
    (?:\[(?:build|cmake)\]\ )?  # VS Code's task
    (?:>\ )*  # a quotation in mail or Markdown
    (?:\ *\d+(?::\d+)?>)?  # MSBuild's project number
    (?:\ *cargo:warning=|\ *=\ note:\ (?=/))?  # what Cargo quotes
    """,
    re.VERBOSE,
)


def plain(line: str) -> str:
    return _MARGIN.sub("", _COLOUR.sub("", line[:_LONGEST_LINE])).rstrip()


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _lines(data: bytes) -> list[str]:
    return data.decode(errors="replace").split("\n")


def lines_with(log: IO[bytes], texts: Sequence[str], start: int) -> Iterator[tuple[int, int, str]]:
    """The number, offset and words of each line that holds one of `texts`, in upper or lower case.

    These are plain searches in blocks: a regular expression over every line would take minutes for a large log.
    """
    wanted = {text.lower().encode() for text in texts}
    offset, number = start, 1
    while True:
        log.seek(offset)  # the caller reads elsewhere meanwhile
        block = log.read(_BLOCK) + log.readline(_SURROUNDINGS)
        if not block:
            return
        lowered, counted = block.lower(), 0
        for begin in sorted({begin for text in wanted for begin in _line_starts(lowered, text)}):
            number += block.count(b"\n", counted, begin)
            counted = begin
            line = block[begin : begin + _LONGEST_LINE].partition(b"\n")[0]
            yield number, offset + begin, plain(line.decode(errors="replace"))
        offset, number = offset + len(block), number + block.count(b"\n", counted)


def _line_starts(block: bytes, text: bytes) -> Iterator[int]:
    end = 0
    while (found := block.find(text, end)) >= 0:
        yield max(block.rfind(b"\n", 0, found) + 1, found - _LONGEST_LINE // 2)
        end = block.find(b"\n", found) + 1 or len(block)


def lines_from(log: IO[bytes], offset: int, count: int) -> list[str]:
    log.seek(offset)
    return [plain(line) for line in _lines(log.read(_SURROUNDINGS))[:count]]


def lines_before(log: IO[bytes], offset: int, count: int, start: int) -> list[str]:
    begin = log.seek(max(start, offset - _SURROUNDINGS))
    return [plain(line) for line in _lines(log.read(max(0, offset - begin)).removesuffix(b"\n"))[-count:]]
