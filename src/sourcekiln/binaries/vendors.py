"""What holds for device makers' libraries in any install, whatever its backend."""

import re
from collections.abc import Iterable
from pathlib import Path

DRIVER = re.compile(r"lib(cuda|dxcore|nvcuvid|nvidia-.*)\.so(\.\d+)*")
_TOOLKIT = r"lib(cu(dart|blas|fft|rand|solver|sparse|dnn|pti)|npp|nv(rtc|JitLink|ToolsExt))[\w-]*\.so.*"
OF_TORCH = re.compile(r"lib(torch(_(cpu|cuda|hip|xpu|python)\w*)?|c10(_\w+)?)\.so")
SHARED_PACKAGES = "cuda-"
"""Begins the names of those that all recipes in a prefix must agree on."""


def is_a_drivers(library: str) -> bool:
    return bool(DRIVER.fullmatch(library))


def is_a_toolkits(library: str) -> bool:
    """These open each other by name, so they must keep it."""
    return bool(re.fullmatch(_TOOLKIT, library))


def wheel_folders(library: str) -> list[str]:
    """Where the maker's own wheels have one of its toolkit's libraries, from site-packages."""
    found = re.match(r"lib(cudart|cublas|cufft|curand|cusolver|cusparse|cudnn|cupti|npp|nvrtc|nvJitLink)", library)
    name = (
        {"cudart": "cuda_runtime", "nvrtc": "cuda_nvrtc", "cupti": "cuda_cupti"}.get(found[1], found[1])
        if found
        else ""
    )
    return [f"nvidia/{name.lower()}/lib", "nvidia/cu13/lib"] if name else []


def opened_by(dll: Path) -> Iterable[Path]:
    return dll.parent.glob("cudnn_*.dll") if dll.name.lower().startswith("cudnn64") else ()
