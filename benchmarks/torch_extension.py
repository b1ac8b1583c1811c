"""causal-conv1d for one card, beside pip with the same compiler and torch. PEER_PYTHON has a torch with CUDA."""

import os
import sys
from functools import partial
from pathlib import Path

from measuring import KILN, Figures, cost_of, run

from sourcekiln.planning.planner import make_plan
from sourcekiln.planning.session import Session
from sourcekiln.toolchain import conda

_TARGET, _CARD = "causal-conv1d-cuda", "8.6"


def _for_pip(folder: Path, python: Path, toolchain: Path) -> dict[str, str]:
    """What a user would export, with NVIDIA's toolkit in one folder."""
    (home := folder / "cuda").mkdir()
    target = next(toolchain.glob("targets/*"))
    for name, real in (("bin", toolchain / "bin"), ("include", target / "include"), ("lib64", target / "lib")):
        (home / name).symlink_to(real)
    return {
        "PATH": f"{toolchain / 'bin'}:{os.environ['PATH']}",
        "CC": str(next(toolchain.glob("bin/*-conda-*-gcc"))),
        "CXX": str(next(toolchain.glob("bin/*-conda-*-g++"))),
        "CPATH": ":".join(map(str, python.parents[1].glob("lib/*/site-packages/nvidia/*/include"))),
        "CUDA_HOME": str(home),
        "TORCH_CUDA_ARCH_LIST": _CARD,
        "CAUSAL_CONV1D_FORCE_BUILD": "TRUE",
        "MAX_JOBS": str(len(os.sched_getaffinity(0))),
    }


def torch_extension(folder: Path) -> Figures:
    if not os.environ.get("PEER_PYTHON"):
        sys.exit("set PEER_PYTHON to the interpreter of an environment that has pip, setuptools and torch with CUDA")
    python = Path(os.environ["PEER_PYTHON"]).absolute()
    run(KILN, "add", "pypi:causal-conv1d==1.7.0", cwd=folder)
    session = Session(folder, {"python": str(python), "cuda_arch": _CARD})
    plan = make_plan(session, session.registry.target(_TARGET), session.given)

    (home := folder / "home").mkdir()  # with the downloads at hand, and nothing compiled
    for name in ("store", "toolchains", "locks"):
        (home / name).symlink_to(session.settings.home / name)
    asked = [_TARGET, "--python", str(python), "--cuda-arch", _CARD]
    kiln = partial(run, KILN, cwd=folder, env=os.environ | {"KILN_HOME": str(home)})
    kiln("configure", *asked)
    kiln("clean", _TARGET)
    ours = cost_of(partial(kiln, "package", "--wheel", *asked))

    kiln("edit", *asked)
    environment = os.environ | _for_pip(folder, python, conda.install(session.store, plan.toolchain.packages))
    command = [str(python), "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "."]
    pips = cost_of(partial(run, *command, cwd=folder / "edits" / _TARGET, env=environment))
    return {
        "pip wheel --no-build-isolation": f"{pips.wall:.0f} s, {pips.cpu:.0f} s of CPU",
        "kiln package --wheel": f"{ours.wall:.0f} s, {ours.cpu:.0f} s of CPU, {ours.cpu / pips.cpu:.2f} times",
    }
