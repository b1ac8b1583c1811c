"""An OpenCV for one kind of CPU says so on another, before it meets an illegal instruction."""

import shutil
import subprocess

import pytest
from client import cmake

LIBRARY = """
#include <immintrin.h>
volatile int seed = 21;
static int doubled() {
  const __m256i all = _mm256_set1_epi32(seed);
  return _mm256_extract_epi32(_mm256_add_epi32(all, all), 7);
}
int answer = doubled();
"""
PROJECT = """
set(CV_GCC 1)
string(APPEND CMAKE_CXX_FLAGS " -march=x86-64-v3")
add_library(opencv_core SHARED core.cpp)
add_executable(app app.cpp)
set_source_files_properties(app.cpp PROPERTIES COMPILE_FLAGS -march=x86-64)
target_link_libraries(app opencv_core)
install(TARGETS app opencv_core)
"""
RECIPE = """
from sourcekiln import Build, Folder, Recipe
from sourcekiln.recipes.opencv.speed import with_cpu_guard

recipe = Recipe(name="mini", version="1", build=lambda variant: with_cpu_guard(Build(source=Folder("mini"))))
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="the machine has no qemu-user")
def test_the_missing_instruction_sets_are_named(project):
    app = "extern int answer;\nint main() { return answer; }\n"
    project.write({"mini/CMakeLists.txt": cmake(PROJECT, "CXX"), "mini/core.cpp": LIBRARY, "mini/app.cpp": app})
    project.write({"mini.py": RECIPE})
    project.settings({"recipe-files": ["mini.py"]})
    project.kiln("install", "mini-cpu")

    def run_on(cpu):
        command = ["qemu-x86_64", "-cpu", cpu, project.root / "install/mini-cpu/bin/app"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert run_on("Haswell").returncode == 42
    for cpu, lacking in (("IvyBridge", "MOVBE, FMA, BMI, AVX2, BMI2, LZCNT\n"), ("core2duo", "SSE4_1, SSE4_2, POPCNT")):
        done = run_on(cpu)
        assert done.returncode == 1
        assert f"this one lacks {lacking}" in done.stderr
