"""The compilers and libraries that a plan has chosen, and how a build is isolated with them."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from sourcekiln.model.lock import Package

LINKED = "target"
"""In the locked toolchain of a cross build: the folder of the `linked` packages."""


class Toolchain(Struct, frozen=True):
    packages: tuple[Package, ...] = ()
    """Empty for the machine's own toolchain."""
    linked: tuple[Package, ...] = ()
    """In a cross build, the packages for the platform that is built for. `packages` run on the builder."""
    programs: Mapping[str, Path] = {}
    """The machine's own programs, by role."""
    helpers: tuple[Package, ...] = ()
    """bubblewrap and patchelf, which run outside the sandbox."""
    sandboxed: bool = False
    sandbox_obstacle: str | None = None
    """Why there is no sandbox, where one was wanted."""
    root: Path | None = None
    """Without the sandbox: the `work-root` folder, in which every target builds in its turn."""
    variables: Mapping[str, str] = {}
    """What the machine's own compiler needs in its environment."""

    @property
    def locked(self) -> bool:
        return bool(self.packages)
