"""What is particular to planning a build for another platform."""

import re
from collections.abc import Sequence

from sourcekiln.errors import UsageError
from sourcekiln.model.cuda import release
from sourcekiln.model.machine import Machine
from sourcekiln.model.options import Options
from sourcekiln.model.platforms import CROSS, CROSS_BUILDER, DEFAULT_GLIBC, GLIBCS
from sourcekiln.model.recipe import Build, Variant
from sourcekiln.model.target import Target
from sourcekiln.toolchain.packages import cross_specs, linked_base_specs, merged_specs, spec_name

_TOOLS = re.compile(
    r"""autoconf.*|automake|bash|bc|bison|ccache|cmake|coreutils|cython|diffutils|docutils|doxygen|file|findutils|flex
    |gawk|gettext-tools|git|gperf|grep|gzip|help2man|jinja2|libtool|m4|make|mako|meson|nasm|ninja|patch|perl|pkg-?conf(ig)?
    |python|pyyaml|ragel|re2c|sed|setuptools|swig|tar|texinfo|unzip|which|yasm|zip|cuda-(nvcc|version|cccl|crt).*""",
    re.VERBOSE,
)
"""The packages that are only ever run. Among a recipe's `packages`, they are the builder's."""


def require_possible(target: Target, options: Options, machine: Machine) -> None:
    if machine.platform != CROSS_BUILDER or target.platform not in CROSS:
        raise UsageError(
            f"{machine.platform} cannot build for {target.platform}",
            f"build on {target.platform} itself; only {CROSS_BUILDER} builds for others: {' and '.join(CROSS)}",
        )
    if options.get("toolchain") == "system":
        raise UsageError(f"the machine's own toolchain does not build for {target.platform}", "pass --toolchain locked")


def glibc_for(target: Target, options: Options) -> str:
    """The newest sysroot that a machine with the given glibc can run."""
    if not target.platform.startswith("linux-"):
        return ""
    asked = options.get("glibc") or DEFAULT_GLIBC
    if not re.fullmatch(r"2\.\d{1,3}", asked):
        raise UsageError(f"cannot read the glibc {asked!r}", "`ldd --version` on the other machine shows it, as 2.31")
    fitting = [each for each in GLIBCS if release(each) <= release(asked)]
    if not fitting:
        raise UsageError(
            f"the oldest glibc to build for is {GLIBCS[0]}, not {asked}", 'in kiln.toml, write it in quotes: "2.30"'
        )
    return fitting[-1]


def refuse_native_code(target: str, variant: Variant, build: Build) -> None:
    values = (*map(str, variant.defines.values()), *build.configure_args, *build.env.values())
    if build.native_cpu or any(re.search(r"-m(arch|cpu|tune)=native|^NATIVE$", value) for value in values):
        raise UsageError(
            f"{target} asks for code for this machine's CPU, and is built for {variant.platform}",
            "leave that out, or name the other machine's CPU",
        )


def split_specs(variant: Variant, build: Build, *tools: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The packages that run during the build, and those that are linked."""
    if sysroot := next((spec for spec in build.packages if spec_name(spec).startswith("sysroot_")), None):
        raise UsageError(f"{sysroot} is no package for a cross build", "choose the oldest glibc with --glibc")
    run = [spec for spec in build.packages if _TOOLS.fullmatch(spec_name(spec))]
    linked = [spec for spec in build.packages if spec not in run]
    return (
        merged_specs(*tools, cross_specs(variant.platform), run, build.build_packages),
        merged_specs(linked_base_specs(variant.platform), linked, build.linked_packages),
    )
