"""Vulkan, which serves every maker's cards. Its kernels are SPIR-V, which the driver compiles for its own."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from sourcekiln import files, process, report
from sourcekiln.accelerators.gate import Configured
from sourcekiln.accelerators.protocol import Device, Found
from sourcekiln.binaries.searching import binary_has
from sourcekiln.checks.smoke import clean_environment
from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.check import Check
from sourcekiln.model.machine import Machine
from sourcekiln.model.recipe import Build, Variant

# A process of its own, since the loader starts every driver of the machine, and a broken one may crash or hang.
_LIST_DEVICES = """
import ctypes, os, struct, sys
name = {"win32": "vulkan-1.dll", "darwin": "libvulkan.1.dylib"}.get(sys.platform, "libvulkan.so.1")
loader, instance, count = ctypes.CDLL(name), ctypes.c_void_p(), ctypes.c_uint32(64)
devices, properties = (ctypes.c_void_p * count.value)(), ctypes.create_string_buffer(4096)
if loader.vkCreateInstance(struct.pack("I60x", 1), None, ctypes.byref(instance)) == 0:
    if loader.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), devices) >= 0:
        for device in devices[: count.value]:
            loader.vkGetPhysicalDeviceProperties(ctypes.c_void_p(device), properties)
            kind, name = struct.unpack_from("16xI256s", properties)
            os.write(1, b"device %d %s\\n" % (kind, name.partition(b"\\0")[0]))
"""
_CPU_TYPE, _SECONDS = "4", 30
_IN_RULES = re.compile(rb"libvulkan\.|vulkan-1\.|-lvulkan\b|glslc|glslang|\.spv\b")
_CALLS = re.compile(rb"vk(?:CreateInstance|GetInstanceProcAddr|CreateComputePipelines|CmdDispatch)\0")


@cache
def _devices(*variables: tuple[str, str]) -> list[Found]:
    """As a smoke program would find them."""
    with TemporaryDirectory() as scratch, suppress(KilnError):
        environment = clean_environment(Path(scratch)) | dict(variables)
        done = process.capture([sys.executable, "-ISc", _LIST_DEVICES], env=environment, timeout=_SECONDS)
        listed = re.findall(r"(?m)^device (\d+) (.*)", files.text_of(done.stdout))
        if listed or done.returncode >= 0:
            return [Found(name, is_software=kind == _CPU_TYPE) for kind, name in listed]
    report.note("one of this machine's Vulkan drivers crashes or hangs; VK_DRIVER_FILES chooses another")
    return []


def _calls_vulkan(path: Path) -> bool:
    """A binary may be linked with the loader, and have had all its use of it compiled out."""
    return binary_has(path, _CALLS.search)


class Vulkan(Device):
    name = "Vulkan"
    signs_of_absence = r"(?i)ERROR_?(INCOMPATIBLE_?DRIVER|INITIALIZATION_?FAILED)|no (vulkan|physical) devices?"
    variables = r"VK_\w+|MESA_VK_\w+|DRI_PRIME|XDG_(RUNTIME_DIR|(DATA|CONFIG)_(HOME|DIRS))"
    device_files = ("dri", "nvidia*")
    required_by = r"find_package\s*\(\s*Vulkan\b[^)]*REQUIRED|dependency\('vulkan'(?![^)]*required)"
    headline_packages = ("libvulkan-headers", "shaderc")

    def found_on(self, machine: Machine) -> Sequence[Found]:
        return machine.probe(lambda: _devices(*self.run_variables().items())) or ()

    def packages(self, builder: str) -> tuple[str, ...]:
        """Of one season: a newer glslang emits what the optimiser that is solved beside it cannot read."""
        return ("shaderc=2026.2", "glslang=16.3", "spirv-tools=2026.2")

    def complete(self, variant: Variant, build: Build) -> Build:
        """These are for the platform that is built for. A recipe may name other versions."""
        return replace(build, packages=["libvulkan-headers", "libvulkan-loader", "spirv-headers", *build.packages])

    def check_configured(self, configured: Configured) -> None:
        """Many projects open the loader by name and carry their kernels ready-made, and then the rules show nothing."""
        for rules in (*configured.folder.glob("build.ninja"), *configured.folder.glob("backend/build.ninja")):
            project = configured._replace(folder=rules.parent)
            switches = project.switches("VULKAN")
            if switches and not (any(switches.values()) or _IN_RULES.search(rules.read_bytes())):
                raise project.without(self.name, "it would neither link its loader nor compile a shader", [*switches])

    def check_binaries(self, paths: Iterable[Path]) -> Check:
        if calling := [path.name for path in paths if _calls_vulkan(path)]:
            return Check("vulkan code", "passed", f"it is called by {first_few(calling, 3)}")
        return Check("vulkan code", "failed", "asked for Vulkan, but no binary calls it")

    def check_stack(self, paths: Iterable[Path]) -> Check:
        return self.check_binaries(path for path in paths if not re.match("(lib)?vulkan", path.name))

    def run_variables(self) -> dict[str, str]:
        """A check runs in a folder of its own."""
        return {
            name: os.pathsep.join(str(Path(each).absolute()) for each in value.split(os.pathsep) if each)
            if re.fullmatch(r"VK_\w*(FILES|FILENAMES|PATH)", name)
            else value
            for name, value in super().run_variables().items()
        }

    def code_in(self, binaries: Sequence[Path]) -> str:
        return self.name if any(_calls_vulkan(path) for path in binaries if "libvulkan" not in path.name) else ""
