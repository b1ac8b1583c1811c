"""A folder in the shape of NVIDIA's own toolkit, whose nvcc compiles for the requested cards and no others.

Projects find it as CUDA_HOME, or two folders above the nvcc on the PATH.
"""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.accelerators.cuda.nvcc import Nvcc
from sourcekiln.errors import first_few
from sourcekiln.model.cuda import Architectures, dotted_code
from sourcekiln.model.recipe import ROOT, TOOLCHAIN, Build
from sourcekiln.model.workspace import SCRATCH, Workspace
from sourcekiln.toolchain.conda import own_triple

HOME = ROOT / "cuda"
_KEPT = SCRATCH / "kept-architectures"
_SAME_PID = SCRATCH / "same-pid"
_PROGRAMS = ("cuobjdump", "fatbinary", "nvdisasm", "nvlink", "ptxas")


def overrules(build: Build) -> bool:
    """Windows has no shell for the script."""
    return not build.follows_architectures and os.name != "nt"


def _links(space: Workspace, toolkit: PurePosixPath) -> dict[str, PurePosixPath]:
    links = {name: toolkit / name for name in ("include", "lib64", "nvvm", "targets")}
    if space.toolchain and space.layout.runs_on_builder:
        target = toolkit / next(space.toolchain.glob("targets/*")).relative_to(space.toolchain)
        links |= {"include": target / "include", "lib64": target / "lib", "lib": target / "lib"}
    programs = PurePosixPath(space.seen(TOOLCHAIN)) if space.toolchain else toolkit
    return links | {f"bin/{name}": programs / "bin" / name for name in _PROGRAMS}


def _can_be_preloaded(space: Workspace) -> bool:
    """The loader splits its list at these."""
    return {" ", ":"}.isdisjoint(space.seen(_SAME_PID))


def with_home(space: Workspace, architectures: Architectures) -> Workspace:
    real, command = space.environment["CUDACXX"], space.seen(HOME / "bin/nvcc")
    words = {
        "@CODE@": shlex.quote(" ".join(architectures.machine_code())),
        "@PTX@": shlex.quote(" ".join(map(str, architectures.ptx))),
        "@KEPT@": shlex.quote(space.seen(_KEPT)),
        "@SAME_PID@": shlex.quote(space.seen(_SAME_PID) if space.toolchain and _can_be_preloaded(space) else ""),
        "@CC@": shlex.quote(space.seen(TOOLCHAIN / f"bin/{own_triple()}-gcc") if space.toolchain else "cc"),
        "@COMPILER@": shlex.join([*filter(None, [space.ccache]), real]),
    }
    script = Path(__file__).with_name("nvcc.sh").read_text()
    for mark, text in words.items():
        script = script.replace(mark, text)
    files.write_script(space.real(HOME / "bin/nvcc"), script)
    files.write_script(space.real(_SAME_PID.with_suffix(".c")), Path(__file__).with_name("same_pid.c").read_text())
    for name, target in _links(space, PurePosixPath(real).parents[1]).items():
        link = space.real(HOME) / name
        if not (link.is_symlink() and link.readlink() == Path(target)):
            link.unlink(missing_ok=True)
            link.symlink_to(target)
    variables = dict.fromkeys(("CUDACXX", "CUDA_NVCC_EXECUTABLE", "PYTORCH_NVCC"), command)
    variables |= {"CUDA_HOME": space.seen(HOME), "PATH": f"{space.seen(HOME / 'bin')}:{space.environment['PATH']}"}
    others = [each for each in space.device_compilers if not isinstance(each, Nvcc)]
    return replace(space.extended(variables), device_compilers=[*others, Nvcc(real, command)])


def notes_on_kept(space: Workspace) -> Iterator[str]:
    by_codes: dict[str, set[str]] = {}
    for line in space.real(_KEPT).read_text(errors="replace").splitlines() if space.real(_KEPT).exists() else ():
        source, _, codes = line.rpartition(":")
        by_codes.setdefault(", ".join(map(dotted_code, codes.split())), set()).add(source)
    for codes, sources in by_codes.items():
        yield f"the project has {first_few(sorted(sources))} for certain cards only, so that is compiled for {codes}"
