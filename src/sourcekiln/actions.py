"""GitHub Actions' workflow commands and step summary."""

import os
import re
from pathlib import Path

from sourcekiln.redaction import masked

_COMMAND_START = re.compile(r"(?:^|(?<=\r))(\s*:)(?=:)|(##)(?=\[)", re.MULTILINE)
_SUMMARY_HEADING = "\n| Target | Step | Result |\n|---|---|---|\n"


def is_running() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def inert(text: str) -> str:
    """The runner obeys commands anywhere in a log, so text that looks like one gets a space in it."""
    return _COMMAND_START.sub(r"\g<0> ", text) if is_running() else text


def command(name: str, text: str = "") -> str:
    return f"::{name}::" + text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def add_to_summary(*cells: str) -> None:
    if not (is_running() and (named := os.environ.get("GITHUB_STEP_SUMMARY"))):
        return
    escaped = (re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(masked(cell).split())) for cell in cells)
    with Path(named).open("a+", encoding="utf-8") as summary:
        summary.seek(0)
        heading = "" if summary.read().endswith(" |\n") else _SUMMARY_HEADING
        summary.write(f"{heading}| {' | '.join(escaped)} |\n")
