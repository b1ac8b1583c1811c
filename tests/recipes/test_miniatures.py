"""The recipes of libtorch, libgpuarray and EDDL, on miniature projects. The real runs are in docs/support.md."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from client import cmake, write_tree

from sourcekiln import Architectures, Cuda, Variant
from sourcekiln.accelerators import device_for
from sourcekiln.recipes.libtorch.steps import spare_consumers_the_toolkit
from sourcekiln.toolchain.machine import ThisMachine

MINIATURES = Path(__file__).with_name("miniatures")
SUBMODULES = ("onnx", "fmt", "FP16", "pocketfft", "kineto")
# Another backend's flags and gate on the plain CPU toolchain, which also stands for a machine that has no CUDA.
BORROWING = """
from msgspec.structs import replace
from sourcekiln import Folder
from sourcekiln.recipes import {name}

def build(variant):
    build = {name}.recipe.build(replace(variant, backend="{backend}", locked=False))
    steps = build.before_configure[:{steps}]
    return replace(build, source=Folder("mini"), patches=[], packages=[], before_configure=steps)

recipe = replace({name}.recipe, build=build, locks=None)
"""


def miniature(project, name, **table):
    shutil.copytree(MINIATURES / name, project.root / "mini")
    project.settings({"recipes": {name: {"source": {"path": "mini"}, **table}}})


def borrow(project, name, backend, steps=0):
    shutil.copytree(MINIATURES / name, project.root / "mini")
    project.write({"borrowed.py": BORROWING.format(name=name, backend=backend, steps=steps)})
    project.settings({"recipe-files": ["borrowed.py"]})


@pytest.mark.slow
def test_eddl_is_built_with_generated_onnx_code_and_trains(project):
    miniature(project, "eddl")
    done = project.kiln("install", "eddl-cpu", "--network", "mirrors")
    assert "eddl-cpu is not yet built" in done.stderr
    checks = project.checks("smoke", "eddl-cpu")
    assert {checks[name]["status"] for name in ("arithmetic", "training", "libraries")} == {"passed"}
    prefix = project.prefix("eddl-cpu")
    assert (prefix / "include/eddl/serialization/onnx/onnx.pb.h").is_file()
    assert (prefix / "share/eigen3/cmake/Eigen3Config.cmake").is_file()


def test_eddl_falling_back_to_the_cpu_is_an_error(project):
    borrow(project, "eddl", "cuda")
    project.write({"mini/src/CMakeLists.txt": "message(WARNING Falling_back)\nadd_library(eddl eddl.cpp)\n"})
    done = project.kiln("configure", "eddl-cpu", status=1)
    assert "CUDA: build.ninja lacks '-DcGPU'" in done.stderr
    (cache,) = project.home.glob("work/*/eddl-cpu/build/CMakeCache.txt")
    assert "BUILD_TARGET:STRING=GPU" in cache.read_text()


def test_eddls_native_flags_are_off_unless_asked_for_and_then_the_cpu_is_in_the_key(bare_project):
    def planned(*options):
        from sourcekiln import api

        return api.plan("eddl-cpu", project=bare_project.root, network="off", options=dict.fromkeys(options, True))

    assert planned().defines["BUILD_HPC"] is False and "cpu" not in planned().inputs["build"]
    assert planned("hpc").defines["BUILD_HPC"] is True and "cpu" in planned("hpc").inputs["build"]
    assert "tests fail with its HPC" in bare_project.kiln("plan", "eddl-cpu", "-ohpc=on", "-otests=on", status=2).stderr


def test_the_fpga_backend_is_listed_with_its_sdk(bare_project):
    assert "no fpga: it needs AMD's Xilinx SDK" in bare_project.kiln("targets").stdout
    assert "Xilinx SDK" in bare_project.kiln("install", "eddl-fpga", status=2).stderr


@pytest.mark.slow
def test_libgpuarray_opens_the_copy_in_its_prefix(project, tmp_path):
    miniature(project, "libgpuarray", **{"smoke-project": "mini/probe"})
    project.kiln("install", "libgpuarray-opencl", "--network", "mirrors")
    moved = project.prefix("libgpuarray-opencl").rename(tmp_path / "moved")
    opens = project.checks("verify", "--prefix", moved)["opens"]
    assert opens["status"] == "passed" and Path(opens["detail"]).resolve() == moved.resolve() / "lib/libOpenCL.so"


@pytest.mark.slow
def test_libgpuarrays_smoke_program_runs_a_kernel_with_the_distributions_library(project, host_compiler):
    if not (Path("/usr/include/gpuarray").is_dir() and device_for("opencl").found_on(ThisMachine())):
        pytest.skip("it needs libgpuarray-dev and an OpenCL device")
    checks = project.checks("verify", "libgpuarray-opencl", "--prefix", "/usr", "--require-device")
    assert checks["threshold"]["detail"] == "0 of 4096 values differ from a plain loop"


def test_libtorch_names_every_missing_submodule_before_cmake_runs(project):
    borrow(project, "libtorch", "cpu", steps=1)
    write_tree(project.root / "mini/third_party", {"fmt/README": "", "FP16/README": ""})
    error = project.kiln("configure", "libtorch-cpu", "-o", "onednn=on", status=1).stderr
    assert "lacks its submodules third_party/onnx, third_party/pocketfft, third_party/kineto, third_party/gloo" in error
    assert "third_party/ideep" in error
    assert not list(project.home.glob("work/*/*/build/CMakeCache.txt"))


@pytest.mark.slow
def test_libtorch_for_the_cpu_must_have_no_cuda_and_only_the_kernels_asked_for(project):
    borrow(project, "libtorch", "cpu")
    for options in ([], ["-o", "vectors=avx512"], ["-o", "quick=on"]):
        project.kiln("configure", "libtorch-cpu", *options)
    error = project.kiln("configure", "libtorch-cpu", "-D", "CUDA_REGARDLESS=ON", status=1).stderr
    assert "no CUDA: build.ninja has 'libtorch_cuda'" in error
    assert "Gloo: build.ninja" in project.kiln("configure", "libtorch-cpu", "-D", "LOSE=GLOO", status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("built_with", "languages", "status", "expected"),
    [("12.6", "CXX", 0, "toolkit: none"), ("12.6", "CXX CUDA", 0, "toolkit: 12"), ("13.0", "CUDA", 1, "for CUDA 13")],
)
def test_libtorchs_consumer_takes_a_toolkit_only_for_its_own_kernels(project, built_with, languages, status, expected):
    script = "share/cmake/Caffe2/public/cuda.cmake"
    consumer = f"set(taken none)\ninclude({script})\nget_target_property(kind torch::cudart TYPE)\n"
    upstream = "if(EXISTS ${CUDA_TOOLKIT_ROOT_DIR}/bin/nvcc)\nset(taken ${CUDAToolkit_VERSION_MAJOR})\nendif()\n"
    upstream += "add_library(torch::cudart INTERFACE IMPORTED)\n"
    files = {"CMakeLists.txt": cmake(consumer + 'message("toolkit: ${taken}")', languages), script: upstream}
    project.demo(files, backends={"cuda": {"device-code": False}})
    variant = Variant("2.6.0", "cuda", {}, cuda=Cuda(built_with, Architectures((75,))))
    spare_consumers_the_toolkit(SimpleNamespace(prefix=project.root / "demo", variant=variant))
    assert expected in project.kiln("configure", "demo-cuda", "--cuda", "12.9", "--verbose", status=status).text


def test_a_quick_libtorch_compiles_its_kernels_with_the_flags_of_its_other_files(bare_project):
    plan = bare_project.kiln("plan", "libtorch-cuda", "-o", "quick=on", "--network", "off").stdout
    assert "CMAKE_CXX_FLAGS_QUICK=-O1 -DNDEBUG" in plan and "CMAKE_CUDA_FLAGS_QUICK=-O1 -DNDEBUG" in plan


@pytest.mark.slow
def test_libtorch_must_have_onednn_unless_it_is_turned_off(project):
    assert "USE_MKLDNN=ON" in project.kiln("plan", "libtorch-cpu").stdout
    borrow(project, "libtorch", "cpu")
    losing = ["configure", "libtorch-cpu", "-D", "LOSE_ONEDNN=ON"]
    assert "oneDNN: caffe2/core/macros.h" in project.kiln(*losing, "-o", "onednn=on", status=1).stderr
    for options in ([], ["-o", "onednn=off"], ["-o", "onednn=on", "-D", "USE_MKLDNN=OFF"]):  # not locked here
        project.kiln(*losing, *options)
        assert "ideep" not in project.kiln("plan", "libtorch-cpu", *options).text


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["libtorch-cpu", "-D", "NO_CUDA=1"], "USE_CUDA"),
        (["libtorch-cpu", "-D", "NO_DISTRIBUTED=1"], "USE_DISTRIBUTED=OFF"),
        (["libtorch-cpu", "--python", "3.14"], "torch 2.6.0 is older than Python 3.14"),
        (["libtorch-cpu", "--python", "3.10", "--version", "2.16.0"], "needs Python 3.11 or newer"),
        (["libtorch-cuda", "--cuda", "13.0"], "2.6.0 is older than CUDA 13.0"),
        (["libtorch-cuda", "--version", "2.13.0", "--cuda", "12.4"], "pass --cuda 12.9"),
        (["eddl-cudnn", "--cuda", "13.0"], "pass --cuda 12.9"),
        (["libgpuarray-cpu"], "PoCL"),
    ],
)
def test_what_cannot_work_is_refused_before_any_download(bare_project, arguments, expected):
    assert expected in bare_project.kiln("install", *arguments, status=2, KILN_NETWORK="mirrors").stderr
    assert not any(folder.is_dir() for folder in bare_project.home.glob("*"))


def test_every_built_in_target_is_served_by_the_shipped_locks(bare_project):
    rows = bare_project.json("targets")["targets"]
    done = bare_project.kiln("plan", *(row["target"] for row in rows), "--network", "off")
    assert not (bare_project.root / "kiln.lock").exists()
    assert "FBGEMM: the quantised engines" in done.stdout
    assert all((f"{row['target']} is not yet built" in done.stderr) == ("not_yet_built" in row) for row in rows)
