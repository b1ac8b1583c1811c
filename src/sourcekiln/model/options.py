"""Every option, once. The flags, the KILN_* variables, the keys of kiln.toml and the help all come from here."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_args, get_origin

from msgspec import Meta, Struct

Network = Literal["all", "mirrors", "off"]
SandboxPolicy = Literal["auto", "require", "off"]
ToolchainKind = Literal["locked", "system"]
BuildType = Literal["Release", "Debug", "RelWithDebInfo", "MinSizeRel"]
Jobs = Annotated[int, Meta(ge=1, le=4096)]
Scope = Literal["graph", "recipe", "run"]
_TOP, _BOTH = ("project",), ("project", "recipe")


class About(NamedTuple):
    help: str
    value: str | None = None
    """What its value is called; None for a switch that takes none."""
    scope: Scope = "run"
    """Whether it counts for a target with all its dependencies, for the target alone, or for how this run works."""
    tables: tuple[str, ...] = _TOP
    """Where kiln.toml takes it: at its top, in a recipe's table, or both."""
    in_toml: Any = None
    """Its type there, where TOML allows more than one spelling."""
    is_path: bool = False
    """It is a path, unless it is a URL."""
    flag: str = ""
    """Where that is not its name."""
    short: str | None = None
    device: str = ""
    """The name of the one kind of device that it is for."""
    axis: str = ""
    """The flag with which `matrix` takes a list of its values."""


_PLATFORM = About("Build for linux-aarch64 or win-64. matrix takes any platforms, by comma.", "NAME", "graph", _BOTH)


class BuildOptions(TypedDict, total=False):
    """The options that change what is built. A manifest keeps those that were given."""

    version: Annotated[
        str, About("The version of the recipe. Alone: the release of sourcekiln.", "V", "recipe", (), axis="versions")
    ]
    cuda: Annotated[
        str,
        About(
            "The CUDA toolkit. Default: one that recipe, card and driver allow.",
            "X.Y",
            "graph",
            _BOTH,
            str | float,
            device="CUDA",
            axis="cudas",
        ),
    ]
    cuda_arch: Annotated[
        str,
        About(
            "8.6, 86, sm_86, 8.6+PTX, native or a card's name; several by comma.",
            "LIST",
            "graph",
            _BOTH,
            str | float | list[str | float],
            device="CUDA",
            axis="cuda_archs",
        ),
    ]
    defines: Annotated[
        dict[str, str | int | bool],
        About("A definition for the build system.", "NAME=VALUE", "recipe", (), flag="define", short="-D"),
    ]
    options: Annotated[
        dict[str, str | bool],
        About("A recipe's own option; `targets` lists them.", "NAME=VALUE", "recipe", (), flag="option", short="-o"),
    ]
    build_type: Annotated[
        BuildType, About("Release (default), Debug, RelWithDebInfo or MinSizeRel.", "TYPE", "graph", _BOTH)
    ]
    compiler: Annotated[
        str, About("A locked compiler for the whole stack, such as clang=19 or gcc=14.", "NAME=V", "graph", _BOTH)
    ]
    sanitize: Annotated[
        str,
        About(
            "address, undefined, thread or leak; several by comma, or none.", "LIST", "graph", _BOTH, str | list[str]
        ),
    ]
    python: Annotated[
        str,
        About(
            "Also build the Python bindings: for this interpreter, or a version such as 3.12.", "EXE", "recipe", _BOTH
        ),
    ]
    torch: Annotated[
        str, About("The torch for a Python project. Default: the one that --python has.", "V", "recipe", ("recipe",))
    ]
    pulls: Annotated[
        list[int | str],
        About("One more pull request: N, PART:N, or N/merge for its merge commit.", "N", "recipe", (), flag="pull"),
    ]
    patches: Annotated[list[str], About("One more patch.", "FILE", "recipe", (), is_path=True, flag="patch")]
    toolchain: Annotated[
        ToolchainKind,
        About("locked (default): pinned compilers and libraries; system: the machine's.", "KIND", "graph"),
    ]
    sandbox: Annotated[SandboxPolicy, About("auto (default), require or off.", "POLICY", "graph")]
    glibc: Annotated[
        str,
        About("For linux-aarch64: the other machine's glibc. Default: 2.28.", "X.Y", "graph", _BOTH, str | float),
    ]


class SharedOptions(BuildOptions, total=False):
    """All but the one that `matrix` takes as a list."""

    prefix: Annotated[
        str, About("Install here. Default: install/TARGET in the project.", "DIR", "recipe", _BOTH, is_path=True)
    ]
    network: Annotated[Network, About("all (default); mirrors: only package registries and mirrors; off.", "POLICY")]
    jobs: Annotated[Jobs, About("Compilers at once. Default: as many as cores and memory allow.", "N", short="-j")]
    require_device: Annotated[bool, About("Fail the checks that lack their device.")]
    verbose: Annotated[bool, About("Show the output of the build system and the compilers.", short="-v")]
    deadline: Annotated[str, About("Stop after this long, such as 5h30m, and keep the caches.", "TIME")]
    work_root: Annotated[
        str,
        About("Without the sandbox, build here; /kiln gives the sandbox's bytes.", "DIR", "graph", is_path=True),
    ]
    binary_cache: Annotated[
        str, About("Take finished installs from this folder or URL, and store proven ones.", "PLACE", is_path=True)
    ]
    remote_ccache: Annotated[
        str, About("Share compiled files through this folder, or http:// or redis:// server.", "PLACE", is_path=True)
    ]
    cache_read_only: Annotated[bool, About("Store nothing in the binary cache or the remote ccache.")]
    signing_key: Annotated[str, About("Sign packages and cache entries with this SSH key.", "FILE", is_path=True)]
    trusted_keys: Annotated[
        str, About("Take only packages and cache entries that one of these SSH keys signed.", "FILE", is_path=True)
    ]
    workers: Annotated[
        str,
        About(
            "Compile on these distcc workers: HOST[:PORT][/JOBS], several by comma.", "LIST", in_toml=str | list[str]
        ),
    ]


class Options(SharedOptions, total=False):
    platform: Annotated[str, _PLATFORM]


class Flags(Struct, frozen=True):
    """The options that belong to one or two tasks. The table of tasks says to which."""

    junit: Annotated[Path | None, About("Also write the results as JUnit XML.", "FILE", is_path=True)] = None
    filter: Annotated[str | None, About("Only the tests that fit this wildcard or regular expression.", "PATTERN")] = (
        None
    )
    limit: Annotated[str | None, About("Trim KILN_HOME to this size, such as 10GB.", "SIZE")] = None
    update: Annotated[bool, About("Move the pins to what their names mean now.")] = False
    check: Annotated[bool, About("Change nothing, and fail if a pin is missing.")] = False
    packages: Annotated[bool, About("Also copy the toolchain's packages.")] = False
    against: Annotated[
        Path | None, About("Compare with this manifest, or with the install that holds it.", "MANIFEST", is_path=True)
    ] = None
    shell: Annotated[
        str | None, About("bash, zsh or fish. env also takes sh, cmd and powershell (its default on Windows).", "NAME")
    ] = None
    recipe: Annotated[
        Sequence[str], About("matrix: only these recipes, by comma. add, import: the recipe's name.", "LIST")
    ] = ()
    backend: Annotated[Sequence[str], About("Only these backends, by comma.", "LIST")] = ()
    platform: Annotated[Sequence[str], _PLATFORM] = ()
    versions: Annotated[Sequence[str], About("A row for each of these versions, by comma.", "LIST")] = ()
    cudas: Annotated[Sequence[str], About("A row for each of these CUDA releases, by comma.", "LIST")] = ()
    cuda_archs: Annotated[Sequence[str], About("A row for each of these architectures, by comma.", "LIST")] = ()
    pythons: Annotated[Sequence[str], About("A row for each of these Python versions, by comma.", "LIST")] = ()
    torches: Annotated[Sequence[str], About("A row for each of these torch releases, by comma.", "LIST")] = ()
    shards: Annotated[str | None, About("A row for each of this many shards of each build.", "N")] = None
    shard: Annotated[str | None, About("Only compile this share, such as 2/4, into the compiler cache.", "I/N")] = None
    listen: Annotated[str | None, About("Where to listen. Default: 127.0.0.1:3632.", "ADDRESS[:PORT]")] = None
    allow: Annotated[Sequence[str], About("A network that may send work, such as 10.0.0.0/24.", "NETWORK")] = ()
    wheel: Annotated[bool, About("Make a wheel of the Python bindings.")] = False
    smoke_only: Annotated[bool, About("Only what the smoke programs need.")] = False
    output: Annotated[Path | None, About("Where to write the result.", "PATH", is_path=True)] = None
    all: Annotated[bool, About("Also remove toolchains, downloads, ccache and other projects' work trees.")] = False
    cross: Annotated[bool, About("Build the rows for Arm and Windows on x86-64 Linux.")] = False


class Described(NamedTuple):
    name: str
    type: Any
    about: About

    @property
    def flag(self) -> str:
        return self.about.flag or self.name.replace("_", "-")

    @property
    def is_table(self) -> bool:
        return get_origin(self.type) is dict

    @property
    def repeats(self) -> bool:
        return get_origin(self.type) in (dict, list, Sequence)


def _described(holder: type) -> dict[str, Described]:
    found = {}
    for name, annotated in holder.__annotations__.items():
        *limits, about = annotated.__metadata__
        kind = Annotated[annotated.__origin__, *limits] if limits else annotated.__origin__
        found[name] = Described(name, kind, about)
    return found


OPTIONS, FLAGS = _described(Options), _described(Flags)
DEVICE_OPTIONS = {name: each for name, each in OPTIONS.items() if each.about.device}


def is_a_version(python: str) -> bool:
    """Such a `python` means a locked one."""
    return bool(re.fullmatch(r"3\.\d+", python))


def usual_build_type(text: str) -> str:
    """RELEASE as Release, since CMake takes either."""
    return next((each for each in get_args(BuildType) if each.lower() == text.lower()), text)


def build_options(options: Options) -> BuildOptions:
    return {name: value for name, value in options.items() if name in BuildOptions.__annotations__}  # type: ignore[return-value]


def graph_options(options: Options) -> Options:
    return {name: value for name, value in options.items() if OPTIONS[name].about.scope == "graph"}  # type: ignore[return-value]
