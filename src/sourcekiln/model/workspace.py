"""A place to run build commands: folders, environment and sandbox."""

import os
import posixpath
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from sourcekiln.model.placeholder import stand_in_name
from sourcekiln.model.recipe import BUILD, DEPENDENCIES, PREBUILT, PREFIX, ROOT, SOURCE, TOOLCHAIN

STAGE = ROOT / "stage"
LOGS = ROOT / "logs"
SCRATCH = ROOT / "tmp"
READ_FOLDERS = (SOURCE, DEPENDENCIES, PREBUILT, TOOLCHAIN)
"""What a build is given to read."""
NAMED_FOLDERS = (*READ_FOLDERS, BUILD, PREFIX)
"""Those that a recipe or a compiler's command may name."""
_FIXED_PATH = rf"(?:(?<![\w./])|(?<=-[IL]))(?:{'|'.join(map(str, NAMED_FOLDERS))})(?![\w.-])"


def staged_prefix(work: Path) -> Path:
    """The finished install, before it goes into a prefix."""
    return work / "stage" / PREFIX.relative_to("/")


class Layout(Struct, frozen=True):
    """Where the locked toolchain keeps what is for the platform that is built for, and how that platform links."""

    triple: str = ""
    """Begins the names of the compiler's programs."""
    libraries: PurePosixPath = TOOLCHAIN
    """Has the `include` and `lib` that a project is built against."""
    runtime_folders: Sequence[str] = (
        "lib",
        "targets/*/lib",
        "*/lib",
        "*/sysroot/usr/lib64",
        "lib/*",
        "lib/clang/*/lib/*",
    )
    """Patterns in the toolchain."""
    prebuilt_folders: Sequence[PurePosixPath] = ()
    """More such folders, outside it."""
    other_names: Mapping[str, str] = {}
    """By variable, a further name under which makefiles must find that program."""
    has_run_paths: bool = True
    runs_on_builder: bool = True


class Workspace(Struct, frozen=True):
    work: Path
    root: Path
    """The same as `work`, unless a `work-root` is in use."""
    toolchain: Path | None
    """None for the machine's own."""
    sandbox: Sequence[str] = ()
    """The start of a command line that enters the sandbox; empty without one."""
    environment: Mapping[str, str] = {}
    programs: Mapping[str, Path] = {}
    """The machine's own, by role. Empty for the locked toolchain, whose programs are on the PATH."""
    verbose: bool = False
    launcher: str | None = None
    """A script to put in front of the compiler, where ccache alone will not do."""
    watcher: Sequence[str] = ()
    """The start of a command line that watches the rest."""
    fixed_prefix: str = ""
    layout: Layout = Layout()
    device_compilers: Sequence["DeviceCompiler"] = ()

    def library_folders(self) -> list[Path]:
        """Where the toolchain has the libraries that an install may need when it runs, the best first."""
        if not self.toolchain:
            return []
        found = (path for each in self.layout.runtime_folders for path in sorted(self.toolchain.glob(each)))
        return [*map(self.real, self.layout.prebuilt_folders), *filter(Path.is_dir, found)]

    def program(self, role: str) -> str:
        return self.programs[role].as_posix() if role in self.programs else role

    @property
    def ccache(self) -> str | None:
        return self.program("ccache") if self.toolchain or "ccache" in self.programs else None

    def real(self, path: PurePosixPath) -> Path:
        """Where one of the fixed paths lies on this machine."""
        if self.toolchain and path.is_relative_to(TOOLCHAIN):
            return self.toolchain / path.relative_to(TOOLCHAIN)
        if path.is_relative_to(PREFIX):
            return staged_prefix(self.work) / path.relative_to(PREFIX)
        kept = path.is_relative_to(STAGE) or path.is_relative_to(LOGS)
        return (self.work if kept else self.root) / path.relative_to(ROOT)

    def on_this_machine(self, name: str) -> Path:
        """A file that a command in the build folder names."""
        whole = posixpath.normpath(name if os.path.isabs(name) else f"{self.seen(BUILD)}/{name}")  # noqa: PTH117
        return self.real(PurePosixPath(whole)) if self.sandbox and whole.startswith(f"{ROOT}/") else Path(whole)

    def seen(self, value: str | PurePath) -> str:
        """A value as a build command must be given it. Only paths are translated; text stays text."""
        if not isinstance(value, PurePosixPath) or not value.is_relative_to(ROOT):
            return str(value)
        if value.is_relative_to(PREFIX) and os.name != "nt":
            return str(PurePosixPath(self.stand_in) / value.relative_to(PREFIX))
        return str(value) if self.sandbox else self.real(value).as_posix()

    def search_path(self, *folders: PurePosixPath) -> str:
        return os.pathsep.join(map(self.seen, folders))

    @property
    def install_prefix(self) -> str:
        """What a project is told that its prefix is."""
        return self.fixed_prefix or self.stand_in

    @property
    def stand_in(self) -> str:
        """For the prefix. It leads to the staged install, but for Windows."""
        return str(PREFIX) if os.name == "nt" else f"{self.seen(ROOT)}/{stand_in_name(self.seen(ROOT))}"

    def expand(self, text: str) -> str:
        """With the fixed paths that stand anywhere in it translated."""
        return re.sub(_FIXED_PATH, lambda found: self.seen(PurePosixPath(found[0])), text)

    def moved_paths(self) -> dict[str, PurePosixPath]:
        """The folders that a build does not see at their fixed paths, each with that path."""
        fixed = (ROOT, TOOLCHAIN) if self.toolchain else (ROOT,)
        return {self.seen(path): path for path in fixed if self.seen(path) != str(path)}

    def extended(self, variables: Mapping[str, str], sandbox_options: Sequence[str] = ()) -> "Workspace":
        sandbox = [*self.sandbox, *sandbox_options] if self.sandbox else ()
        return replace(self, environment={**self.environment, **variables}, sandbox=sandbox)

    def command(self, arguments: Sequence[str | PurePath]) -> list[str]:
        program, *rest = *self.watcher, *map(self.seen, arguments)
        if not self.sandbox and os.name == "nt":  # Windows does not search the child's PATH
            program = shutil.which(program, path=self.environment["PATH"]) or program
        return [*self.sandbox, "--remount-ro", "/", "--", program, *rest] if self.sandbox else [program, *rest]


class DeviceCompiler(ABC):
    """A compiler for a language beside C and C++, which a build system and an editor must be told of."""

    language: str
    """As CMake names it. Meson and Clang have the same in lower case."""
    endings: tuple[str, ...]
    """Of its source files, without the dot."""
    program: str | None
    """The real one, as a build sees it."""
    command: str | None = None
    """What a build calls in its place, which then runs it through the compiler cache."""

    @abstractmethod
    def flags_for_clang(self, space: Workspace, program: Path | None, scratch: Path) -> list[str]:
        """With which an editor parses its files. `program` is the compiler on this machine, if that is known."""
