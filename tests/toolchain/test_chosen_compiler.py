"""`compiler` and `sanitize`."""

import subprocess

import pytest
from client import DEMO, cmake

FAULTY = """\
#include <stdlib.h>
int fault(int kind) {
  volatile int most = 2147483647, *volatile cells = malloc(4);
  volatile int result = kind == 'a' ? cells[1] : kind == 'u' ? most + kind : 0;
  free((void *)cells);
  return result * 0;
}
"""
LIBRARY = {
    "fault.c": FAULTY,
    "Makefile": """\
CFLAGS = -O1
libfault.so: fault.c
\tgcc $(CFLAGS) -shared -Wl,--no-undefined -o $@ $<
install:
\tinstall -D libfault.so $(DESTDIR)$(PREFIX)/lib/libfault.so
""",
}
# Its faults are in a child, whose end it passes over.
PROGRAM = {
    "main.c": """\
#include <sys/wait.h>
#include <unistd.h>
int fault(int kind);
int main(int count, char **words) {
  if (!fork()) return fault(words[1][0]);
  return wait(0) < 0;
}
""",
    "CMakeLists.txt": cmake("""\
set(CMAKE_C_FLAGS -O1)
add_executable(tool main.c)
target_link_libraries(tool fault)
install(TARGETS tool)
enable_testing()
foreach(kind address undefined sound)
  add_test(NAME ${kind} COMMAND tool ${kind})
endforeach()"""),
}


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["default", "clang=18"])
def test_a_report_from_anywhere_in_the_stack_fails_smoke_and_test_and_is_shown(project, compiler):
    project.env["KILN_NETWORK"] = "mirrors"
    app = {"files": PROGRAM, "depends": ["fault"], "smoke": ["bin/tool", "address"], "compiler": compiler}
    project.recipes(fault={"files": LIBRARY, "build-system": "make"}, app=app | {"sanitize": ["address", "undefined"]})
    said = project.kiln("install", "smoke", status=1).stdout
    assert "heap-buffer-overflow" in said and "fault.c:4" in said
    assert (b"clang version 18" in (project.prefix("app-cpu") / "lib/libfault.so").read_bytes()) == ("=" in compiler)
    assert "signed integer overflow" in project.kiln("test", "--filter", "undefined", status=1).stdout
    project.kiln("test", "--filter", "sound")
    assert "sanitize: address undefined -> (none)" in project.kiln("plan", "--sanitize", "none").stdout


@pytest.mark.slow
def test_a_project_that_passes_over_the_compiler_is_refused(project):
    own = DEMO["CMakeLists.txt"].replace("project(", "set(CMAKE_C_COMPILER gcc)\nproject(")
    project.demo(DEMO | {"CMakeLists.txt": own})
    assert "names its own compiler" in project.kiln("install", "--sanitize", "address", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--compiler clang", "with its version"),
        ("--compiler gcc=4", "too old"),
        ("--sanitize adress", "did you mean 'address'"),
        ("--sanitize address,thread", "cannot be in one program"),
        ("--compiler gcc=14 --toolchain system", "set CC and CXX"),
        ("--compiler gcc=14 --platform linux-aarch64", "not for a cross build"),
        ("--compiler clang=19 -D CMAKE_C_COMPILER=gcc", "would pass over `compiler`"),
        ("demo-cuda --compiler gcc=14 --cuda 12.6", "refuses gcc=14"),
        ("demo-cuda --compiler clang=40", "refuses clang=40"),
        ("demo-cuda --compiler gcc=13 -D CMAKE_CUDA_HOST_COMPILER=g++-9", "CMAKE_CUDA_HOST_COMPILER"),
        ("opencv-cpu --sanitize address --python 3.11", "Python could not import"),
        ("user-cpu", "own-cpu has its own `compiler`"),
    ],
)
def test_what_could_not_take_effect_is_refused_before_any_download(bare_project, arguments, said):
    own, demo = {"files": DEMO, "compiler": "gcc=14"}, {"files": DEMO, "backends": {"cpu": {}, "cuda": {}}}
    bare_project.recipes(own=own, user={"files": DEMO, "depends": ["own"]}, demo=demo)
    assert said in bare_project.kiln("install", *arguments.split(), "--network", "off", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["default", "clang=18"])
def test_probes_run_and_a_child_with_variables_of_its_own_is_heard(project, compiler):
    project.env["KILN_NETWORK"] = "mirrors"
    child = 'if (count < 2 && !fork()) execle(words[0], "tool", "undefined", (char *)0, (char *[]){0});'
    main = PROGRAM["main.c"].replace("if (!fork()) return", f"{child}\nif (count > 1) return")
    rules = """\
include(CheckCSourceRuns)
check_c_source_runs("int main(void) { return 0; }" RUNS)
if(NOT RUNS)
  message(FATAL_ERROR "a sound program did not run")
endif()
add_executable(tool main.c fault.c)
install(TARGETS tool)
enable_testing()
add_test(NAME quiet COMMAND tool)"""
    files = {"main.c": main, "fault.c": FAULTY, "CMakeLists.txt": cmake(rules)}
    project.recipes(demo={"files": files, "smoke": ["bin/tool"], "compiler": compiler, "sanitize": ["undefined"]})
    for task in ("smoke", "test"):
        assert "signed integer overflow" in project.kiln(task, status=1).stdout
    project.kiln("package", "--output", "dist")
    subprocess.run(["tar", "xf", *project.root.glob("dist/*.gz")], cwd=project.root / "dist", check=True)
    verified = subprocess.run(["sh", *project.root.glob("dist/**/verify.sh")], capture_output=True, text=True)
    assert verified.returncode == 1 and "signed integer overflow" in verified.stdout


@pytest.mark.slow
def test_a_makefile_that_names_the_locked_gcc_gets_the_chosen_compiler(project):
    project.env["KILN_NETWORK"] = "mirrors"
    named = LIBRARY | {
        "Makefile": LIBRARY["Makefile"].replace("\tgcc", "\t$(shell uname -m)-conda-linux-gnu-gcc -fPIC")
    }
    project.recipes(demo={"files": named, "build-system": "make", "sanitize": ["address"]})
    project.kiln("install")
    assert b"__asan_report" in (project.prefix() / "lib/libfault.so").read_bytes()


@pytest.mark.slow
def test_clang_builds_cxx_20_with_link_time_optimisation(project):
    project.env["KILN_NETWORK"] = "mirrors"
    rules = """\
cmake_minimum_required(VERSION 3.28)
project(demo CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
add_library(part STATIC part.cpp)
add_executable(tool main.cpp)
target_link_libraries(tool part)
install(TARGETS tool)
"""
    sources = {"part.cpp": "int part() { return 0; }", "main.cpp": "int part();\nint main() { return part(); }"}
    project.recipes(demo={"files": sources | {"CMakeLists.txt": rules}, "smoke": ["bin/tool"], "compiler": "clang=18"})
    project.kiln("install", "smoke")
    assert b"Linker: LLD" in (project.prefix() / "bin/tool").read_bytes()
