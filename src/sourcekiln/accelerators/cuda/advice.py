"""Whether this machine's card and driver can run a build."""

from collections.abc import Iterator

from sourcekiln.accelerators.cuda import needs
from sourcekiln.accelerators.cuda.driver import CudaDriver, fault, has_cuda_library
from sourcekiln.model.check import Finding
from sourcekiln.model.cuda import Cuda, dotted, release
from sourcekiln.model.recipe import Build

_FOR_THIS_DRIVER = "update the driver, or leave out --cuda so that the toolkit is chosen for it"


def card_and_driver(cuda: Cuda, build: Build, driver: CudaDriver | None) -> Iterator[Finding]:
    """Never worse than a warning, since the build may be meant for another machine."""
    if not driver and (why := fault()):
        yield Finding("driver", "warning", why, "until it does, kernel checks are not-run")
        return
    if not driver:
        found = "an NVIDIA driver but no card" if has_cuda_library() else "no NVIDIA driver"
        yield Finding("driver", "info", f"this machine has {found}, so kernel checks will be not-run")
        return
    toolkit, has_no_kernels = release(cuda.toolkit), needs.compiles_when_it_runs(build)
    detail = f"runs CUDA {driver.version[0]}.{driver.version[1]}; the build uses {cuda.toolkit}"
    if driver.version[0] < toolkit[0]:
        yield Finding("driver", "warning", detail, _FOR_THIS_DRIVER)
    elif has_no_kernels and driver.version < toolkit:
        yield Finding("driver", "warning", f"{detail}, whose NVRTC writes PTX that is too new for it", _FOR_THIS_DRIVER)
    else:
        yield Finding("driver", "ok", detail)
    for card in dict.fromkeys(driver.cards):
        name, built = f"{card.name} ({dotted(card.capability)})", cuda.architectures
        remedy = f"pass --cuda-arch {dotted(card.capability)}"
        if has_no_kernels or needs.has_machine_code_for(card, built):
            yield Finding("card", "ok", name)
        elif not needs.has_ptx_for(card, built):
            yield Finding("card", "warning", f"{name} cannot run code for {' '.join(built.spelled())}", remedy)
        elif driver.version < toolkit:
            yield Finding("card", "warning", f"{name} needs the PTX, which is too new for its driver", remedy)
        else:
            yield Finding("card", "ok", f"{name}, through PTX")


def beyond_cudnn_8(cuda: Cuda, driver: CudaDriver | None) -> Finding | None:
    cards = [*cuda.architectures.capabilities(), *(card.capability for card in (driver.cards if driver else ()))]
    if beyond := sorted({each for each in cards if each > needs.LAST_OF_CUDNN_8}):
        detail = f"cuDNN 8 ends at compute capability 9.0, and does not run on {', '.join(map(dotted, beyond))}"
        return Finding("cudnn", "warning", detail, "for such a card, use the cuda backend or cuDNN 9")
    return None
