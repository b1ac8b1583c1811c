"""The machine that sourcekiln runs on. Each fact is probed when it is first needed, and once."""

import platform
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from sourcekiln.model.machine import Machine, T
from sourcekiln.toolchain import sandbox, system


def this_platform() -> str:
    """conda's name for it."""
    name = {"darwin": "osx", "win32": "win"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower()
    return f"{name}-{'64' if machine in ('x86_64', 'amd64') else machine}"


def _operating_system() -> str:
    """Its headers and libraries come with its release."""
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        libc = "".join(platform.libc_ver())
        return f"{release['ID']} {release.get('VERSION_ID', release.get('BUILD_ID', ''))}, {libc}"
    return f"{platform.system()} {platform.mac_ver()[0] or platform.release()}"


class ThisMachine(Machine):
    def __init__(self) -> None:
        super().__init__(this_platform())
        self._describe = cache(system.describe_program)

    def probe(self, look: Callable[[], T]) -> T:
        return look()

    def cpu(self) -> str:
        listing = Path("/proc/cpuinfo")
        lines = listing.read_text().partition("\n\n")[0].splitlines() if listing.exists() else []
        relevant = [line for line in lines if line.startswith(("model", "flags", "Features", "CPU part"))]
        return "\n".join(relevant) or platform.processor()

    def programs(self, wanted: Mapping[str, str]) -> dict[str, Path]:
        return system.find_programs(wanted)

    def identify(self, programs: Mapping[str, Path]) -> dict[str, str]:
        """ccache does not change the result."""
        words = {role: self._describe(path) for role, path in programs.items() if role != "ccache"}
        return words | {"system": _operating_system()}

    def sandbox_obstacle(self, bwrap: Path | None) -> str | None:
        return sandbox.obstacle(bwrap)
