"""What `kiln --help` and `kiln TASK --help` say around the options."""

import textwrap
from collections.abc import Collection

from sourcekiln.model.options import OPTIONS, BuildOptions
from sourcekiln.tasks.table import TASKS

_TERMS = """\
Build native libraries from pinned source, and prove the result.
A target is a recipe and a backend, such as opencv-cpu. `kiln targets` lists them."""
_FIRST_STEPS = f"""\
examples:
  kiln install smoke {TASKS["install"].example}
  kiln install --help       the options of one task
  kiln --version            the release of sourcekiln"""


def usage(tasks: Collection[str]) -> str:
    if len(tasks) != 1:
        return "kiln TASK... [TARGET...] [OPTION...]"
    (name,) = tasks
    task = TASKS[name]
    return " ".join(filter(None, ["kiln", name, task.operand, "[TARGET...]" * task.takes_target, "[OPTION...]"]))


def description(tasks: Collection[str]) -> str:
    if len(tasks) == 1:
        return "\n".join(textwrap.fill(TASKS[name].help, 100) for name in tasks)
    rows = [
        textwrap.fill(TASKS[name].help, 100, initial_indent=f"  {name:12}", subsequent_indent=" " * 14)
        for name in tasks or TASKS
    ]
    return "\n".join([_TERMS, "", "tasks:", *rows])


def examples(tasks: Collection[str]) -> str:
    lines = [f"  kiln {name} {TASKS[name].example}".rstrip() for name in tasks]
    return "\n".join(["example:", *lines]) if tasks else _FIRST_STEPS


def heading_for(name: str, tasks: Collection[str]) -> str | None:
    """Where an option or a task's flag is listed; None if it does not matter to these tasks."""
    chosen = [TASKS[task] for task in tasks or TASKS]
    if name == "target":
        return "options" if any(task.takes_target for task in chosen) else None
    if name not in OPTIONS:
        return "options" if name == "json" or any(name in task.flags for task in chosen) else None
    if not any(task.heeds is None for task in chosen):
        return "options" if any(name in (task.heeds or ()) for task in chosen) else None
    return "what is built" if name in BuildOptions.__annotations__ else "where and how"
