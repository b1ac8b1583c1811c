"""Vulkan, with its locked tools, and on lavapipe where the machine has it."""

import subprocess
from functools import partial
from pathlib import Path

import pytest
from client import CHECKOUT, cmake, output_of

from sourcekiln.accelerators import device_for
from sourcekiln.toolchain.machine import ThisMachine

PROJECT = {
    "CMakeLists.txt": cmake("""\
option(WITH_VULKAN "" OFF)
add_executable(tool main.c)
if(WITH_VULKAN)
  find_package(Vulkan REQUIRED COMPONENTS glslc)
  add_custom_command(OUTPUT kernel.h COMMAND Vulkan::glslc -mfmt=c -o kernel.h ${CMAKE_SOURCE_DIR}/kernel.comp)
  target_sources(tool PRIVATE kernel.h)
  target_include_directories(tool PRIVATE ${CMAKE_BINARY_DIR})
  target_link_libraries(tool Vulkan::Vulkan)
  target_compile_definitions(tool PRIVATE USES=${USES})
endif()
install(TARGETS tool)"""),
    "kernel.comp": "#version 450\nvoid main() {}\n",
    "main.c": """\
#include <stdio.h>
#include <vulkan/vulkan.h>
int main(void) {
#if USES
  static const uint32_t kernel[] =
#include "kernel.h"
  ;
  VkInstanceCreateInfo wanted = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
  VkInstance instance;
  uint32_t devices = 0;
  if (vkCreateInstance(&wanted, NULL, &instance) || vkEnumeratePhysicalDevices(instance, &devices, NULL)) return 1;
  printf("%x\\n", kernel[0]);
  return !devices;
#endif
}
""",
}
NO_DRIVER = {"VK_ICD_FILENAMES": "/none.json", "VK_DRIVER_FILES": "/none.json"}


@pytest.fixture
def lavapipe():
    """Variables that leave it as the only device."""
    driver = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"), None)
    if not (driver and device_for("vulkan").found_on(ThisMachine())):
        pytest.skip("the machine has no lavapipe")
    return dict.fromkeys(NO_DRIVER, driver)


def with_defines(project, **defines):
    project.demo(PROJECT, backends={"cpu": {}, "vulkan": {"defines": defines}})


@pytest.mark.slow
def test_a_project_is_built_with_the_locked_tools_and_needs_a_device_to_pass(project, lavapipe):
    with_defines(project, WITH_VULKAN=True, USES=1)
    checks = project.checks("install", "smoke", "demo-vulkan", "--require-device", **lavapipe)
    assert checks["bin/tool"]["detail"].startswith("7230203 (on llvmpipe")
    assert checks["bin/tool"]["detail"].endswith(", a software device)")
    assert {check["status"] for check in checks.values()} == {"passed"}
    assert not (project.root / "kiln.lock").exists()
    assert project.checks("smoke", "demo-vulkan", **NO_DRIVER)["bin/tool"]["status"] == "not-run"
    assert (
        "a device is required" in project.kiln("smoke", "demo-vulkan", "--require-device", status=1, **NO_DRIVER).text
    )


@pytest.mark.slow
def test_a_project_that_leaves_vulkan_out_is_caught(project):
    with_defines(project)
    assert "defines = { WITH_VULKAN = true }" in project.kiln("configure", "demo-vulkan", status=1).stderr
    with_defines(project, WITH_VULKAN=True, USES=0)
    assert "no binary calls it" in project.kiln("install", "demo-vulkan", status=1).stderr
    assert not project.prefix("demo-vulkan").exists()


def test_a_software_device_is_named_and_auto_passes_over_it(bare_project, lavapipe):
    with_defines(bare_project)
    assert bare_project.json("plan", "demo-auto", **lavapipe)["target"] == "demo-cpu"
    assert "is a software device" in bare_project.kiln("doctor", "demo-vulkan", **lavapipe).stdout
    assert "has no Vulkan device" in bare_project.kiln("doctor", "demo-vulkan", **NO_DRIVER).stdout


@pytest.mark.slow
def test_opencvs_check_fails_when_the_layer_runs_on_the_cpu(tmp_path, host_compiler):
    """Debian's OpenCV has no Vulkan. Asked for it, it gives the right numbers from the CPU, and says nothing."""
    if not all(Path(f"/usr/include/opencv4/opencv2/{name}.hpp").exists() for name in ("dnn", "imgproc")):
        pytest.skip("it needs libopencv-dnn-dev and libopencv-imgproc-dev")
    package = CHECKOUT / "src/sourcekiln"
    (tmp_path / "main.cpp").write_text(
        '#include "dnn.cpp"\n'
        "bool check(const char *name, bool ok, const std::string &why) { return kiln_check(name, ok, why.c_str()); }\n"
        'int main() { check_dnn("cpu", true); check_dnn_on_vulkan(); return kiln_failures; }\n'
    )
    folders = [f"-I{each}" for each in ("/usr/include/opencv4", package / "recipes/opencv/smoke", package / "pipeline")]
    output_of("c++", "main.cpp", *folders, "-lopencv_dnn", "-lopencv_core", cwd=tmp_path)
    done = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True)
    assert done.returncode == 1 and done.stdout.startswith("kiln-check passed dnn: on the CPU")
    assert "kiln-check failed dnn on vulkan: the convolution fell back to the CPU" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "said"), [(["-D", "WITH_VULKAN=OFF"], "build opencv-cpu"), (["--version", "5.1"], "on the CPU")]
)
def test_an_opencv_that_would_not_use_it_is_refused(bare_project, arguments, said):
    assert said in bare_project.kiln("plan", "opencv-vulkan", *arguments, status=2).stderr


@pytest.mark.slow
def test_a_suite_neither_passes_without_its_device_nor_hides_a_failure(project, lavapipe):
    tests = """
enable_testing()
add_test(NAME device COMMAND tool)
add_test(NAME bug COMMAND sh -c "echo VK_ERROR_INCOMPATIBLE_DRIVER; echo Assertion failed; exit 1")"""
    files = {**PROJECT, "CMakeLists.txt": PROJECT["CMakeLists.txt"] + tests}
    project.demo(files, backends={"vulkan": {"defines": {"WITH_VULKAN": True, "USES": 1}}})
    test = partial(project.checks, "test", "demo-vulkan", status=1)
    assert "--sandbox off" in test(**lavapipe)["device"]["detail"]
    for variables, status in ((lavapipe, "passed"), (NO_DRIVER, "failed")):
        checks = test("--sandbox", "off", **variables)
        assert (checks["device"]["status"], checks["bug"]["status"]) == (status, "failed")


@pytest.mark.slow
def test_a_stack_in_which_nothing_calls_vulkan_fails(project):
    project.demo(backends={"vulkan": {"device-code": False}})
    assert project.checks("smoke", "demo-vulkan", status=1)["vulkan code"]["status"] == "failed"
