"""How fast our cv2 runs, beside the wheel that pip installs, as that is shipped."""

import difflib
import json
import os
import sys
from pathlib import Path
from statistics import geometric_mean

from measuring import KILN, Figures, run

from sourcekiln.planning.planner import make_plan
from sourcekiln.planning.session import Session
from sourcekiln.toolchain import conda

_PROGRAM = Path(__file__).with_name("programs") / "time_opencv.py"
_WHEEL = "opencv-python-headless==4.14.0.94"
_ROUNDS = 8
_CLANG = 'compiler = "clang=19"\n'
_TUNINGS = {"gcc-lto": "defines = { ENABLE_LTO = true }", "clang": _CLANG}
_COUNTING = _CLANG + 'env = { CFLAGS = "-fprofile-generate", CXXFLAGS = "-fprofile-generate" }'
_GUIDED = f"""{_CLANG}
patches = ["profile.patch"]
before-configure = [["llvm-profdata", "merge", "/kiln/src/profile.txt", "-o", "/kiln/build/profile"]]
env = {{ CFLAGS = "-fprofile-use=/kiln/build/profile", CXXFLAGS = "-fprofile-use=/kiln/build/profile" }}
"""
Times = dict[tuple[str, str], float]


def _environment(project: Path) -> Path:
    project.mkdir(exist_ok=True)
    run(sys.executable, "-m", "venv", "env", cwd=project)
    return project / "env/bin/python"


def _ours(project: Path, settings: str) -> Path:
    python = _environment(project)
    (project / "kiln.toml").write_text(f"[recipes.opencv]\n{settings}\n")
    print(run(KILN, "install", "smoke", "opencv-cpu", "--python", python, cwd=project), file=sys.stderr)
    run(KILN, "clean", cwd=project)
    return python


def _guided(folder: Path) -> Path:
    """The profile is text, and is pinned as a patch."""
    counting, project = folder / "counting", folder / "clang-profile"
    python = _ours(counting, _COUNTING)
    run(python, _PROGRAM, "1", "tuned", cwd=counting, env=os.environ | {"LLVM_PROFILE_FILE": "counts/%m.profraw"})
    session = Session(counting, {"python": str(python)})
    packages = make_plan(session, session.registry.target("opencv-cpu"), session.given).toolchain.packages
    merge = conda.install(session.store, packages) / "bin/llvm-profdata"
    run(merge, "merge", "--text", "--sparse", "counts", "-o", "profile.txt", cwd=counting)
    lines = (counting / "profile.txt").read_text().splitlines(keepends=True)
    project.mkdir(exist_ok=True)
    (project / "profile.patch").write_text("".join(difflib.unified_diff([], lines, "/dev/null", "b/profile.txt")))
    return _ours(project, _GUIDED)


def _fastest(pythons: dict[str, Path], threads: int, folder: Path) -> dict[str, Times]:
    """They take turns. A shared host only ever adds time, so each call's fastest round counts."""
    best: dict[str, Times] = {who: {} for who in pythons}
    for _ in range(_ROUNDS):
        for who, python in pythons.items():
            for group, calls in json.loads(run(python, _PROGRAM, str(threads), cwd=folder)).items():
                best[who] |= {(group, call): min(ms, best[who].get((group, call), ms)) for call, ms in calls.items()}
    return best


def _against_the_wheel(ours: dict[str, Path], folder: Path) -> Figures:
    wheel = _environment(folder / "wheel")
    run(wheel, "-m", "pip", "install", _WHEEL, cwd=folder)
    figures = {}
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        times = _fastest({"wheel": wheel, **ours, "control: the wheel again": wheel}, threads, folder)
        theirs = times.pop("wheel")
        for name, own in times.items():
            for wanted in ("tuned", "others"):
                ratios = {call: own[group, call] / ms for (group, call), ms in theirs.items() if group == wanted}
                far = (f"{call} {ratio:.2f}" for call, ratio in ratios.items() if not 0.85 <= ratio <= 1.15)
                figures[f"{name}, {threads} thread(s), {wanted}"] = (
                    f"geometric mean {geometric_mean(ratios.values()):.2f}, worst {max(ratios.values()):.2f}"
                    f" ({'; '.join(far)})"
                )
    return figures


def opencv_speed(folder: Path) -> Figures:
    builds = {"default": "", "lapack": "options = { lapack = true }"}
    return _against_the_wheel({name: _ours(folder / name, settings) for name, settings in builds.items()}, folder)


def opencv_tuning(folder: Path) -> Figures:
    ours = {name: _ours(folder / name, settings) for name, settings in {"default": "", **_TUNINGS}.items()}
    return _against_the_wheel(ours | {"clang-profile": _guided(folder)}, folder)
