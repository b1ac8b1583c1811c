"""Running tasks for a front end: results on stdout, and every error as a message and an exit status."""

import errno
import io
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from sourcekiln import actions, report
from sourcekiln.errors import KilnError
from sourcekiln.frontend.arguments import Invocation
from sourcekiln.frontend.deadline import deadline
from sourcekiln.model.check import Check
from sourcekiln.planning.session import Session
from sourcekiln.tasks.call import Call
from sourcekiln.tasks.table import ONCE_FOR_ALL_TARGETS, run_task

INTERRUPTED = 130
_results: dict[str, Sequence[Check]] = {}
"""Nox runs each target in a session of its own, and all of them belong in the one JUnit file."""


class Driver:
    def __init__(self, invocation: Invocation, start: Path, typed_in: Path) -> None:
        session = Session(start, invocation.options, typed_in)
        self._json = invocation.json
        self._deadline = session.options.get("deadline")
        self._junit = invocation.flags.junit
        targets: Sequence[str | None] = [*invocation.targets] or [None]
        self._calls = [
            Call(session, target, invocation.flags, invocation.operand, invocation.chain, invocation.targets)
            for target in targets
        ]

    def run(self, task: str) -> None:
        if task not in ("verify", "targets"):  # a typo in the last target must not wait for the first one's build
            for call in self._calls:
                if call.named:
                    call.resolve()
        for call in self._calls[:1] if task in ONCE_FOR_ALL_TARGETS else self._calls:
            try:
                with deadline(self._deadline):
                    outcome = run_task(task, call)
            except KilnError as error:
                self._print_json(task, call, {"error": error.message})
                raise
            self._print_json(task, call, dict(outcome.data))
            for line in outcome.text:
                print(actions.inert(line), file=sys.stderr if self._json else sys.stdout, flush=True)
            for check in outcome.checks:
                actions.add_to_summary(str(call.target), check.name, f"{check.status}: {check.detail}".rstrip(": "))
            if self._junit and outcome.checks:
                from sourcekiln.checks.junit import write_junit

                _results[str(call.target)] = outcome.checks
                write_junit(self._junit, _results)
            if outcome.failure:
                raise outcome.failure

    def _print_json(self, task: str, call: Call, data: dict[str, object]) -> None:
        if self._json:
            print(
                json.dumps(msgspec.to_builtins({"task": task, "target": call.target or call.named, **data})), flush=True
            )


def exit_status(action: Callable[[], object]) -> int:
    """Run an action. Only a bug gets a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that cannot show a name must not lose the result
        sys.stdout.reconfigure(encoding="utf-8" if os.name == "nt" else None, errors="backslashreplace")
    in_main_thread = threading.current_thread() is threading.main_thread()
    # A cancelled CI job must end its compilers just as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler) if in_main_thread else None
    try:
        action()
    except KilnError as error:
        report.failure(error.render())
        return error.exit_status
    except BrokenPipeError:
        return 1
    except OSError as error:
        remedy = "the disk is full; `kiln clean --all` frees KILN_HOME" if error.errno == errno.ENOSPC else ""
        place = f": {error.filename}" if error.filename else ""
        report.failure(KilnError(f"{error.strerror or error}{place}", remedy).render())
        return 1
    except KeyboardInterrupt:
        report.say("interrupted; the same command goes on from here")
        return INTERRUPTED
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)
    return 0
