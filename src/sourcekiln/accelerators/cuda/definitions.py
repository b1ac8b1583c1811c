"""CUDA in the user's definitions: the placeholder for the architectures, and what a pasted cmake line says of it."""

import re

from sourcekiln.accelerators.cuda.architectures import parse_architectures
from sourcekiln.errors import UsageError
from sourcekiln.model.cmake_meanings import Draft
from sourcekiln.model.cuda import Cuda, dotted_code

_ARCHITECTURES = re.compile(r"(?<!\$)\{cuda-arch\b([^{}]*)\}")
_SAMPLE_LIST = re.compile(r":(?:75([,; ]+)86|7\.5([,; ]+)8\.6)")
_OF_A_MACHINES_TOOLKIT = {
    "CUDA_HOST_COMPILER": "the toolchain is locked, and brings its own compilers",
    r"CUDA_?(TOOLKIT|Toolkit|SDK)_\w+|CUDA_(VERSION|NVCC_EXECUTABLE|\w+_LIBRARY)"
    r"|CUDNN_(VERSION|ROOT|INCLUDE|LIB)\w*": "CUDA and cuDNN are locked packages; the key `cuda` picks the release",
}


def with_architectures(name: str, value: str, cuda: Cuda | None) -> str:
    """`{cuda-arch:75,86}` stands for the requested list, spelled as its sample is."""

    def spell(placeholder: re.Match[str]) -> str:
        if not (sample := _SAMPLE_LIST.fullmatch(placeholder[1])):
            raise UsageError(
                f"cannot read {placeholder[0]} in the value of {name}",
                "show how the project spells a list of 7.5 and 8.6, as in {cuda-arch:75,86} or {cuda-arch:7.5;8.6}",
            )
        if not cuda:
            raise UsageError(f"{name} needs CUDA's architectures", "put it in the `defines` of a CUDA backend")
        codes = dict.fromkeys((*cuda.architectures.machine_code(), *map(str, cuda.architectures.ptx)))
        if sample[1]:
            return sample[1].join(codes)
        return sample[2].join(map(dotted_code, codes))

    return _ARCHITECTURES.sub(spell, value)


def adapt_import(draft: Draft, *, is_the_backend: bool) -> None:
    for name in () if is_the_backend else draft.named(r"CMAKE_CUDA_\w+"):
        if name in draft.defines:
            draft.drop(name, "the line does not turn CUDA on")
    for pattern, why in _OF_A_MACHINES_TOOLKIT.items():
        for name in draft.named(pattern):
            draft.drop(name, why)


def entries_of(listed: str) -> list[str]:
    if every := [word for word in listed.split() if word in ("all", "all-major")]:
        return every
    return [] if listed.lower() == "native" else parse_architectures(listed).architectures.spelled()
