"""What a project's own definitions mean here, for people who arrive with a cmake line."""

import re
from collections.abc import Callable, Mapping
from typing import ClassVar, Literal

from msgspec import Struct

_FALSE_IN_CMAKE = re.compile(r"|0|OFF|NO|FALSE|N|IGNORE|(.*-)?NOTFOUND", re.IGNORECASE)


def is_on(value: object) -> bool:
    """As CMake's if() reads it."""
    return not _FALSE_IN_CMAKE.fullmatch(str(value))


class IsOption(Struct, frozen=True):
    """The definition's value is that of one of the recipe's options."""

    name: str


class IsSetting(Struct, frozen=True):
    """The definition's value is that of one of sourcekiln's options."""

    name: Literal["build_type", "prefix", "python"]

    @property
    def option(self) -> str:
        return self.name


class IsArchitectures(Struct, frozen=True):
    """The definition adds to `cuda-arch`."""

    option: ClassVar[str] = "cuda_arch"
    spell: Callable[[str], str] = str
    """Its value as `cuda-arch` takes it; empty for a value that names no architecture."""


class IsBackend(Struct, frozen=True):
    """The backend decides the definition's value."""

    values: Mapping[str, str | bool]
    """By backend. It is off for the others."""
    default: str | bool | None = None
    """What the project assumes, where that is not the first backend's value."""

    @classmethod
    def on_for(cls, *backends: str, default: bool | None = None) -> "IsBackend":
        return cls(dict.fromkeys(backends, True), default)

    def fits(self, backend: str, value: object) -> bool:
        wanted = self.values.get(backend, False)
        return is_on(value) == wanted if isinstance(wanted, bool) else str(value).lower() == wanted.lower()


Meaning = IsOption | IsSetting | IsArchitectures | IsBackend


def _cmake_architectures(value: str) -> str:
    """To CMake a bare number means both machine code and PTX."""
    return re.sub(r"(?<![\w.-])\d+(?![\w.+-])", r"\g<0>+PTX", value) if is_on(value) else ""


CMAKES_OWN: dict[str, IsSetting | IsArchitectures] = {
    "CMAKE_BUILD_TYPE": IsSetting("build_type"),
    "CMAKE_INSTALL_PREFIX": IsSetting("prefix"),
    "CMAKE_CUDA_ARCHITECTURES": IsArchitectures(_cmake_architectures),
}


def ptx_only(value: str) -> str:
    """For a definition that lists the architectures to keep PTX for."""
    return re.sub(r"(\d+)\.?(\d)\b", r"\1\2-virtual", value)


class Draft(Struct):
    """A pasted cmake line on its way to kiln.toml. A recipe's `adapt_import` may change all but the first three."""

    line: Mapping[str, str]
    """Every definition, as it was pasted."""
    backend: str
    platform: str
    defines: dict[str, str]
    """Those that will be passed on."""
    options: dict[str, str | bool] = {}
    packages: list[str] = []
    python: str | None = None
    """The interpreter that the line wants bindings for; empty if it names none."""
    native_cpu: bool = False
    taken: dict[str, str] = {}
    """Definitions, each with what stands for it."""
    dropped: dict[str, str] = {}
    """Definitions, each with the reason."""
    notes: list[str] = []

    def turns_on(self, name: str) -> bool:
        return is_on(self.defines.get(name, False))

    def turns_off(self, name: str) -> bool:
        return not is_on(self.defines.get(name, True))

    def named(self, pattern: str) -> list[str]:
        """The line's definitions that fit a regular expression."""
        return [name for name in self.line if re.fullmatch(pattern, name)]

    def take(self, name: str, meaning: str) -> None:
        self._settle(name, self.taken, meaning)

    def drop(self, name: str, reason: str) -> None:
        self._settle(name, self.dropped, reason)

    def _settle(self, name: str, among: dict[str, str], words: str) -> None:
        for each in (self.defines, self.taken, self.dropped):
            each.pop(name, None)
        if name in self.line:
            among[name] = words
