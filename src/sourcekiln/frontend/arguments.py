"""The command line: tasks, targets and options, in any order."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, cast

from sourcekiln import files
from sourcekiln.errors import UsageError, nearest, unknown_name
from sourcekiln.frontend import help
from sourcekiln.model.options import FLAGS, OPTIONS, Flags, Options
from sourcekiln.planning.session import Session
from sourcekiln.tasks.table import TASKS


class Switch(NamedTuple):
    help: str
    value: str | None = None
    """What its value is called; None for one that takes no value."""
    repeats: bool = False
    short: str | None = None


SWITCHES = {
    "target": Switch("A target; the same as naming it alone.", "TARGET", repeats=True),
    "json": Switch("Print one JSON object a line on stdout, and all else on stderr."),
    **{
        each.flag: Switch(each.about.help, each.about.value, each.repeats, each.about.short)
        for each in (*OPTIONS.values(), *FLAGS.values())
    },
}

_NAMES = {each.flag: each.name for each in (*OPTIONS.values(), *FLAGS.values())}
_LISTED_BY_MATRIX = {each.flag: each.about.axis for each in OPTIONS.values() if each.about.axis}
"""Given several times, each of these is a list for `matrix`. Otherwise the last one counts."""


class Invocation(NamedTuple):
    tasks: list[str]
    targets: list[str]
    options: Options
    flags: Flags
    json: bool
    operand: str | None
    chain: Sequence[str]
    """All the tasks that will run, whoever runs them."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message, "`kiln TASK --help` lists a task's options")


def make_parser(described: Sequence[str] = ()) -> argparse.ArgumentParser:
    """Its help covers the `described` tasks, or else all."""
    tasks = list(dict.fromkeys(word for word in described if word in TASKS))
    parser = _Parser(
        prog="kiln",
        usage=help.usage(tasks),
        description=help.description(tasks),
        epilog=help.examples(tasks),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    groups = {title: parser.add_argument_group(title) for title in ("what is built", "where and how")}
    for name, switch in SWITCHES.items():
        names = [*([switch.short] if switch.short else []), f"--{name}"]
        heading = help.heading_for(_NAMES.get(name, name), tasks)
        group, shown = groups.get(heading or "", parser), switch.help if heading else argparse.SUPPRESS
        if switch.value:
            action = "append" if switch.repeats or name in _LISTED_BY_MATRIX else "store"
            group.add_argument(*names, action=action, metavar=switch.value, help=shown)
        else:
            group.add_argument(*names, action="store_true", help=shown)
    return parser


def _assignments(texts: Sequence[str], flag: str) -> dict[str, str]:
    for text in texts:
        if "=" not in text[1:]:
            raise UsageError(f"{flag} takes NAME=VALUE, not {text!r}")
    return dict(text.split("=", 1) for text in texts)


def _flag_value(name: str, value: Any, typed_in: Path) -> Any:
    return typed_in / files.expanded(value) if FLAGS[name].about.is_path else value


def parse(arguments: Sequence[str], typed_in: Path, chain: Sequence[str] = ()) -> Invocation:
    """`chain` has the tasks that a front end has taken out of the arguments already."""
    namespace, words = make_parser([*chain, *arguments]).parse_known_args([word for word in arguments if word != "--"])
    values: dict[str, Any] = vars(namespace)
    for flag, plural in _LISTED_BY_MATRIX.items():
        if given := values.pop(name := flag.replace("-", "_"), None):
            if len(given) > 1 and "matrix" in (*chain, *words):
                values[plural] = [text.replace(",", " ") for text in given]
            else:
                values[name] = given[-1]
    platforms = values.pop("platform", [])
    values |= {"platform": platforms} if platforms and "matrix" in (*chain, *words) else {}
    operand = None
    after = [index + 1 for index, word in enumerate(words) if word in TASKS and TASKS[word].operand]
    for index in after[:1] or ([0] if any(TASKS[name].operand for name in chain) else []):
        if index < len(words) and (words[index] == "-" or not words[index].startswith("-")):
            operand = words.pop(index)
    for word in words:
        if word.startswith("-"):
            raise unknown_name("option", word.partition("=")[0], [f"--{name}" for name in SWITCHES])
    targets = [word for word in words if word not in TASKS] + values.pop("target", [])
    flags = Flags(**{name: _flag_value(name, values.pop(name), typed_in) for name in FLAGS if name in values})
    if platforms and {*chain, *words} & TASKS.keys() != {"matrix"}:
        values["platform"] = platforms[-1]
    for option in OPTIONS.values():
        if (spelled := option.flag.replace("-", "_")) in values:
            value = values.pop(spelled)
            values[option.name] = _assignments(value, option.about.short or "") if option.is_table else value
    json = values.pop("json", False)
    tasks = [word for word in words if word in TASKS]
    return Invocation(
        tasks, list(dict.fromkeys(targets)), cast(Options, values), flags, json, operand, [*chain, *tasks]
    )


def require_flags_used(flags: Flags, tasks: Sequence[str]) -> None:
    for name in Flags.__struct_fields__:
        owners = [task_name for task_name, task in TASKS.items() if name in task.flags]
        if getattr(flags, name) and not set(owners) & set(tasks):
            raise UsageError(f"--{name.replace('_', '-')} belongs to {' and '.join(owners)}")
    if flags.shard and (others := [name for name in tasks if name not in ("fetch", "plan", "doctor", "build")]):
        raise UsageError(
            f"a shard builds only its share, so {others[0]} cannot go with it", "run that after all shards"
        )


def refuse_mistyped_tasks(invocation: Invocation, session: Session) -> None:
    """A word that is no task is taken for a target, and a named target may look much like a task."""
    for word in invocation.targets:
        if "-" not in word and nearest(word, [*TASKS, *session.settings.targets]) in TASKS:
            raise unknown_name("task", word, TASKS)
