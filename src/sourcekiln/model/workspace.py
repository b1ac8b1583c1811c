"""A place to run build commands: folders, environment and sandbox."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath, PurePosixPath

from msgspec import Struct

from sourcekiln.model.recipe import PREFIX, ROOT, TOOLCHAIN


def staged_prefix(work: Path) -> Path:
    """Where DESTDIR puts the install."""
    return work / "stage" / PREFIX.relative_to("/")


class Workspace(Struct, frozen=True):
    work: Path
    toolchain: Path | None
    """None for the machine's own."""
    sandbox: Sequence[str] = ()
    """The start of a command line that enters the sandbox; empty without one."""
    environment: Mapping[str, str] = {}
    cmake: str = "cmake"
    defines: Mapping[str, str] = {}
    """Definitions that every CMake project gets."""
    verbose: bool = False

    def real(self, path: PurePosixPath) -> Path:
        """Where one of the fixed paths lies on this machine."""
        if self.toolchain and path.is_relative_to(TOOLCHAIN):
            return self.toolchain / path.relative_to(TOOLCHAIN)
        if path.is_relative_to(PREFIX):
            return staged_prefix(self.work) / path.relative_to(PREFIX)
        return self.work / path.relative_to(ROOT)

    def seen(self, value: str | PurePath) -> str:
        """A value as a build command must be given it. Only paths are translated; text stays text."""
        if not isinstance(value, PurePosixPath) or not value.is_relative_to(ROOT):
            return str(value)
        real = self.real(value)
        if not self.sandbox:
            return real.as_posix()
        return str(ROOT / real.relative_to(self.work) if value.is_relative_to(PREFIX) else value)

    def command(self, arguments: Sequence[str | PurePath]) -> list[str]:
        program, *rest = map(self.seen, arguments)
        if not self.sandbox and os.name == "nt":  # Windows does not search the child's PATH
            from shutil import which

            program = which(program, path=self.environment["PATH"]) or program
        return [*self.sandbox, program, *rest]
