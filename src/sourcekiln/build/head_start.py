"""Starting the CUDA files first. They are the longest steps, and the likeliest to fail.

Ninja knows no durations, and starts whatever has the most steps waiting behind it. So it is given
a chain of empty steps behind those files.
"""

import os
import re
from collections.abc import Iterable

from sourcekiln import files
from sourcekiln.model.workspace import SCRATCH, Workspace

RULES = SCRATCH / "cuda-first.ninja"
_CUDA_OBJECT = re.compile(r"^build ([\w./+-]+\.cu\.o)[: ]", re.MULTILINE)
_LONGER_THAN_ANY_CHAIN = 40


def cuda_objects(rules: str) -> list[str]:
    return _CUDA_OBJECT.findall(rules)


def chain_behind(objects: Iterable[str]) -> str:
    steps = [f".kiln-cuda-first-{number}" for number in range(_LONGER_THAN_ANY_CHAIN)]
    edges = (
        f"build {step}: kiln_wait {before}" for step, before in zip(steps, [" ".join(objects), *steps], strict=False)
    )
    lines = ["rule kiln_wait", "  command = :", "  description = CUDA files are done", *edges, f"default {steps[-1]}"]
    return "\n".join(lines) + "\n"


def arguments_for(space: Workspace, rules: str, pending: Iterable[str]) -> list[str]:
    """For Ninja. Workers take no CUDA file, so with their slots too many would run here at once."""
    if not space.toolchain or "DISTCC_HOSTS" in space.environment or "\ndefault " not in rules:
        return []
    waiting = {line.rpartition(" ")[2] for line in pending}
    objects = [name for name in cuda_objects(rules) if name in waiting]
    if not objects:
        return []
    files.write_atomically(space.real(RULES), os.fsencode(f"include build.ninja\n{chain_behind(objects)}"))
    return ["-f", space.seen(RULES)]
