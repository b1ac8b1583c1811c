"""Asking the real compilers and headers whether they fit together, before a configure finds out the slow way."""

import re
from pathlib import Path

from sourcekiln import process
from sourcekiln.accelerators.cuda.advice import beyond_cudnn_8
from sourcekiln.accelerators.cuda.nvcc import cudnn_home
from sourcekiln.accelerators.cuda.tables import tables
from sourcekiln.model.check import Finding
from sourcekiln.model.cuda import Cuda
from sourcekiln.model.recipe import ROOT
from sourcekiln.model.workspace import Workspace

# Some pairs that NVIDIA supports still fail in these two headers.
_PROBE = "#include <functional>\n#include <tuple>\n__global__ void probe() {}\n"


def probe_cuda(space: Workspace, cuda: Cuda) -> Finding:
    nvcc, host = space.environment["CUDACXX"], space.environment["CUDAHOSTCXX"]
    source = ROOT / "tmp/probe.cu"
    space.real(source).write_text(_PROBE)
    arch = cuda.architectures.capabilities()[0]
    command: process.Arguments = [
        nvcc,
        "-ccbin",
        host,
        f"-arch=compute_{arch}",
        "-ptx",
        "-o",
        ROOT / "tmp/probe.ptx",
        source,
    ]
    result = process.capture(space.command(command), cwd=space.work, env=space.environment)
    pair = f"CUDA {cuda.toolkit} with {Path(host).name}"
    if not result.returncode:
        return Finding("nvcc", "ok", f"{pair} compiles <functional> and <tuple>")
    lines = result.stderr.decode(errors="replace").splitlines() or ["no message"]
    error = next((line for line in lines if "error" in line), lines[0])
    newest = tables().newest_gcc.get(cuda.toolkit)
    other = f", or set CC and CXX to GCC {newest} or older" if newest else ""
    remedy = f"use the locked toolchain, whose GCC goes with its CUDA{other}"
    return Finding("nvcc", "failed", f"{pair} cannot compile: {error.strip()}", remedy)


def probe_cudnn(space: Workspace, cuda: Cuda) -> Finding:
    """The preprocessor finds the header that the build will find."""
    source = ROOT / "tmp/cudnn.cu"
    space.real(source).write_text("#include <cudnn.h>\ncudnn_is CUDNN_MAJOR CUDNN_MINOR\n")
    command: process.Arguments = [
        space.environment["CUDACXX"],
        "-ccbin",
        space.environment["CUDAHOSTCXX"],
        "-E",
        *(f"-I{home / 'include'}" for home in cudnn_home() if not space.toolchain),
        source,
    ]
    result = process.capture(space.command(command), cwd=space.work, env=space.environment)
    if version := re.search(rb"cudnn_is\s+(?:#.*\n\s*)*(\d+)\s+(?:#.*\n\s*)*(\d+)", result.stdout):
        if version[1] == b"8" and not space.toolchain and (too_old := beyond_cudnn_8(cuda, None)):
            return too_old
        return Finding("cudnn", "ok", f"version {version[1].decode()}.{version[2].decode()}")
    remedy = 'add packages = ["cudnn"]' if space.toolchain else "install it, or use the locked toolchain"
    return Finding("cudnn", "warning", "nvcc does not find cudnn.h by itself", remedy)
