"""The machine's own toolchain."""

import os
import re
import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from sourcekiln import files, process
from sourcekiln.errors import KilnError


@cache
def compiler_variables() -> Mapping[str, str]:
    """MSVC's environment, unless the user has named another compiler or is in a developer prompt."""
    if os.name != "nt" or os.environ.get("CC", "cl") not in ("cl", "cl.exe") or shutil.which("cl"):
        return {}
    from sourcekiln.toolchain import msvc

    return msvc.environment()


def find_programs(wanted: Mapping[str, str]) -> dict[str, Path]:
    path = compiler_variables().get("PATH")
    cc, cxx = ("cc", "c++") if os.name != "nt" else ("cl", "cl") if shutil.which("cl", path=path) else ("gcc", "g++")
    names = {
        **wanted,
        "cc": os.environ.get("CC") or cc,
        "c++": os.environ.get("CXX") or cxx,
        "ccache": "ccache",
    }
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


def describe_program(program: Path) -> str:
    """Its path and version, and its text if it is a script that wraps another."""
    if program.stem.lower() == "cl":  # it has no such option, and greets on stderr
        lines = process.capture([program]).stderr.decode(errors="replace").splitlines()
    else:
        lines = process.output([program, "--version"]).splitlines()
    version = next((line for line in lines if re.search(r"\d\.\d", line)), "")
    with program.open("rb") as stream:
        script = f", script {files.sha256_of(program)[:16]}" if stream.read(2) == b"#!" else ""
    return f"{program} ({version}{script})"
