"""What EDDL needs before and after CMake."""

import os
import re
import shutil

from sourcekiln import PREFIX, SOURCE, TOOLCHAIN, KilnError, StepContext

_PACKAGE = """\
# Written by sourcekiln: it finds only what the target EDDL::eddl names.
include(CMakeFindDependencyMacro)
get_filename_component(EDDL_ROOT "${{CMAKE_CURRENT_LIST_DIR}}/{upwards}" ABSOLUTE)
{before}
include("${{CMAKE_CURRENT_LIST_DIR}}/EDDLTargets.cmake")
{after}
set(EDDL_INCLUDE_DIR "${{EDDL_ROOT}}/include")
set(EDDL_LIBRARIES_DIR "${{EDDL_ROOT}}/lib")
set(EDDL_LIBRARIES EDDL::eddl)
"""
_FINDING = {
    "Eigen3": 'find_dependency(Eigen3 NO_MODULE HINTS "${EDDL_ROOT}")',
    "CUDA": "enable_language(CUDA)\nfind_dependency(CUDAToolkit)",  # only a static library names it
    "protobuf": "find_dependency(Protobuf)",
}
"""By a target's namespace. Any other is the name of its package."""
_LINK_OPENMP = "set_property(TARGET EDDL::eddl APPEND PROPERTY INTERFACE_LINK_LIBRARIES OpenMP::OpenMP_CXX)"


def allow_newer_gcc(context: StepContext) -> None:
    """Some versions refuse GCC 9 and later with any CUDA. The real pair has been probed by now."""
    rules = context.source / "src/CMakeLists.txt"
    rules.write_text(re.sub(r"CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 9\b", "FALSE", rules.read_text()))


def generate_onnx_code(context: StepContext) -> None:
    """Generated code fits only the protobuf that wrote it."""
    schema = next(context.source.glob("src/**/onnx.proto"), None)
    if not schema:
        raise KilnError("this version of EDDL has no onnx.proto under src/", "pass -o protobuf=off")
    folder = SOURCE / schema.parent.relative_to(context.source).as_posix()
    context.run("protoc", "--cpp_out", folder, "--proto_path", folder, "onnx.proto")
    public = context.source / "include/eddl/serialization/onnx"
    public.mkdir(parents=True, exist_ok=True)
    shutil.copy(schema.with_name("onnx.pb.h"), public)


def include_cstdint(context: StepContext) -> None:
    """Since GCC 13, <string> does not bring it. A flag would not reach those who include the installed header."""
    for header in context.source.glob("include/**/eddl_distributed.h"):
        header.write_bytes(b"#include <cstdint>\n" + header.read_bytes())


def write_cmake_package(context: StepContext) -> None:
    """EDDL's own asks every consumer for nvcc after a GPU build, and in some versions for a zlib that it never uses."""
    options = context.variant.options
    for targets in context.prefix.glob("lib*/cmake/*/EDDLTargets.cmake"):
        linked = " ".join(re.findall(r"INTERFACE_LINK_LIBRARIES (.*)", targets.read_text()))
        # It compiles with OpenMP's flag, and does not pass that on to whoever links the static library.
        after = _LINK_OPENMP if options["openmp"] and not options["shared"] else ""
        names = sorted(set(re.findall(r"(\w+)::", f"{linked} {after}")) - {"EDDL"})
        before = "\n".join(_FINDING.get(name, f"find_dependency({name})") for name in names)
        upwards = os.path.relpath(context.prefix, targets.parent)
        targets.with_name("EDDLConfig.cmake").write_text(_PACKAGE.format(upwards=upwards, before=before, after=after))


def add_eigens_cmake_package(context: StepContext) -> None:
    """EDDL's package names the target Eigen3::Eigen."""
    context.run("cmake", "-E", "copy_directory", TOOLCHAIN / "share/eigen3", PREFIX / "share/eigen3")
