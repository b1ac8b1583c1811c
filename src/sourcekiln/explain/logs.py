"""The first real error in any build log, and its cause where a rule knows it. The log is streamed."""

import os
import re
from pathlib import Path

import msgspec

from sourcekiln.explain.causes import Rule, cause_of, rules
from sourcekiln.explain.evidence import evidence_in, evidence_near
from sourcekiln.explain.first_error import LINES_SHOWN, LoggedError, first_error
from sourcekiln.explain.log_lines import lines_before

_FRAGMENT_LINES = 16
_NOT_IN_A_FRAGMENT = re.compile(r"(?i)^\s*(?:--|\[ *\d|\$ |checking |configure:)|warning|conftest|cmTC_")


class Explanation(msgspec.Struct, frozen=True):
    line: int | None
    """Where the excerpt begins. None if nothing stands out, and the excerpt is the end of the log."""
    excerpt: str
    rule: Rule | None = None


def rule_for(text: str) -> Rule | None:
    return cause_of(text.splitlines(), evidence=evidence_in(text))


def explain(path: Path, start: int = 0) -> Explanation:
    """`start` is where in the file to begin."""
    failures = [text for rule in rules() if not rule.warning for text in rule.texts]
    warnings = [text for rule in rules() if rule.warning for text in rule.texts]
    with path.open("rb") as log:
        if error := first_error(log, start, failures, warnings):
            return Explanation(error.line, error.excerpt, _cause(error, evidence_near(log, start, error.offset)))
        end = log.seek(0, os.SEEK_END)
        lines = lines_before(log, end, _FRAGMENT_LINES, start)
        if _is_fragment(lines) and (rule := cause_of(lines)):
            return Explanation(1, "\n".join(filter(None, lines[:LINES_SHOWN])), rule)
        return Explanation(None, "\n".join(filter(None, lines[-LINES_SHOWN:])))


def _is_fragment(lines: list[str]) -> bool:
    """A message that was copied without its heading, as opposed to the log of a build that ended well."""
    return len(lines) < _FRAGMENT_LINES and not any(map(_NOT_IN_A_FRAGMENT.search, lines))


def _cause(error: LoggedError, evidence: dict[str, str]) -> Rule | None:
    """One fault often gives several errors, of which only some tell its cause."""
    messages = [error.message, *([line] for line in error.fellows)]
    causes = (cause_of(message, error.before, evidence, warning=error.is_warning) for message in messages)
    return next(filter(None, causes), None)
