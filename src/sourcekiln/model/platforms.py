"""The platforms, by conda's names, and what it takes to build for one from x86-64 Linux."""

from typing import NamedTuple

from sourcekiln.errors import unknown_name

PLATFORMS = ("linux-64", "linux-aarch64", "osx-64", "osx-arm64", "win-64")
CROSS_BUILDER = "linux-64"
DEFAULT_GLIBC = "2.28"
GLIBCS = ("2.17", DEFAULT_GLIBC, "2.34", "2.39")
"""Those that conda-forge has a sysroot for."""
_OTHER_NAMES = {
    **dict.fromkeys(("aarch64", "arm64", "linux-arm64", "jetson"), "linux-aarch64"),
    **dict.fromkeys(("windows", "win64", "windows-64", "win-amd64", "mingw"), "win-64"),
}


class Cross(NamedTuple):
    triple: str
    """Begins the names of its compiler's programs."""
    system: str
    cpu: str
    libraries: str
    """The folder of the locked toolchain that has the `include` and `lib` of its packages."""
    emulator: str


LINKED = "target"
"""In the locked toolchain of a cross build: the packages for the platform that is built for."""
CROSS = {
    "linux-aarch64": Cross("aarch64-conda-linux-gnu", "Linux", "aarch64", LINKED, "QEMU"),
    "win-64": Cross("x86_64-w64-mingw32", "Windows", "x86_64", f"{LINKED}/Library", "Wine"),
}


def qemu_name(cross: Cross) -> str:
    """Of conda-forge's package, and of its program."""
    return f"qemu-execve-{cross.cpu}"


def require_platform_name(name: str) -> str:
    if name in PLATFORMS:
        return name
    error = unknown_name("platform", name, PLATFORMS)
    if meant := _OTHER_NAMES.get(name.lower().replace("_", "-").replace("/", "-")):
        error.remedy = f"did you mean {meant!r}?"
    raise error
