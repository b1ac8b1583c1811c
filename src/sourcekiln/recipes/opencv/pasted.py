"""OpenCV's definitions as tutorials spell them: what they mean here, and what `kiln import` does with the rest."""

import re

from sourcekiln import (
    CUDA_BACKENDS,
    Draft,
    IsArchitectures,
    IsBackend,
    IsOption,
    IsSetting,
    Meaning,
    ptx_only,
)
from sourcekiln.recipes.opencv.modules import why_not_built
from sourcekiln.recipes.opencv.switches import MODULE_SWITCH, OLD_CPU_SWITCH, switch_named
from sourcekiln.recipes.pasted import adapt_python, keep_only

MEANINGS: dict[str, Meaning] = {
    "WITH_CUDA": IsBackend.on_for(*CUDA_BACKENDS),
    "WITH_CUDNN": IsBackend.on_for("cudnn"),
    "OPENCV_DNN_CUDA": IsBackend.on_for("cudnn"),
    "WITH_OPENCL": IsBackend.on_for("opencl"),
    "CUDA_ARCH_BIN": IsArchitectures(),
    "CUDA_ARCH_PTX": IsArchitectures(ptx_only),
    "CUDA_GENERATION": IsArchitectures(lambda value: "" if value.lower() == "auto" else value),
    "BUILD_LIST": IsOption("modules"),
    **{f"WITH_{name.upper()}": IsOption(name) for name in ("cublas", "cufft", "tbb", "gstreamer")},
    "WITH_GTK": IsOption("gui"),
    "ENABLE_FAST_MATH": IsOption("fast-math"),
    "OPENCV_ENABLE_NONFREE": IsOption("nonfree"),
    "PYTHON3_EXECUTABLE": IsSetting("python"),
}

# These need nothing that the recipe does not have, or nothing but the packages that it names for them.
_WORKING = """
    BUILD_DOCS BUILD_EXAMPLES BUILD_ITT BUILD_JASPER BUILD_JPEG BUILD_OPENEXR BUILD_OPENJPEG BUILD_PACKAGE
    BUILD_PERF_TESTS BUILD_PNG BUILD_PROTOBUF BUILD_TESTS BUILD_TIFF BUILD_WEBP BUILD_WITH_DEBUG_INFO BUILD_ZLIB
    BUILD_opencv_apps CPU_BASELINE CPU_DISPATCH CUDA_FAST_MATH CV_DISABLE_OPTIMIZATION CV_ENABLE_INTRINSICS CV_TRACE
    ENABLE_BUILD_HARDENING ENABLE_COVERAGE ENABLE_INSTRUMENTATION ENABLE_LTO ENABLE_NOISY_WARNINGS
    ENABLE_OMIT_FRAME_POINTER ENABLE_PROFILING INSTALL_C_EXAMPLES INSTALL_PYTHON_EXAMPLES INSTALL_TESTS
    OPENCV_DISABLE_FILESYSTEM_SUPPORT OPENCV_ENABLE_MEMALIGN OPENCV_GENERATE_PKGCONFIG OPENCV_GENERATE_SETUPVARS
    OPENCV_PC_FILE_NAME OPENCV_WARNINGS_ARE_ERRORS WITH_1394 WITH_AVIF WITH_EIGEN WITH_FFMPEG WITH_FLATBUFFERS
    WITH_FRAMEBUFFER WITH_GDAL WITH_GDCM WITH_GTK_2_X WITH_IMGCODEC_GIF WITH_IMGCODEC_HDR WITH_IMGCODEC_PFM
    WITH_IMGCODEC_PXM WITH_IMGCODEC_SUNRASTER WITH_ITT WITH_JASPER WITH_JPEG WITH_JPEGXL WITH_LAPACK WITH_LIBREALSENSE
    WITH_NVCUVENC WITH_NVCUVID WITH_OPENEXR WITH_OPENGL WITH_OPENJPEG WITH_OPENMP WITH_PNG WITH_PROTOBUF
    WITH_PTHREADS_PF WITH_QT WITH_QUIRC WITH_SPNG WITH_TESSERACT WITH_TIFF WITH_V4L WITH_VA WITH_VTK WITH_WEBP
""".split()  # noqa: SIM905
_OTHER_PYTHON_SWITCHES = r"HAVE_opencv_python3|BUILD_opencv_python|BUILD_(NEW_)?PYTHON_SUPPORT"
_NEVER = {
    _OTHER_PYTHON_SWITCHES: "BUILD_opencv_python3 decides",
    "OPENCV_EXTRA_MODULES_PATH": "the recipe brings contrib, of the same `version` as OpenCV",
    r"BUILD_opencv_world": "the recipe checks one library for each module; CMake and pkg-config link them all",
    r"BUILD_opencv_python2|PYTHON2_\w+": "there are no bindings for Python 2",
    r"BUILD_opencv_\w+_(generator|tests)|BUILD_opencv_ts": "it follows from the modules and the bindings",
    r"HAVE_(?!opencv_python3)\w+": "it is a result of configure, and no switch",
    r"CUDA_NVCC_FLAGS": "this build compiles CUDA through CMake, which reads CMAKE_CUDA_FLAGS",
    r"ENABLE_(CUDA_FIRST_CLASS_LANGUAGE|PRECOMPILED_HEADERS|CONFIG_VERIFICATION)": "the recipe decides this itself",
    r"WITH_LIBV4L|ENABLE_CXX11": "OpenCV 4 has no such switch any more",
}
_ONLY_ON_ARM = ("ENABLE_NEON", "ENABLE_VFPV3", "ENABLE_VSX")
_MODULES_LOST_WITHOUT = {"WITH_EIGEN": ("alphamat", "sfm"), "WITH_PROTOBUF": ("dnn",), "WITH_FREETYPE": ("freetype",)}
_UNASKED = {"WITH_GTK": "gui", "WITH_GSTREAMER": "gstreamer", "WITH_CUBLAS": "cublas", "WITH_CUFFT": "cufft"}


def _modules(draft: Draft) -> None:
    """Unless it is given a list, upstream builds every module that it can."""
    cuda = draft.backend in CUDA_BACKENDS
    if listed := re.findall(r"[^,;\s]+", str(draft.options.get("modules", ""))):
        names = [word.removeprefix("opencv_") for word in listed]
        if "python3" in names:
            draft.python = draft.python or ""
            draft.taken["python3 in BUILD_LIST"] = "--python"
        refused = {name: why for name in names if (why := why_not_built(name, cuda=cuda))}
        draft.dropped |= {f"{name} in BUILD_LIST": why for name, why in refused.items() if name != "python3"}
        draft.options["modules"] = ",".join(name for name in names if name not in refused) or "minimal"
    else:
        with_contrib = cuda or draft.line.get("OPENCV_EXTRA_MODULES_PATH")
        draft.options["modules"] = "all" if with_contrib else "standard,ml,stitching"
        draft.notes.append('The line builds every module. modules = "standard", or a list of modules, is done sooner.')
    for switch, modules in _MODULES_LOST_WITHOUT.items():
        if draft.turns_off(switch) and "dnn" in modules and draft.backend == "cudnn":
            draft.drop(switch, "dnn on CUDA needs it")
        elif draft.turns_off(switch):
            draft.defines |= {MODULE_SWITCH + module: "OFF" for module in modules}
    for name in [name for name in draft.defines if name.startswith(MODULE_SWITCH) and name not in _WORKING]:
        if draft.turns_off(name) and why_not_built(name.removeprefix(MODULE_SWITCH), cuda=cuda):
            draft.drop(name, "that module is left out anyway")


def _windows(draft: Draft) -> None:
    if draft.turns_on("WITH_QT"):
        if draft.options.pop("gui", False):
            draft.drop("WITH_GTK", "highgui has one window system, and Qt wins, as it does upstream")
        draft.drop("WITH_GTK_2_X", "the line asks for Qt")
        draft.defines["WITH_QT"] = "ON"
    elif draft.turns_on("WITH_OPENGL") or draft.turns_on("WITH_GTK_2_X"):
        draft.options.setdefault("gui", True)
        if draft.turns_on("WITH_OPENGL") and (draft.turns_on("WITH_GTK_2_X") or not draft.options["gui"]):
            draft.drop("WITH_OPENGL", "it needs GTK 3 or Qt")


def _rivals(draft: Draft) -> None:
    """Where upstream would pass over one of two switches in silence."""
    if draft.options.get("tbb") and draft.turns_on("WITH_OPENMP"):
        draft.drop("WITH_OPENMP", "OpenCV has one parallel framework, and TBB wins, as it does upstream")
    if draft.turns_on("WITH_JASPER") and draft.turns_on("WITH_OPENJPEG"):
        draft.drop("WITH_JASPER", "OpenCV has one library for JPEG 2000, and OpenJPEG wins, as it does upstream")
    for library in ("ITT", "JASPER", "OPENEXR", "OPENJPEG", "TIFF", "WEBP"):
        if not draft.turns_on(built := f"BUILD_{library}"):
            continue
        rival = library == "JASPER" and (draft.turns_on("WITH_OPENJPEG") or draft.turns_on("BUILD_OPENJPEG"))
        if rival or draft.turns_off(f"WITH_{library}"):
            draft.drop(built, "the line does not use that library")
        else:
            draft.defines[f"WITH_{library}"] = "ON"
    for library in ("JPEG", "PNG", "PROTOBUF", "TIFF", "WEBP", "ZLIB", "ITT", "JASPER", "OPENJPEG"):
        if draft.turns_off(f"BUILD_{library}"):
            draft.drop(f"BUILD_{library}", "it asks for the machine's copy of that library, which a locked build lacks")
    can_have_ipp = draft.platform == "linux-64" and not draft.turns_off("BUILD_SHARED_LIBS")
    if "WITH_IPP" in draft.defines and (can_have_ipp or draft.turns_off("WITH_IPP")):
        draft.options["ipp"] = "on" if draft.turns_on("WITH_IPP") else "off"
        draft.take("WITH_IPP", f"-o ipp={draft.options['ipp']}")
    if draft.turns_off(MODULE_SWITCH + "cudacodec"):
        for name in draft.named("WITH_NVCUV(ID|ENC)"):
            draft.drop(name, "the line turns off cudacodec, the module that uses it")
    if draft.backend not in CUDA_BACKENDS:
        for name in draft.named("CUDA_FAST_MATH|WITH_NVCUV(ID|ENC)"):
            draft.drop(name, "the line does not turn CUDA on")
    elif draft.options.get("fast-math"):
        draft.defines.setdefault("CUDA_FAST_MATH", "OFF")  # the option would turn on both


def _instruction_sets(draft: Draft) -> list[str]:
    """The old switches for them that this CPU family has."""
    on_arm = not draft.platform.endswith("-64")
    draft.native_cpu |= draft.defines.get("CPU_BASELINE", "").upper() in ("NATIVE", "DETECT")
    for name in list(draft.defines):
        is_list = name in ("CPU_BASELINE", "CPU_DISPATCH") and draft.defines[name]
        for_arm = "NEON" in draft.defines[name] if is_list else name in _ONLY_ON_ARM
        if (is_list or OLD_CPU_SWITCH.fullmatch(name)) and for_arm != on_arm and not draft.native_cpu:
            draft.drop(name, f"it is for another CPU family than {draft.platform}")
    return [name for name in draft.defines if OLD_CPU_SWITCH.fullmatch(name)]


def adapt_import(draft: Draft) -> None:
    adapt_python(
        draft,
        "BUILD_opencv_python3" if "BUILD_opencv_python3" in draft.defines else _OTHER_PYTHON_SWITCHES,
        r"(OPENCV_)?PYTHON(3|_DEFAULT)?_(EXECUTABLE|INCLUDE|LIB|PACKAGES|NUMPY|INSTALL|VERSION|LIMITED)\w*",
    )
    for pattern, why in _NEVER.items():
        for name in [name for name in draft.named(pattern) if name not in draft.taken]:
            draft.drop(name, why)
    _modules(draft)
    _windows(draft)
    _rivals(draft)
    known = {*_WORKING, *_instruction_sets(draft), *(name for name in draft.defines if name.startswith(MODULE_SWITCH))}
    for name in [name for name in draft.defines if draft.turns_on(name)]:
        switch = switch_named(name, draft.defines[name])
        if switch and name in known:
            draft.packages += switch.packages
        elif switch and switch.needs:
            draft.drop(name, f"it needs {switch.needs}")
    keep_only(draft, "OpenCV", known)

    has = {
        "gui": draft.turns_on("WITH_QT"),
        "cublas": draft.backend != "cuda",
        "cufft": draft.backend not in CUDA_BACKENDS,
    }
    if unasked := [o for name, o in _UNASKED.items() if not (name in draft.line or o in draft.options or has.get(o))]:
        draft.notes.append(
            f"CMake would also use these if the machine had them; here they are options: {', '.join(unasked)}."
        )
