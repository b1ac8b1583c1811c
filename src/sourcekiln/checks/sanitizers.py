"""A sanitizer's report is a failure, even where the program that started it passes over its exit status."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from sourcekiln.model.check import Check

_NAME = "sanitizer-report"
_MOST_REPORTS, _LINES_SHOWN = 5, 12
_FINDING = re.compile(r"(ERROR|WARNING): \w+Sanitizer|runtime error: ")
_AMONG_OTHER_TEXT = re.compile(r"(ERROR|WARNING): \w+Sanitizer: |\.(c|h|C)(c|h|pp|xx)?:\d+:\d+: runtime error: ")


def variables(folder: str) -> dict[str, str]:
    """With these, each report goes into a file in that folder."""
    options = f'log_path="{folder}/{_NAME}":allow_addr2line=1'
    return {
        **{f"{name}SAN_OPTIONS": options for name in "ALT"},
        "UBSAN_OPTIONS": f"{options}:halt_on_error=1:print_stacktrace=1",
    }


def _report(lines: Iterable[str], finding: re.Pattern[str]) -> str:
    shown = [line.rstrip()[:300] for line in lines if line.strip("= ")]
    start = next((at for at, line in enumerate(shown) if finding.search(line)), 0)
    summary = [line for line in shown[start + _LINES_SHOWN :] if line.startswith("SUMMARY: ")][:1]
    return re.sub(r"(?m)^==\d+==", "", "\n".join([*shown[start : start + _LINES_SHOWN], *summary]))


def take_reports(folder: Path, outputs: Iterable[Sequence[str]] = ()) -> list[Check]:
    """A process with variables of its own writes no file, so its report is sought in the lines of `outputs`."""
    texts = []
    for file in sorted(folder.glob(f"{_NAME}.*")):
        texts.append(_report(file.read_text(errors="replace").splitlines(), _FINDING))
        file.unlink()
    texts += [_report(lines, _AMONG_OTHER_TEXT) for lines in outputs if any(map(_AMONG_OTHER_TEXT.search, lines))][:1]
    found = {re.sub(r"0x\w+", "", text): Check("sanitizer", "failed", text) for text in texts if text}
    return list(found.values())[:_MOST_REPORTS]
