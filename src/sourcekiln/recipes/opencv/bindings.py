"""cv2: what --python adds to a build of OpenCV."""

from msgspec.structs import replace

from sourcekiln import TARGET_PACKAGES, TOOLCHAIN, Build, Expect, Patch, UsageError, Value, Variant, Wheel
from sourcekiln.recipes import patch_folder
from sourcekiln.recipes.cmake_script import FOLDER, with_script
from sourcekiln.recipes.interpreter import ANY_NUMPY, Interpreter, users_interpreter
from sourcekiln.recipes.opencv import source, steps

_OLDEST_PYTHON = (3, 9)
_LOCKED, _CROSS = "3.11", "3.13"
# The builder's Python runs the generators. Upstream does not ask it for these in a cross build.
_CROSS_DEFINES: dict[str, Value] = {
    "PYTHON3_INCLUDE_PATH": TARGET_PACKAGES / f"include/python{_CROSS}",
    "PYTHON3_LIBRARIES": TARGET_PACKAGES / f"lib/libpython{_CROSS}.so",
    "PYTHON3_NUMPY_INCLUDE_DIRS": TARGET_PACKAGES / f"lib/python{_CROSS}/site-packages/numpy/_core/include",
    "PYTHON3_CVPY_SUFFIX": ".abi3.so",
}
_FIRST_WITH_STUBS = (4, 9)
# The build runs this generator too, but takes its failure for a warning.
_TRY_THE_GENERATOR = f"""\
set(kiln_output "${{CMAKE_BINARY_DIR}}/{FOLDER}")
if(EXISTS "${{OPENCV_PYTHON_BINDINGS_DIR}}/headers.txt")  # older versions
  set(kiln_arguments "${{kiln_output}}" headers.txt)
else()
  set(kiln_arguments --config gen_python_config.json --output_dir "${{kiln_output}}")
endif()
execute_process(COMMAND "${{PYTHON3_EXECUTABLE}}" "${{CMAKE_SOURCE_DIR}}/modules/python/src2/gen2.py"
                ${{kiln_arguments}} WORKING_DIRECTORY "${{OPENCV_PYTHON_BINDINGS_DIR}}")
"""


def _refuse_what_cannot_work(variant: Variant, python: str, version: str) -> None:
    if not variant.platform.startswith("linux-"):
        raise UsageError(
            f"OpenCV's Python bindings do not build on {variant.platform}: only a Linux wheel can carry its libraries",
            "leave out --python",
        )
    if source.numbers(python) < _OLDEST_PYTHON:
        raise UsageError(f"the bindings need Python 3.9 or newer, not {python}")
    if source.numbers(version) < _FIRST_WITH_STUBS:
        raise UsageError(f"the bindings need OpenCV 4.9 or newer for their type stubs, not {version}")


def _defines(interpreter: Interpreter | None) -> dict[str, Value]:
    defines: dict[str, Value] = {
        "PYTHON3_LIMITED_API": True,
        "PYTHON3_LIMITED_API_VERSION": "0x{:02x}{:02x}0000".format(*_OLDEST_PYTHON),
        "OPENCV_PYTHON3_INSTALL_PATH": "python",
    }
    if not interpreter:
        return {**defines, "PYTHON3_EXECUTABLE": TOOLCHAIN / "bin/python"}
    return {
        **defines,
        **interpreter.numpy_in_the_key,
        "PYTHON3_EXECUTABLE": interpreter.program,
        "PYTHON3_INCLUDE_DIR": interpreter.headers,
        "PYTHON3_LIBRARY": interpreter.library,
        "PYTHON3_NUMPY_INCLUDE_DIRS": interpreter.numpy_headers,
    }


def _wheel(version: str, interpreter: Interpreter | None) -> Wheel:
    return Wheel(
        name="opencv-python",
        version=source.wheel_version(version),
        package="python/cv2",
        python="{}.{}".format(*_OLDEST_PYTHON),
        abi3=True,
        requires=(interpreter.numpy_requirement if interpreter else ANY_NUMPY,),
        stands_in_for=("opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless"),
        smoke="libexec/kiln/opencv/smoke.py",
    )


def with_bindings(build: Build, variant: Variant, version: str) -> Build:
    if not variant.python:
        return build
    _refuse_what_cannot_work(variant, variant.python, version)
    interpreter, python = users_interpreter(variant), f"python={_CROSS if variant.cross else _LOCKED}"
    build = replace(
        build,
        patches=[*build.patches, Patch(patch_folder("opencv") / "stubs-for-any-modules.patch")],
        packages=[*build.packages, python, "numpy=2"],
        linked_packages=[python] if variant.cross else [],
        defines={**build.defines, **_defines(interpreter), **(_CROSS_DEFINES if variant.cross else {})},
        after_install=[*build.after_install, steps.complete_python_package],
        wheel=_wheel(version, interpreter),
    )
    expect = [
        Expect("CMakeVars.txt", "\nHAVE_opencv_python3=ON\n", feature="Python bindings"),
        Expect(
            f"{FOLDER}/cv2/__init__.pyi",
            "def imread(",
            feature="Python type stubs",
            remedy="OpenCV's stub generator failed; add the module that has the type which its warning names",
        ),
    ]
    return with_script(build, "stubs", _TRY_THE_GENERATOR, expect)
