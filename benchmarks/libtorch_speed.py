"""How fast libtorch runs, beside its makers' wheel.

Ours is called from C++, built with the machine's compiler. The wheel is called from Python, in the interpreter that
PEER_PYTHON names. Each call takes milliseconds, so the language does not count.
"""

import os
import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import median

from measuring import CHECKOUT, KILN, Figures, run

_PROGRAMS = Path(__file__).with_name("programs")
_ROUNDS = 15
# NumPy asks for huge pages and malloc does not, which alone decides a call that is bound by memory.
_SAME_PAGES = os.environ | {"NUMPY_MADVISE_HUGEPAGE": "0"}
# A shared host only ever adds time, so the fastest round is the steadier of the two.
_SUMMARIES: dict[str, Callable[[list[float]], float]] = {"fastest": min, "median": median}


def libtorch_speed(folder: Path) -> Figures:
    python, peer = os.environ.get("PEER_PYTHON", sys.executable), _PROGRAMS / "time_libtorch.py"
    if "None" in run(python, "-c", "import importlib.util as u; print(u.find_spec('torch') and 1)", cwd=folder):
        return {"not run": f"{python} has no torch; set PEER_PYTHON"}
    run(KILN, "install", "libtorch-cpu", cwd=CHECKOUT)
    finding = f"-DCMAKE_PREFIX_PATH={CHECKOUT}/install/libtorch-cpu"
    run("cmake", "-G", "Ninja", "-S", _PROGRAMS, "-B", folder, "-DCMAKE_BUILD_TYPE=Release", finding, cwd=folder)
    run("cmake", "--build", folder, cwd=folder)
    times: dict[str, dict[str, list[float]]] = {}
    for _ in range(_ROUNDS):
        for line in (run(folder / "timed", cwd=folder) + run(python, peer, cwd=folder, env=_SAME_PAGES)).splitlines():
            who, name, milliseconds = line.split("\t")
            times.setdefault(name, {}).setdefault(who, []).append(float(milliseconds))
    figures = {}
    for name, by_who in times.items():
        our_rounds = by_who.pop("ours")
        for (who, their_rounds), (label, pick) in product(by_who.items(), _SUMMARIES.items()):
            ours, theirs = pick(our_rounds), pick(their_rounds)
            figures[f"{name}, against {who}, {label}"] = f"{ours:.2f} ms, {theirs:.2f} ms: {ours / theirs:.2f} times"
    return figures
