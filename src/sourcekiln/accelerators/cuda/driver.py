"""This machine's cards, as NVIDIA's driver reports them."""

import ctypes
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sourcekiln.accelerators import drivers

_COMPUTE_CAPABILITY_MAJOR, _COMPUTE_CAPABILITY_MINOR = 75, 76
_NO_FAULT = (0, 34, 100)
"""All is well, the library is the toolkit's stub, or there is no card."""
_FAULTS = {
    802: "the system is not ready; a machine with NVSwitch needs its fabric manager",
    803: "its library and its kernel module differ, as after an upgrade without a reboot",
    804: "a container's compatibility library does not suit this card",
    999: "a reboot often mends that, as after a suspend",
}


class Card(NamedTuple):
    name: str
    capability: int
    """8.6 is 86."""


class CudaDriver(NamedTuple):
    version: tuple[int, int]
    """The newest CUDA that it runs."""
    cards: tuple[Card, ...]


@cache
def cuda_driver() -> CudaDriver | None:
    """None without a driver or without a card."""
    library = drivers.load("libcuda.so.1", "nvcuda.dll")
    version, count = ctypes.c_int(), ctypes.c_int()
    if library is None or library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count)):
        return None
    library.cuDriverGetVersion(ctypes.byref(version))
    cards = []
    for index in range(count.value):
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        name = ctypes.create_string_buffer(256)
        library.cuDeviceGet(ctypes.byref(device), index)
        library.cuDeviceGetName(name, len(name), device)
        library.cuDeviceGetAttribute(ctypes.byref(major), _COMPUTE_CAPABILITY_MAJOR, device)
        library.cuDeviceGetAttribute(ctypes.byref(minor), _COMPUTE_CAPABILITY_MINOR, device)
        cards.append(Card(name.value.decode(errors="replace"), major.value * 10 + minor.value))
    return CudaDriver((version.value // 1000, version.value % 1000 // 10), tuple(cards)) if cards else None


@cache
def fault() -> str | None:
    """Where there is a card, and its driver does not start."""
    library = drivers.load("libcuda.so.1", "nvcuda.dll")
    code = library.cuInit(0) if library else 0
    why = _FAULTS.get(code, "`nvidia-smi` may tell why")
    return None if code in _NO_FAULT else f"NVIDIA's driver does not start (error {code}): {why}"


def has_cuda_library() -> bool:
    return drivers.load("libcuda.so.1", "nvcuda.dll") is not None


def is_jetson() -> bool:
    return Path("/etc/nv_tegra_release").exists()
