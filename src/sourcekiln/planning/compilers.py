"""Refusing a `compiler` or `sanitize` that could not take effect."""

from collections.abc import Sequence

from sourcekiln.accelerators import host_compiler_settings
from sourcekiln.accelerators.protocol import Device
from sourcekiln.errors import UsageError
from sourcekiln.model.recipe import Build, Variant

_NAMING_ANOTHER = ("CC", "CXX", "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER")


def require_usable(target: str, variant: Variant, build: Build, device: Device) -> None:
    if not (variant.compiler or variant.sanitize):
        return
    setting = "compiler" if variant.compiler else "sanitize"
    if variant.cross or not variant.platform.startswith("linux-"):
        raise UsageError(f"`{setting}` is for builds on Linux for Linux, and not for a cross build or another system")
    if variant.compiler and not variant.locked:
        raise UsageError("`compiler` chooses a locked one, and the toolchain is the machine's", "set CC and CXX")
    given = {**build.env, **build.defines, **variant.defines}
    naming = (*_NAMING_ANOTHER, *host_compiler_settings(device))
    if named := [name for name in naming if given.get(name) not in (None, "cc", "c++")]:
        raise UsageError(f"{target} sets {named[0]}, which would pass over `{setting}`", "leave one of them out")
    if build.wheel and (first := [name for name in variant.sanitize if name != "undefined"]):
        raise UsageError(
            f"the sanitizer {first[0]} must start with the process, so Python could not import {target}'s module",
            "only `undefined` goes with a wheel",
        )


def require_one_for_all(members: Sequence[tuple[str, Variant]]) -> None:
    """The last is the top."""
    top, ours = members[-1]
    for name, theirs in members:
        for setting in ("compiler", "sanitize"):
            if getattr(theirs, setting) != getattr(ours, setting):
                raise UsageError(
                    f"{name} has its own `{setting}`, and {top}, which depends on it, has none",
                    "a stack has one; set it at the top of kiln.toml, or for the recipe that you build",
                )
