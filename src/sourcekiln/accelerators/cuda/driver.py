"""This machine's cards, as NVIDIA's driver reports them."""

import ctypes
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sourcekiln.accelerators import drivers

_COMPUTE_CAPABILITY_MAJOR, _COMPUTE_CAPABILITY_MINOR = 75, 76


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


def has_cuda_library() -> bool:
    return drivers.load("libcuda.so.1", "nvcuda.dll") is not None


def is_jetson() -> bool:
    return Path("/etc/nv_tegra_release").exists()
