"""The command line: tasks, targets and options, in any order."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, cast

from sourcekiln.errors import UsageError, nearest, unknown_name
from sourcekiln.model.options import Options
from sourcekiln.tasks.call import Flags
from sourcekiln.tasks.table import TAKE_AN_OPERAND, TASK_FLAGS, TASKS


class Switch(NamedTuple):
    help: str
    value: str | None = None
    """What its value is called; None for one that takes no value."""
    repeats: bool = False
    short: str | None = None


SWITCHES = {
    "target": Switch("A target; the same as naming it alone.", "TARGET", repeats=True),
    "prefix": Switch("Install here. Default: install/TARGET in the project.", "DIR"),
    "cuda-arch": Switch("8.6, 86, sm_86, 8.6+PTX, native or a card's name; several by comma.", "LIST"),
    "cuda": Switch("The CUDA toolkit. Default: the newest that card and driver allow.", "X.Y"),
    "version": Switch("The version of the recipe.", "V"),
    "define": Switch("A CMake definition.", "NAME=VALUE", repeats=True, short="-D"),
    "option": Switch("A recipe's own option; `targets` lists them.", "NAME=VALUE", repeats=True, short="-o"),
    "build-type": Switch("Release (default), Debug, RelWithDebInfo or MinSizeRel.", "TYPE"),
    "python": Switch("Also build the Python bindings, and install them for this interpreter.", "EXE"),
    "pull": Switch("One more pull request: N, PART:N, or N/merge for the host's merge commit.", "N", repeats=True),
    "patch": Switch("One more patch.", "FILE", repeats=True),
    "toolchain": Switch("locked (default): pinned compilers and libraries; system: the machine's.", "KIND"),
    "sandbox": Switch("auto (default), require or off.", "POLICY"),
    "network": Switch("all (default); mirrors: only package registries and mirrors; off.", "POLICY"),
    "jobs": Switch("Compilers at once. Default: as many as cores and memory allow.", "N", short="-j"),
    "require-device": Switch("Fail the checks that lack their device."),
    "verbose": Switch("Show the output of CMake and the compilers.", short="-v"),
    "json": Switch("Print one JSON object a line on stdout, and all else on stderr."),
    "deadline": Switch("Stop after this long, such as 5h30m, and keep the caches.", "TIME"),
    "work-root": Switch("Without the sandbox, build in this folder; /kiln gives the sandbox's bytes.", "DIR"),
    "binary-cache": Switch("Take finished installs from this folder or URL, and store proven ones.", "PLACE"),
    "remote-ccache": Switch("Share compiled files through this http:// or redis:// server.", "URL"),
    "cache-read-only": Switch("Store nothing in the binary cache or the remote ccache."),
    "workers": Switch("Compile on these distcc workers: HOST[:PORT][/JOBS], several by comma.", "LIST"),
    "junit": Switch("smoke, verify: also write the results as JUnit XML.", "FILE"),
    "limit": Switch("clean: trim KILN_HOME to this size, such as 10GB.", "SIZE"),
    "update": Switch("lock: move the pins to what their names mean now."),
    "check": Switch("lock: change nothing, and fail if a pin is missing."),
    "packages": Switch("vendor: also copy the toolchain's packages."),
    "against": Switch("reproduce: compare with this manifest, or with the install that holds it.", "MANIFEST"),
    "shell": Switch("env: bash (default; also sh and zsh), fish, cmd or powershell (default on Windows).", "NAME"),
    "recipe": Switch("matrix: only these recipes, by comma.", "LIST", repeats=True),
    "backend": Switch("matrix: only these backends, by comma.", "LIST", repeats=True),
    "platform": Switch("matrix: for these platforms, by comma. Default: linux-64.", "LIST", repeats=True),
    "listen": Switch("worker: where to listen. Default: 127.0.0.1:3632.", "ADDRESS[:PORT]"),
    "allow": Switch("worker: a network whose machines may send work, such as 10.0.0.0/24.", "NETWORK", repeats=True),
    "wheel": Switch("package: make a wheel of the Python bindings."),
    "smoke-only": Switch("package: only what the smoke programs need."),
    "output": Switch("package: the folder (default dist). export: the file.", "PATH"),
    "all": Switch("clean: also remove toolchains, downloads, ccache and other projects' work trees."),
}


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
        raise UsageError(message, "`kiln --help` lists the options")


def make_parser(described: Sequence[str] = ()) -> argparse.ArgumentParser:
    """Its help covers the `described` tasks, or else all."""
    tasks = {name: task for name, task in TASKS.items() if name in described} or TASKS
    hidden = TASK_FLAGS - {flag for task in tasks.values() for flag in task.flags}
    parser = _Parser(
        prog="kiln",
        usage="kiln TASK... [TARGET...] [OPTION...]",
        description="Build native libraries from pinned source, and prove the result.\n\ntasks:\n"
        + "\n".join(f"  {name:11}{task.help}" for name, task in tasks.items()),
        epilog="Example: kiln fetch build install opencv-cuda --cuda-arch 8.6",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for name, switch in SWITCHES.items():
        names = [*([switch.short] if switch.short else []), f"--{name}"]
        shown = argparse.SUPPRESS if name.replace("-", "_") in hidden else switch.help
        if switch.value:
            action = "append" if switch.repeats else "store"
            parser.add_argument(*names, action=action, metavar=switch.value, help=shown)
        else:
            parser.add_argument(*names, action="store_true", help=shown)
    return parser


def _assignments(texts: Sequence[str], flag: str) -> dict[str, str]:
    for text in texts:
        if "=" not in text[1:]:
            raise UsageError(f"{flag} takes NAME=VALUE, not {text!r}")
    return dict(text.split("=", 1) for text in texts)


def parse(arguments: Sequence[str], typed_in: Path, chain: Sequence[str] = ()) -> Invocation:
    """`chain` has the tasks that a front end has taken out of the arguments already."""
    namespace, words = make_parser([*chain, *arguments]).parse_known_args([word for word in arguments if word != "--"])
    values: dict[str, Any] = vars(namespace)
    operand = None
    after = [index + 1 for index, word in enumerate(words) if word in TAKE_AN_OPERAND]
    for index in after[:1] or ([0] if TAKE_AN_OPERAND & set(chain) else []):
        if index < len(words) and not words[index].startswith("-"):
            operand = words.pop(index)
    for word in words:
        if word.startswith("-"):
            raise unknown_name("option", word.partition("=")[0], [f"--{name}" for name in SWITCHES])
        if word not in TASKS and "-" not in word and nearest(word, TASKS):
            raise unknown_name("task", word, TASKS)
    targets = [word for word in words if word not in TASKS] + values.pop("target", [])
    for name in {"output", "junit", "against"} & values.keys():
        values[name] = typed_in / Path(values[name]).expanduser()
    flags = Flags(**{name: values.pop(name) for name in Flags.__struct_fields__ if name in values})
    for singular, plural in (("pull", "pulls"), ("patch", "patches")):
        if singular in values:
            values[plural] = values.pop(singular)
    for name, flag in (("define", "-D"), ("option", "-o")):
        if name in values:
            values[f"{name}s"] = _assignments(values.pop(name), flag)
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
