"""The machine's own toolchain."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from sourcekiln import process
from sourcekiln.errors import KilnError
from sourcekiln.toolchain.cuda import Toolkits


def find_programs(*, cuda: bool) -> dict[str, Path]:
    names = {
        "cmake": "cmake",
        "ninja": "ninja",
        "cc": os.environ.get("CC") or "cc",
        "c++": os.environ.get("CXX") or "c++",
        "ccache": "ccache",
    }
    if cuda:
        names["nvcc"] = _nvcc_name()
    programs = {}
    for role, name in names.items():
        if found := shutil.which(name):
            programs[role] = Path(found).absolute()
        elif role != "ccache":
            raise KilnError(
                f"the system toolchain needs {name}, which was not found",
                "install it, or use the locked toolchain, which needs nothing from this machine",
            )
    return programs


def _nvcc_name() -> str:
    if named := os.environ.get("CUDACXX"):
        return named
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return str(Path(home, "bin", "nvcc"))
    # nvcc finds its toolkit from where it was started, so a link to it must be followed.
    return os.path.realpath(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc")


def identify(programs: Mapping[str, Path]) -> dict[str, str]:
    """Each program's path and version, for the key. ccache does not change the result."""

    def version(program: Path) -> str:
        lines = process.output([program, "--version"]).splitlines()
        return next((line for line in lines if re.search(r"\d\.\d", line)), "")

    return {role: f"{path} ({version(path)})" for role, path in programs.items() if role != "ccache"}


def toolkit_of(nvcc: Path) -> Toolkits:
    release = re.search(r"release (\d+\.\d+)", process.output([nvcc, "--version"]))
    if not release:
        raise KilnError(f"{nvcc} does not say which CUDA it is")
    listing = process.capture([nvcc, "--list-gpu-arch"]).stdout or process.capture([nvcc, "--help"]).stdout
    return {release[1]: sorted({int(number) for number in re.findall(rb"compute_(\d+)", listing)})}
