"""torch: what --python adds to a build of libtorch."""

from functools import partial

from msgspec.structs import replace

from sourcekiln import SOURCE, Build, Expect, Patch, Suite, UsageError, Value, Variant, Wheel, is_on
from sourcekiln.recipes import patch_folder
from sourcekiln.recipes.cmake_script import with_script
from sourcekiln.recipes.interpreter import ANY_NUMPY, Interpreter, users_interpreter
from sourcekiln.recipes.libtorch import python_package, releases, source

_PROGRAMS = "libexec/kiln/libtorch"
_FOR_THE_GENERATORS = ("numpy", "pyyaml", "typing_extensions", "setuptools", "packaging")
_UPSTREAM_TESTS = Suite(
    (f"{_PROGRAMS}/upstream_tests.py",),
    gtest=True,
    requires=("expecttest", "hypothesis", "ninja", "packaging", "psutil", "pytest", "scipy"),
)
# setup.py would compile this module. It is left out, since it runs CMake in its own way.
_MODULE = """\
if(TARGET torch_python)
  add_library(kiln_torch_module MODULE "${CMAKE_SOURCE_DIR}/torch/csrc/stub.c")
  target_link_libraries(kiln_torch_module PRIVATE torch_python Python::Module)
  set_target_properties(kiln_torch_module PROPERTIES PREFIX "" OUTPUT_NAME _C SUFFIX ".${Python_SOABI}.so")
  install(TARGETS kiln_torch_module DESTINATION python/torch)
  if(NOT BUILD_LAZY_TS_BACKEND)  # the file calls it all the same, unless it has this macro
    set_property(SOURCE "${CMAKE_SOURCE_DIR}/torch/csrc/lazy/python/init.cpp" TARGET_DIRECTORY torch_python
                 APPEND PROPERTY COMPILE_DEFINITIONS OVRSOURCE)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")  # that pass takes time in the square of a file's functions
    target_compile_options(torch_python PRIVATE -mllvm=-openmp-opt-disable)
  endif()
endif()
"""


def _defines(variant: Variant, interpreter: Interpreter | None) -> dict[str, Value]:
    defines: dict[str, Value] = dict.fromkeys(("BUILD_PYTHON", "BUILD_FUNCTORCH", "USE_NUMPY"), True)
    if source.is_assembled(variant):  # no file includes it, but CMake wants a folder
        defines["OpenTelemetryApi_INCLUDE_DIR"] = SOURCE / "third_party/pybind11/include"
    return defines | ({"Python_EXECUTABLE": interpreter.program, **interpreter.numpy_in_the_key} if interpreter else {})


def with_bindings(build: Build, variant: Variant) -> Build:
    if not variant.python:
        return build
    releases.require_fitting_python(variant.version, variant.python)
    if not is_on(variant.defines.get("BUILD_SHARED_LIBS", True)):
        raise UsageError("the torch package loads shared libraries", "leave out BUILD_SHARED_LIBS, or --python")
    interpreter = users_interpreter(variant, _FOR_THE_GENERATORS)
    requires = releases.requirements(variant.version, interpreter.numpy_requirement if interpreter else ANY_NUMPY)
    build = replace(
        build,
        patches=[*build.patches, Patch(patch_folder("libtorch") / "functorch-in-the-prefix.patch", versions="<2.10")],
        packages=[*build.packages, f"python={variant.python}", "numpy=2"],
        defines={**build.defines, **_defines(variant, interpreter)},
        after_install=[*build.after_install, partial(python_package.complete, requires)],
        harmless_paths=[*build.harmless_paths, "python/*/_C.*.so", "python/functorch/*.so", "bin/torch_shm_manager"],
        # The code that torch.compile writes includes its header.
        public_packages=["sleef"] if source.is_assembled(variant) and variant.locked else [],
        smoke_defines={"WITH_PYTHON": True},
        suites=[_UPSTREAM_TESTS],
        wheel=Wheel(
            "torch", variant.version, "python/torch", variant.python, requires=requires, smoke=f"{_PROGRAMS}/smoke.py"
        ),
    )
    return with_script(build, "module", _MODULE, [Expect("build.ninja", "-DUSE_NUMPY", feature="NumPy")])
