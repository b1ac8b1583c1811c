"""A sanitizer's report is a failure, even where the program that started it passes over its exit status."""

import re
from pathlib import Path

from sourcekiln.model.check import Check

_NAME = "sanitizer-report"
_MOST_REPORTS, _LINES_SHOWN = 5, 12
_FINDING = re.compile(r"(ERROR|WARNING): \w+Sanitizer|runtime error: ")


def variables(folder: str) -> dict[str, str]:
    """With these, each report goes into a file in that folder."""
    options = f'log_path="{folder}/{_NAME}":allow_addr2line=1'
    return {
        **{f"{name}SAN_OPTIONS": options for name in "ALT"},
        "UBSAN_OPTIONS": f"{options}:halt_on_error=1:print_stacktrace=1",
    }


def take_reports(folder: Path) -> list[Check]:
    found: dict[str, Check] = {}
    for file in sorted(folder.glob(f"{_NAME}.*")):
        lines = [line.rstrip()[:300] for line in file.read_text(errors="replace").splitlines() if line.strip("= ")]
        file.unlink()
        start = next((at for at, line in enumerate(lines) if _FINDING.search(line)), 0)
        summary = [line for line in lines[start + _LINES_SHOWN :] if line.startswith("SUMMARY: ")][:1]
        text = re.sub(r"(?m)^==\d+==", "", "\n".join([*lines[start : start + _LINES_SHOWN], *summary]))
        if text:
            found.setdefault(re.sub(r"0x\w+", "", text), Check("sanitizer", "failed", text))
    return list(found.values())[:_MOST_REPORTS]
