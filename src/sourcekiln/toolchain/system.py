"""The machine's own toolchain."""

import os
import re
import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from sourcekiln import process
from sourcekiln.errors import KilnError
from sourcekiln.toolchain.cuda import Toolkits


@cache
def compiler_variables() -> Mapping[str, str]:
    """MSVC's environment, unless the user has named another compiler or is in a developer prompt."""
    if os.name != "nt" or os.environ.get("CC", "cl") not in ("cl", "cl.exe") or shutil.which("cl"):
        return {}
    from sourcekiln.toolchain import msvc

    return msvc.environment()


def find_programs(*, cuda: bool) -> dict[str, Path]:
    path = compiler_variables().get("PATH")
    cc, cxx = ("cc", "c++") if os.name != "nt" else ("cl", "cl") if shutil.which("cl", path=path) else ("gcc", "g++")
    names = {
        "cmake": "cmake",
        "ninja": "ninja",
        "cc": os.environ.get("CC") or cc,
        "c++": os.environ.get("CXX") or cxx,
        "ccache": "ccache",
    }
    if cuda:
        names["nvcc"] = _nvcc_name()
    programs = {}
    for role, name in names.items():
        if found := shutil.which(name, path=path):
            programs[role] = Path(found).absolute()
        elif role != "ccache":
            remedy = "install it, or use the locked toolchain, which needs nothing from this machine"
            if os.name == "nt":
                remedy = "install it; Visual Studio's Build Tools for C++ bring the compiler, CMake and Ninja"
            raise KilnError(f"the system toolchain needs {name}, which was not found", remedy)
    return programs


def cuda_homes(programs: Mapping[str, Path]) -> list[Path]:
    """The toolkit's folder, then cuDNN's if it has its own."""
    cudnn = [Path(os.environ["CUDNN_PATH"])] if os.environ.get("CUDNN_PATH") else []
    return [programs["nvcc"].parents[1], *cudnn] if "nvcc" in programs else []


def dll_folders(programs: Mapping[str, Path]) -> list[Path]:
    """Where the run-time libraries of the compiler, CUDA and cuDNN are on Windows."""
    of_cuda = [folder for home in cuda_homes(programs) for folder in sorted(home.glob("bin/**/"))]
    return [programs["c++"].parent, *of_cuda]


def _nvcc_name() -> str:
    if named := os.environ.get("CUDACXX"):
        return named
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return str(Path(home, "bin", "nvcc.exe" if os.name == "nt" else "nvcc"))
    # nvcc finds its toolkit from where it was started, so a link to it must be followed.
    return os.path.realpath(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc")


def identify(programs: Mapping[str, Path]) -> dict[str, str]:
    """Each program's path and version, for the key. ccache does not change the result."""

    def version(program: Path) -> str:
        if program.stem.lower() == "cl":  # it has no such option, and greets on stderr
            lines = process.capture([program]).stderr.decode(errors="replace").splitlines()
        else:
            lines = process.output([program, "--version"]).splitlines()
        return next((line for line in lines if re.search(r"\d\.\d", line)), "")

    identities = {role: f"{path} ({version(path)})" for role, path in programs.items() if role != "ccache"}
    return identities | ({"cudnn": str(homes[1])} if len(homes := cuda_homes(programs)) > 1 else {})


def toolkit_of(nvcc: Path) -> Toolkits:
    release = re.search(r"release (\d+\.\d+)", process.output([nvcc, "--version"]))
    if not release:
        raise KilnError(f"{nvcc} does not say which CUDA it is")
    listing = process.capture([nvcc, "--list-gpu-arch"]).stdout or process.capture([nvcc, "--help"]).stdout
    return {release[1]: sorted({int(number) for number in re.findall(rb"compute_(\d+)", listing)})}
