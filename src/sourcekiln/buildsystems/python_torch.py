"""What PyTorch decides for an extension of it, and how `kiln add` knows one."""

import re
from pathlib import Path

from msgspec.structs import replace
from packaging.version import InvalidVersion, Version

from sourcekiln.accelerators import every_kind
from sourcekiln.errors import UsageError
from sourcekiln.install import interpreter
from sourcekiln.model.manifest import manifest_path, read_manifest_file
from sourcekiln.model.options import Options
from sourcekiln.model.recipe import DEPENDENCIES, TOOLCHAIN, Build, Variant
from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan
from sourcekiln.platforms.protocol import Platform
from sourcekiln.sources.wheels import version_among
from sourcekiln.toolchain.wrappers import LEAST_STANDARD

GCC = "11.4"
"""An extension runs on the machine's C++ runtime, as torch does. This one asks no more of it than RHEL 9 has."""
_BUILDS_ON_TORCH = re.compile(
    r"torch\.utils\.cpp_extension|from torch\.utils import .*cpp_extension|find_package\s*\(\s*Torch"
)
_SWITCH = r"""(?:getenv|environ\.get)\(\s*["'](\w*(?:FORCE_(?:SOURCE_)?BUILD|BUILD_FROM_SOURCE))["'][^)]*\)"""
_ITS_VALUE = r"""(?:\.\w+\(\))*(?:\s*(?:==|in\s*[\[({])\s*["'](\w+))?"""


def pinned_torch(plan: Plan) -> str | None:
    return version_among((tool.part.name for tool in plan.tools), "torch")


def own_torch(plan: Plan) -> Plan | None:
    """The dependency that builds torch. No torch is pinned then."""
    return next((each for each in plan.stack()[:-1] if each.build.wheel and each.build.wheel.is_torch), None)


def builds_on_torch(plan: Plan) -> bool:
    return bool(own_torch(plan) or pinned_torch(plan))


def exact_torch(plan: Plan, space: Workspace) -> str:
    """The version that its wheel must require."""
    if own := own_torch(plan):
        return read_manifest_file(manifest_path(space.real(DEPENDENCIES), own.recipe.name)).wheel_version
    return pinned_torch(plan) or ""


def as_extension(variant: Variant, platform: Platform, build: Build) -> Build:
    compiler = [f"{name}_impl_{platform.builder}={GCC}" for name in ("gcc", "gxx")]
    memory = max(build.gigabytes_per_job, 2 if variant.backend == "cpu" else 4)
    return replace(build, packages=[*compiler, *build.packages], gigabytes_per_job=memory)


def allowed_versions(plan: Plan) -> str:
    """As a requirement has them after its name. Empty if nothing narrows them."""
    asked, python = plan.variant.torch, plan.variant.interpreter
    present = interpreter.version_in(python, "torch") if python else None
    if present and re.search(r"\.k[0-9a-f]{8}$", present):
        raise UsageError(
            f"the torch in {python} was built from source, and no index has it",
            f'put depends = ["libtorch"] in the recipe of {plan.name}',
        )
    if not asked:
        return f"==={present}" if present else ""
    try:
        version = Version(asked)
    except InvalidVersion:
        raise UsageError(f"cannot read the torch version {asked!r}", "write it like 2.9.1, or 2.9.1+cpu") from None
    if present and not re.match(rf"{re.escape(str(version))}($|[.+])", present):
        raise UsageError(
            f"{plan.name} is asked for torch {asked}, but {python} has {present}",
            f"leave out --torch; or pass --python {plan.variant.python}, which installs the wheel nowhere",
        )
    if present:
        return f"==={present}"
    if len(version.release) < 3:
        return f"=={version}.*"
    return f"=={version}" + (f",!={version}+cpu" if plan.device.compiler and not version.local else "")


def demands(plan: Plan, options: Options) -> Options:
    if not (torch := pinned_torch(plan)):
        return {}
    wheels, python = [tool.part.name for tool in plan.tools], plan.variant.interpreter
    if python and interpreter.version_in(python, "torch") and not interpreter.is_from_a_wheel(python, "torch"):
        raise UsageError(
            f"the torch in {python} did not come from a wheel, and may differ from the index's torch {torch}",
            "install torch with pip or uv",
        )
    return {"torch": plan.variant.torch or torch} | plan.device.demands_of_torch(wheels, options)


def with_compilers_own_runtime(space: Workspace) -> Workspace:
    """Linked with the toolchain's newer one, a module would ask for that one's symbol versions."""
    own = next(space.toolchain.glob(f"lib/gcc/*/{GCC}*/libstdc++.so"), None) if space.toolchain else None
    if not (own and space.toolchain):
        return space
    folder = space.seen(TOOLCHAIN / own.parent.relative_to(space.toolchain))
    return space.extended({"LDFLAGS": f"-L{folder} {space.environment['LDFLAGS']}"})


def with_its_standard(space: Workspace, site: Path) -> Workspace:
    """Many an extension names the C++ that torch had when it was written."""
    header = site / "torch/include/ATen/ATen.h"
    needed = re.search(r"#\s*error C\+\+(\d\d)", header.read_text(errors="replace")) if header.is_file() else None
    return space.extended({LEAST_STANDARD: needed[1]}) if needed else space


def guess_extension(top: Path, script: str) -> dict[str, object]:
    """The keys for an extension's recipe. None for another project."""
    if not _BUILDS_ON_TORCH.search(script):
        return {}
    found = {
        each.name.lower(): table for each in every_kind() if (table := each.guess_backend(top, script)) is not None
    }
    has_cpu_code = not found or re.search(r"CppExtension\(|= *CppExtension\b", script)
    keys = {
        "env": {name: value or "1" for name, value in re.findall(_SWITCH + _ITS_VALUE, script)},
        "backends": {**({"cpu": {}} if has_cpu_code else {}), **found} if found else {},
    }
    return {"build-requires": ["torch"], **keys}
