"""OpenCL, whose kernels are compiled when they run."""

import ctypes
from collections.abc import Sequence
from functools import cache

from sourcekiln.accelerators import drivers
from sourcekiln.accelerators.protocol import Device, Found
from sourcekiln.model.machine import Machine

_ANY_TYPE, _DEVICE_NAME, _MOST = ctypes.c_uint64(0xFFFFFFFF), 0x102B, 16


@cache
def _devices() -> list[Found]:
    library = drivers.load("libOpenCL.so.1", "OpenCL.dll")
    platforms, devices, count = (ctypes.c_void_p * _MOST)(), (ctypes.c_void_p * _MOST)(), ctypes.c_uint()
    if library is None or library.clGetPlatformIDs(_MOST, platforms, ctypes.byref(count)):
        return []
    found, name = [], ctypes.create_string_buffer(1024)
    for platform in platforms[: count.value]:
        if not library.clGetDeviceIDs(ctypes.c_void_p(platform), _ANY_TYPE, _MOST, devices, ctypes.byref(count)):
            for device in devices[: count.value]:
                library.clGetDeviceInfo(ctypes.c_void_p(device), _DEVICE_NAME, ctypes.c_size_t(len(name)), name, None)
                found.append(Found(name.value.decode(errors="replace")))
    return found


class OpenCl(Device):
    name = "OpenCL"
    required_by = r"find_package\s*\(\s*OpenCL\b[^)]*REQUIRED|dependency\('OpenCL'(?![^)]*required)"
    signs_of_absence = "CL_(PLATFORM|DEVICE)_NOT_FOUND"
    variables = "OCL_ICD_.*|OPENCV_OPENCL_DEVICE"
    device_files = ("dri", "kfd", "nvidia*")
    emulators = ("Wine",)

    def found_on(self, machine: Machine) -> Sequence[Found]:
        return machine.probe(_devices) or ()
