"""A feature that is turned on with -D is proved or refused, and one that is turned off trips no gate."""

import pytest
from client import cmake

from sourcekiln import Architectures, Cuda, UsageError, Variant
from sourcekiln.recipes import caffe, eddl, libgpuarray, libtorch, opencv

# A project that drops what it cannot find, in each of the ways that the real ones do.
DROPPING = cmake(
    """
include(CMakeDependentOption)
macro(verified name)
  option(WITH_${name} "" OFF)
  set(OPENCV_VERIFY_WITH_${name} ${ARGN})
endmacro()
find_path(GDAL_HEADERS gdal.h PATHS ${CMAKE_SOURCE_DIR}/libraries)
verified(GDAL GDAL_HEADERS AND NOT BROKEN)
verified(NEWCOMER FOUND_THE_NEWCOMER)
option(WITH_NO_CLAUSE "" OFF)
option(USE_KEPT "" OFF)
option(USE_DROPPED "" OFF)
set(USE_DROPPED OFF)
cmake_dependent_option(USE_DEPENDENT "" OFF USE_KEPT OFF)
if(ENABLE_ELSEWHERE)
  message(WARNING "Not on this platform")
endif()
set(CPU_BASELINE_FINAL SSE2 SSE3)
set(CPU_DISPATCH_FINAL AVX AVX2)
add_subdirectory(nested)
""",
    "NONE",
)
RECIPE = """
from sourcekiln import Build, Folder, Recipe
from sourcekiln.recipes.opencv.switches import known_switches
from sourcekiln.recipes.switches import prove_switches

def build(variant):
    return prove_switches(Build(source=Folder("mini")), "mini", variant, known_switches(variant))

recipe = Recipe(name="mini", version="1", build=build)
"""


@pytest.fixture
def configure(project):
    nested = "project(nested NONE)\n"
    project.write({"mini/CMakeLists.txt": DROPPING, "mini/nested/CMakeLists.txt": nested, "mini.py": RECIPE})
    project.settings({"recipe-files": ["mini.py"]})

    def run(*defines, status=0):
        return project.kiln("configure", "mini-cpu", *(f"-D{each}" for each in defines), status=status).stderr

    return run


def test_every_dropped_feature_is_named_and_no_other(configure):
    dropped = ["ENABLE_ELSEWHERE", "USE_DEPENDENT", "USE_DROPPED", "WITH_GDAL", "WITH_NEWCOMER", "WITH_NO_CLAUSE"]
    error = configure(*(f"{name}=ON" for name in dropped), "USE_KEPT=OFF", status=1)
    assert [name for name in [*dropped, "USE_KEPT"] if f"{name} is in the build" in error] == dropped
    assert 'WITH_GDAL needs packages = ["libgdal-core", "sqlite>=3.40"] under [recipes.mini] in kiln.toml' in error


def test_a_feature_passes_once_its_library_is_there(project, configure):
    project.write({"mini/libraries/gdal.h": ""})
    wanted = ("WITH_GDAL=yes", "USE_KEPT=1", "USE_DEPENDENT=ON", "WITH_NEWCOMER=off")
    assert "configure done" in configure(*wanted)
    assert "WITH_GDAL is in the build" in configure(*wanted, "BROKEN=ON", status=1)


def test_each_instruction_set_that_is_asked_for_must_be_built(configure):
    assert "configure done" in configure("CPU_DISPATCH=SSE3,AVX2")
    assert "CPU_DISPATCH needs instruction sets" in configure("CPU_DISPATCH=AVX2,NEON", status=1)


def test_a_misspelt_switch_still_gets_its_suggestion(configure):
    assert "did you mean USE_KEPT" in configure("USE_KEPTT=ON", status=2)


def build(module, backend="cpu", options=None, cuda=None, platform="linux-64", **defines):
    recipe = module.recipe
    values = {name: option.default for name, option in recipe.options.items()} | (options or {})
    return recipe.build(Variant(recipe.version, backend, values, cuda=cuda, platform=platform, defines=defines))


def gates(built):
    return {expect.feature for expect in built.expect}


@pytest.mark.parametrize("module", [opencv, caffe, libtorch, eddl, libgpuarray], ids=lambda module: module.recipe.name)
def test_every_built_in_recipe_gates_a_switch_that_it_has_never_heard_of(module):
    backend = module.recipe.backends[0]
    plain = build(module, backend)
    assert gates(build(module, backend, USE_NEW="ON")) - gates(plain) == {"USE_NEW"}
    assert gates(build(module, backend, USE_NEW="OFF")) == gates(plain)
    assert gates(build(module, backend, BUILD_SHARED_LIBS="ON")) == gates(plain)  # CMake's own, which needs no option
    without_scripts = build(module, backend, {"ipp": "off"}) if module is opencv else plain
    assert "CMAKE_PROJECT_INCLUDE" not in without_scripts.defines


@pytest.mark.parametrize(
    ("module", "defines", "dropped"),
    [
        (opencv, {"WITH_PNG": "OFF"}, {"PNG"}),
        (opencv, {"WITH_JPEG": False, "WITH_PTHREADS_PF": 0}, {"JPEG", "pthreads"}),
        (opencv, {"CPU_DISPATCH": ""}, {"SIMD dispatch"}),
        (opencv, {"CV_ENABLE_INTRINSICS": "OFF"}, {"SIMD dispatch"}),
        (opencv, {"WITH_EIGEN": "ON"}, {"no Eigen"}),
        (libtorch, {"USE_OPENMP": "OFF"}, {"OpenMP"}),
        (libtorch, {"BLAS": "Eigen"}, {"OpenBLAS", "LAPACK"}),
    ],
)
def test_a_gate_follows_the_users_definition(module, defines, dropped):
    assert gates(build(module)) - gates(build(module, **defines)) == dropped


def test_a_switch_brings_the_module_that_it_serves_and_module_switches_count():
    def modules(**given):
        return set(build(opencv, **given).summary["modules"].split())

    assert modules(WITH_QT="ON", WITH_VTK="ON", BUILD_opencv_ml="ON") - modules() == {"highgui", "viz", "ml"}
    everything = {"options": {"modules": "all"}}
    assert modules(**everything) - modules(**everything, BUILD_opencv_sfm="OFF", BUILD_opencv_java="OFF") == {"sfm"}


def on_cuda(modules, platform="linux-64", **defines):
    return build(opencv, "cuda", {"modules": modules}, Cuda("13.0", Architectures((90,))), platform, **defines)


@pytest.mark.parametrize(("modules", "defines"), [("all", {}), ("cudacodec", {}), ("minimal", {"WITH_NVCUVID": "ON"})])
def test_cudacodec_comes_with_its_headers_its_gates_and_ffmpeg(modules, defines):
    built = on_cuda(modules, **defines)
    assert {"video decoding on CUDA", "video encoding on CUDA", "FFmpeg", "module cudacodec"} <= gates(built)
    assert "ffnvcodec-headers=12.2" in built.packages


def test_all_does_without_cudacodec_where_it_cannot_be_had():
    assert "module cudacodec" not in gates(on_cuda("all", BUILD_opencv_videoio="OFF"))
    on_arm = on_cuda("all", "linux-aarch64")
    assert "module cudacodec" not in gates(on_arm)
    assert "cudacodec: needs the locked toolchain" in on_arm.summary["left out"]
    with pytest.raises(UsageError, match="codec headers"):
        on_cuda("cudacodec", "linux-aarch64")


@pytest.mark.parametrize(
    ("module", "given", "expected"),
    [
        (opencv, {"BUILD_opencv_gapi": "ON"}, "downloads ADE"),
        (opencv, {"BUILD_opencv_cudaarithm": "ON"}, "needs the cuda or cudnn backend"),
        (opencv, {"BUILD_opencv_imgproc": "OFF"}, "needs that module"),
        (opencv, {"BUILD_opencv_python3": "ON"}, "--python"),
        (opencv, {"WITH_NVCUVID": "ON"}, "cudacodec, which WITH_NVCUVID is for"),
        (opencv, {"WITH_QT": "ON", "options": {"gui": True}}, "one window system"),
        (caffe, {"USE_NCCL": "ON"}, "caffe-cuda"),
        (libtorch, {"USE_XNNPACK": "ON"}, "third_party/XNNPACK"),
    ],
)
def test_a_switch_that_cannot_work_is_refused_in_the_plan(module, given, expected):
    with pytest.raises(UsageError) as raised:
        build(module, **given)
    assert expected in raised.value.render()


@pytest.mark.parametrize(
    ("architectures", "expected"), [(Architectures((), (86,)), "8.6+PTX"), (Architectures((75,), (90,)), "7.5;9.0+PTX")]
)
def test_pytorch_is_given_ptx_in_a_spelling_that_it_reads(architectures, expected):
    options = {name: option.default for name, option in libtorch.recipe.options.items()}
    built = libtorch.recipe.build(Variant("2.6.0", "cuda", options, cuda=Cuda("12.4", architectures)))
    assert built.defines["TORCH_CUDA_ARCH_LIST"] == expected
    assert "cuda-nvml-dev" in built.packages
