"""Reproducible source builds. These names are for writing recipes; `sourcekiln.api` has the stages."""

from sourcekiln.errors import KilnError, UsageError, unknown_name
from sourcekiln.model.check import Check
from sourcekiln.model.cuda import Architectures, Cuda
from sourcekiln.model.recipe import (
    BUILD,
    CUDA_BACKENDS,
    DEPENDENCIES,
    PREFIX,
    SOURCE,
    TOOLCHAIN,
    Build,
    Dependency,
    Expect,
    Option,
    Recipe,
    Smoke,
    StepContext,
    Value,
    Variant,
    Wheel,
)
from sourcekiln.model.source import Debian, Folder, Git, Part, Patch, PyPI, Url

__all__ = [
    "BUILD",
    "CUDA_BACKENDS",
    "DEPENDENCIES",
    "PREFIX",
    "SOURCE",
    "TOOLCHAIN",
    "Architectures",
    "Build",
    "Check",
    "Cuda",
    "Debian",
    "Dependency",
    "Expect",
    "Folder",
    "Git",
    "KilnError",
    "Option",
    "Part",
    "Patch",
    "PyPI",
    "Recipe",
    "Smoke",
    "StepContext",
    "Url",
    "UsageError",
    "Value",
    "Variant",
    "Wheel",
    "unknown_name",
]
