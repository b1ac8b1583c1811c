"""What a build asks of the card and the driver that run it, and nvcc of its host compiler."""

import re
from collections.abc import Sequence

from sourcekiln.accelerators.cuda.driver import Card, CudaDriver
from sourcekiln.accelerators.cuda.tables import tables
from sourcekiln.errors import WrongToolkit
from sourcekiln.model.compiler import Compiler
from sourcekiln.model.cuda import Architectures, Cuda, release
from sourcekiln.model.lock import Package
from sourcekiln.model.recipe import Build

_TURING, _LAST_CUDNN_BEFORE_TURING = 75, (9, 10)
LAST_OF_CUDNN_8 = 90


def has_cudnn_8(build: Build) -> bool:
    return any(re.match(r"cudnn\s*(=*\s*8\b|<\s*9(\.0)*$)", spec) for spec in build.packages)


def compiles_when_it_runs(build: Build) -> bool:
    """With no kernels of its own, it hands NVRTC's PTX to the driver."""
    return not build.device_code and any(spec.startswith("cuda-nvrtc") for spec in build.packages)


def has_machine_code_for(card: Card, built: Architectures) -> bool:
    """Machine code runs on the later cards of its major version too, unless it has the letter `a`."""
    codes = built.machine_code()
    earlier = range(card.capability // 10 * 10, card.capability + 1)
    return f"{card.capability}a" in codes or any(f"{arch}{letter}" in codes for arch in earlier for letter in ("", "f"))


def has_ptx_for(card: Card, built: Architectures) -> bool:
    return any(arch <= card.capability for arch in built.ptx)


def ptx_is_too_new(cuda: Cuda, build: Build | None, driver: CudaDriver) -> bool:
    """Whether one of these cards would need PTX that its driver cannot read."""
    built = cuda.architectures
    needs_ptx = any(has_ptx_for(card, built) and not has_machine_code_for(card, built) for card in driver.cards)
    return driver.version < release(cuda.toolkit) and (needs_ptx or bool(build and compiles_when_it_runs(build)))


def cudnn_for_old_cards(packages: Sequence[Package], architectures: Architectures) -> list[str]:
    """A later one would load on them, and then find no kernel."""
    is_newer = any(each.name == "cudnn" and release(each.version)[:2] > _LAST_CUDNN_BEFORE_TURING for each in packages)
    is_old = min(architectures.capabilities(), default=_TURING) < _TURING
    return ["cudnn={}.{}".format(*_LAST_CUDNN_BEFORE_TURING)] if is_newer and is_old else []


def require_host_compiler(toolkit: str, compiler: Compiler) -> None:
    table = tables().newest_gcc if compiler.family == "gcc" else tables().newest_clang
    newest = table[max((each for each in table if release(each) <= release(toolkit)), key=release, default="11.8")]
    if compiler.major > newest:
        raise WrongToolkit(
            f"the nvcc of CUDA {toolkit} refuses {compiler}: its newest is {compiler.family}={newest}",
            f"pass --compiler {compiler.family}={newest}",
        )
