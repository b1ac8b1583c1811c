"""How to build one library. Built-in, TOML and users' Python recipes are all made of these."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Protocol

from msgspec import Struct

from sourcekiln.model.cmake_meanings import Draft, Meaning
from sourcekiln.model.compiler import Compiler
from sourcekiln.model.cuda import Cuda
from sourcekiln.model.source import Origin, Part, Patch
from sourcekiln.model.toolchain import LINKED

Backend = str
"""`cpu`, `opencl`, `cuda` and so on."""
CUDA_BACKENDS = ("cuda", "cudnn")

# The sandbox's fixed paths. In a definition or a command they stand for the real folder, sandbox or not.
ROOT = PurePosixPath("/kiln")
SOURCE = ROOT / "src"
BUILD = ROOT / "build"
TOOLCHAIN = ROOT / "toolchain"
DEPENDENCIES = ROOT / "deps"
PREFIX = ROOT / "prefix"
PREBUILT = ROOT / "prebuilt"
TARGET_PACKAGES = TOOLCHAIN / LINKED
"""In a cross build: the packages for the platform that is built for."""
DOWNLOADS = ".downloads"
"""In the source tree. A part at DOWNLOADS/NAME serves in place of what the project would download under that name."""

TORCH = "torch"
"""A recipe that `provides` this is built with its bindings for a Python project that depends on it."""

Value = str | int | bool | PurePosixPath
OptionValue = str | bool


def as_text(value: Value) -> str | PurePosixPath:
    """As a key and a plan show it, and as CMake takes it."""
    if isinstance(value, bool):
        return "ON" if value else "OFF"
    return str(value) if isinstance(value, int) else value


class Option(Struct, frozen=True):
    """A recipe's own setting, given with `-o NAME=VALUE`. Its type is that of its default."""

    default: OptionValue
    help: str
    choices: Sequence[str] = ()


class Variant(Struct, frozen=True):
    """What the user asked of a recipe, with the defaults filled in."""

    version: str
    backend: Backend
    options: Mapping[str, OptionValue]
    build_type: str = "Release"
    locked: bool = True
    """Whether the toolchain is the locked one."""
    cuda: Cuda | None = None
    python: str | None = None
    """The version (`3.12`) of the interpreter that wants bindings."""
    platform: str = "linux-64"
    """conda's name for it."""
    interpreter: Path | None = None
    """The program that `--python` names. With the machine's toolchain, build the bindings against it."""
    defines: Mapping[str, Value] = {}
    """The user's own definitions, so that a recipe can expect the features that they switch on."""
    cross: bool = False
    """Whether another platform builds it."""
    glibc: str = ""
    """In a cross build for Linux, the oldest that it runs on."""
    torch: str | None = None
    """For a Python project that builds on PyTorch, its version."""
    compiler: Compiler | None = None
    """The one that the user chose for the stack, if any."""
    sanitize: tuple[str, ...] = ()


SHOWN_TO_RECIPES = ("cuda", "platform", "cross", "glibc")
"""The fields of a Variant that only repeat what the plan's device and platform hold."""


class Expect(Struct, frozen=True, forbid_unknown_fields=True):
    """Text that a file in the build folder must have, or must not have, after configure."""

    file: str
    contains: str | None = None
    lacks: str | None = None
    feature: str = ""
    """What the user would call it."""
    remedy: str = ""
    """What to do when it is not as expected."""

    @classmethod
    def of(cls, feature: str, wanted: bool, file: str, mark: str) -> "Expect":
        """A feature that leaves `mark` in `file` must be on if it is wanted, and off if it is not."""
        return cls(file, contains=mark, feature=feature) if wanted else cls(file, lacks=mark, feature=f"no {feature}")


class Smoke(Struct, frozen=True):
    """A command that proves an install. The program is relative to the prefix; exit 0 passes."""

    name: str
    command: tuple[str, ...]
    needs_device: bool = False

    @property
    def in_python(self) -> bool:
        """It is one of the `smoke_scripts`, for the interpreter that has the wheel."""
        return PurePosixPath(self.command[0]).match("libexec/kiln/*/scripts/*.py")


class Suite(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """A test program that is installed, so that a package carries it to another machine."""

    command: tuple[str, ...]
    """The program is relative to the prefix."""
    gtest: bool = False
    """It uses GoogleTest, and each of its tests is reported. Otherwise exit 0 passes."""
    folder: str | None = None
    """Where in the prefix it runs; by default in an empty folder."""
    variables: tuple[str, ...] = ()
    """Those of the user's that it gets, such as the place of its data."""
    needs_device: str = ""
    """A regular expression for the names of the tests that cannot run without the backend's device."""
    lacks_data: str = ""
    """A regular expression for the name or the output of a test that failed only for want of its data."""
    requires: tuple[str, ...] = ()
    """From PyPI. With any, the program is a script for a locked Python that has these and the install's wheel."""


class Dependency(Struct, frozen=True):
    """Another recipe, built with the same toolchain and installed in the same prefix."""

    recipe: str
    backend: Backend | None = None
    """By default, the backend of the recipe that depends on it, or else the CPU."""


class Wheel(Struct, frozen=True):
    """Python bindings: a package in the prefix that becomes a wheel."""

    name: str
    version: str
    package: str
    """The package's folder in the prefix, such as `python/cv2`."""
    python: str
    """The interpreter version that it is built for; with `abi3`, the oldest one."""
    abi3: bool = False
    requires: tuple[str, ...] = ()
    stands_in_for: tuple[str, ...] = ()
    """Other distributions of the same package. Empty wheels take their names, so that pip leaves ours alone."""
    smoke: str | None = None
    """A script in the prefix that the interpreter runs."""
    torch: str = ""
    """The version that it was built for. It then shares the process's C++ runtime, as torch does."""

    @property
    def is_torch(self) -> bool:
        """Its extensions link its libraries by their names, and share the process's C++ runtime with it."""
        return self.name == TORCH


class StepContext(Protocol):
    """What a recipe's step works with. The folders are real ones, for Python to read and write."""

    @property
    def source(self) -> Path: ...
    @property
    def build(self) -> Path: ...
    @property
    def prefix(self) -> Path:
        """The staged install."""

    @property
    def variant(self) -> Variant: ...
    def run(self, *command: str | PurePosixPath) -> None:
        """Run a program in the build environment, in the build folder."""


Step = Callable[[StepContext], None]


class Build(Struct, frozen=True, kw_only=True):
    """Everything about building one variant of a recipe."""

    source: Origin | Sequence[Part]
    patches: Sequence[Patch] = ()
    build_system: str = "cmake"
    folder: str = "."
    """Where the project's top build file is in the source tree."""
    packages: Sequence[str] = ()
    """conda-forge specs. One that names a base package (`cmake=3.31`) takes its place."""
    build_packages: Sequence[str] = ()
    """More of them, which run during the build. In a cross build they are the builder's, as the usual tools are."""
    linked_packages: Sequence[str] = ()
    """More of them. In a cross build they are for the platform that is built for, even if they are a usual tool."""
    prebuilt: Sequence[Part] = ()
    """Ready-made libraries that no package has. They are pinned as a source is, and unpacked under PREBUILT."""
    build_requires: Sequence[str] = ()
    """For a Python project: what its build needs from PyPI, besides what pyproject.toml lists."""
    depends: Sequence[Dependency] = ()
    defines: Mapping[str, Value | None] = {}
    """None withholds one that sourcekiln would pass."""
    configure_args: Sequence[str] = ()
    """For a `configure` script."""
    env: Mapping[str, str] = {}
    """Variables for the build."""
    provides: Sequence[str] = ()
    """The packages that this recipe takes the place of, in those that depend on it. Its own name always counts."""
    reserved: Mapping[str, str] = {}
    """Definitions that the user may not set, each with what to use instead."""
    before_configure: Sequence[Step] = ()
    reads: Sequence[Path] = ()
    """Files and folders outside the source that its steps read. Their contents are part of the key."""
    expect: Sequence[Expect] = ()
    records_paths: Sequence[str] = ()
    """Patterns for files that configure writes the build's own paths into. They get the fixed paths instead."""
    harmless_paths: Sequence[str] = ()
    """Patterns for installed files that mention the build's folders and do not need them. No note names these."""
    after_install: Sequence[Step] = ()
    fixed_prefix: bool = False
    """Compile for the very prefix that it is installed in, and not for a stand-in. It cannot be moved then."""
    device_code: bool = True
    """Whether the install must hold code for its device, as for the requested CUDA architectures."""
    follows_architectures: bool = False
    """The recipe tells the project which cards to compile for. Otherwise the compiler overrules the project's list."""
    public_packages: Sequence[str] = ()
    """Packages whose headers the installed headers include. They are copied into the prefix."""
    opened_libraries: Sequence[str] = ()
    """Patterns for the toolchain's libraries that are opened at run time, and so must be bundled too."""
    license: str = ""
    """For the SBOM: an SPDX expression, where the source's own files do not show it."""
    cpe: str = ""
    """For the SBOM: `vendor:product`."""
    smoke_project: Path | None = None
    """A CMake project, built against the staged install and kept in `libexec/kiln/RECIPE`."""
    smoke_scripts: Sequence[Path] = ()
    """Files that are kept there too."""
    smoke_defines: Mapping[str, Value] = {}
    smoke: Sequence[Smoke] = ()
    suites: Sequence[Suite] = ()
    wheel: Wheel | None = None
    summary: Mapping[str, str] = {}
    """Lines for `plan`, by heading."""
    notes: Sequence[str] = ()
    """Said whenever this variant is planned."""
    gigabytes_per_job: float = 1.5
    gigabytes_of_disk: float = 0.1
    """For the work tree. A build is refused where there is less."""
    native_cpu: bool = False
    """It may use -march=native. This machine's CPU is then part of the key."""


class Recipe(Struct, frozen=True, kw_only=True):
    name: str
    version: str
    build: Callable[[Variant], Build]
    """Must be quick and have no effects. It raises UsageError for a variant that cannot be built, and
    WrongToolkit where another CUDA release might do."""
    description: str = ""
    backends: Sequence[Backend] = ("cpu",)
    platforms: Sequence[str] = ()
    """conda's names, such as `linux-64`; empty for any."""
    lacks: Mapping[str, str] = {}
    """Why a backend or platform is missing."""
    unbuilt: Mapping[str, str] = {}
    """The backends that nobody has built from the real source yet, each with how far it has been taken."""
    options: Mapping[str, Option] = {}
    test_options: Mapping[str, OptionValue] = {}
    """What `kiln test` sets, where the tests are not built by default."""
    meanings: Mapping[str, Meaning] = {}
    """The project's definitions that stand for an option or a backend. The user may write either."""
    adapt_import: Callable[[Draft], None] | None = None
    """For `kiln import`: drops what would not pass configure, and adds what the project does unasked."""
    toolkits: Sequence[str] = ()
    """The locked CUDA toolkits that it builds with, the default first; empty for all. `12` is any other 12.x."""
    locks: Path | None = None
    """A folder of `PLATFORM.lock` files that pin its packages."""
    cmake_package: str = ""
    """What a consumer gives to `find_package`."""
