"""The built-in recipes' plans, and Caffe's patches on its real source. The real builds are in docs/support.md."""

import os
import re
import sys

import pytest
from client import CHECKOUT, cmake
from conftest import SHARED

from sourcekiln import KilnError, UsageError, api
from sourcekiln.sources.assemble import assemble
from sourcekiln.store.blobs import Store

CUDA = {"cuda": "12.9", "cuda_arch": "8.6"}


@pytest.fixture
def plan(bare_project, monkeypatch):
    """With the network off, so that every variant must be served by the shipped locks."""
    monkeypatch.setenv("KILN_HOME", str(bare_project.home))
    return lambda target, **options: api.plan(target, project=bare_project.root, network="off", **options)


def packages(plan):
    return {package.name: package.version for package in plan.toolchain.packages}


@pytest.mark.parametrize("toolkit", ["12.9", "13.0"])
def test_every_opencv_option_is_locked(plan, toolkit):
    everything = dict.fromkeys(("gui", "gstreamer", "tbb", "cufft", "fast-math", "nonfree"), True) | {"modules": "all"}
    full = plan("opencv-cudnn", cuda=toolkit, cuda_arch="8.6", options=everything, python=sys.executable)
    assert packages(full)["cuda-version"] == toolkit and packages(full)["cudnn"].startswith("9.")
    assert "gapi: downloads ADE" in full.build.summary["left out"]


def test_the_default_opencv_is_small_and_has_no_cuda(plan):
    default = plan("opencv-cpu")
    assert default.build.summary["modules"] == "core imgcodecs imgproc"
    assert not [name for name in packages(default) if "cuda" in name or name == "ffmpeg"]


@pytest.mark.parametrize(
    ("settings", "ours", "any_ipp"),
    [
        ({}, True, True),
        ({"defines": {"WITH_IPP": "ON"}}, True, True),
        ({"options": {"ipp": False}}, False, False),
        ({"defines": {"WITH_IPP": "OFF"}}, False, False),
        ({"defines": {"BUILD_SHARED_LIBS": "OFF"}}, False, False),
        ({"defines": {"WITH_IPP": "ON", "IPPROOT": "/kiln/deps"}}, False, True),
    ],
)
def test_ipp_is_on_unless_it_cannot_be_and_is_gated_either_way(plan, settings, ours, any_ipp):
    made = plan("opencv-cpu", **settings)
    assert bool(made.prebuilt) == ours
    assert ("IPP" if any_ipp else "no IPP") in [expect.feature for expect in made.build.expect]


def test_one_kind_of_cpu_has_no_dispatch_and_only_native_is_tied_to_this_machine(plan):
    level, native = (plan("opencv-cpu", options={"cpu": cpu}) for cpu in ("x86-64-v3", "native"))
    assert (level.defines["CPU_BASELINE"], level.defines["CPU_DISPATCH"]) == ("AVX2", "")
    assert ["cpu" in each.inputs["build"] for each in (level, native)] == [False, True]


def test_caffe_and_its_opencv_share_one_compiler_and_locked_libraries(plan):
    caffe = plan("caffe-cudnn", options={"opencv": True, "leveldb": True}, **CUDA)
    (opencv,) = caffe.dependencies
    assert packages(opencv).items() - packages(caffe).items() == {("nasm", packages(opencv)["nasm"])}
    versions = {name: packages(caffe)[name] for name in ("glog", "libprotobuf", "cudnn")}
    assert re.fullmatch(r"0\.6\S* 3\.21\S* 8\.\S*", " ".join(versions.values()))


@pytest.mark.parametrize("origin", ["pypi", "github"])
def test_one_version_gives_opencv_and_contrib(origin):
    from sourcekiln.recipes.opencv.source import parts

    main, contrib = parts("4.13.0", origin)
    assert "4.13.0" in repr(main.origins) and "4.13.0" in repr(contrib.origins)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"defines": {"OPENCV_EXTRA_MODULES_PATH": "/elsewhere"}}, "gives OpenCV and contrib together"),
        ({"defines": {"CUDA_GENERATION": "Ampere"}}, "contradicts --cuda-arch 8.6"),
        ({"defines": {"WITH_CUDA": "OFF"}}, "goes with opencv-cpu"),
        ({"version": "4.9.0"}, "does not compile with CUDA 12.9"),
        ({"version": "4.12", "cuda": "13.0"}, "use OpenCV 4.13 or newer"),
        ({"options": {"modules": "core,imgprc"}}, "did you mean 'imgproc'"),
        ({"options": {"ipp": "on"}, "defines": {"BUILD_SHARED_LIBS": "OFF"}}, "shared libraries only"),
        ({"options": {"cpu": "native"}, "defines": {"CPU_BASELINE": "AVX"}}, "both choose"),
        ({"options": {"eigen": True}, "defines": {"WITH_EIGEN": "OFF"}}, "contradicts WITH_EIGEN"),
        ({"options": {"qt": True, "gui": True}}, "one window system"),
        ({"options": {"modules": "viz"}}, "needs VTK"),
    ],
)
def test_opencv_refuses_what_cannot_work(plan, options, expected):
    with pytest.raises(UsageError) as raised:
        plan("opencv-cuda", **CUDA | options)
    assert expected in raised.value.render()


@pytest.mark.parametrize("patch", sorted(CHECKOUT.glob("patches/*/*.patch")), ids=lambda path: path.name)
def test_a_shipped_patch_says_why_and_until_when(patch):
    assert re.match(r"Why: .+\nUntil: ", patch.read_text(), re.DOTALL)


@pytest.fixture
def caffe_source(plan, tmp_path):
    full = plan("caffe-cudnn", options={"opencv": True}, python=sys.executable, **CUDA)
    store = Store(SHARED, tmp_path, os.environ.get("KILN_NETWORK", "all"))
    try:
        assemble(store, full.parts, [], tmp_path / "pristine")
    except KilnError as error:
        pytest.skip(f"Caffe's source cannot be had here: {error.message}")
    assemble(store, full.parts, full.pinned_patches, tmp_path / "patched")
    return tmp_path / "pristine", tmp_path / "patched"


@pytest.mark.slow
def test_caffes_finder_sees_cudnn_8_only_once_patched(project, caffe_source):
    cudnn = {"cudnn.h": "", "libcudnn.so": "", "cudnn_version.h": "#define CUDNN_MAJOR 8\n#define CUDNN_MINOR 9\n"}
    for source, status, expected in zip(caffe_source, (1, 0), ("version >3 is required", "ver. 8.9"), strict=True):
        finder = re.search(r"function\(detect_cuDNN.*?endfunction\(\)", (source / "cmake/Cuda.cmake").read_text(), re.S)
        body = f"{finder[0]}\nset(ENV{{CUDNN_ROOT}} ${{CMAKE_SOURCE_DIR}})\nset(CUDA_CUDART_LIBRARY /x)\ndetect_cuDNN()"
        project.demo(cudnn | {"CMakeLists.txt": cmake(body)})
        assert expected in project.kiln("configure", "--verbose", status=status).stderr


@pytest.mark.parametrize(
    ("file", "mended"),
    [
        ("src/caffe/util/io.cpp", "SetTotalBytesLimit(kProtoReadBytesLimit);"),
        ("src/caffe/util/io.cpp", "legacy/constants_c.h"),
        ("src/caffe/layers/window_data_layer.cpp", "legacy/constants_c.h"),
        ("include/caffe/util/cudnn.hpp", "cudnnGetConvolutionForwardAlgorithm_v7"),
        ("cmake/Dependencies.cmake", "python${PYTHON_VERSION_MAJOR}${PYTHON_VERSION_MINOR}"),
    ],
)
def test_caffe_is_patched_for_newer_libraries(caffe_source, file, mended):
    assert [mended in (source / file).read_text() for source in caffe_source] == [False, True]
