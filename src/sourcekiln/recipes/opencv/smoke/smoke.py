"""The C++ program's checks, from Python. Arguments: the backend, and the folder that cv2 must come from."""

import ast
import ctypes
import importlib
import os
import re
import sys
import tempfile
from contextlib import suppress
from functools import reduce
from pathlib import Path

# The hard case for a wheel: the machine's C++ runtime, perhaps an older one, is loaded already.
with suppress(OSError):
    ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)

import cv2
import numpy as np

BACKEND, PACKAGE = sys.argv[1], Path(sys.argv[2]).resolve()
IMAGE = (np.add.outer(np.arange(479) * 13, np.arange(641) * 7) % 256).astype(np.uint8)
EXPECTED = np.where(IMAGE > 128, 255, 0)


def report(status: str, name: str, detail: str) -> None:
    print(f"kiln-check {status} python {name}: {detail}", flush=True)


def check(name: str, passed: object, detail: str) -> None:
    report("passed" if passed else "failed", name, detail)


def check_device_threshold() -> bool:
    """Returns whether there is a device."""
    name = f"threshold on {BACKEND}"
    if BACKEND == "opencl":
        if not cv2.ocl.useOpenCL():
            report("no-device", name, "no OpenCL GPU; OPENCV_OPENCL_DEVICE=:CPU: selects another device")
            return False
        result = cv2.threshold(cv2.UMat(IMAGE), 128, 255, cv2.THRESH_BINARY)[1].get()
    else:
        line = re.search(r"NVIDIA CUDA: +(YES.*)", cv2.getBuildInformation())
        check("cuda build", line, line[1] if line else "the build information does not name CUDA")
        if cv2.cuda.getCudaEnabledDeviceCount() < 1:
            report("no-device", name, "no CUDA device")
            return False
        on_device = cv2.cuda.GpuMat()
        on_device.upload(IMAGE)
        result = cv2.cuda.threshold(on_device, 128, 255, cv2.THRESH_BINARY)[1].download()
    check(name, np.array_equal(result, EXPECTED), "against NumPy")
    return True


def field(number: int, value: "int | bytes") -> bytes:
    """One protobuf field. Everything here is below 128, or 16384 for a length."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    length = [len(value)] if len(value) < 128 else [len(value) % 128 + 128, len(value) // 128]
    return bytes([number << 3 | 2, *length]) + value


def convolution_model(weights: "np.ndarray") -> "np.ndarray":
    """An ONNX file with one 3x3 convolution of a 16x16 image."""

    def tensor(name: bytes, side: int) -> bytes:
        shape = b"".join(field(1, field(1, size)) for size in (1, 1, side, side))
        return field(1, name) + field(2, field(1, field(1, 1) + field(2, shape)))

    kernel_shape = field(1, b"kernel_shape") + field(8, 3) + field(8, 3)
    node = field(1, b"x") + field(1, b"w") + field(2, b"y") + field(4, b"Conv") + field(5, kernel_shape)
    stored = b"".join(field(1, size) for size in weights.shape) + field(2, 1) + field(8, b"w")
    graph = field(1, node) + field(5, stored + field(9, weights.tobytes()))
    graph += field(11, tensor(b"x", 16)) + field(12, tensor(b"y", 14))
    return np.frombuffer(field(1, 7) + field(7, graph) + field(8, field(2, 13)), np.uint8)


def forward(net: "cv2.dnn.Net") -> "tuple[np.ndarray, set[str]]":
    """The network's output, and what computed it. OpenCV 5's engine says so only in its log."""
    if cv2.__version__.startswith("4."):
        return net.forward(), set(re.findall(r"(CUDA|VULKAN)/\1", net.dump())) or {"CPU"}
    logging, stdout = cv2.utils.logging, os.dup(1)
    with tempfile.TemporaryFile("w+") as log:
        os.dup2(log.fileno(), 1)
        level = logging.setLogLevel(logging.LOG_LEVEL_INFO)
        try:
            output = net.forward()
        finally:
            logging.setLogLevel(level)
            ctypes.CDLL(None).fflush(None)  # OpenCV leaves the lines in C's buffer
            os.dup2(stdout, 1)
        log.seek(0)
        places = dict(re.findall(r"finalize op (#\d+) .* -> (\w+)", log.read()))
    return output, set(places.values())


def check_dnn(name: str, place: str) -> None:
    image = IMAGE[:16, :16].astype(np.float32) / 255
    weights = np.linspace(-1, 1, 9, dtype=np.float32).reshape(1, 1, 3, 3)
    expected = (np.lib.stride_tricks.sliding_window_view(image, (3, 3)) * weights).sum(axis=(2, 3))
    net = cv2.dnn.readNetFromONNX(convolution_model(weights))
    if place != "CPU":
        net.setPreferableBackend(cv2.dnn.DNN_BACKEND_CUDA if place == "CUDA" else cv2.dnn.DNN_BACKEND_VKCOM)
        net.setPreferableTarget(getattr(cv2.dnn, f"DNN_TARGET_{place}"))
    net.setInput(image[None, None])
    output, places = forward(net)
    error = np.abs(output[0, 0] - expected).max()
    if not places and place == "CPU":  # 5.0's engine has no other device, and logs none
        places = {"CPU"}
    detail = f"on {' and '.join(sorted(places)) or 'a device that its log does not name'}, within {error:.1g} of NumPy"
    detail += f" ({os.environ['KILN_DEVICE']})" if place == "VULKAN" else ""
    check(name, places == {place} and error < 1e-2, detail)


def check_stubs() -> None:
    """Each class and function that a stub declares must be in its module."""
    importlib.import_module("cv2.typing")
    declared, absent = 0, []
    for stub in Path(cv2.__file__).parent.rglob("__init__.pyi"):
        path = stub.parent.relative_to(Path(cv2.__file__).parent).parts
        module = reduce(lambda parent, name: getattr(parent, name, None), path, cv2)
        nodes = ast.parse(stub.read_text()).body
        names = {node.name for node in nodes if isinstance(node, (ast.ClassDef, ast.FunctionDef))}
        names = {name for name in names if not name.endswith("Protocol")}  # these exist for type checkers alone
        declared += len(names)
        absent += [".".join(["cv2", *path, name]) for name in sorted(names) if not hasattr(module, name)]
    detail = f"not built: {', '.join(absent[:9])}" if absent else f"{declared} classes and functions, all built"
    check("stubs", declared and not absent, detail)


def check_png() -> None:
    if not cv2.haveImageWriter(".png"):
        report("not-run", "png", "this OpenCV was built without PNG")
        return
    decoded = cv2.imdecode(cv2.imencode(".png", IMAGE)[1], cv2.IMREAD_UNCHANGED)
    check("png", np.array_equal(decoded, IMAGE), "encoded and decoded")


def check_libraries() -> None:
    mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    ours = [path for path in mapped if "libopencv_" in path]
    strays = [path for path in ours if Path(path).parent != PACKAGE.with_name("cv2.libs")]
    check("libraries", not strays, ", ".join(strays) or f"{len(ours)} OpenCV libraries, all from the wheel")


check("cv2", Path(cv2.__file__).resolve().is_relative_to(PACKAGE), cv2.__file__)
check_stubs()
check_png()
check("threshold", np.array_equal(cv2.threshold(IMAGE, 128, 255, cv2.THRESH_BINARY)[1], EXPECTED), "against NumPy")
has_device = BACKEND not in ("cpu", "vulkan") and check_device_threshold()
if hasattr(cv2, "dnn"):
    check_dnn("dnn", "CPU")
if BACKEND == "cudnn" and has_device:
    check_dnn("dnn on cuda", "CUDA")
elif BACKEND == "cudnn":
    report("no-device", "dnn on cuda", "no CUDA device")
elif BACKEND == "vulkan" and os.environ.get("KILN_DEVICE"):
    check_dnn("dnn on vulkan", "VULKAN")
elif BACKEND == "vulkan":
    report("no-device", "dnn on vulkan", "no Vulkan device")
check_libraries()
