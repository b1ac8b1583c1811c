"""ResNet-18 on our torch and torchvision, beside the official wheels of the same releases.

PEER_PYTHON names an interpreter that has those wheels. OUR_PYTHON may name one that has ours already.
"""

import json
import os
import sys
from pathlib import Path
from statistics import median

from measuring import CHECKOUT, KILN, Figures, run

_PROGRAM = Path(__file__).with_name("programs") / "time_resnet.py"
_ROUNDS = 7


def _ours(folder: Path) -> Path:
    run(sys.executable, "-m", "venv", folder / "venv", cwd=folder)
    python = folder / "venv/bin/python"
    run(KILN, "install", "--python", python, "--prefix", folder / "prefix", cwd=CHECKOUT / "examples/torch")
    return python


def resnet_speed(folder: Path) -> Figures:
    if not (peer := os.environ.get("PEER_PYTHON")):
        return {"not run": "set PEER_PYTHON to an interpreter with torch 2.6.0 and torchvision 0.21.0"}
    pythons = {"official": peer, "ours": os.environ.get("OUR_PYTHON") or _ours(folder), "official again": peer}
    rounds = [
        {
            name: json.loads(run(python, _PROGRAM, folder, name, cwd=folder).splitlines()[-1])
            for name, python in pythons.items()
        }
        for _ in range(_ROUNDS)
    ]
    figures = {"largest difference of an output": f"{max(each['ours']['difference'] for each in rounds):.1e}"}
    for call in rounds[0]["ours"]["seconds"]:
        official, ours, again = (median(each[name]["seconds"][call] for each in rounds) for name in pythons)
        figures[call] = (
            f"{ours * 1000:.1f} ms, {official * 1000:.1f} ms: {ours / official:.2f}; control {again / official:.2f}"
        )
    return figures
