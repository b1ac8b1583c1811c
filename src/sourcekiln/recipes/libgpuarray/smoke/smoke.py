"""A kernel from Python. Arguments: the backend, and the folder that pygpu must come from."""

import sys
from pathlib import Path

import numpy as np
import pygpu
from pygpu._array import ndgpuarray

BACKEND, PACKAGE = sys.argv[1], Path(sys.argv[2]).resolve()


def report(status: str, name: str, detail: object) -> None:
    print(f"kiln-check {status} python {name}: {detail}", flush=True)


def has_device() -> bool:
    try:
        return pygpu.gpuarray.count_devices(BACKEND, 0) > 0
    except pygpu.gpuarray.GpuArrayException:  # the C program fails where a device exists and cannot be opened
        return False


report("passed" if Path(pygpu.__file__).resolve().is_relative_to(PACKAGE) else "failed", "pygpu", pygpu.__file__)
if has_device():
    context = pygpu.init("cuda0" if BACKEND == "cuda" else "opencl0:0")
    values = np.arange(4096, dtype="float32") % 256
    above = np.asarray(pygpu.array(values, context=context, cls=ndgpuarray) > 100)
    report("passed" if (above == (values > 100)).all() else "failed", "threshold", f"on {context.devname}")
else:
    report("no-device", "threshold", f"no {BACKEND} device")
