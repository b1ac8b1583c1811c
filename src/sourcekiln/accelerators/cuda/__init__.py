"""NVIDIA's CUDA, with or without cuDNN."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sourcekiln.accelerators.cuda import advice, arm, definitions, driver, examining, home, needs, nvcc, probe, pytorch
from sourcekiln.accelerators.cuda.architectures import parse_architectures
from sourcekiln.accelerators.cuda.configured import check_device_code
from sourcekiln.accelerators.cuda.device_code import architectures_in, check_architectures
from sourcekiln.accelerators.cuda.toolkits import choose_for, shipped_toolkits
from sourcekiln.accelerators.gate import Configured
from sourcekiln.accelerators.protocol import Device, Found, Request
from sourcekiln.binaries import vendors
from sourcekiln.model.check import Check, Finding
from sourcekiln.model.cmake_meanings import Draft
from sourcekiln.model.compiler import Compiler
from sourcekiln.model.cuda import Architectures, Cuda, release
from sourcekiln.model.lock import Package
from sourcekiln.model.machine import Machine
from sourcekiln.model.manifest import Manifest
from sourcekiln.model.native_package import NativePackage
from sourcekiln.model.options import Options
from sourcekiln.model.recipe import Build, Recipe, Value, Variant
from sourcekiln.model.workspace import Workspace
from sourcekiln.toolchain.packages import GCC, base_specs

_WSL = "/usr/lib/wsl"
"""Its libcuda opens the real one in there."""
_IGNORED = {
    **dict.fromkeys(("NO_CUDA", "USE_CUDA", "USE_CUDNN", "CPU_ONLY"), "the target names the backend"),
    **dict.fromkeys(("TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "CUDA_ARCH_BIN"), "use --cuda-arch"),
}
_FOR_THE_MACHINES_TOOLKIT = dict.fromkeys(
    ("CUDA_HOME", "CUDA_PATH", "CUDACXX", "CUDNN_PATH"), "it counts with --toolchain system"
)


def toolkit_specs(platform: str, toolkit: str) -> tuple[str, ...]:
    """The base toolchain with that nvcc, and a GCC that goes with it."""
    gcc = "12.4" if release(toolkit) <= (12, 4) else GCC  # conda-forge's nvcc 12.4 does not go with GCC 13
    return (*base_specs(platform, gcc=gcc), f"cuda-version={toolkit}", "cuda-nvcc", "cuda-cudart-dev")


@dataclass(frozen=True)
class Nvidia(Device):
    cuda: Cuda | None = None

    name = "CUDA"
    required_by = r"find_package\s*\(\s*CUDA(Toolkit)?\b[^)]*REQUIRED|project\s*\([^)]*\sCUDA[\s)]"
    signs_of_absence = r"no CUDA-capable device|driver version is insufficient|libcuda\.so"
    variables = "CUDA_(VISIBLE_DEVICES|DEVICE_ORDER)"
    device_files = ("nvidia*", "dxg")
    compiler = "nvcc"
    host_compiler_settings = ("CUDAHOSTCXX", "CMAKE_CUDA_HOST_COMPILER")
    headline_packages = ("cuda-nvcc", "cudnn")
    no_code = "no CUDA"

    @property
    def _settings(self) -> Cuda:
        assert self.cuda
        return self.cuda

    @property
    def _architectures(self) -> Architectures:
        return self.cuda.architectures if self.cuda else Architectures()

    def found_on(self, machine: Machine) -> list[Found]:
        found = machine.probe(driver.cuda_driver)
        return [Found(card.name) for card in found.cards] if found else []

    def check_machine(self, variant: Variant, build: Build, machine: Machine) -> Iterator[Finding]:
        cuda, found = self._settings, machine.probe(driver.cuda_driver)
        yield Finding("cuda", "ok", f"toolkit {cuda.toolkit} builds for {' '.join(cuda.architectures.spelled())}")
        yield from advice.card_and_driver(cuda, build, found)
        if variant.locked and needs.has_cudnn_8(build) and (too_old := advice.beyond_cudnn_8(cuda, found)):
            yield too_old

    def prefers_system_toolchain(self, machine: Machine) -> bool:
        return bool(machine.probe(driver.is_jetson))

    def chosen(self, request: Request) -> tuple[Device, list[str]]:
        build = request.build_with
        cuda, notes = choose_for(request, build and (lambda cuda: build(Nvidia(self.backend, cuda))))
        return Nvidia(self.backend, cuda), notes

    def as_asked(self, options: Options, machine: Machine) -> Device:
        if not (listed := options.get("cuda_arch")):
            return self
        found = machine.probe(driver.cuda_driver)
        return Nvidia(self.backend, Cuda("", parse_architectures(listed, found.cards if found else ()).architectures))

    def options(self) -> Options:
        return {"cuda": self._settings.toolkit, "cuda_arch": " ".join(self._architectures.spelled())}

    def shown_in(self, variant: Variant) -> Variant:
        return replace(variant, cuda=self.cuda)

    def recorded_in(self, manifest: Manifest) -> Manifest:
        return replace(manifest, cuda=self.cuda)

    def as_recorded(self, manifest: Manifest) -> Device:
        return Nvidia(self.backend, manifest.cuda)

    def packages(self, builder: str) -> tuple[str, ...]:
        return toolkit_specs(builder, self._settings.toolkit)

    def programs(self) -> dict[str, str]:
        return {"nvcc": nvcc.machines_own()}

    def toolchain_gigabytes(self) -> float:
        return 4 if self.backend == "cudnn" else 2

    def machine_inputs(self) -> dict[str, str]:
        return {"cudnn": str(homes[0])} if (homes := nvcc.cudnn_home()) else {}

    def complete(self, variant: Variant, build: Build) -> Build:
        return arm.with_wheels(variant, build) if variant.cross else build

    def require_host_compiler(self, compiler: Compiler) -> None:
        needs.require_host_compiler(self._settings.toolkit, compiler)

    def in_place_of_unfit(self, packages: Sequence[Package]) -> Sequence[str]:
        return needs.cudnn_for_old_cards(packages, self._architectures)

    def cmake_defines(self) -> dict[str, Value]:
        return {"CMAKE_CUDA_ARCHITECTURES": self._architectures.for_cmake(), "CMAKE_CUDA_RUNTIME_LIBRARY": "Shared"}

    def python_variables(self) -> dict[str, str]:
        for_torch = (re.sub(r"(\d)-virtual", r".\1+PTX", each) for each in self._architectures.spelled())
        return {"CUDAARCHS": self._architectures.for_cmake(), "TORCH_CUDA_ARCH_LIST": ";".join(for_torch)}

    def lay_out(self, variant: Variant, space: Workspace) -> None:
        if variant.cross:
            arm.lay_out_toolkit(space)

    def prepare(self, variant: Variant, build: Build, space: Workspace) -> Workspace:
        """The old FindCUDA would pick another nvcc. Unlike a definition, a variable reaches nested projects too."""
        space = arm.with_toolkit(space) if variant.cross else space
        if not (own := space.environment.get("CUDACXX")):
            return space
        space = space.extended({"CUDA_NVCC_EXECUTABLE": own, "CUDA_BIN_PATH": Path(own).parent.as_posix()})
        return home.with_home(space, self._architectures) if home.overrules(build) else space

    def notes_on_build(self, space: Workspace) -> Iterator[str]:
        return home.notes_on_kept(space)

    def demands_of_torch(self, wheels: Sequence[str], options: Options) -> Options:
        torch = next(name.split("-")[1] for name in wheels if name.startswith("torch-"))
        release = pytorch.require_fitting(torch, pytorch.release_of(wheels), options.get("cuda"))
        return {} if options.get("toolchain") == "system" else {"cuda": release}

    def with_python_packages(self, space: Workspace, site: Path, seen_at: str) -> Workspace:
        return pytorch.with_nvidias_wheels(space, site, seen_at)

    def torch_preamble(self) -> str:
        return pytorch.preamble(self.cuda)

    def guess_backend(self, top: Path, script: str) -> dict[str, object] | None:
        return pytorch.guess_backend(top, script)

    def examine(self, package: NativePackage, options: Options, machine: Machine) -> Iterator[Finding]:
        found, listed = machine.probe(driver.cuda_driver), options.get("cuda_arch")
        if not listed:
            return examining.examine(package, found.cards if found else (), found)
        wanted = parse_architectures(listed, found.cards if found else ())
        cards = [driver.Card(wanted.card_names.get(each, ""), each) for each in wanted.architectures.capabilities()]
        return examining.examine(package, cards, None)

    def dll_folders(self, space: Workspace) -> list[Path]:
        homes = [space.programs["nvcc"].parents[1], *nvcc.cudnn_home()] if "nvcc" in space.programs else []
        return [folder for home in homes for folder in sorted(home.glob("bin/**/"))]

    def check_toolchain(self, space: Workspace) -> Iterator[Finding]:
        yield probe.probe_cuda(space, self._settings)
        if self.backend == "cudnn":
            yield probe.probe_cudnn(space, self._settings)

    def check_configured(self, configured: Configured) -> None:
        check_device_code(configured, self._architectures)

    def check_binaries(self, paths: Iterable[Path]) -> Check:
        return check_architectures(paths, self._architectures)

    def how_to_get_its_code(self) -> str:
        return "switch CUDA on in the project, and have it call the nvcc that CUDACXX names"

    def with_device(self, space: Workspace) -> Workspace:
        """The driver is the one thing of the machine's that a kernel needs, and it suits any C library."""
        loaded = space.sandbox and re.search(r"/.*/libcuda\.so.*", Path("/proc/self/maps").read_text())
        options = [*self._binds(), "--setenv", "LD_LIBRARY_PATH", "/kiln-driver"]
        options += ["--ro-bind-try", _WSL, _WSL]
        for library in Path(loaded[0]).parent.iterdir() if loaded else ():
            if vendors.is_a_drivers(library.name):
                options += ["--ro-bind-try", str(library), f"/kiln-driver/{library.name}"]
        return space.extended(super().run_variables(), options)

    def run_variables(self) -> dict[str, str]:
        """Containers find the driver through LD_LIBRARY_PATH. Nothing else on it may count."""
        folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        own = [folder for folder in folders if folder and Path(folder, "libcuda.so.1").exists()]
        return super().run_variables() | ({"LD_LIBRARY_PATH": own[0]} if own else {})

    def ignored_variables(self, *, locked: bool, is_the_backend: bool) -> Mapping[str, str]:
        return _IGNORED | (_FOR_THE_MACHINES_TOOLKIT if locked and is_the_backend else {})

    def with_compiler(self, space: Workspace) -> Workspace:
        return nvcc.with_nvcc(space)

    def filled_in(self, name: str, value: str) -> str:
        return definitions.with_architectures(name, value, self.cuda)

    def shown(self) -> dict[str, tuple[str, object]]:
        line = f"{self.cuda.toolkit}, for {' '.join(self._architectures.spelled())}" if self.cuda else ""
        return {"cuda": (line, self.cuda)}

    def code_in(self, binaries: Sequence[Path]) -> str:
        found = architectures_in(path for path in binaries if not vendors.is_a_toolkits(path.name)).spelled()
        return f"CUDA for {', '.join(found)}" if found else ""

    def suggestions(self, recipe: Recipe) -> dict[str, list[str]]:
        return {"cuda": shipped_toolkits(recipe.toolkits)}

    def adapt_import(self, draft: Draft, *, is_the_backend: bool) -> None:
        definitions.adapt_import(draft, is_the_backend=is_the_backend)

    def entries_of(self, listed: str) -> list[str]:
        return definitions.entries_of(listed)
