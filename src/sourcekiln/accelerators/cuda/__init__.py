"""NVIDIA's CUDA, with or without cuDNN."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sourcekiln.accelerators.cuda import advice, arm, needs, probe
from sourcekiln.accelerators.cuda.architectures import parse_architectures
from sourcekiln.accelerators.cuda.configured import check_device_code
from sourcekiln.accelerators.cuda.device_code import check_architectures
from sourcekiln.accelerators.cuda.toolkits import WIDELY_USABLE, choose_cuda, locked_toolkits, toolkit_of
from sourcekiln.accelerators.protocol import Accelerator, BuildWith
from sourcekiln.errors import UsageError
from sourcekiln.model.check import Check, Finding
from sourcekiln.model.cuda import Architectures, Cuda, release
from sourcekiln.model.machine import Machine
from sourcekiln.model.options import Options
from sourcekiln.model.plan import Plan
from sourcekiln.model.recipe import BUILD, Backend, Build, Variant
from sourcekiln.model.target import Target
from sourcekiln.model.workspace import LOGS, Workspace
from sourcekiln.toolchain.packages import GCC, base_specs


def toolkit_specs(platform: str, toolkit: str) -> tuple[str, ...]:
    """The base toolchain with that nvcc, and a GCC that goes with it."""
    gcc = "12.4" if release(toolkit) <= (12, 4) else GCC  # conda-forge's nvcc 12.4 does not go with GCC 13
    return (*base_specs(platform, gcc=gcc), f"cuda-version={toolkit}", "cuda-nvcc", "cuda-cudart-dev")


class NvidiaCuda(Accelerator):
    name = "CUDA"
    programs = ("nvcc",)

    def can_run(self, machine: Machine) -> bool:
        return machine.cuda_driver() is not None

    def prefers_system_toolchain(self, machine: Machine) -> bool:
        return machine.is_jetson()

    def choose(
        self,
        target: Target,
        options: Options,
        given: Options,
        machine: Machine,
        *,
        locked: bool,
        build_with: BuildWith | None,
    ) -> tuple[Cuda, list[str]]:
        if target.platform.startswith("osx-"):
            raise UsageError(f"{target.name} does not build on {target.platform}: there is no CUDA for macOS")
        if target.platform != machine.platform:
            return _choose_for_another_platform(target, options, machine, build_with)
        if locked and machine.is_jetson():
            raise UsageError(
                f"the locked CUDA is for servers, and {target.name} on a Jetson needs JetPack's",
                "pass --toolchain system",
            )
        nvcc = None if locked else machine.programs(self.programs).get("nvcc")
        if not (nvcc or machine.has_locked_toolchain):
            raise UsageError(f"{target.name} needs a CUDA toolkit, which GitHub's {machine.platform} runners lack")
        toolkits = toolkit_of(nvcc) if nvcc else locked_toolkits(target.recipe.toolkits, options.get("cuda"))
        return choose_cuda(target, toolkits, options.get("cuda"), options.get("cuda_arch"), machine, build_with)

    def complete(self, variant: Variant, build: Build) -> Build:
        return arm.with_wheels(variant, build) if variant.cross else build

    def lay_out(self, variant: Variant, space: Workspace) -> None:
        if variant.cross:
            arm.lay_out_toolkit(space)

    def packages(self, variant: Variant, machine: Machine) -> tuple[str, ...]:
        return toolkit_specs(machine.platform, _settings(variant).toolkit)

    def toolchain_gigabytes(self, backend: Backend) -> float:
        return 4 if backend == "cudnn" else 2

    def shared_options(self, variant: Variant) -> Options:
        return _settings(variant).options()

    def inputs(self, variant: Variant) -> dict[str, str]:
        cuda = _settings(variant)
        return {"cuda": cuda.toolkit, "cuda-arch": " ".join(cuda.architectures.spelled())}

    def check_machine(self, plan: Plan, machine: Machine) -> Iterator[Finding]:
        cuda, driver = _settings(plan.variant), None if plan.variant.cross else machine.cuda_driver()
        yield Finding("cuda", "ok", f"toolkit {cuda.toolkit} builds for {' '.join(cuda.architectures.spelled())}")
        yield from advice.card_and_driver(cuda, plan.build, driver)
        if plan.variant.locked and needs.has_cudnn_8(plan.build) and (too_old := advice.beyond_cudnn_8(cuda, driver)):
            yield too_old

    def check_toolchain(self, variant: Variant, space: Workspace) -> Iterator[Finding]:
        yield probe.probe_cuda(space, _settings(variant))
        if variant.backend == "cudnn":
            yield probe.probe_cudnn(space, _settings(variant))

    def prepare(self, variant: Variant, space: Workspace) -> Workspace:
        """The old FindCUDA would pick another nvcc. Unlike a definition, a variable reaches nested projects too."""
        space = arm.with_toolkit(space) if variant.cross else space
        nvcc = space.environment.get("CUDACXX")
        found = {"CUDA_NVCC_EXECUTABLE": nvcc, "CUDA_BIN_PATH": Path(nvcc).parent.as_posix()} if nvcc else {}
        return space.extended(found)

    def check_configured(self, plan: Plan, space: Workspace) -> None:
        wanted = _settings(plan.variant).architectures
        check_device_code(plan, wanted, space.real(BUILD), space.real(LOGS / "configure.log"))

    def with_device(self, space: Workspace) -> Workspace:
        """The driver is the one thing of the machine's that a kernel needs."""
        options = [word for path in Path("/dev").glob("nvidia*") for word in ("--dev-bind", str(path), str(path))]
        loaded = re.search(r"/.*/libcuda\.so.*", Path("/proc/self/maps").read_text())
        folder = Path(loaded[0]).parent if loaded else None
        patterns = ("libcuda.so*", "libnvcuvid.so*", "libnvidia-*.so*")
        for library in (file for pattern in patterns for file in folder.glob(pattern)) if folder else ():
            options += ["--ro-bind-try", str(library), f"/kiln-driver/{library.name}"]
        return space.extended(
            {}, [*options, "--ro-bind-try", "/sys", "/sys", "--setenv", "LD_LIBRARY_PATH", "/kiln-driver"]
        )

    def check_binaries(self, settings: Cuda | None, paths: Iterable[Path]) -> Check:
        return check_architectures(paths, settings.architectures if settings else Architectures())


def _choose_for_another_platform(
    target: Target, options: Options, machine: Machine, build_with: BuildWith | None
) -> tuple[Cuda, list[str]]:
    if target.platform != "linux-aarch64":
        raise UsageError(
            f"{target.name} cannot be cross-built for {target.platform}: nvcc needs MSVC there, not MinGW",
            "build it on Windows, with Visual Studio and NVIDIA's toolkit",
        )
    allowed = locked_toolkits(target.recipe.toolkits)
    toolkits = {name: allowed[name] for name in arm.wheels() if name in allowed}
    toolkit, arch = options.get("cuda"), options.get("cuda_arch")
    if not toolkits or (toolkit and toolkit not in toolkits):
        raise UsageError(
            f"{target.name} asks for CUDA {toolkit or ' or '.join(target.recipe.toolkits)}, "
            f"and a cross build for Arm has {' and '.join(arm.wheels())}",
            f"pass --cuda {next(iter(toolkits))}" if toolkits else "build it on the Arm machine",
        )
    if arch and "native" in arch.lower():
        raise UsageError("--cuda-arch native means this machine's card", "name the other machine's card or its number")
    if arch:
        arm.refuse_tegra(target.name, parse_architectures(arch, (), next(iter(toolkits.values()))).architectures)
    cuda, _ = choose_cuda(target, toolkits, toolkit, arch or WIDELY_USABLE, machine, build_with)
    assumed = f"this builds for {WIDELY_USABLE}, which newer cards compile when it starts; --cuda-arch names yours"
    return cuda, [] if arch else [assumed]


def _settings(variant: Variant) -> Cuda:
    assert variant.cuda
    return variant.cuda


accelerator = NvidiaCuda()
