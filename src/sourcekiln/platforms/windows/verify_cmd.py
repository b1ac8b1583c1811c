"""The script with which a Windows package proves itself."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sourcekiln.model.recipe import Smoke
from sourcekiln.withheld import has_mark


def _quoted(word: str) -> str:
    """A doubled quote is one quote to the C runtime, and keeps cmd inside the quotes."""
    text = re.sub(r'(\\*)("|$)', lambda found: found[1] * 2 + found[2] * 2, word)
    return '"' + text.replace("%", "%%") + '"'


def _echoed(text: str) -> str:
    return re.sub(r'[\^&|<>()"]', r"^\g<0>", " ".join(text.split())).replace("%", "%%")


def _lines(number: int, smoke: Smoke) -> Iterator[str]:
    name, (program, *arguments) = _echoed(smoke.name), smoke.command
    if re.search(r"[\r\n\x1a]", "".join(smoke.command)):
        yield f"echo not run, since cmd cannot pass its arguments: {name}"
        return
    if has_mark(*arguments):
        yield f"echo not run, since an argument is secret: {name}"
        return
    if smoke.needs_device:
        yield f"if not defined required echo not run without --require-device: {name}"
        yield f"if not defined required goto after{number}"
    path = '"%prefix%' + _quoted(program.replace("/", "\\"))[1:]
    start = "call " if program.endswith((".bat", ".cmd")) else ""
    yield " ".join([start + path, *map(_quoted, arguments), ">.output 2>&1 <nul"])
    yield 'set "ended=%errorlevel%"'
    yield "call :judge"
    yield f'if "%ended%"=="0" echo no check failed: {name}'
    yield f'if not "%ended%"=="0" echo failed: {name}'
    yield f":after{number}"


def verify_cmd(programs: Sequence[Smoke]) -> str:
    lines = [line for number, smoke in enumerate(programs) for line in _lines(number, smoke)]
    lines = lines if "".join(lines).isascii() else ["chcp 65001 >nul", *lines]
    checks = "\n".join(lines or ["echo not run: the recipe has no smoke command"])
    return Path(__file__).with_name("verify.cmd").read_text().replace("@CHECKS@", checks).replace("\n", "\r\n")
