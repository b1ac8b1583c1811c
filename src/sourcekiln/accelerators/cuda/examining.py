"""What anybody's Python package holds and needs of CUDA, against some cards and this machine's driver."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sourcekiln.accelerators.cuda import needs
from sourcekiln.accelerators.cuda.device_code import architectures_in, span_of_kernels
from sourcekiln.accelerators.cuda.driver import Card, CudaDriver
from sourcekiln.binaries import vendors
from sourcekiln.model.check import Finding
from sourcekiln.model.cuda import dotted
from sourcekiln.model.native_package import NativePackage


def _majors(package: NativePackage) -> set[int]:
    return {int(found[1]) for name in package.needed if (found := re.fullmatch(r"libcudart[\w-]*\.so\.(\d+).*", name))}


def _with_own_kernels(package: NativePackage) -> list[Path]:
    """Torch's other libraries link NVIDIA's statically, with code for cards that torch itself has dropped."""
    own = [path for path in package.binaries if not vendors.is_a_toolkits(path.name) and "cupti" not in path.parts[-2:]]
    return [path for path in own if package.name == "torch" and path.name == "libtorch_cuda.so"] or own


def examine(package: NativePackage, cards: Sequence[Card], driver: CudaDriver | None) -> Iterator[Finding]:
    """NVIDIA's own packages are for some cards each, by design."""
    if package.name.startswith("nvidia-"):
        return
    name, majors = package.name, _majors(package)
    held = architectures_in(filter(span_of_kernels, _with_own_kernels(package)))
    release = " ".join(["CUDA", " or ".join(map(str, sorted(majors)))]).strip()
    if held.spelled() or majors:
        yield Finding(name, "ok", release + (f" for {', '.join(held.spelled())}" if held.spelled() else ""))
    if majors and package.torch and majors.isdisjoint(theirs := _majors(package.torch)):
        has = f"is for CUDA {min(theirs)}" if theirs else "has no CUDA"
        yield Finding(name, "failed", f"it is built for {release}, and torch {package.torch.version} {has}")
    if majors and (label := re.search(r"\+.*cu(1\d)", package.version)) and int(label[1]) not in majors:
        yield Finding(name, "failed", f"its version says CUDA {label[1]}, but it is linked with {release}")
    if majors and driver and min(majors) > driver.version[0]:
        runs = ".".join(map(str, driver.version))
        yield Finding(name, "failed", f"it needs {release}, and this machine's driver runs {runs} at most")
    for card in cards if held.spelled() else ():
        if not (needs.has_machine_code_for(card, held) or needs.has_ptx_for(card, held)):
            called = f"{card.name} ({dotted(card.capability)})" if card.name else dotted(card.capability)
            yield Finding(
                name, "failed", f"it holds code for {', '.join(held.spelled())}, and none that runs on {called}"
            )
