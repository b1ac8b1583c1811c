"""explain: the first real error in a log, and its cause."""

from collections.abc import Iterator
from pathlib import Path

from sourcekiln import files
from sourcekiln.errors import UsageError
from sourcekiln.explain import logs
from sourcekiln.tasks.call import Call, Outcome


class Explained(Outcome, frozen=True):
    log: Path
    line: int | None
    """None if no error was found."""
    excerpt: str
    """The error, or else the end of the log."""
    rule: str | None = None
    cause: str | None = None
    remedy: str | None = None

    def lines(self) -> Iterator[str]:
        yield f"{self.log.name}, line {self.line}:" if self.line else "no error was found; the log ends with:"
        yield from (f"  {line[:400]}" for line in self.excerpt.splitlines())
        if self.rule:
            yield from (f"cause: {self.cause}", f"help:  {self.remedy}")
        elif self.line:
            yield "that is the first error; its cause is not one that sourcekiln knows"

    def data(self) -> dict[str, object]:
        known = {"rule": self.rule, "cause": self.cause, "remedy": self.remedy}
        return {"line": self.line, "error": self.excerpt if self.line else None, **known}


def explain(call: Call) -> Explained:
    log = call.session.typed_in / files.expanded(call.require_operand("explain LOG"))
    if not log.is_file():
        raise UsageError(f"there is no log file {log}")
    found = logs.explain(log)
    if "\0" in found.excerpt:
        raise UsageError(f"{log} is not UTF-8 text", "unpack it, or save it as UTF-8")
    if not found.rule:
        return Explained(log, found.line, found.excerpt)
    return Explained(log, found.line, found.excerpt, found.rule.name, found.rule.cause, found.rule.remedy)
