"""Running tasks for a front end: results on stdout, and every error as a message and an exit status."""

import atexit
import gc
import io
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from sourcekiln import actions, report
from sourcekiln.errors import KilnError
from sourcekiln.frontend.arguments import Invocation, refuse_mistyped_tasks
from sourcekiln.model.check import Check
from sourcekiln.planning.session import Session
from sourcekiln.store.pins import NotLocked
from sourcekiln.tasks.call import Call, Checked, Outcome
from sourcekiln.tasks.running import plain_errors, run_task
from sourcekiln.tasks.table import BUILDING, TASKS

INTERRUPTED = 130
_STARTED = time.monotonic()
_results: dict[str, Sequence[Check]] = {}
"""Nox runs each target in a session of its own, and all of them belong in the one JUnit file."""


class Driver:
    def __init__(self, invocation: Invocation, start: Path, typed_in: Path, only: Sequence[str] | None = None) -> None:
        self._invocation = invocation
        flags = invocation.flags
        if flags.junit:
            from sourcekiln.checks.junit import require_replaceable

            require_replaceable(flags.junit)
        written = frozenset(filter(None, (flags.junit, flags.output)))
        builds = not BUILDING.isdisjoint(invocation.chain)
        self._calls = self._calls_in(
            Session(start, invocation.options, typed_in, builds=builds, also_never_source=written, only=only)
        )

        refuse_mistyped_tasks(invocation, self._calls[0].session)

    def _calls_in(self, session: Session) -> list[Call]:
        typed = self._invocation
        targets: Sequence[str | None] = [*typed.targets] or [None]
        return [Call(session, target, typed.flags, typed.operand, typed.chain, typed.targets) for target in targets]

    def run(self, task: str) -> None:
        if task not in ("verify", "targets"):  # a typo in the last target must not wait for the first one's build
            _ = [call.target for call in self._calls if call.named]
        for call in self._calls[:1] if TASKS[task].once else self._calls:
            try:
                outcome = run_task(task, call, _STARTED)
            except KilnError as error:
                self._print_json(task, call, {"error": error.message})
                raise
            self._show(task, call, outcome)
            if failure := outcome.failure():
                raise failure
        if TASKS[task].changes_inputs:
            self._calls = self._calls_in(replace(self._calls[0].session))

    def rehearse(self, task: str) -> None:
        """Show the plan in place of a task, and change nothing."""
        report.note(f"--dry: showing the plan in place of {task}")
        for call in self._calls_in(replace(self._calls[0].session, pin_mode="check")):
            try:
                self._show("plan", call, run_task("plan", call, _STARTED))
            except NotLocked as error:
                report.note(f"{error.message}; a real run would pin it first")

    def _show(self, task: str, call: Call, outcome: Outcome) -> None:
        self._print_json(task, call, outcome.data())
        for line in outcome.lines():
            print(actions.inert(line), file=sys.stderr if self._invocation.json else sys.stdout, flush=True)
        if not isinstance(outcome, Checked):
            return
        for check in outcome.shown():
            actions.add_to_summary(outcome.target, check.name, f"{check.status}: {check.detail}".rstrip(": "))
        if junit := self._invocation.flags.junit:
            from sourcekiln.checks.junit import write_junit

            _results[outcome.target] = outcome.checks
            write_junit(junit, _results)

    def _print_json(self, task: str, call: Call, data: dict[str, object]) -> None:
        if self._invocation.json:
            print(json.dumps(msgspec.to_builtins({"task": task, "target": call.label, **data})), flush=True)


def exit_status(action: Callable[[], object]) -> int:
    """Run an action. Only a bug gets a traceback."""
    atexit.register(gc.freeze)  # Python's last search for cycles would be an eighth of an idle command
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that cannot show a name must not lose the result
        sys.stdout.reconfigure(encoding="utf-8" if os.name == "nt" else None, errors="backslashreplace")
    in_main_thread = threading.current_thread() is threading.main_thread()
    # A cancelled CI job must end its compilers just as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler) if in_main_thread else None
    try:
        with plain_errors():
            action()
    except KilnError as error:
        report.failure(error.render())
        return error.exit_status
    except BrokenPipeError:
        return 1
    except KeyboardInterrupt:
        report.say("interrupted; the same command goes on from here")
        return INTERRUPTED
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)
    return 0
