"""An Invoke collection with every task."""

import inspect
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from invoke.collection import Collection
from invoke.context import Context
from invoke.exceptions import Exit
from invoke.tasks import Task

from sourcekiln import report
from sourcekiln.errors import UsageError
from sourcekiln.frontend.arguments import SWITCHES, parse, require_flags_used
from sourcekiln.frontend.driver import Driver, exit_status
from sourcekiln.tasks.table import TASK_FLAGS, TASKS


def collection() -> Collection:
    """Options may follow any task or stand after `--`. Either way they count for the whole chain."""
    start = Path(sys._getframe(1).f_globals.get("__file__", "tasks.py")).resolve().parent
    drivers: dict[tuple[str, ...], Driver] = {}
    tasks = Collection()
    for name in TASKS:
        tasks.add_task(_task(name, start, drivers))
    return tasks


def _task(name: str, start: Path, drivers: dict[tuple[str, ...], Driver]) -> Task[Any]:
    def run(context: Context, values: Mapping[str, Any]) -> None:
        chain, typed = _typed_words(sys.argv[1:], getattr(context, "remainder", ""))
        # Keyword arguments are news only when the caller is Python and not the command line.
        words = (*typed, *([] if name in chain else _as_words(values)))
        if words not in drivers:
            invocation = parse(words, Path.cwd(), [name, *chain])
            if invocation.tasks:
                raise UsageError(f"the task {invocation.tasks[0]} must stand before `--`")
            require_flags_used(invocation.flags, [name, *chain])
            drivers[words] = Driver(invocation, start, Path.cwd())
        if context.config.run.dry:
            report.note(f"--dry: showing the plan in place of {name}")
        drivers[words].run("plan" if context.config.run.dry else name)

    def body(context: Context, **values: Any) -> None:
        if status := exit_status(lambda: run(context, values)):
            raise Exit(code=status)

    switches = {flag.replace("-", "_"): switch for flag, switch in SWITCHES.items()}
    names = {flag: switch for flag, switch in switches.items() if flag not in TASK_FLAGS - set(TASKS[name].flags)}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(n, kind, default=None if s.value else False) for n, s in names.items()]
    body.__signature__ = inspect.Signature([inspect.Parameter("context", kind), *parameters])  # type: ignore[attr-defined]
    body.__name__, body.__doc__ = name, TASKS[name].help
    return Task(
        body,
        name=name,
        positional=[],
        auto_shortflags=False,
        iterable=[parameter for parameter, switch in names.items() if switch.repeats],
        help={parameter: switch.help for parameter, switch in names.items()},
    )


def _typed_words(arguments: Sequence[str], remainder: str) -> tuple[list[str], list[str]]:
    """Our tasks on the command line, and the words meant for them.

    Invoke gives a flag only to the task before it, and loses the quoting of what follows `--`.
    """
    chain: list[str] = []
    words: list[str] = []
    after_ours = False
    rest = iter(arguments)
    for word in rest:
        flag, equals, _ = word.removeprefix("--").partition("=")
        if word == "--":
            return chain, [*words, *rest]
        if not word.startswith("-"):
            after_ours = word.rpartition(".")[2] in TASKS
            chain += [word.rpartition(".")[2]] if after_ours else []
        elif after_ours and flag in SWITCHES:
            words.append(f"{word}={next(rest, '')}" if SWITCHES[flag].value and not equals else word)
    return chain, words + shlex.split(remainder)


def _as_words(values: Mapping[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        for each in value if isinstance(value, list) else [value]:
            if each:
                yield f"--{name.replace('_', '-')}" + ("" if each is True else f"={each}")
