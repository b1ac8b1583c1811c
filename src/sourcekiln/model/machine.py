"""The machine that builds, as planning sees it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class Machine:
    """One of which only the platform is known, such as a CI runner. `ThisMachine` answers by probing."""

    def __init__(self, platform: str) -> None:
        self.platform = platform

    @property
    def is_linux(self) -> bool:
        return self.platform.startswith("linux-")

    @property
    def has_locked_toolchain(self) -> bool:
        """MSVC cannot be redistributed."""
        return not self.platform.startswith("win-")

    def probe(self, look: Callable[[], T]) -> T | None:
        """What a look at its hardware finds. None where it is not the machine that this runs on."""
        return None

    def cpu(self) -> str:
        """What -march=native depends on."""
        return ""

    def programs(self, wanted: Mapping[str, str]) -> dict[str, Path]:
        """Its own compilers and ccache, and the `wanted` programs, by role."""
        return {}

    def identify(self, programs: Mapping[str, Path]) -> dict[str, str]:
        """Its own toolchain, in the words of a key."""
        return {}

    def sandbox_obstacle(self, bwrap: Path | None) -> str | None:
        """Why it cannot make a sandbox. Without bubblewrap at hand, that is a guess."""
        return None
