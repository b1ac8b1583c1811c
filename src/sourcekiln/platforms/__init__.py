"""The platforms, by conda's names. A new one is a module with a subclass of Platform, and a line in a table."""

from pkgutil import resolve_name

from sourcekiln.errors import UsageError, unknown_name
from sourcekiln.model.manifest import Manifest
from sourcekiln.platforms.protocol import CROSS_BUILDER, Platform

_NATIVE = {
    "linux-64": "linux:Linux",
    "linux-aarch64": "linux:Linux",
    "osx-64": "macos:MacOs",
    "osx-arm64": "macos:MacOs",
    "win-64": "windows:Windows",
}
CROSS = {
    "linux-aarch64": "linux_cross:ArmLinux",
    "win-64": "windows.mingw:MinGw",
}
_OTHER_NAMES = {
    **dict.fromkeys(("aarch64", "arm64", "linux-arm64", "jetson"), "linux-aarch64"),
    **dict.fromkeys(("windows", "win64", "windows-64", "win-amd64", "mingw"), "win-64"),
}


def require_platform_name(name: str) -> str:
    if name in _NATIVE:
        return name
    error = unknown_name("platform", name, _NATIVE)
    if meant := _OTHER_NAMES.get(name.lower().replace("_", "-").replace("/", "-")):
        error.remedy = f"did you mean {meant!r}?"
    raise error


def platform_for(name: str, builder: str, glibc: str = "") -> Platform:
    """A machine that no table names, as a Linux on POWER, builds for itself as any Linux does."""
    if name != builder and (builder != CROSS_BUILDER or name not in CROSS):
        raise UsageError(
            f"{builder} cannot build for {name}",
            f"build on {name} itself; only {CROSS_BUILDER} builds for others: {' and '.join(CROSS)}",
        )
    kind = _NATIVE.get(name, _NATIVE[CROSS_BUILDER]) if name == builder else CROSS[name]
    found: Platform = resolve_name(f"{__name__}.{kind}")(name, builder, glibc)
    return found


def platform_of(manifest: Manifest) -> Platform:
    builder = CROSS_BUILDER if manifest.linked_packages else manifest.platform
    return platform_for(manifest.platform, builder, manifest.glibc)
