"""What makes OpenCV fast on x86-64: Intel's IPP, and code for one kind of CPU."""

from pathlib import Path

from msgspec.structs import replace

from sourcekiln import PREBUILT, Build, Expect, Part, PyPI, UsageError, Value, Variant
from sourcekiln.recipes.cmake_script import with_script
from sourcekiln.recipes.opencv.source import numbers
from sourcekiln.recipes.opencv.switches import CPU_SWITCHES
from sourcekiln.recipes.switches import chosen

_IPP = "2026.1.0"
_OLDEST_WITH_IPP = "4.14.0"
_LIBRARIES, _HEADERS = (
    PyPI(name, _IPP, sha256, wheel="py2.py3-none-manylinux_2_28_x86_64")
    for name, sha256 in (
        ("ipp-static", "a1f8258198a75e9ba8695c168542bacafb28c0695c672942336f9a86f3a4b0d3"),
        ("ipp-include", "866abc2721bcaa7b9285be09c4f8f4fc3e037160bbdf5183dc0d5dbfceeba445"),
    )
)
_IPP_ROOT = f"ipp/ipp_static-{_IPP}.data/data"
# Upstream hides these symbols only for its own cut of IPP. Left visible, they would clash with another IPP's.
_HIDE_IPP = """\
foreach(kiln_library IN LISTS IPP_LIBRARIES IPP_IW_LIBRARIES)
  target_link_options(ippcore INTERFACE "LINKER:--exclude-libs,lib${kiln_library}.a")
endforeach()
"""
_ADD_CPU_GUARD = """\
if((CV_GCC OR CV_CLANG) AND TARGET opencv_core)
  file(CONFIGURE OUTPUT kiln/cpu_guard.cpp CONTENT [==[{source}]==] @ONLY)
  target_sources(opencv_core PRIVATE "${{CMAKE_BINARY_DIR}}/kiln/cpu_guard.cpp")
endif()
"""
_BASELINES = {"x86-64-v2": "SSE4_2", "x86-64-v3": "AVX2", "x86-64-v4": "AVX512_SKX", "native": "NATIVE"}
CPUS = ("any", *_BASELINES)


def _why_no_ipp(variant: Variant, version: str) -> str:
    obstacles = {
        "is pinned for x86-64 Linux only": variant.platform != "linux-64",
        f"needs OpenCV {_OLDEST_WITH_IPP} or newer": numbers(version) < numbers(_OLDEST_WITH_IPP),
        "is linked into shared libraries only": not chosen(variant, "BUILD_SHARED_LIBS", default=True),
        "does not go with CV_DISABLE_OPTIMIZATION": chosen(variant, "CV_DISABLE_OPTIMIZATION", default=False),
        "gives way to the one in IPPROOT": "IPPROOT" in variant.defines,
        "has no dynamic libraries": chosen(variant, "BUILD_WITH_DYNAMIC_IPP", default=False),
        "is switched off by WITH_IPP": not chosen(variant, "WITH_IPP", default=True),
    }
    return next((why for why, holds in obstacles.items() if holds), "")


def has_ipp(variant: Variant, version: str) -> bool:
    """Whether the recipe brings its own."""
    why_not = _why_no_ipp(variant, version)
    if why_not and variant.options["ipp"] == "on":
        raise UsageError(f"the recipe's IPP {why_not}", "leave out the option ipp")
    return not why_not and variant.options["ipp"] != "off"


def with_ipp(build: Build) -> Build:
    remedy = "-o ipp=off builds without IPP"
    build = replace(
        build,
        prebuilt=[
            Part("ipp", [_LIBRARIES], "ipp", remedy=remedy),
            Part("ipp-headers", [_HEADERS], _IPP_ROOT, f"ipp_include-{_IPP}.data/data", remedy=remedy),
        ],
        defines={**build.defines, "IPPROOT": PREBUILT / _IPP_ROOT, "BUILD_IPP_IW": False},
    )
    wrappers = Expect("cvconfig.h", "#define HAVE_IPP_IW\n", feature="IPP's integration wrappers", remedy=remedy)
    return with_script(build, "ipp", _HIDE_IPP, [wrappers])


def with_simd(build: Build, variant: Variant) -> Build:
    """By default each kernel is compiled for several instruction sets, and the CPU picks one at run time."""
    cpu, is_x86 = str(variant.options["cpu"]), variant.platform.endswith("-64")
    users_own = sorted(variant.defines.keys() & CPU_SWITCHES)
    if cpu == "any":
        mark = "#define CV_CPU_DISPATCH_COMPILE_" if is_x86 else "#define CV_CPU_COMPILE_NEON"
        dispatch = Expect("cv_cpu_config.h", mark, feature="SIMD dispatch")
        return build if users_own else replace(build, expect=[*build.expect, dispatch])
    if users_own:
        raise UsageError(f"-o cpu={cpu} and {users_own[0]} both choose the instruction sets", "leave out one of them")
    if cpu != "native" and not is_x86:
        raise UsageError(f"-o cpu={cpu} is not for {variant.platform}", "pass -o cpu=native")
    defines: dict[str, Value] = {"CPU_BASELINE": _BASELINES[cpu], "CPU_DISPATCH": ""}
    baseline = (
        Expect("CMakeVars.txt", "=native", feature="code for this CPU")
        if cpu == "native"
        else Expect("cv_cpu_config.h", f"#define CV_CPU_BASELINE_COMPILE_{_BASELINES[cpu]} 1", feature=cpu)
    )
    build = replace(
        build, defines={**build.defines, **defines}, expect=[*build.expect, baseline], native_cpu=cpu == "native"
    )
    return with_cpu_guard(build) if is_x86 else build


def with_cpu_guard(build: Build) -> Build:
    """On a CPU that lacks what the library was compiled for, it says so as it loads."""
    source = Path(__file__).with_name("cpu_guard.cpp").read_text()
    return with_script(build, "cpu-guard", _ADD_CPU_GUARD.format(source=source), [])
