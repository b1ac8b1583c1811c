"""Checks of the torch package. Arguments: the backend, and the folder that torch must come from."""

import ctypes
import os
import socket
import subprocess
import sys
import warnings
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import torch

Result = tuple[object, str]


class NotBuilt(Exception):
    pass


def report(status: str, name: str, detail: str) -> None:
    print(f"kiln-check {status} python {name}: {' '.join(detail.split())[-600:]}", flush=True)


def run(name: str, check: Callable[..., Result], *arguments: object) -> None:
    try:
        passed, detail = check(*arguments)
        report("passed" if passed else "failed", name, detail)
    except NotBuilt:
        report("not-run", name, "it was switched off")
    except Exception as error:
        report("failed", name, f"{type(error).__name__}: {error}")


def imported(backend: str, package: Path) -> Result:
    wanted = ("include/torch/extension.h", "include/pybind11/pybind11.h", "_C/__init__.pyi", "share/cmake/Torch")
    if missing := [name for name in wanted if not (package / name).exists()]:
        return False, f"the package lacks {missing[0]}"
    is_ours = Path(torch.__file__).parent.resolve() == package.resolve()
    return is_ours and bool(torch.version.cuda) == (backend != "cpu"), f"{torch.__version__} from {torch.__file__}"


def shares_with_numpy() -> Result:
    array = np.arange(6.0)
    torch.from_numpy(array).mul_(2)
    return array.tolist() == [0, 2, 4, 6, 8, 10], f"a tensor shares an array of NumPy {np.__version__}"


def trains(device: str) -> Result:
    """Tells bright upper halves from bright lower ones."""
    torch.manual_seed(1)
    labels, images = torch.arange(64) % 2, torch.randn(64, 1, 8, 8)
    images[labels == 0, :, :4] += 1
    images[labels == 1, :, 4:] += 1
    nn, images, labels = torch.nn, images.to(device), labels.to(device)
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        (loss := nn.functional.cross_entropy(model(images), labels)).backward()
        optimizer.step()
    return loss.item() < 0.01, f"a small network's loss fell to {loss.item():.1e}"


def has_one_openmp() -> Result:
    """Code from the machine's g++ asks for this name."""
    if not torch.backends.openmp.is_available():
        raise NotBuilt
    before = torch.get_num_threads()
    torch.set_num_threads(before + 1)
    theirs = ctypes.CDLL("libgomp.so.1").omp_get_max_threads()
    torch.set_num_threads(before)
    return theirs == before + 1, f"an extension's OpenMP has {theirs} threads when torch has {before + 1}"


def profiles() -> Result:
    if not torch.autograd.kineto_available():
        raise NotBuilt
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        torch.ones(8, 8).mm(torch.ones(8, 8))
    return any(event.name == "aten::mm" for event in profile.events()), "it recorded a matrix product"


def quantises() -> Result:
    if not (engines := [each for each in torch.backends.quantized.supported_engines if each != "none"]):
        raise NotBuilt
    torch.manual_seed(1)
    model, inputs, errors = torch.nn.Sequential(torch.nn.Linear(16, 16)), torch.randn(4, 16), []
    for torch.backends.quantized.engine in engines:
        small = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
        errors.append((small(inputs) - model(inputs)).abs().max().item())
    return min(errors) > 0 and max(errors) < 0.05, f"8 bits are within {max(errors):.3f}, in {' and '.join(engines)}"


def reduces() -> Result:
    if not (torch.distributed.is_available() and torch.distributed.is_gloo_available()):
        raise NotBuilt
    (torchrun,) = (each for each in distribution("torch").entry_points if each.name == "torchrun")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        where = ["--master-addr", "127.0.0.1", "--master-port", str(probe.getsockname()[1])]
    command = [sys.executable, "-I", "-m", torchrun.module, *where, "--nproc-per-node", "2", __file__]
    done = subprocess.run(
        command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True, timeout=300, check=False
    )
    passed = not done.returncode and done.stdout.count("[3.0, 30.0]") == 2
    return passed, "torchrun's two processes summed over Gloo" if passed else done.stdout + done.stderr


def reduce_as_one_rank() -> None:
    torch.distributed.init_process_group("gloo")
    values = torch.tensor([1.0, 10.0]) * (torch.distributed.get_rank() + 1)
    torch.distributed.all_reduce(values)
    sys.stdout.write(f"{values.tolist()}\n")
    torch.distributed.destroy_process_group()


def attends_efficiently() -> Result:
    from torch.nn.attention import SDPBackend, sdpa_kernel

    query = torch.randn(2, 4, 32, 64)
    expected = torch.nn.functional.scaled_dot_product_attention(query, query, query)
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        found = torch.nn.functional.scaled_dot_product_attention(*[query.cuda()] * 3)
    return torch.allclose(found.cpu(), expected, atol=1e-2), "the memory-efficient kernel, against the CPU"


def has_cudnn() -> Result:
    return torch.backends.cudnn.is_acceptable(torch.ones(1).cuda()), f"cuDNN {torch.backends.cudnn.version()}"


def main(backend: str, package: str) -> None:
    warnings.simplefilter("ignore")
    run("import", imported, backend, Path(package))
    run("numpy", shares_with_numpy)
    run("training", trains, "cpu")
    run("openmp", has_one_openmp)
    run("profiler", profiles)
    run("quantisation", quantises)
    run("all-reduce", reduces)
    on_the_gpu: dict[str, Callable[[], Result]] = {"training": lambda: trains("cuda"), "attention": attends_efficiently}
    on_the_gpu |= {"cudnn": has_cudnn} if backend == "cudnn" else {}
    for name, check in on_the_gpu.items() if backend != "cpu" else ():
        if torch.cuda.is_available():
            run(f"{name} on the gpu", check)
        else:
            report("no-device", f"{name} on the gpu", "no CUDA device")


if __name__ == "__main__":
    if "LOCAL_RANK" in os.environ:
        reduce_as_one_rank()
    else:
        main(*sys.argv[1:])
