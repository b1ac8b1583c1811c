"""What a device's gate after configure is given, and the error for a project that has left the device out."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.cmake_meanings import is_on
from sourcekiln.model.recipe import Build
from sourcekiln.model.target import Target

_CACHED = re.compile(r"^([\w.-]+):(?:BOOL|STRING)=(.*)", re.M)


class Configured(NamedTuple):
    target: Target
    defined: Collection[str]
    folder: Path
    log: Path
    has_dependency_on_device: bool
    build: Build

    def settings(self) -> dict[str, str]:
        """Those in CMake's cache."""
        cache = self.folder / "CMakeCache.txt"
        return dict(_CACHED.findall(cache.read_text(errors="replace"))) if cache.is_file() else {}

    def switches(self, words: str) -> dict[str, bool]:
        """The project's own that end in one of these words, as USE_X and X_SUPPORT do, and whether each is on."""
        switch = re.compile(rf"(?!.*NO_)(.*_)?({words})(_SUPPORT|_ENABLED?)?", re.I)
        return {name: is_on(value) for name, value in self.settings().items() if value and switch.fullmatch(name)}

    def switches_off(self, words: str) -> list[str]:
        return [name for name, on in self.switches(words).items() if not on]

    def without(self, device: str, lack: str, switches: list[str]) -> KilnError:
        table = f"[recipes.{self.target.recipe.name}.backends.{self.target.backend}]"
        given = [name for name in switches if name in self.defined]
        if switches and not given:
            remedy = f"switch it on in {table}, perhaps with defines = {{ {switches[0]} = true }}"
        else:
            remedy = "a library that it needs may be missing from `packages`"
        return KilnError(
            f"{self.target.name} was configured without {device}: {lack}"
            + (f", and {first_few(given or switches)} is off" if switches else ""),
            f"{remedy}; configure's own reasons are in {self.log}\n"
            "if it has no kernels of its own, set device-code = false",
        )
