"""What a task is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from sourcekiln import report
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.model.check import Check
from sourcekiln.model.options import Options
from sourcekiln.model.plan import Plan
from sourcekiln.model.recipe import Backend, Recipe
from sourcekiln.planning.planner import make_plan
from sourcekiln.planning.session import Session


class Flags(Struct, frozen=True):
    """The options that belong to one or two tasks."""

    update: bool = False
    check: bool = False
    packages: bool = False
    all: bool = False
    wheel: bool = False
    output: Path | None = None
    junit: Path | None = None
    limit: str | None = None
    against: Path | None = None
    smoke_only: bool = False
    shell: str | None = None
    recipe: Sequence[str] = ()
    backend: Sequence[str] = ()
    platform: Sequence[str] = ()
    listen: str | None = None
    allow: Sequence[str] = ()


class Outcome(Struct, frozen=True):
    data: Mapping[str, object] = {}
    """For --json."""
    text: Sequence[str] = ()
    failure: KilnError | None = None
    """For a task that has a result to show and has failed all the same."""
    checks: Sequence[Check] = ()


class Call:
    """One target of one command line. The tasks in a chain share it, and so share its plan."""

    def __init__(
        self,
        session: Session,
        target: str | None,
        flags: Flags | None = None,
        operand: str | None = None,
        chain: Sequence[str] = (),
        all_named: Sequence[str] = (),
    ) -> None:
        self.session = session
        self.flags = flags or Flags()
        self.named = target
        self.chain = chain
        """The tasks of the command line."""
        self.all_named = all_named
        """Its targets."""
        self._operand = operand
        self.target: str | None = None
        """Known once a task has asked for the recipe."""
        self._resolved: tuple[Recipe, Backend] | None = None
        self._plan: Plan | None = None

    def require_operand(self, usage: str) -> str:
        if not self._operand:
            raise UsageError(f"usage: kiln {usage}", "with invoke, the name stands after `--`")
        return self._operand

    def resolve(self) -> tuple[Recipe, Backend]:
        if not self._resolved:
            recipe, backend = self._resolved = self.session.registry.resolve(
                self.named or self.session.default_target()
            )
            self.target = f"{recipe.name}-{backend}"
        return self._resolved

    def plan(self) -> Plan:
        if not self._plan:
            self._plan = self.plan_with(self.session.given)
            for text in self._plan.notes:
                report.note(text)
        return self._plan

    def plan_with(self, given: Options) -> Plan:
        return make_plan(self.session, *self.resolve(), given)

    def forget_plan(self) -> None:
        self._plan = None
