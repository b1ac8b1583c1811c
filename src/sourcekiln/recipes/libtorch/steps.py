"""What libtorch's install needs beyond CMake's own rules."""

import shutil

from sourcekiln import StepContext
from sourcekiln.recipes.libtorch.source import CPUINFO

_TOOLKIT_ON_REQUEST = """\
# The prefix has CUDA's libraries, so only a project with CUDA code of its own needs a toolkit.
if(CMAKE_CUDA_COMPILER_LOADED OR CUDAToolkit_FOUND OR CUDA_FOUND)
  find_package(CUDAToolkit REQUIRED)
  if(NOT CUDAToolkit_VERSION_MAJOR EQUAL @MAJOR@)
    message(FATAL_ERROR "This libtorch is for CUDA @MAJOR@, and the project has found CUDA ${CUDAToolkit_VERSION}. "
                        "Set CMAKE_CUDA_COMPILER to the nvcc of a CUDA @MAJOR@.")
  endif()
  if(NOT CUDA_TOOLKIT_ROOT_DIR)  # or PyTorch searches anew, and may take another toolkit
    get_filename_component(CUDA_TOOLKIT_ROOT_DIR "${CUDAToolkit_BIN_DIR}" DIRECTORY)
  endif()
  set(nvtx3_dir "${CUDAToolkit_INCLUDE_DIRS}")  # or PyTorch asks for an old library that newer toolkits lack
  include("${CMAKE_CURRENT_LIST_DIR}/cuda-toolkit.cmake")
elseif(NOT TARGET torch::cudart)
  add_library(torch::cudart INTERFACE IMPORTED)
endif()
"""


def keep_install_inside_the_prefix(context: StepContext) -> None:
    """2.13 and 2.14 install parts of the Python package, into the source tree too, as if their wheel were built."""
    for name in ("FileMirroring", "PackageData"):
        if (script := context.source / f"cmake/{name}.cmake").exists():
            script.write_text("")


def remove_stray_python_files(context: StepContext) -> None:
    """They take the prefix for the package's folder."""
    for path in (*context.prefix.glob("_C.*.so"), *context.prefix.glob("version.py")):
        path.unlink()


def add_cpuinfo(context: StepContext) -> None:
    shutil.copy(context.source / CPUINFO / "lib/x86_64-linux-gnu/libcpuinfo.so.0", context.prefix / "lib")


def spare_consumers_the_toolkit(context: StepContext) -> None:
    """PyTorch's find_package stops without a CUDA toolkit, and otherwise links whichever one it finds."""
    assert context.variant.cuda
    script = context.prefix / "share/cmake/Caffe2/public/cuda.cmake"
    if script.exists():  # a static build has none
        script.replace(script.with_name("cuda-toolkit.cmake"))
        script.write_text(_TOOLKIT_ON_REQUEST.replace("@MAJOR@", context.variant.cuda.toolkit.partition(".")[0]))
