"""PyTorch's optional features: which are built, how the gate sees them, and what a user loses with the others."""

from typing import NamedTuple

from sourcekiln import Expect, Variant
from sourcekiln.recipes.switches import chosen


class _Built(NamedTuple):
    name: str
    mark: str
    """In build.ninja."""
    needs: str = ""
    """Another switch."""


_BUILT = {
    "USE_DISTRIBUTED": _Built("torch.distributed", "-DUSE_DISTRIBUTED"),
    "USE_GLOO": _Built("Gloo", "-DUSE_C10D_GLOO", "USE_DISTRIBUTED"),
    "USE_TENSORPIPE": _Built("TensorPipe", "-DUSE_TENSORPIPE", "USE_DISTRIBUTED"),
    "USE_KINETO": _Built("the profiler", "-DUSE_KINETO"),
    "USE_PYTORCH_QNNPACK": _Built("QNNPACK", "-DUSE_PYTORCH_QNNPACK"),
}
_BUILT_WITH_CUDA = {
    "USE_MEM_EFF_ATTENTION": _Built("memory-efficient attention", "-DUSE_MEM_EFF_ATTENTION"),
    "USE_CUPTI_SO": _Built("the profiler's view of the GPU", "-DHAS_CUPTI", "USE_KINETO"),
}
_LOST = {
    "FBGEMM": "the quantised engines fbgemm and x86; onednn and qnnpack remain",
    "XNNPACK": "torch.utils.mobile_optimizer",
    "NNPACK": "a slower way to convolve",
    "MPI": "the distributed back end mpi",
    "ITT": "marks for Intel's VTune",
    "NUMA": "binding threads to a NUMA node",
}
_LOST_WITH_CUDA = {
    "NCCL": "the distributed back end nccl; Gloo reduces CUDA tensors more slowly",
    "FLASH_ATTENTION": "the quickest attention on Ampere and later; the memory-efficient kernel takes its place",
    "MAGMA": "torch.linalg.eig and a few other routines on the GPU",
    "CUSPARSELT": "that back end for 2:4 sparsity",
    "CUDSS": "torch.sparse.spsolve",
    "CUFILE": "GPUDirect Storage",
}
_OF_OTHER_MACHINES = ("ROCM", "XPU", "NVSHMEM", "MSLK", "FBGEMM_GENAI")


def _built(variant: Variant) -> dict[str, _Built]:
    return _BUILT | (_BUILT_WITH_CUDA if variant.cuda else {})


def defines(variant: Variant) -> dict[str, bool]:
    off = (*_LOST, *_LOST_WITH_CUDA, *_OF_OTHER_MACHINES, "MEM_EFF_ATTENTION")
    return {f"USE_{name}": False for name in off} | dict.fromkeys(_built(variant), True)


def expectations(variant: Variant) -> list[Expect]:
    return [
        Expect("build.ninja", each.mark, feature=each.name)
        for switch, each in _built(variant).items()
        if all(chosen(variant, name, default=True) for name in (switch, each.needs))
    ]


def losses(variant: Variant) -> str:
    lost = _LOST | (_LOST_WITH_CUDA if variant.cuda else {})
    lines = [f"{name}: {what}" for name, what in lost.items() if not chosen(variant, f"USE_{name}", default=False)]
    if variant.defines.get("BLAS") != "MKL":
        lines.append("MKL: some products and solvers of compressed sparse matrices on the CPU")
    if not chosen(variant, "BUILD_LAZY_TS_BACKEND", default=False):
        lines.append("LAZY_TS_BACKEND: the experimental device `lazy`")
    return "\n".join([*lines, *(["Triton: torch.compile on the GPU, until pip installs it"] if variant.cuda else [])])
