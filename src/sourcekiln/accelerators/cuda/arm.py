"""CUDA in a cross build for Arm: the builder's nvcc, with the libraries of NVIDIA's aarch64 wheels."""

import os
import re
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sourcekiln.accelerators.cuda import needs
from sourcekiln.errors import UsageError
from sourcekiln.model.cuda import Architectures, dotted, release
from sourcekiln.model.lock import spec_name
from sourcekiln.model.recipe import PREBUILT, TOOLCHAIN, Build, Variant
from sourcekiln.model.source import Part, PyPI
from sourcekiln.model.workspace import Workspace

TOOLKIT = PREBUILT / "cuda"
_TARGET, _WHEELS = "targets/sbsa-linux", "nvidia"
_OLDEST_GLIBC = "2.28"
_RUNTIME = "cuda-cudart"
_OPENED = {"cudnn": ("libcublas", "cuda-nvrtc"), "libcufft": ("libnvjitlink",)}
_OF_THE_BUILDER = re.compile(r"cuda-(nvcc|version|cccl|crt|profiler-api).*")
_OF_NVIDIA = re.compile(r"cuda-.*|cudnn|cutensor|nccl|lib(cu(blas|fft|rand|solver|sparse|file|dnn|dss)|npp|nv).*")
_TEGRA_BOARDS = {53: "Jetson Nano and TX1", 62: "Jetson TX2", 72: "Jetson Xavier", 87: "Jetson Orin"}
_PROFILE = """\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(CICC_PATH):{programs}:
INCLUDES += "-I$(TOP)/{target}/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/{target}/lib"
"""
_CCCL_PROFILE = 'SYSTEM_INCLUDES += "-isystem" "$(TOP)/{target}/include/cccl" $(_SPACE_)\n'


@cache
def wheels() -> dict[str, dict[str, PyPI]]:
    """By toolkit, then by the name of the package that each stands for."""
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=dict[str, dict[str, PyPI]])


def refuse_tegra(target: str, architectures: Architectures) -> None:
    """These boards have a CUDA of their own, and the libraries for servers find no device on them."""
    for capability in sorted(_TEGRA_BOARDS.keys() & architectures.capabilities()):
        raise UsageError(
            f"{target} cannot be cross-built for {_TEGRA_BOARDS[capability]} ({dotted(capability)}): that needs "
            "JetPack's own libcudart and the libraries above it, which neither PyPI nor conda-forge has",
            "build it on the board, where JetPack's toolkit is used; targets without CUDA do cross-build for it",
        )


def with_wheels(variant: Variant, build: Build) -> Build:
    """NVIDIA's libraries among the recipe's packages become prebuilt parts."""
    assert variant.cuda
    if release(variant.glibc) < release(_OLDEST_GLIBC):
        raise UsageError(f"NVIDIA's libraries for Arm need glibc {_OLDEST_GLIBC}, not {variant.glibc}")
    if needs.has_cudnn_8(build):
        raise UsageError("a cross build for Arm has only cuDNN 9", "put cudnn=9 in `packages`")
    offered, wanted, others = wheels()[variant.cuda.toolkit], {_RUNTIME}, []
    tools = [spec for spec in build.packages if _OF_THE_BUILDER.fullmatch(spec_name(spec))]
    for spec in (spec for spec in build.packages if spec not in tools):
        name = re.sub(r"-(dev|static)$", "", spec_name(spec))
        if name in offered:
            wanted |= {name, *_OPENED.get(name, ())}
        elif _OF_NVIDIA.fullmatch(name):
            raise UsageError(
                f"a cross build for Arm has no {spec_name(spec)}; NVIDIA's libraries here are {', '.join(offered)}",
                "build it on the Arm machine",
            )
        else:
            others.append(spec)
    parts = [Part(offered[name].project, [offered[name]], f"{_WHEELS}/{name}") for name in sorted(wanted)]
    return replace(
        build,
        packages=others,
        build_packages=[*build.build_packages, *tools],
        public_packages=[spec for spec in build.public_packages if spec in others],
        prebuilt=[*build.prebuilt, *parts],
    )


def lay_out_toolkit(space: Workspace) -> None:
    """Links, in the shape of NVIDIA's own cross toolkit, which is what CMake and Meson look for."""
    assert space.toolchain
    top, programs = space.real(TOOLKIT), TOOLCHAIN / "bin"
    links = {"nvvm": space.seen(TOOLCHAIN / "nvvm"), "include": f"{_TARGET}/include", "lib64": f"{_TARGET}/lib"}
    links["bin/nvcc"] = space.seen(programs / "nvcc")  # it reads the profile beside the name that it was run by
    links["bin/crt"] = space.seen(programs / "crt")
    for header in space.toolchain.glob("targets/*/include/*"):  # they are the same for every CPU
        links[f"{_TARGET}/include/{header.name}"] = space.seen(TOOLCHAIN / header.relative_to(space.toolchain))
    unpacked = space.real(PREBUILT / _WHEELS)
    for file in sorted((*unpacked.glob("*/*/*/lib/lib*"), *unpacked.glob("*/*/*/include/*.h"))):
        folder = f"{_TARGET}/{file.parent.name}"
        for name in (file.name, re.sub(r"\.so\..*", ".so", file.name)):
            links[f"{folder}/{name}"] = os.path.relpath(file, top / folder)
    for name, target in links.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).symlink_to(target)
    # CUDA 12 has no such folder, and CMake refuses one that is named and missing.
    profile = _PROFILE + (_CCCL_PROFILE if f"{_TARGET}/include/cccl" in links else "")
    (top / "bin/nvcc.profile").write_text(profile.format(target=_TARGET, programs=space.seen(programs)))


def with_toolkit(space: Workspace) -> Workspace:
    libraries = space.seen(TOOLKIT / _TARGET / "lib")
    space = replace(space, layout=replace(space.layout, prebuilt_folders=[TOOLKIT / _TARGET / "lib"]))
    return space.extended(
        {
            "CUDACXX": space.seen(TOOLKIT / "bin/nvcc"),
            "CUDA_PATH": space.seen(TOOLKIT),
            "LDFLAGS": f"{space.environment['LDFLAGS']} -L{libraries} -Wl,-rpath-link,{libraries}",
            "CMAKE_PREFIX_PATH": f"{space.environment['CMAKE_PREFIX_PATH']}:{space.seen(TOOLKIT / _TARGET)}",
        }
    )
