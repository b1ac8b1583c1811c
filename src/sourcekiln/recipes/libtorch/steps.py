"""What libtorch's install needs beyond CMake's own rules."""

import shutil

from sourcekiln import StepContext
from sourcekiln.recipes.libtorch.source import CPUINFO


def add_cpuinfo(context: StepContext) -> None:
    shutil.copy(context.source / CPUINFO / "lib/x86_64-linux-gnu/libcpuinfo.so.0", context.prefix / "lib")
