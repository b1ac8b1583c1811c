"""Timing commands, on Linux."""

import ctypes
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

Figures = dict[str, str]
CHECKOUT = Path(__file__).resolve().parents[1]
KILN = Path(sys.executable).with_name("kiln")
_PR_SET_CHILD_SUBREAPER = 36


class Cost(NamedTuple):
    wall: float
    cpu: float
    said: str


def run(*command: str | Path, cwd: Path, env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout[-3000:]}")
    return done.stdout


def work_tree(project: Path, *target: str) -> Path:
    said = subprocess.run([KILN, "plan", *target, "--json"], cwd=project, capture_output=True, check=True)
    return Path(json.loads(said.stdout)["work"])


def _childrens_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost_of(action: Callable[[], object]) -> Cost:
    # bubblewrap does not wait for its own child, whose compilers would then be counted for nobody.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.sync()  # or this run would wait for the last one's writes
    cpu, started = _childrens_cpu(), time.perf_counter()
    said = action()
    wall = time.perf_counter() - started
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return Cost(wall, _childrens_cpu() - cpu, str(said))


def side_by_side(actions: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median seconds of each. They take turns, so that a busy moment hits all alike. Round one is not counted."""
    times = [{name: cost_of(action).wall for name, action in actions.items()} for _ in range(rounds + 1)]
    return {name: median(each[name] for each in times[1:]) for name in actions}


def ratios(seconds: Mapping[str, float], base: str) -> Figures:
    return {name: f"{value:.3f} s, {value / seconds[base]:.2f} times" for name, value in seconds.items()}
