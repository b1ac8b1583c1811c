"""OpenCV's modules: which exist, which can be built, and what the presets mean."""

import re
from typing import NamedTuple

from sourcekiln import UsageError, Variant, is_on, unknown_name
from sourcekiln.recipes.opencv.switches import MODULE_SWITCH, modules_served
from sourcekiln.recipes.switches import turned_on

_ALWAYS = ["core", "imgproc", "imgcodecs"]
_ALWAYS_ON_CUDA = ["cudev", "cudaarithm"]
_STANDARD = ["videoio", "highgui", "video", "flann", "objdetect", "photo", "dnn"]
_STANDARD_ON_CUDA = ["cudawarping", "cudafilters", "cudaimgproc"]
_STANDARD_BY_MAJOR = {4: ["calib3d", "features2d"], 5: ["calib", "features", "geometry", "stereo"]}
_MORE = """
    alphamat bgsegm bioinspired ccalib datasets dnn_objdetect dnn_superres dpm face freetype fuzzy hdf hfs
    img_hash intensity_transform line_descriptor ml optflow phase_unwrapping plot quality rapid reg rgbd saliency
    sfm shape signal stitching structured_light superres surface_matching text tracking videostab wechat_qrcode
    xfeatures2d ximgproc xobjdetect xphoto
""".split()  # noqa: SIM905
_MORE_ON_CUDA = "cudabgsegm cudacodec cudafeatures2d cudalegacy cudaobjdetect cudaoptflow cudastereo".split()  # noqa: SIM905
_MORE_BY_MAJOR = {4: ["aruco", "mcc", "stereo"], 5: ["ptcloud", "xstereo"]}
_UNBUILDABLE = {
    "cannops": "needs Huawei's CANN SDK",
    "cnn_3dobj": "needs a Caffe built into OpenCV",
    "cvv": "needs Qt, with -D WITH_QT=ON",
    "fastcv": "needs Qualcomm's FastCV, on Arm",
    "gapi": "downloads ADE during configure",
    **dict.fromkeys(("java", "js", "julia", "matlab", "objc", "python2"), "is a binding other than Python 3's"),
    "ovis": "needs Ogre",
    "viz": "needs VTK, with -D WITH_VTK=ON",
}
_BUILT_WITH = {"cvv": "WITH_QT", "viz": "WITH_VTK"}
# Each module, and those that cannot be built without it.
_NEEDED_BY = {
    "calib3d": """aruco bgsegm ccalib cudastereo face mcc objdetect optflow rapid rgbd sfm shape stitching
        structured_light videostab xfeatures2d ximgproc""",
    "cudafilters": "cudafeatures2d",
    "cudaimgproc": "cudacodec cudaoptflow",
    "cudawarping": "cudacodec cudafeatures2d cudaobjdetect cudaoptflow",
    "dnn": "dnn_objdetect dnn_superres mcc text wechat_qrcode",
    "features2d": "calib3d cudafeatures2d saliency stereo text",
    "flann": "calib3d datasets surface_matching",
    "highgui": "ccalib",
    "ml": "datasets quality text",
    "objdetect": "aruco cudaobjdetect dpm face wechat_qrcode xobjdetect",
    "optflow": "cudaoptflow superres",
    "phase_unwrapping": "structured_light",
    "photo": "videostab xphoto",
    "plot": "tracking",
    "tracking": "stereo",
    "video": "bgsegm cudabgsegm cudalegacy tracking videostab ximgproc",
    "videoio": "cudacodec",
    "xfeatures2d": "sfm",
    "ximgproc": "optflow",
}
_NOT_LISTED = ("apps", "python3", "ts", "world")
"""They have a switch as the modules do, but are no part of the selection."""
_PRESETS = ("minimal", "standard", "all")

REDUCED = {
    "cudaoptflow": "NVIDIA's hardware optical flow, whose headers are a download",
    "face": "its test model, which is a download",
    "wechat_qrcode": "its models, which are downloads; pass their files at run time",
    "xfeatures2d": "the VGG and BoostDesc descriptors, whose data is a download",
}
"""What some modules are built without."""


class Selection(NamedTuple):
    modules: list[str]
    left_out: dict[str, str]
    """For `all`: the others, and why."""
    is_preset: bool
    """`standard` or `all`."""


def select(variant: Variant, major: int) -> Selection:
    cuda = variant.backend in ("cuda", "cudnn")
    minimal = _ALWAYS + (_ALWAYS_ON_CUDA if cuda else [])
    standard = minimal + _STANDARD + _STANDARD_BY_MAJOR[major] + (_STANDARD_ON_CUDA if cuda else [])
    everything = standard + _MORE + _MORE_BY_MAJOR[major] + (_MORE_ON_CUDA if cuda else [])
    presets = dict(zip(_PRESETS, (minimal, standard, everything), strict=True))
    cuda_only = [] if cuda else [*_ALWAYS_ON_CUDA, *_STANDARD_ON_CUDA, *_MORE_ON_CUDA]
    impossible = _UNBUILDABLE | dict.fromkeys(cuda_only, "needs the cuda or cudnn backend")
    if cuda and not (variant.locked and variant.platform == "linux-64"):
        impossible["cudacodec"] = "needs the locked toolchain for x86-64 Linux, which has NVIDIA's codec headers"

    switched_on = turned_on(variant)
    allowed = [module for module, switch in _BUILT_WITH.items() if switch in switched_on]
    impossible = {module: why for module, why in impossible.items() if module not in allowed}

    words = [word.removeprefix("opencv_") for word in re.findall(r"[^,;\s]+", str(variant.options["modules"]))]
    by_switch = _module_switches(variant)
    served = modules_served(variant)
    chosen = set(minimal)
    for word in [*words, *(module for module, on in by_switch.items() if on), *served]:
        if word in impossible:
            purpose = f", which {served[word]} is for," if word in served else ""
            raise UsageError(f"the OpenCV module {word}{purpose} cannot be built here: it {impossible[word]}")
        if word not in (known := [*presets, *everything, *allowed]):
            raise unknown_name(f"OpenCV {major} module", word, known)
        chosen.update(module for module in presets.get(word, [word]) if module not in impossible)
    implied = {
        "dnn": variant.backend in ("cudnn", "vulkan"),
        "highgui": variant.options["gui"],
        "videoio": variant.options["gstreamer"],
    }
    needed = {*minimal, *served, *(module for module, wanted in implied.items() if wanted)}
    switched_off = {module for module, on in by_switch.items() if not on}
    if clash := sorted(needed & switched_off):
        raise UsageError(
            f"{MODULE_SWITCH}{clash[0]} is off, but this target with these options needs that module",
            "leave out that definition",
        )
    named = {*words, *needed, *(module for module, on in by_switch.items() if on)}
    lost = _built_on(switched_off)
    if clash := sorted(named & lost.keys() - switched_off):
        raise UsageError(
            f"{MODULE_SWITCH}{lost[clash[0]]} is off, but the module {clash[0]} needs that module",
            "leave out that definition",
        )
    modules = (chosen | needed) - switched_off - lost.keys()
    if "cudacodec" in modules:  # CMake would add these itself, but videoio must get its FFmpeg
        modules |= {module for module, users in _NEEDED_BY.items() if "cudacodec" in users.split()}
    return Selection(sorted(modules), impossible if "all" in words else {}, bool({"standard", "all"} & set(words)))


def _built_on(modules: set[str]) -> dict[str, str]:
    """The modules that go when these do, each with the one that takes it along."""
    lost: dict[str, str] = {}
    waiting = [(module, module) for module in sorted(modules)]
    for module, cause in waiting:
        new = [each for each in _NEEDED_BY.get(module, "").split() if each not in lost]
        lost |= dict.fromkeys(new, cause)
        waiting += [(each, cause) for each in new]
    return lost


def why_not_built(module: str, *, cuda: bool) -> str:
    """Empty for a module that some built-in version has."""
    if module in _UNBUILDABLE:
        return f"that module {_UNBUILDABLE[module]}"
    if module in (*_ALWAYS_ON_CUDA, *_STANDARD_ON_CUDA, *_MORE_ON_CUDA):
        return "" if cuda else "that module needs CUDA"
    by_major = [name for table in (_STANDARD_BY_MAJOR, _MORE_BY_MAJOR) for names in table.values() for name in names]
    return "" if module in (*_ALWAYS, *_STANDARD, *_MORE, *by_major) else "it is no module of the library"


def _module_switches(variant: Variant) -> dict[str, bool]:
    """The modules that the user turns on or off with BUILD_opencv_NAME."""
    return {
        module: is_on(value)
        for name, value in variant.defines.items()
        if name.startswith(MODULE_SWITCH)
        and (module := name.removeprefix(MODULE_SWITCH)) not in _NOT_LISTED
        and not module.endswith(("_generator", "_tests"))
    }
