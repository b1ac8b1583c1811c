"""OpenCV with contrib."""

from pathlib import Path

from sourcekiln import (
    BUILD,
    CUDA_BACKENDS,
    SOURCE,
    Build,
    Expect,
    Option,
    Patch,
    Recipe,
    Smoke,
    UsageError,
    Value,
    Variant,
    WrongToolkit,
)
from sourcekiln.recipes import patch_folder
from sourcekiln.recipes.opencv import pasted, source, speed, steps, suites
from sourcekiln.recipes.opencv.bindings import with_bindings
from sourcekiln.recipes.opencv.features import features
from sourcekiln.recipes.opencv.modules import REDUCED, Selection, select
from sourcekiln.recipes.opencv.source import numbers
from sourcekiln.recipes.opencv.switches import SWITCH_OPTIONS, known_switches, with_switches_of_options
from sourcekiln.recipes.switches import chosen, prove_switches

_HERE = Path(__file__).parent
_BUNDLED_CODECS = ("ZLIB", "PNG", "JPEG", "TIFF", "WEBP")
_NEVER_BUILT = ("TESTS", "PERF_TESTS", "EXAMPLES", "DOCS", "JAVA", "opencv_apps", "opencv_python2")
# Each of these would be downloaded, or would be taken from the machine if it happened to be there.
_NEVER_USED = """
    1394 ADE AVIF ITT JASPER KLEIDICV LAPACK OBSENSOR OPENCLAMDBLAS OPENCLAMDFFT OPENEXR
    OPENJPEG TESSERACT UNIFONT VA VA_INTEL VTK
""".split()  # noqa: SIM905
_WINDOW_SYSTEMS = ("WITH_QT", "WITH_WAYLAND", "WITH_FRAMEBUFFER")
_MODULE_PACKAGES = {
    "cudacodec": ("ffnvcodec-headers=12.2",),  # the encoder refuses a driver that is older than its header
    "freetype": ("freetype", "harfbuzz", "glib", "zlib", "expat"),
    "hdf": ("hdf5 1.14.* nompi*",),
    "sfm": ("glog=0.6", "gflags"),
}
_SMOKE = "libexec/kiln/opencv/opencv-smoke"
# The engine decides whether there is a device, since OpenCV would miss one in silence.
_ON_VULKAN = Smoke("dnn on vulkan", (_SMOKE, "dnn-on-vulkan"), needs_device=True)
_RESERVED = {"OPENCV_EXTRA_MODULES_PATH": "--version, which gives OpenCV and contrib together"}


def _refuse_conflicts(variant: Variant, version: str) -> None:
    for option in ("cublas", "cufft"):
        if variant.options[option] and variant.backend not in CUDA_BACKENDS:
            raise UsageError(f"-o {option} needs opencv-cuda or opencv-cudnn")
    if chosen(variant, "BUILD_opencv_python3", default=variant.python) != bool(variant.python):
        raise UsageError("BUILD_opencv_python3 follows --python", "pass --python EXE for the bindings, or leave it out")
    if variant.backend == "vulkan" and not chosen(variant, "WITH_VULKAN", default=True):
        raise UsageError("WITH_VULKAN is what opencv-vulkan is for", "build opencv-cpu")
    if variant.backend == "vulkan" and numbers(version)[0] > 4:
        raise UsageError(
            "OpenCV 5's new engine has no Vulkan, and would run models on the CPU", "pass --version 4.14.0"
        )
    if variant.options["gui"] and (other := [name for name in _WINDOW_SYSTEMS if chosen(variant, name, default=False)]):
        raise UsageError(f"highgui has one window system, and {other[0]} takes the place of gui's", "pass -o gui=off")
    for toolkit, oldest in (("13.2", "4.14"), ("13.0", "4.13"), ("12.4", "4.10")):
        if variant.cuda and numbers(variant.cuda.toolkit) >= numbers(toolkit) and numbers(version) < numbers(oldest):
            raise WrongToolkit(
                f"OpenCV {version} does not compile with CUDA {variant.cuda.toolkit}",
                f"use OpenCV {oldest} or newer, or a CUDA before {toolkit}",
            )


def _listed_too(variant: Variant) -> list[str]:
    """BUILD_LIST would switch these off, though they are no modules of the library."""
    tests = any(chosen(variant, f"BUILD_{name}", default=False) for name in ("TESTS", "PERF_TESTS", "opencv_ts"))
    return (["python3"] if variant.python else []) + (["ts"] if tests or suites.is_wanted(variant) else [])


def _defines(variant: Variant, selection: Selection) -> dict[str, Value | None]:
    defines: dict[str, Value | None] = {
        "OPENCV_EXTRA_MODULES_PATH": SOURCE / "opencv_contrib/modules",
        "BUILD_LIST": ",".join(selection.modules + _listed_too(variant)),
        "BUILD_opencv_python3": bool(variant.python),
        "OPENCV_GENERATE_PKGCONFIG": True,
        "OPENCV_GENERATE_SETUPVARS": False,
        "OPENCV_FFMPEG_ENABLE_LIBAVDEVICE": False,
        "OPENCV_DOWNLOAD_PATH": BUILD / "downloads",
        "OPENCV_DECLINED_DOWNLOADS": "data;wechat_qrcode;NVIDIA_OPTICAL_FLOW",
        "OPENCV_SKIP_FEATURES2D_DOWNLOADING": True,
        "OPENCV_VCSVERSION": "unknown",
        "BUILD_INFO_SKIP_SYSTEM_VERSION": True,  # the kernel's version would be compiled in
        "ENABLE_CCACHE": False,  # it runs through ccache already
        **{f"BUILD_{name}": True for name in _BUNDLED_CODECS},
        **{f"BUILD_{name}": False for name in _NEVER_BUILT},
        **{f"WITH_{name}": False for name in _NEVER_USED},
    }
    if variant.locked and (variant.cross or variant.platform == "linux-64"):
        defines["OPENCV_CMAKE_HOOKS_DIR"] = SOURCE / "cmake/faster"
    if "cudacodec" in selection.modules:
        defines["OPENCV_CMAKE_HOOKS_DIR"] = "cmake/faster;cmake/codec"
    if variant.platform == "win-64":  # upstream would install into x64/vc17
        defines |= {
            "OPENCV_BIN_INSTALL_PATH": "bin",
            "OPENCV_LIB_INSTALL_PATH": "lib",
            "OPENCV_LIB_ARCHIVE_INSTALL_PATH": "lib",
            "OPENCV_CONFIG_INSTALL_PATH": "lib/cmake/opencv",
            "OPENCV_INSTALL_BINARIES_PREFIX": "",
            "OPENCV_SKIP_CMAKE_ROOT_CONFIG": True,
        }
    if variant.cuda:
        architectures = variant.cuda.architectures
        defines |= {
            "ENABLE_CUDA_FIRST_CLASS_LANGUAGE": True,
            "CMAKE_CUDA_ARCHITECTURES": None,  # OpenCV would add its own list to it
            "CUDA_ARCH_BIN": ";".join(map(str, architectures.native)),
            "CUDA_ARCH_PTX": ";".join(map(str, architectures.ptx)),
            "CUDA_FAST_MATH": variant.options["fast-math"],
        }
    return defines


def _build(variant: Variant) -> Build:
    version = source.full_version(variant.version)
    variant, switched_on, packages = with_switches_of_options(variant)
    _refuse_conflicts(variant, version)
    selection = select(variant, numbers(version)[0])
    ipp = speed.has_ipp(variant, version)
    modules, switches = selection.modules, features(variant, selection, ipp=ipp)
    wanted = [feature for feature in switches if feature.wanted]

    packages += [package for feature in wanted for package in feature.packages]
    packages += [package for module in modules for package in _MODULE_PACKAGES.get(module, ())]
    expect = [feature.expectation() for feature in switches]
    expect += [
        Expect("opencv2/opencv_modules.hpp", f"#define HAVE_OPENCV_{m.upper()}\n", feature=f"module {m}")
        for m in modules
    ]
    expect.append(Expect("CMakeDownloadLog.txt", lacks="#cmake_download", feature="no downloads"))
    opened = ["libcudnn_*.so.9", "libnvrtc.so.??", "libnvrtc-builtins.so.??.?"] if variant.backend == "cudnn" else []
    opened += ["gstreamer-1.0/*.so"] if variant.options["gstreamer"] else []
    if chosen(variant, "WITH_QT", default=False):  # Qt opens no window without one
        opened += [f"qt6/plugins/platforms/libq{name}.so" for name in ("xcb", "wayland", "offscreen")]

    patches = ["no-downloads.patch", "faster-compiles.patch"]
    patches += ["whole-gathers.patch"] if variant.locked and variant.platform == "linux-64" else []
    patches += ["vulkan-loader-name.patch"] if variant.backend == "vulkan" else []
    patches += ["free-codec-headers.patch"] if "cudacodec" in modules else []

    build = Build(
        source=source.parts(version, str(variant.options["origin"])),
        patches=[Patch(patch_folder("opencv") / name) for name in patches],
        packages=packages,
        defines=_defines(variant, selection) | {feature.switch: feature.wanted for feature in switches} | switched_on,
        reserved=_RESERVED,
        expect=expect,
        records_paths=["opencv_data_config.hpp", "version_string.tmp", "modules/core/version_string.inc"],
        harmless_paths=[
            "lib/libopencv_*",
            "bin/*opencv_*.dll",
            "python/cv2/*",
        ],  # in error messages, and in the build information
        after_install=[
            *([steps.drop_toolkit_requirement] if variant.cuda and variant.locked else []),
            *([] if variant.platform == "win-64" else [steps.add_run_path_to_pkg_config]),
        ],
        opened_libraries=opened,
        follows_architectures=True,
        smoke_project=_HERE / "smoke",
        smoke=[Smoke("opencv", (_SMOKE, variant.backend)), *([_ON_VULKAN] if variant.backend == "vulkan" else [])],
        summary={
            "modules": " ".join(modules),
            "features": ", ".join(feature.name for feature in wanted),
            "left out": "\n".join(f"{module}: {why}" for module, why in selection.left_out.items()),
            "without": "\n".join(f"{module}: {what}" for module, what in REDUCED.items() if module in modules),
        },
        gigabytes_of_disk=3 if selection.is_preset else 2,
        gigabytes_per_job=2.5 if variant.cuda else 1.5,
    )
    build = speed.with_simd(speed.with_ipp(build) if ipp else build, variant)
    build = suites.with_suites(with_bindings(build, variant, version), variant, modules)
    return prove_switches(build, "opencv", variant, known_switches(variant))


recipe = Recipe(
    name="opencv",
    version="4.14.0",
    description="OpenCV with contrib",
    build=_build,
    backends=("cpu", "vulkan", "opencl", "cuda", "cudnn"),
    platforms=("linux-64", "linux-aarch64", "osx-64", "osx-arm64", "win-64"),
    options={
        "modules": Option("minimal", "A list of modules and presets: minimal, standard, all."),
        "gui": Option(False, "Windows for highgui, with GTK 3."),
        "gstreamer": Option(False, "GStreamer pipelines in videoio, with the base plugins."),
        "ipp": Option("auto", "Intel's IPP, for speed. auto: on x86-64 Linux.", ("auto", "on", "off")),
        "cpu": Option("any", "Compile only for this kind of CPU: sooner done, and no other CPU runs it.", speed.CPUS),
        "tbb": Option(False, "TBB in place of pthreads."),
        **{name: Option(False, meaning) for name, meaning in SWITCH_OPTIONS.items()},
        "cublas": Option(False, "cuBLAS; always on for cudnn."),
        "cufft": Option(False, "cuFFT."),
        "fast-math": Option(False, "Faster and less exact floating point, on CUDA too."),
        "nonfree": Option(False, "Patented algorithms, such as SURF."),
        "tests": Option("off", "Install OpenCV's own tests: on, or a list of modules."),
        "origin": Option("pypi", "pypi: the OpenCV team's sdist; github: the upstream tags.", ("pypi", "github")),
    },
    test_options={"tests": "on"},
    meanings=pasted.MEANINGS,
    adapt_import=pasted.adapt_import,
    toolkits=("12.9", "13.0", "12.8", "12.6", "12", "13"),
    locks=_HERE / "locks",
    cmake_package="OpenCV",
)
