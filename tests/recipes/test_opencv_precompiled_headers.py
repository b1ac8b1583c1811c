"""OpenCV's hook for precompiled headers, on a module that is laid out as OpenCV's are."""

import re
import subprocess

import pytest
from client import cmake

from sourcekiln.recipes import patch_folder

PLAIN, WIDE = ([f"{kind}{n}" for n in range(7)] for kind in ("plain", "wide"))
HEADER = """\
#pragma once
#include <vector>
#ifdef __SSE4_1__
#define VALUE {}0
#else
#define VALUE {}
#endif
"""
MODULE = {
    f"src/{name}.cpp": f'#include "precomp.hpp"\nint {name}() {{ return VALUE; }}\n' for name in (*PLAIN, *WIDE, "odd")
} | {
    "src/precomp.hpp": HEADER.format(1, 1),
    "main.cpp": "#include <cstdio>\nint plain3(), wide3(), odd();\n"
    'int main() { printf("%d %d %d", plain3(), wide3(), odd()); }\n',
    "CMakeLists.txt": cmake(
        """\
set(the_module opencv_core)
set(BUILD_SHARED_LIBS ON)
string(COMPARE EQUAL ${CMAKE_CXX_COMPILER_ID} GNU CV_GCC)
string(COMPARE EQUAL ${CMAKE_CXX_COMPILER_ID} Clang CV_CLANG)
file(GLOB all src/*.cpp)
file(GLOB wide src/wide*.cpp)
add_library(opencv_core ${all})
set_target_properties(opencv_core PROPERTIES DEFINE_SYMBOL CVAPI_EXPORTS)
set_source_files_properties(${wide} PROPERTIES COMPILE_FLAGS -msse4.1 COMPILE_DEFINITIONS CV_CPU_DISPATCH_MODE=SSE4_1)
set_source_files_properties(src/odd.cpp PROPERTIES COMPILE_OPTIONS -msse4.1)
include(cmake/faster/POST_CREATE_MODULE_LIBRARY.cmake)
add_executable(tool main.cpp)
target_link_libraries(tool opencv_core)
install(TARGETS tool opencv_core)""",
        "CXX",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["default", "clang=18"])
def test_each_file_gets_the_header_for_its_flags_from_shards_and_after_an_edit(project, colleague, tmp_path, compiler):
    project.env["KILN_NETWORK"] = "mirrors"
    patch = str(patch_folder("opencv") / "faster-compiles.patch")
    project.recipes(demo={"files": MODULE, "patches": [patch], "compiler": compiler})
    for shard in ("1/2", "2/2"):
        project.kiln("build", "--shard", shard, "--remote-ccache", tmp_path / "shares")
    last = colleague()
    assert re.search(r"\b18 of 18 compiles from", last.kiln("install", "--remote-ccache", tmp_path / "shares").stderr)
    assert subprocess.check_output([last.prefix() / "bin/tool"]) == b"1 10 10"
    (last.root / "demo/src/precomp.hpp").write_text(HEADER.format(2, 2))
    last.kiln("install")
    assert subprocess.check_output([last.prefix() / "bin/tool"]) == b"2 20 20"
