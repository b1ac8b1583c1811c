"""Choosing a toolkit and architectures, and proving them with the real nvcc."""

import re
import shutil

import pytest
from client import CHECKOUT, DEMO, cmake, output_of

from sourcekiln import UsageError
from sourcekiln.accelerators.cuda import driver as nvidia
from sourcekiln.accelerators.cuda.architectures import parse_architectures
from sourcekiln.accelerators.cuda.toolkits import choose_cuda, locked_toolkits
from sourcekiln.binaries import vendors
from sourcekiln.model.target import Target
from sourcekiln.recipes import opencv
from sourcekiln.toolchain.machine import ThisMachine

KERNEL = "__global__ void set(int *x) { *x = 1; }\nint main() { set<<<1, 1>>>(0); return 0; }\n"
BUILDS_KERNEL = "add_executable(tool a.cu)\ninstall(TARGETS tool)"
DRIVER = """
#include <string.h>
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Test Card"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 8 : 6; return 0; }
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(text, "8.6") for text in ("8.6", "86", "sm_86", "compute_86,sm_86", "86-real", "RTX 3090", "rtx3090")],
        ("-gencode arch=compute_86,code=sm_86", "8.6"),
        ("-gencode=arch=compute_86,code=[sm_86,compute_86]", "8.6+PTX"),
        ("7.5;8.6+PTX", "7.5 8.6+PTX"),
        ("120, 8.9 10.0", "8.9 10.0 12.0"),
        ("compute_90", "90-virtual"),
        ('-DCMAKE_CUDA_ARCHITECTURES="75-real;86"', "7.5 8.6"),
        ('export TORCH_CUDA_ARCH_LIST="Turing;Ampere+PTX"', "7.5 8.0 8.6+PTX"),
        ("CUDA_ARCH_BIN=6.1(6.0) 7.5", "6.1 7.5"),
        ("CUDA_ARCH := -gencode arch=compute_61,code=sm_61 \\\n\t-gencode arch=compute_61,code=compute_61", "6.1+PTX"),
        ("NVIDIA GeForce RTX 4070 Ti Super, T4", "7.5 8.9"),
        ("GTX 750 Ti H100+PTX", "5.0 9.0+PTX"),
        *[(text, "9.0a") for text in ("sm_90a", "9.0a", "90a-real", "-gencode arch=compute_90a,code=sm_90a")],
        ("100f;9.0a+PTX", "9.0a 10.0f 90-virtual"),
        ("9.0+PTX;9.0a", "9.0+PTX 9.0a"),
        ("-arch=sm_89", "8.9"),
        ("name, compute_cap\r\nNVIDIA H100 80GB HBM3, 9.0\r\nTesla T4, 7.5\r\n", "7.5 9.0"),
        ("GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-5d5ba0d6-d33d-2b2c-524d-9e3d8d2b8a77)", "8.0"),
        ("T4 Ampere", "7.5 8.0 8.6"),
    ],
)
def test_spellings(text, expected):
    architectures = parse_architectures(text).architectures
    assert " ".join(architectures.spelled()) == expected
    assert parse_architectures(expected).architectures == architectures


CARDS = {
    53: "Jetson Nano; NVIDIA Tegra X1",
    60: "Tesla P100-PCIE-16GB; Quadro GP100",
    61: "GeForce GTX 1060 6GB; TITAN X (Pascal); Quadro P4000; 1080ti; GeForce MX150",
    70: "Tesla V100-SXM2-32GB; Tesla V100S-PCIE-32GB; NVIDIA TITAN V",
    72: "Jetson AGX Xavier; Jetson Xavier NX",
    75: "Quadro RTX 5000; GeForce GTX 1660 Ti with Max-Q Design; NVIDIA T1000 8GB; GRID T4-16Q",
    80: "NVIDIA A100 80GB PCIe MIG 1g.10gb; NVIDIA A800-SXM4-80GB; GRID A100-40C",
    86: "NVIDIA GeForce RTX 3080 Laptop GPU; RTX 2050; NVIDIA RTX A2000 12GB; NVIDIA A10G; A2",
    87: "Jetson Orin Nano; NVIDIA Jetson AGX Orin Developer Kit; Orin (nvgpu); Jetson Orin Nano Super",
    89: "RTX 4070 Ti SUPER; NVIDIA RTX 5000 Ada Generation; RTX 4000 SFF Ada Generation; 4090; RTX 4090 D; L40S",
    90: "NVIDIA H100 80GB HBM3; NVIDIA H100 NVL; NVIDIA GH200 480GB; NVIDIA H20; h200",
    100: "NVIDIA B200; GB200",
    103: "NVIDIA B300 SXM6 AC",
    110: "Jetson AGX Thor",
    120: "NVIDIA GeForce RTX 5070 Ti; NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
    121: "NVIDIA GB10; DGX Spark",
}


@pytest.mark.parametrize(("capability", "names"), CARDS.items())
def test_cards_by_name(capability, names):
    found = {name: parse_architectures(name).architectures.native for name in names.split("; ")}
    assert found == dict.fromkeys(found, (capability,))


def test_a_card_that_no_table_has_is_known_to_its_driver():
    card = nvidia.Card("NVIDIA Z9 Ultra", 121)
    assert parse_architectures("nvidia z9 ultra, T4", [card]).architectures.native == (75, 121)


@pytest.mark.parametrize(
    ("toolkit", "expected"),
    [("13.0", "7.5 8.0 9.0 10.0 11.0 12.0+PTX"), ("12.6", "5.0 6.0 7.0 8.0 9.0+PTX")],
)
def test_all_major_is_what_cmake_means(toolkit, expected):
    wanted = parse_architectures("all-major", buildable=locked_toolkits()[toolkit])
    assert " ".join(wanted.architectures.spelled()) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("GTX 860M", "3.0 or 5.0"),
        ("RTX 6000", "7.5 or 8.9"),
        ("8,6", "cannot read '8'"),
        (" ", "empty"),
        ("sm_86a", "no architecture 86a"),
        ("H100 Radeon", "cannot read 'Radeon'"),
        pytest.param("86 " * 2000, "limit", id="long"),
    ],
)
def test_unclear_spellings_are_refused(text, expected):
    with pytest.raises(UsageError, match=expected):
        parse_architectures(text)


def choose(monkeypatch, driver, capability):
    monkeypatch.setattr(nvidia, "cuda_driver", lambda: nvidia.CudaDriver(driver, (nvidia.Card("X", capability),)))
    return choose_cuda(
        Target("demo-cuda", opencv.recipe, "cuda", "linux-64"), locked_toolkits(), None, None, ThisMachine()
    )[0].toolkit


@pytest.mark.parametrize(
    ("driver", "card", "toolkit"), [((13, 0), 90, "13.0"), ((12, 2), 90, "12.9"), ((13, 0), 61, "12.9")]
)
def test_the_toolkit_follows_card_and_driver(monkeypatch, driver, card, toolkit):
    assert choose(monkeypatch, driver, card) == toolkit


def test_a_driver_that_is_too_old_is_named(monkeypatch):
    with pytest.raises(UsageError, match=r"driver runs only CUDA 11\.8"):
        choose(monkeypatch, (11, 8), 86)


def test_with_no_card_the_choice_is_said_aloud(bare_project):
    done = bare_project.kiln("plan", "opencv-cuda")
    assert 'cuda = "12.9"' in done.stderr and 'cuda-arch = ["7.5+PTX"]' in done.stderr
    assert "no NVIDIA card" in bare_project.kiln("plan", "opencv-cuda", "--cuda-arch", "native", status=2).stderr


def test_an_impossible_request_downloads_nothing(bare_project):
    text = bare_project.kiln("install", "opencv-cuda", "--cuda-arch", "GTX 770", status=2).stderr
    assert "3.0 (GTX 770), but CUDA 12.9 builds for 5.0 to 12.1" in text
    text = bare_project.kiln("install", "opencv-cuda", "--cuda-arch", "6.1", "--cuda", "13.0", status=2).stderr
    assert "pass --cuda 12.9" in text
    assert not list(bare_project.home.glob("[!.]*"))


@pytest.mark.slow
def test_the_card_is_read_from_the_driver(project):
    body = "add_library(cuda SHARED a.c)\nset_target_properties(cuda PROPERTIES SOVERSION 1)\ninstall(TARGETS cuda)"
    project.demo({"CMakeLists.txt": cmake(body), "a.c": DRIVER})
    project.kiln("install")
    plan = project.json("plan", "opencv-auto", LD_LIBRARY_PATH=project.prefix() / "lib")
    assert (plan["target"], plan["cuda"]) == (
        "opencv-cudnn",
        {"toolkit": "12.9", "architectures": {"native": [86], "ptx": []}},
    )
    elsewhere = ["doctor", "opencv-cuda", "--cuda", "13.0", "--cuda-arch", "9.0"]
    findings = project.json(*elsewhere, LD_LIBRARY_PATH=project.prefix() / "lib")["findings"]
    assert [each["detail"] for each in findings if each["name"] in ("driver", "card")] == [
        "runs CUDA 12.4; the build uses 13.0",
        "Test Card (8.6) cannot run code for 9.0",
    ]


@pytest.mark.slow
def test_architectures_are_read_from_the_binaries_and_kernels_need_a_device(project):
    project.demo({"CMakeLists.txt": cmake(BUILDS_KERNEL, "CUDA"), "a.cu": KERNEL}, backends={"cuda": {}})
    checks = project.checks("smoke", "demo-cuda", "--cuda-arch", "7.5,100f,12.0+PTX")
    assert checks["cuda architectures"]["detail"] == "the binaries hold 7.5, 10.0f, 12.0+PTX"
    assert checks["bin/tool"]["status"] == "not-run"
    assert (project.prefix("demo-cuda") / "lib/libcudart.so.12").exists()
    assert project.checks("smoke", "demo-cuda", "--require-device", status=1)["bin/tool"]["status"] == "failed"


def cuda_project(project, body, languages="CUDA", files=None, **recipe):
    everything = {"CMakeLists.txt": cmake(body, languages), "a.cu": KERNEL, **(files or {})}
    project.demo(everything, backends={"cuda": {}}, **recipe)


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        f"set(CMAKE_CUDA_ARCHITECTURES 75 80-real)\n{BUILDS_KERNEL}",
        "add_custom_target(kernel ALL nvcc -gencode arch=compute_80,code=sm_80 ${CMAKE_SOURCE_DIR}/a.cu -o tool)\n"
        "install(PROGRAMS ${CMAKE_BINARY_DIR}/tool DESTINATION bin)",
    ],
)
def test_only_the_requested_card_is_compiled_whatever_the_project_lists(project, body):
    cuda_project(project, body)
    checks = project.checks("install", "smoke", "demo-cuda", "--cuda-arch", "8.6")
    assert checks["cuda architectures"]["detail"] == "the binaries hold 8.6"


@pytest.mark.slow
def test_a_kernel_for_one_kind_of_card_is_kept_and_named(project):
    body = f"{BUILDS_KERNEL}\nadd_library(hopper SHARED hopper.cu)\ninstall(TARGETS hopper)\n"
    body += "set_target_properties(hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)"
    cuda_project(project, body, files={"hopper.cu": KERNEL})
    said = project.kiln("install", "smoke", "demo-cuda", "--cuda-arch", "8.6").text
    assert "hopper.cu for certain cards only, so that is compiled for 9.0a" in said and "hold 8.6, 9.0a" in said


@pytest.mark.parametrize(
    ("target", "value", "status", "expected"),
    [
        ("demo-cuda", "{cuda-arch:75,86}", 0, "LIST=90a,100,120"),
        ("demo-cuda", "<{cuda-arch:7.5;8.6}>", 0, "LIST=<9.0a;10.0;12.0>"),
        ("demo-cuda", "{cuda-arch:7.5 8.6}", 0, "LIST=9.0a 10.0 12.0"),
        ("demo-cuda", "${cuda-arch} {other}", 0, "LIST=${cuda-arch} {other}"),
        ("demo-cuda", "{cuda-arch}", 2, "as in {cuda-arch:75,86}"),
        ("demo-cuda", "{cuda-arch:7.5,86}", 2, "cannot read {cuda-arch:7.5,86} in the value of LIST"),
        ("demo-cpu", "{cuda-arch:75,86}", 2, "the `defines` of a CUDA backend"),
    ],
)
def test_a_definition_spells_the_architectures_as_its_sample_does(bare_project, target, value, status, expected):
    bare_project.demo(backends={"cpu": {}, "cuda": {}}, defines={"LIST": value})
    request = ["--cuda", "12.9", "--cuda-arch", "90a,10.0+PTX,120-virtual"] if target == "demo-cuda" else []
    assert expected in bare_project.kiln("plan", target, *request, status=status).text


def test_the_cuda_example_is_pinned_and_follows_the_request(bare_project):
    example = CHECKOUT / "examples/cuda"
    shutil.copytree(example, bare_project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("install"))
    planned = bare_project.kiln("plan", "dlib-cudnn", "lightgbm-cuda", "--cuda", "12.9", "--cuda-arch", "T4,H100")
    assert "DLIB_USE_CUDA_COMPUTE_CAPABILITIES=75,90" in planned.stdout and "pinned" not in planned.stderr


@pytest.mark.slow
def test_what_configure_cannot_show_is_caught_in_the_binaries(project):
    body = """add_custom_target(kernel ALL $ENV{CUDA_BIN_PATH}/nvcc
  -gencode arch=compute_80,code=sm_80 ${CMAKE_SOURCE_DIR}/a.cu -o tool)
install(PROGRAMS ${CMAKE_BINARY_DIR}/tool DESTINATION bin)"""
    cuda_project(project, body, "NONE")
    text = project.kiln("install", "demo-cuda", "--cuda-arch", "8.6", status=1).stderr
    assert "asked for 8.6, but the binaries hold 8.0" in text and not project.prefix("demo-cuda").exists()


@pytest.mark.slow
def test_a_project_that_leaves_cuda_off_is_caught_after_configure(project):
    body = f'option(DEMO_CUDA "" OFF)\nif(DEMO_CUDA)\nenable_language(CUDA)\n{BUILDS_KERNEL}\nendif()'
    cuda_project(project, body, "NONE")
    text = project.kiln("configure", "demo-cuda", status=1).stderr
    assert "would compile no kernel" in text and "defines = { DEMO_CUDA = true }" in text
    project.kiln("configure", "demo-cuda", "-D", "DEMO_CUDA=ON")


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_the_old_findcuda_works_in_nested_projects_too(project, sandbox):
    old = "find_package(CUDA REQUIRED)\ncuda_add_executable(tool {}a.cu)\n"
    nested = "try_compile(works ${CMAKE_BINARY_DIR}/nested ${CMAKE_SOURCE_DIR}/nested mini)\n"
    trial = "set(CUDA_NVCC_FLAGS -arch=sm_90a)\n" + old.format("../")  # which says nothing of the project's own
    files = {"nested/CMakeLists.txt": cmake(trial, "CXX")}
    cuda_project(project, f"{nested}if(works)\n{old.format('')}install(TARGETS tool)\nendif()", "CXX", files)
    request = ["demo-cuda", "--cuda-arch", "sm_90a", "--sandbox", sandbox]
    checks = project.checks("install", "smoke", *request)
    assert checks["cuda architectures"]["detail"] == "the binaries hold 9.0a"


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_a_build_has_the_programs_of_the_c_library(project, sandbox):
    """PyTorch has CMake run ldd after each link."""
    checks = "set(CMAKE_LINK_WHAT_YOU_USE ON)\nexecute_process(COMMAND getconf LONG_BIT COMMAND_ERROR_IS_FATAL ANY)\n"
    project.demo(DEMO | {"CMakeLists.txt": DEMO["CMakeLists.txt"].replace("option(", f"{checks}option(")})
    project.kiln("install", "--sandbox", sandbox)
    assert project.says() == "plain 41"


@pytest.mark.slow
def test_a_host_compiler_that_nvcc_refuses_is_named_before_configure(project, tmp_path, host_compiler):
    project.demo({"CMakeLists.txt": cmake(BUILDS_KERNEL, "CUDA"), "a.cu": KERNEL}, backends={"cuda": {}})
    project.kiln("fetch", "demo-cuda", "--sandbox", "off")
    nvcc = next(path for path in project.home.glob("toolchains/*/bin/nvcc") if "unpacked" not in path.parts)
    future = tmp_path / "g++"
    future.write_text('#!/bin/sh\nexec c++ -U__GNUC__ -D__GNUC__=99 "$@"\n')
    future.chmod(0o755)
    text = project.kiln("build", "demo-cuda", "--toolchain", "system", status=1, CUDACXX=nvcc, CXX=future).stderr
    newest = re.search(r"unsupported GNU version! gcc versions later than (\d+)", text)[1]
    assert f"GCC {newest} or older" in text
    assert not list(project.home.glob("work/*/*/build/CMakeCache.txt"))
    findings = project.json("doctor", "demo-cuda", "--sandbox", "off")["findings"]
    assert [each["status"] for each in findings if each["name"] == "nvcc"] == ["ok"]


def test_a_definition_that_the_backend_depends_on_cannot_be_overridden(bare_project):
    bare_project.demo(backends={"cuda": {"defines": {"WITH_CUDA": True}}})
    assert "depends on WITH_CUDA" in bare_project.kiln("plan", "demo-cuda", "-DWITH_CUDA=OFF", status=2).stderr


def test_only_nvidias_libraries_keep_their_names_in_a_wheel():
    theirs = ["libcudart.so.12", "libcublasLt.so.13", "libcudnn_ops.so.9", "libnppc.so.13", "libnvrtc-builtins.so.13.0"]
    assert list(filter(vendors.is_a_toolkits, [*theirs, "libcurl.so.4", "libcups.so.2"])) == theirs


def test_a_driver_that_does_not_start_is_not_taken_for_no_card(bare_project, tmp_path, host_compiler):
    for code, status, said in ((803, 2, "upgrade without a reboot"), (100, 0, "no NVIDIA card was found")):
        driver = f"int cuInit(int flags) {{ return {code}; }}"
        output_of("cc", "-xc", "-", "-shared", "-o", tmp_path / "libcuda.so.1", input=driver)
        assert said in bare_project.kiln("plan", "opencv-cuda", status=status, LD_LIBRARY_PATH=tmp_path).stderr
        bare_project.kiln("plan", "opencv-cuda", "--cuda-arch", "6.1", LD_LIBRARY_PATH=tmp_path)


@pytest.mark.slow
def test_a_file_with_no_plain_global_name_reproduces(project, namespaces):
    kernel = (
        "namespace { __global__ void k() {} }\ntemplate <class T> void f() { k<<<1, 1>>>(); }\ntemplate void f<int>();"
    )
    body = "add_custom_target(k ALL sh ${CMAKE_SOURCE_DIR}/twice.sh)"
    compiling = "nvcc -c /kiln/src/a.cu"
    twice = f"export CCACHE_DISABLE=1; {compiling} && mv a.o first.o && {compiling} && cksum <first.o >sum"
    cuda_project(project, body, "NONE", {"a.cu": kernel, "twice.sh": f'{twice} && [ "$(cksum <a.o)" = "$(cat sum)" ]'})
    assert "build" in project.json("build", "demo-cuda")["ran"]
