"""PyTorch's switches that a user may turn on with -D. It turns most of them off itself when it lacks a library."""

from sourcekiln import Draft, UsageError, Variant
from sourcekiln.recipes.libtorch.source import is_assembled
from sourcekiln.recipes.switches import Switch, turned_on

_CUDA = "the target libtorch-cuda or libtorch-cudnn"
_DISTRIBUTED = "USE_DISTRIBUTED left on"
_KNOWN = {
    "USE_CUDSS": Switch(packages=("libcudss-dev",), needs=_CUDA),
    "USE_CUFILE": Switch(packages=("libcufile-dev",), needs=_CUDA),
    "USE_CUSPARSELT": Switch(packages=("cusparselt",), needs=_CUDA),
    "USE_GFLAGS": Switch(packages=("gflags",)),
    "USE_GLOG": Switch(packages=("glog=0.6",)),
    "USE_MAGMA": Switch(packages=("magma",), needs=_CUDA),
    "USE_MPI": Switch(packages=("openmpi",)),
    "USE_NCCL": Switch(packages=("nccl",), needs=f"{_CUDA}, and -D USE_SYSTEM_NCCL=ON"),
    "USE_NUMA": Switch(packages=("libnuma",)),
    "USE_SYSTEM_EIGEN_INSTALL": Switch(packages=("eigen=3.4",)),
    **{f"USE_{name}": Switch(needs=_CUDA) for name in ("FLASH_ATTENTION", "MEM_EFF_ATTENTION", "NVRTC")},
    **{f"USE_{name}": Switch(needs=_DISTRIBUTED) for name in ("GLOO", "TENSORPIPE")},
    "USE_UCC": Switch(needs="UCC"),
    # These stay on although they do nothing.
    "USE_NUMPY": Switch("BUILD_PYTHON", needs="--python"),
    "USE_PROF": Switch("htrace_FOUND", needs="htrace"),
    "USE_STATIC_MKL": Switch("MKL_FOUND", ("mkl-static", "mkl-include"), "-D BLAS=MKL"),
    "USE_CUPTI_SO": Switch("USE_KINETO AND USE_CUDA", ("cuda-cupti-dev",), _CUDA),
    **{f"USE_{name}": Switch("APPLE", needs="macOS") for name in ("PYTORCH_METAL", "COREML_DELEGATE")},
    # These are read, but declared nowhere.
    **{f"USE_{name}": Switch(f"USE_{name}", ("openblas",)) for name in ("BLAS", "LAPACK")},
    "BLAS": Switch('MKL_FOUND OR NOT BLAS STREQUAL "MKL"', ("mkl-devel",)),
}
_SUBMODULES = {
    "USE_FBGEMM": "fbgemm",
    "USE_ITT": "ittapi",
    "USE_MIMALLOC": "mimalloc",
    "USE_NNPACK": "NNPACK",
    "USE_VULKAN": "VulkanMemoryAllocator",
    "USE_XNNPACK": "XNNPACK",
    "BUILD_CUSTOM_PROTOBUF": "protobuf",
    "BUILD_TEST": "googletest",
}


def known_switches(variant: Variant) -> dict[str, Switch]:
    if not is_assembled(variant):
        return _KNOWN
    for name in turned_on(variant):
        if name in _SUBMODULES:  # CMake would stop at a missing folder, before the gate could advise
            raise UsageError(
                f"{name} needs the submodule third_party/{_SUBMODULES[name]}, which Debian's source lacks",
                "-o origin=github takes upstream's release archive, which has it",
            )
    return _KNOWN


def adapt_import(draft: Draft) -> None:
    for name in draft.named(r"(?i)python\w*_(executable|include|library)\w*|BUILD_PYTHON"):
        draft.drop(name, "--python builds the Python package")
    for name in [name for name in draft.defines if name in _KNOWN and draft.turns_on(name)]:
        switch = _KNOWN[name]
        if switch.needs not in ("", _DISTRIBUTED) and not (switch.needs == _CUDA and draft.backend != "cpu"):
            draft.drop(name, f"it needs {switch.needs}")
        elif name != "BLAS" or draft.defines[name] == "MKL":
            draft.packages += switch.packages
