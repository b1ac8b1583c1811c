"""OpenCV's own accuracy tests: one program for each module, installed so that a package carries them."""

import re

from msgspec.structs import replace

from sourcekiln import Build, Expect, Suite, UsageError, Variant

_FOLDER = "libexec/kiln-tests/opencv"
_WITHOUT_TESTS = {
    *("alphamat", "aruco", "ccalib", "datasets", "dnn_objdetect", "dpm", "hfs"),
    *("ovis", "plot", "surface_matching", "xobjdetect"),
}
_DATA_VARIABLES = ("OPENCV_TEST_DATA_PATH", "OPENCV_DNN_TEST_DATA_PATH", "OPENCV_OPENCL_DEVICE")
_LACKS_DATA = (
    r"(?i)can't find (required )?data file|can't open/read file|can't open file: .* in read mode"
    r"|(missing|invalid) test data|samples::findFile\(.*\) => ''"
    # core's base64 and globbing tests read their data without saying so.
    r"|value of: reference\.is_open\(\)|pngLenas\.size\(\)\), actual: 0 vs 0"
)


def is_wanted(variant: Variant) -> bool:
    return str(variant.options["tests"]).lower() not in ("off", "false", "")


def _tested(variant: Variant, modules: list[str]) -> list[str]:
    having = [module for module in modules if module not in _WITHOUT_TESTS]
    if str(variant.options["tests"]).lower() in ("on", "true", "all"):
        return having
    named = re.findall(r"[^,;\s]+", str(variant.options["tests"]))
    if unknown := [name for name in named if name not in having]:
        raise UsageError(
            f"this build of OpenCV has no tests for {unknown[0]}",
            f"-o tests= takes on, off or some of {','.join(having)}; -o modules= adds a module",
        )
    return [module for module in having if module in named]


def _suite(variant: Variant, module: str) -> Suite:
    on_device = {"cpu": "", "opencl": "OCL_", "vulkan": "VULKAN"}.get(
        variant.backend, "." if module.startswith("cud") else "CUDA"
    )
    program = f"{_FOLDER}/opencv_test_{module}" + (".exe" if variant.platform == "win-64" else "")
    return Suite((program,), gtest=True, variables=_DATA_VARIABLES, needs_device=on_device, lacks_data=_LACKS_DATA)


def with_suites(build: Build, variant: Variant, modules: list[str]) -> Build:
    if not is_wanted(variant):
        return build
    tested = _tested(variant, modules)
    defines = {
        "BUILD_TESTS": True,
        "INSTALL_TESTS": True,
        "OPENCV_TEST_INSTALL_PATH": _FOLDER,
        "OPENCV_BUILD_TEST_MODULES_LIST": ";".join(tested),
        # Only the tests' own code: at -O3 it takes longer to compile than the library.
        **({} if variant.platform == "win-64" else {"OPENCV_TEST_EXTRA_CXX_FLAGS_Release": "-O1"}),
    }
    built = [Expect("build.ninja", f"opencv_test_{module}.dir", feature=f"tests of {module}") for module in tested]
    return replace(
        build,
        defines={**build.defines, **defines},
        expect=[*build.expect, *built],
        harmless_paths=[*build.harmless_paths, f"{_FOLDER}/*"],
        suites=[_suite(variant, module) for module in tested],
    )
