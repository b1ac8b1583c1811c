"""CUDA for PyTorch's extensions: the release that a torch has, and what an extension's files ask for."""

import re
from collections.abc import Sequence
from pathlib import Path

from sourcekiln import files
from sourcekiln.errors import UsageError
from sourcekiln.model.cuda import Cuda
from sourcekiln.model.workspace import SCRATCH, Workspace

_PREAMBLE = """\
import torch, types
card = {card}
torch.cuda.is_available, torch.cuda.device_count = lambda: bool(card), lambda: int(bool(card))
if card:
    properties = types.SimpleNamespace(name="the requested card", major=card[0], minor=card[1])
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_device_capability = lambda *_, **__: card
    torch.cuda.get_device_properties = lambda *_, **__: properties
    torch.cuda.get_device_name = lambda *_, **__: properties.name
"""
_PACKAGES = {
    "cuda-profiler-api": "cuda_profiler_api",
    "cuda-nvml-dev": "nvml",
    "libnpp-dev": r"npp\w*",
    "libnvjpeg-dev": "nvjpeg",
    "cutensor": "cutensor",
}
"""Each with its headers. The other libraries come with torch."""
_FOR_TORCHS_CMAKE = ("cuda-nvrtc", "cuda-nvtx", "libcublas", "libcufft", "libcurand", "libcusolver", "libcusparse")
_SOURCES = (".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp")


def release_of(wheels: Sequence[str]) -> str | None:
    """Of the torch among these file names."""
    listed = "\n".join(wheels).lower()
    found = re.search(r"(?m)^torch-[^-]*\+cu(\d+)(\d)\b", listed)
    found = found or re.search(r"(?m)^nvidia_cuda_runtime(?:_cu\d+)?-(\d+)\.(\d+)", listed)
    return f"{found[1]}.{found[2]}" if found else None


def require_fitting(torch: str, own: str | None, asked: str | None) -> str:
    if not own:
        raise UsageError(
            f"torch {torch} has no CUDA, so an extension for it can have none",
            "build the cpu target; or install a torch with CUDA first",
        )
    if asked and asked.partition(".")[0] != own.partition(".")[0]:
        raise UsageError(f"torch {torch} is for CUDA {own}, and refuses an extension for {asked}", f"use CUDA {own}")
    return asked or own


def preamble(cuda: Cuda | None) -> str:
    """Many a setup.py builds its kernels only where torch sees a card, and then for that one."""
    return _PREAMBLE.format(card=divmod(cuda.architectures.capabilities()[-1], 10) if cuda else None)


def with_nvidias_wheels(space: Workspace, site: Path, seen_at: str) -> Workspace:
    """Torch's own headers include cuBLAS's and others, which come in the wheels that it requires."""

    def seen(path: Path) -> str:
        return f"{seen_at}/{path.relative_to(site).as_posix()}"

    headers, names = list(map(seen, sorted(site.glob("nvidia/*/include")))), space.real(SCRATCH / "nvidia")
    if not headers:
        return space
    names.mkdir(exist_ok=True)
    for library in sorted(site.glob("nvidia/*/lib/lib*.so.*")):
        if not (link := names / re.sub(r"\.so\..*", ".so", library.name)).is_symlink():
            link.symlink_to(seen(library))
    added = dict.fromkeys(("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), headers)
    added["LIBRARY_PATH"] = [space.seen(SCRATCH / "nvidia")]
    return space.extended({n: ":".join(filter(None, [space.environment.get(n), *more])) for n, more in added.items()})


def guess_backend(top: Path, script: str) -> dict[str, object] | None:
    sources = [name for name in files.names_in(top) if name.endswith(_SOURCES) and (top / name).is_file()]
    if not any(name.endswith(".cu") for name in sources) and "CUDAExtension(" not in script:
        return None
    own = (name for name in sources if not re.search(r"(^|/)(third.?party|cutlass|examples?|tests?|tools)/", name))
    included = {each for name in own for each in re.findall(rb'#\s*include\s*[<"](\w+)\.h', (top / name).read_bytes())}
    packages = [name for name, header in _PACKAGES.items() if any(re.fullmatch(header.encode(), e) for e in included)]
    packages += ["cuda-driver-dev"] if re.search(r"""-lcuda\b|libraries\s*=\s*\[[^]]*["']cuda["']""", script) else []
    packages += [f"{name}-dev" for name in _FOR_TORCHS_CMAKE if re.search(r"(?i)find_package\s*\(\s*Torch", script)]
    forcing = re.findall(r"""(?:getenv|environ\.get)\(\s*["'](\w*FORCE_CUDA)["']""", script)
    return {key: value for key, value in {"packages": packages, "env": dict.fromkeys(forcing, "1")}.items() if value}
