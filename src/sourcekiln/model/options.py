"""The options of a run, as the command line and the public functions take them."""

from typing import Annotated, Literal, TypedDict

from msgspec import Meta

Network = Literal["all", "mirrors", "off"]
SandboxPolicy = Literal["auto", "require", "off"]
ToolchainKind = Literal["locked", "system"]
BuildType = Literal["Release", "Debug", "RelWithDebInfo", "MinSizeRel"]
Jobs = Annotated[int, Meta(ge=1, le=4096)]


class BuildOptions(TypedDict, total=False):
    """The options that change what is built. A manifest keeps those that were given."""

    version: str
    cuda: str
    cuda_arch: str
    defines: dict[str, str | int | bool]
    options: dict[str, str | bool]
    build_type: BuildType
    python: str
    pulls: list[int | str]
    patches: list[str]
    toolchain: ToolchainKind
    sandbox: SandboxPolicy


class Options(BuildOptions, total=False):
    prefix: str
    network: Network
    jobs: Jobs
    require_device: bool
    verbose: bool
    deadline: str
    work_root: str
    binary_cache: str
    remote_ccache: str
    cache_read_only: bool
    workers: str


def build_options(options: Options) -> BuildOptions:
    return {name: value for name, value in options.items() if name in BuildOptions.__annotations__}  # type: ignore[return-value]
