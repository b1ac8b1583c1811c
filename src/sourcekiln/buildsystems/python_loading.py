"""Loads every compiled module of a wheel with all its symbols bound, each in a process of its own.

This is a script for the interpreter that has the wheel, so it suits any Python 3.8 or newer. Its last argument is
a package or module of the wheel. With --before-install it gets the unpacked wheel's folder, and only binds;
with --before-replacing it imports from there.
"""

import ctypes
import importlib
import json
import os
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial


def attempt(action: "Callable[[], object]") -> "tuple[str, str]":
    """Two modules may register the same operator, and a wrong one may abort."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            result = ["passed", str(action())]
        except ModuleNotFoundError as error:
            result = ["missing", error.name or ""]
        except BaseException as error:
            result = ["failed", traceback.format_exception_only(type(error), error)[-1].strip()[:900]]
        os.write(writing, json.dumps(result).encode())
        os._exit(0)
    os.close(writing)
    status = os.waitpid(child, 0)[1]
    os.set_blocking(reading, False)  # what it has started may still hold the pipe
    with suppress(ValueError, BlockingIOError), os.fdopen(reading, "rb", 0) as answer:
        outcome, detail = json.loads(answer.read(1 << 16) or b"")
        return outcome, detail
    return "failed", f"it ended Python with signal {status & 127}" if status & 127 else "it ended Python"


def bind(path: str, package: "str | None" = None) -> str:
    if package:
        importlib.import_module(package)
    ctypes.CDLL(path, os.RTLD_NOW)
    return "all its symbols are bound"


def tell(name: str, outcome: str, detail: str, own: "list[str]", drivers: str) -> None:
    if outcome == "missing":
        is_ours = detail.partition(".")[0] in own
        outcome = "failed" if is_ours or name.partition(" ")[2] in own else "not-run"
        detail = f"it needs {detail}, which the wheel " + ("lacks" if is_ours else "does not require")
    elif outcome == "failed" and re.search(drivers, detail):
        outcome = "no-device"
    print(f"kiln-check {outcome} {name}: {' '.join(detail.split())}", flush=True)


def check(site: str, facts: "dict[str, list[str]]", *, imports: bool) -> None:
    sys.setdlopenflags(os.RTLD_NOW)
    for name in facts["first"]:
        importlib.import_module(name)
    own = facts["packages"]

    def imported(name: str) -> "tuple[str, str]":
        return attempt(lambda: importlib.import_module(name).__file__)

    for name in own if imports else ():
        tell(f"import {name}", *imported(name), own, facts["drivers"][0])
    for file in (*facts["modules"], *facts["libraries"]):
        path, name = os.path.join(site, file), file.partition(".")[0].replace("/", ".")
        if imports and file in facts["modules"]:
            if name not in own:
                tell(f"import {name}", *imported(name), own, facts["drivers"][0])
            continue
        outcome, detail = attempt(partial(bind, path))
        if outcome == "failed":  # its package may load what it needs first
            outcome, detail = min(
                attempt(partial(bind, path, own[0])), (outcome, detail), key=lambda r: r[0] != "passed"
            )
        tell(f"load {file}", outcome, detail, own, facts["drivers"][0])


if __name__ == "__main__":
    with open(os.path.splitext(__file__)[0] + ".json") as listed:
        known = json.load(listed)
    if sys.argv[1] in ("--before-install", "--before-replacing"):
        sys.path.insert(0, sys.argv[2])
        check(sys.argv[2], known, imports=sys.argv[1] == "--before-replacing")
    else:
        check(os.path.dirname(sys.argv[-1]), known, imports=True)
