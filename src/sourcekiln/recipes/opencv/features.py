"""Each OpenCV feature in one place: its switch, its packages, and the proof that configure kept it."""

from collections.abc import Sequence
from typing import NamedTuple

from sourcekiln import CUDA_BACKENDS, Expect, Variant
from sourcekiln.recipes.opencv.modules import Selection
from sourcekiln.recipes.switches import chosen

_CONFIG = "cvconfig.h"
_VARIABLES = "CMakeVars.txt"  # OpenCV's own dump of its variables, as configure left them
_GLIB_BUILD_FILES = ("glib", "zlib", "expat", "liblzma-devel", "xorg-xorgproto")  # what pkg-config asks for


class Feature(NamedTuple):
    name: str
    wanted: bool
    switch: str
    file: str
    proof: str
    packages: Sequence[str] = ()

    def expectation(self) -> Expect:
        return Expect.of(self.name, self.wanted, self.file, self.proof)


def _configured(name: str, wanted: object, switch: str, macro: str, *packages: str) -> Feature:
    return Feature(name, bool(wanted), switch, _CONFIG, f"#define {macro}\n", packages)


def _variable(name: str, wanted: object, switch: str, assignment: str, *packages: str) -> Feature:
    return Feature(name, bool(wanted), switch, _VARIABLES, f"\n{assignment}\n", packages)


def features(variant: Variant, selection: Selection, *, ipp: bool) -> list[Feature]:
    options, modules = variant.options, selection.modules
    cuda, cudnn = variant.backend in CUDA_BACKENDS, variant.backend == "cudnn"
    gstreamer = ("gstreamer", "gst-plugins-base", *_GLIB_BUILD_FILES)
    linux, windows, video = variant.platform.startswith("linux-"), variant.platform == "win-64", "videoio" in modules
    is_x86 = variant.platform.endswith("-64")
    png = "HAVE_SPNG" if chosen(variant, "WITH_SPNG", default=False) else "HAVE_PNG"
    if linux and chosen(variant, "WITH_GTK_2_X", default=False):
        gui = _variable("GTK 2", options["gui"], "WITH_GTK", "HAVE_GTK2=1", "gtk2", *_GLIB_BUILD_FILES)
    elif linux:
        gui = _variable("GTK 3", options["gui"], "WITH_GTK", "HAVE_GTK3=1", "gtk3", *_GLIB_BUILD_FILES)
    else:
        toolkit = "WIN32UI" if windows else "COCOA"
        gui = _variable("GUI", options["gui"], f"WITH_{toolkit}", f"OPENCV_HIGHGUI_BUILTIN_BACKEND={toolkit}")
    usual = [
        _configured("CUDA", cuda, "WITH_CUDA", "HAVE_CUDA", "libnpp-dev"),
        _configured("cuBLAS", cudnn or options["cublas"], "WITH_CUBLAS", "HAVE_CUBLAS", "libcublas-dev"),
        _configured("cuFFT", options["cufft"], "WITH_CUFFT", "HAVE_CUFFT", "libcufft-dev"),
        _configured("cuDNN", cudnn, "WITH_CUDNN", "HAVE_CUDNN", "cudnn=9"),
        _configured("video decoding on CUDA", "cudacodec" in modules, "WITH_NVCUVID", "HAVE_NVCUVID"),
        _configured("video encoding on CUDA", "cudacodec" in modules, "WITH_NVCUVENC", "HAVE_NVCUVENC"),
        _variable("dnn on CUDA", cudnn, "OPENCV_DNN_CUDA", "OPENCV_DNN_CUDA=ON"),
        _configured("OpenCL", variant.backend == "opencl", "WITH_OPENCL", "HAVE_OPENCL"),
        *([_configured("Vulkan", True, "WITH_VULKAN", "HAVE_VULKAN")] if variant.backend == "vulkan" else []),
        # MSVC has threads of its own. With MinGW and no pthreads, everything would run on one core.
        _configured("pthreads", not windows or variant.cross, "WITH_PTHREADS_PF", "HAVE_PTHREADS_PF"),
        _configured("IPP", ipp, "WITH_IPP", "HAVE_IPP"),
        _configured("TBB", options["tbb"], "WITH_TBB", "HAVE_TBB", "tbb-devel"),
        _configured("Eigen", {"alphamat", "sfm"} & set(modules), "WITH_EIGEN", "HAVE_EIGEN", "eigen=3.4"),
        _configured("PNG", True, "WITH_PNG", png),
        _configured("JPEG", True, "WITH_JPEG", "HAVE_JPEG", *(["nasm"] if is_x86 else [])),
        _configured("TIFF", selection.is_preset, "WITH_TIFF", "HAVE_TIFF"),
        _variable("WebP", selection.is_preset, "WITH_WEBP", "HAVE_WEBP=1"),
        # On Windows, upstream downloads FFmpeg as a binary.
        _variable("FFmpeg", video and not windows, "WITH_FFMPEG", "HAVE_FFMPEG=TRUE", "ffmpeg 8.* lgpl*"),
        _variable("V4L2", video and linux, "WITH_V4L", "HAVE_V4L=TRUE"),
        _variable("GStreamer", options["gstreamer"], "WITH_GSTREAMER", "HAVE_GSTREAMER=TRUE", *gstreamer),
        gui,
        _variable("fast math", options["fast-math"], "ENABLE_FAST_MATH", "ENABLE_FAST_MATH=ON"),
        _variable("non-free algorithms", options["nonfree"], "OPENCV_ENABLE_NONFREE", "OPENCV_ENABLE_NONFREE=ON"),
    ]
    return [feature._replace(wanted=chosen(variant, feature.switch, default=feature.wanted)) for feature in usual]
