"""An Invoke collection with every task."""

import inspect
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

from invoke.collection import Collection
from invoke.context import Context
from invoke.exceptions import Exit
from invoke.program import Program
from invoke.tasks import Task

from sourcekiln.errors import UsageError
from sourcekiln.frontend.arguments import SWITCHES, parse, require_flags_used
from sourcekiln.frontend.driver import Driver, exit_status
from sourcekiln.model.options import OPTIONS
from sourcekiln.tasks.table import TASK_FLAGS, TASKS


class _OurTask(Task[Any]):
    """Told apart by its type, since a task of the user's may have the same name."""


def collection(targets: Sequence[str] | None = None) -> Collection:
    """Options may follow any task or stand after `--`. Either way they count for the whole chain.

    `targets` are the names or wildcards of those to offer; by default, all.
    """
    start = Path(sys._getframe(1).f_globals.get("__file__", "tasks.py")).resolve().parent
    drivers: dict[tuple[str, ...], Driver] = {}
    tasks = Collection()
    for name in TASKS:
        tasks.add_task(_task(name, start, drivers, [targets] if isinstance(targets, str) else targets))
    return tasks


def _task(name: str, start: Path, drivers: dict[tuple[str, ...], Driver], only: Sequence[str] | None) -> Task[Any]:
    def run(context: Context, values: Mapping[str, Any]) -> None:
        chain, typed = _typed_words(getattr(context, "remainder", ""))
        # Keyword arguments that the line lacks come from Python, as in pre=[call(install, target=...)].
        own = list(_as_words(values))
        is_typed = name in chain and set(own) <= set(typed)
        words = tuple(typed if is_typed or not own else own)
        if (key := (name, *words) if name not in chain else words) not in drivers:
            invocation = parse(words, Path.cwd(), [name, *chain])
            if invocation.tasks:
                raise UsageError(f"the task {invocation.tasks[0]} must stand before `--`")
            require_flags_used(invocation.flags, [name, *chain])
            drivers[key] = Driver(invocation, start, Path.cwd(), only)
        if context.config.run.dry:
            drivers[key].rehearse(name)
        else:
            drivers[key].run(name)

    def body(context: Context, **values: Any) -> None:
        if status := exit_status(lambda: run(context, values)):
            raise Exit(code=status)

    switches = {flag.replace("-", "_"): switch for flag, switch in SWITCHES.items()}
    names = {flag: switch for flag, switch in switches.items() if flag not in TASK_FLAGS - set(TASKS[name].flags)}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(n, kind, default=None if s.value else False) for n, s in names.items()]
    body.__signature__ = inspect.Signature([inspect.Parameter("context", kind), *parameters])  # type: ignore[attr-defined]
    body.__name__, body.__doc__ = name, TASKS[name].help
    return _OurTask(
        body,
        name=name,
        positional=[],
        auto_shortflags=False,
        iterable=[parameter for parameter, switch in names.items() if switch.repeats],
        help={parameter: switch.help for parameter, switch in names.items()},
    )


def _running_program() -> Program | None:
    """Invoke tells a task nothing of the others on the command line, but its Program knows them."""
    frame: FrameType | None = sys._getframe()
    while frame and not isinstance(frame.f_locals.get("self"), Program):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def _typed_words(remainder: str) -> tuple[list[str], list[str]]:
    """Our tasks on the command line, and the words meant for them.

    Invoke gives a flag only to the task before it, and loses the quoting of what follows `--`.
    On a line with none of ours, that is for the user's own task.
    """
    program = _running_program()
    if not program:
        return [], shlex.split(remainder)
    called = [(program.collection[parsed.name], parsed) for parsed in program.tasks]
    ours = [(task.name, parsed.as_kwargs) for task, parsed in called if isinstance(task, _OurTask)]
    rest = program.argv[program.argv.index("--") + 1 :] if "--" in program.argv and ours else []
    return [name for name, _ in ours], [*(word for _, values in ours for word in _as_words(values)), *rest]


def _as_words(values: Mapping[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, dict):  # as the API has them
            yield from (f"--{OPTIONS[name].flag}={key}={text}" for key, text in value.items())
            continue
        for each in value if isinstance(value, list) else [value]:
            if each:
                yield f"--{name.replace('_', '-')}" + ("" if each is True else f"={each}")
