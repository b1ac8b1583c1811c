"""What a task is given, and what it gives back."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from sourcekiln import report
from sourcekiln.errors import KilnError, UsageError, first_few
from sourcekiln.model.check import Check
from sourcekiln.model.options import Flags
from sourcekiln.model.target import Target
from sourcekiln.pipeline.currency import why_not_installed
from sourcekiln.pipeline.sandbox_trial import tried_plan
from sourcekiln.plan import Plan
from sourcekiln.planning.session import Session

_MOST_SHOWN = 50


class Outcome(msgspec.Struct, frozen=True):
    def lines(self) -> Iterable[str]:
        """For a person to read."""
        return ()

    def data(self) -> dict[str, object]:
        """For --json."""
        return dict(msgspec.to_builtins(self, enc_hook=os.fspath))

    def failure(self) -> KilnError | None:
        """For a task that has a result to show and has failed all the same."""
        return None


class Checked(Outcome, frozen=True):
    target: str
    checks: list[Check]

    def shown(self) -> list[Check]:
        """Of a whole test suite, only the failures."""
        return self.checks if len(self.checks) <= _MOST_SHOWN else [c for c in self.checks if c.status == "failed"]

    def lines(self) -> Iterator[str]:
        width = max((len(check.name) for check in self.shown()), default=0)
        for check in self.shown():
            line = f"  {check.status:8} {check.name:{width}}  {check.detail}".rstrip()
            yield line.replace("\n", "\n" + " " * (width + 13))
        yield self.summary()

    def summary(self) -> str:
        statuses = [check.status for check in self.checks]
        counts = [f"{statuses.count(each)} {each}" for each in ("passed", "failed", "not-run") if each in statuses]
        return f"{self.target}: {', '.join(counts)}"

    def failure(self) -> KilnError | None:
        from sourcekiln.proof.install_checks import failure_of

        return failure_of(self.target, self.checks)


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    """One target of one command line. The tasks in a chain share it, and so share its plan."""

    session: Session
    named: str | None
    flags: Flags = field(default_factory=Flags)
    operand: str | None = None
    chain: Sequence[str] = ()
    """The tasks of the command line."""
    all_named: Sequence[str] = ()
    """Its targets."""

    def require_operand(self, usage: str) -> str:
        if not self.operand:
            raise UsageError(f"usage: kiln {usage}", "with invoke, the name stands after `--`")
        return self.operand

    @cached_property
    def target(self) -> Target:
        session, target = self.session, self.session.target(self.named or self.session.default_target())
        if not (session.offers(target.name) or session.offers(self.named or "")):
            raise UsageError(
                f"this project's tasks do not offer {target.name}", f"they offer {first_few(session.offered())}"
            )
        return target

    @property
    def label(self) -> str | None:
        """The target's name, as far as the tasks so far have needed it."""
        return self.target.name if "target" in vars(self) else self.named

    @cached_property
    def plan(self) -> Plan:
        plan = tried_plan(self.session, self.target, self.session.given)
        # They are news while there is something to build, and `plan` always shows them.
        if plan.notes and ("plan" in self.chain or why_not_installed(self.session, plan)):
            for text in plan.notes:
                report.note(text)
        return plan
