"""OpenCV's modules: which exist, which can be built, and what the presets mean."""

import re
from typing import NamedTuple

from sourcekiln import UsageError, Variant, unknown_name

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
_MORE_ON_CUDA = ["cudabgsegm", "cudafeatures2d", "cudalegacy", "cudaobjdetect", "cudaoptflow", "cudastereo"]
_MORE_BY_MAJOR = {4: ["aruco", "mcc", "stereo"], 5: ["ptcloud", "xstereo"]}
_UNBUILDABLE = {
    "cannops": "needs Huawei's CANN SDK",
    "cnn_3dobj": "needs a Caffe built into OpenCV",
    "cudacodec": "needs NVIDIA's Video Codec SDK, which is behind a login",
    "cvv": "needs Qt",
    "fastcv": "needs Qualcomm's FastCV, on Arm",
    "gapi": "downloads ADE during configure",
    "java": "bindings other than Python's are not built",
    "julia": "bindings other than Python's are not built",
    "matlab": "bindings other than Python's are not built",
    "ovis": "needs Ogre",
    "viz": "needs VTK",
}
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

    words = [word.removeprefix("opencv_") for word in re.findall(r"[^,;\s]+", str(variant.options["modules"]))]
    chosen = set(minimal)
    for word in words:
        if word in impossible:
            raise UsageError(f"the OpenCV module {word} cannot be built here: it {impossible[word]}")
        if word not in presets and word not in everything:
            raise unknown_name(f"OpenCV {major} module", word, [*presets, *everything])
        chosen.update(presets.get(word, [word]))
    implied = {
        "dnn": variant.backend == "cudnn",
        "highgui": variant.options["gui"],
        "videoio": variant.options["gstreamer"],
    }
    chosen.update(module for module, wanted in implied.items() if wanted)
    return Selection(sorted(chosen), impossible if "all" in words else {}, bool({"standard", "all"} & set(words)))
