"""A finished build as it would run on many cores: its own Ninja schedules it again, with each step as a sleep."""

import re
import time
from functools import cache
from pathlib import Path

from measuring import Figures, run

from sourcekiln.build.head_start import chain_behind, cuda_objects

CORES = 16
_FASTER = 10
"""The sleeps are that much shorter than the steps were."""


def _edges(rules: str, seconds: dict[str, float]) -> list[tuple[list[str], list[str], float]]:
    """Outputs, the inputs that other steps make, and the duration, in the order of the file."""
    lines = re.findall(r"^build ([^:]+): \S+(.*)", rules.replace("${cmake_ninja_workdir}", "/"), re.MULTILINE)
    steps = [([word for word in made.split() if word != "|"], needed.split()) for made, needed in lines]
    known = {name for outputs, _ in steps for name in outputs}
    return [(out, [name for name in needed if name in known], seconds.get(out[0], 0)) for out, needed in steps]


def replay(rules: str, seconds: dict[str, float], ninja: Path, folder: Path) -> Figures:
    edges = _edges(rules, seconds)
    text = "rule step\n  command = sleep $seconds\n" + "".join(
        f"build {' '.join(outputs)}: {'step' if took else 'phony'} {' '.join(inputs)}\n  seconds = {took / _FASTER}\n"
        for outputs, inputs, took in edges
        if outputs != ["build.ninja"]
    ).replace(" build.ninja", "")
    makers = {name: edge for edge in edges for name in edge[0]}

    @cache
    def earliest_end(name: str) -> float:
        return makers[name][2] + max(map(earliest_end, makers[name][1]), default=0)

    work, chain = sum(took for *_, took in edges) / CORES, earliest_end("all")
    figures = {f"ideal on {CORES} cores": f"the longer of the work, {work:.0f} s, and the longest chain, {chain:.0f} s"}
    first = chain_behind(name for name in cuda_objects(rules) if name in seconds)
    for order, added in (("Ninja's own order", ""), ("CUDA files first", first)):
        (folder / "replay.ninja").write_text(f"{text}default all\n{added}")
        started = time.perf_counter()
        run(ninja, "-f", "replay.ninja", f"-j{CORES}", cwd=folder)
        took = (time.perf_counter() - started) * _FASTER
        figures[order] = f"{took:.0f} s, {took / max(work, chain):.2f} times the ideal"
    return figures
