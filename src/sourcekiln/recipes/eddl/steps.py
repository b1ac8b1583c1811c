"""What EDDL needs before and after CMake."""

import re
import shutil

from sourcekiln import PREFIX, SOURCE, TOOLCHAIN, KilnError, StepContext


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


def add_eigens_cmake_package(context: StepContext) -> None:
    """EDDL's package names the target Eigen3::Eigen."""
    context.run("cmake", "-E", "copy_directory", TOOLCHAIN / "share/eigen3", PREFIX / "share/eigen3")
