"""nvcc: where a workspace has it, and how build systems and editors are to call it."""

import os
import shutil
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.model.recipe import TOOLCHAIN
from sourcekiln.model.workspace import DeviceCompiler, Workspace

_ASSUMED_BY_CLANG = ("curand_mtgp32_kernel.h", "texture_fetch_functions.h")
"""It includes these in every CUDA file, and a toolkit may lack them."""


class Nvcc(DeviceCompiler):
    language, endings = "CUDA", ("cu",)

    def __init__(self, program: str | None, command: str | None = None) -> None:
        self.program, self.command = program, command

    def flags_for_clang(self, space: Workspace, program: Path | None, scratch: Path) -> list[str]:
        toolkit = program.parents[1] if program else Path("/usr/local/cuda")
        toolkit = next(toolkit.glob("targets/*"), toolkit) if space.toolchain else toolkit
        headers = [f"-isystem{folder}" for folder in (toolkit / "include/cccl", toolkit / "include") if folder.is_dir()]
        for name in _ASSUMED_BY_CLANG:
            files.write_atomically(scratch / name, b"")
        headers.append(f"-idirafter{scratch}")
        return [f"--cuda-path={toolkit}", *headers, "--cuda-host-only", "-nocudalib", "-Wno-unknown-cuda-version"]


def machines_own() -> str:
    if named := os.environ.get("CUDACXX"):
        return named
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return str(Path(home, "bin", "nvcc.exe" if os.name == "nt" else "nvcc"))
    # nvcc finds its toolkit from where it was started, so a link to it must be followed.
    return os.path.realpath(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc")


def cudnn_home() -> list[Path]:
    """Where the machine has it apart from the toolkit."""
    return [Path(os.environ["CUDNN_PATH"])] if os.environ.get("CUDNN_PATH") else []


def with_nvcc(space: Workspace) -> Workspace:
    # Or else the name of a temporary file gets into the object.
    variables, searched = {"CUDAFLAGS": "--objdir-as-tempdir"}, []
    if space.toolchain and (targets := list(space.toolchain.glob("targets/*"))):
        variables["CUDACXX"] = space.seen(
            TOOLCHAIN / "bin/nvcc"
        )  # the other one, under targets/, cannot find its parts
        own = targets if space.layout.runs_on_builder else []
        searched = [space.seen(TOOLCHAIN / path.relative_to(space.toolchain)) for path in own]
    elif "nvcc" in space.programs:
        variables["CUDACXX"], searched = space.program("nvcc"), [home.as_posix() for home in cudnn_home()]
    if space.toolchain or "nvcc" in space.programs:
        variables["CUDAHOSTCXX"] = space.environment["CXX"]
    variables["CMAKE_PREFIX_PATH"] = os.pathsep.join([space.environment["CMAKE_PREFIX_PATH"], *searched])
    return replace(
        space.extended(variables), device_compilers=[*space.device_compilers, Nvcc(variables.get("CUDACXX"))]
    )
