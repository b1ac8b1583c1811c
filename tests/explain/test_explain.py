"""explain. Faults are provoked where a small input can; samples.toml has the rest."""

import subprocess
import tomllib
import tracemalloc
from pathlib import Path

import pytest

from sourcekiln.explain.causes import rules
from sourcekiln.explain.logs import explain, rule_for

SAMPLES = tomllib.loads(Path(__file__).with_name("samples.toml").read_text("utf-8"))
KNOWN = [(rule, log, words) for rule, samples in SAMPLES["known"].items() for log, words in samples]

PROVOCATIONS = {
    "architecture-dropped": "touch a.cu; $CUDA_BIN_PATH/nvcc -arch=sm_30 -c a.cu",
    "host-compiler-too-new": "touch a.cu; nvcc -Xcompiler -U__GNUC__,-D__GNUC__=99 -arch=sm_75 -c a.cu",
    "out-of-memory": "touch a.c; gcc -wrapper sh,-c,'kill -9 $$' -c a.c",
    "disk-full": "echo 'int a;' > a.c; gcc -E a.c > /dev/full",
    "cmake-4": "echo 'cmake_minimum_required(VERSION 2.8)' > CMakeLists.txt; CMAKE_POLICY_VERSION_MINIMUM= cmake .",
    "long-path": "gcc -c $(printf 'x%.0s' {1..300}).c",
    "library-not-found": "echo 'int main(){}' > a.c; gcc -shared a.c -o libgone.so; gcc a.c -L. -lgone; ./a.out",
    "illegal-instruction": "echo 'int main(){__builtin_trap();}' > a.c; gcc a.c; ./a.out; true",
    "opencv-4-constants": "echo 'int a = CV_LOAD_IMAGE_COLOR;' > a.cpp; g++ -fdiagnostics-color=always -c a.cpp",
    "unused-definition": "echo 'project(a NONE)' > CMakeLists.txt; cmake -G Ninja -DNO_CUDA=1 .",
    "driver": "echo '#include <cstdio>\nint main(){puts(cudaGetErrorString(cudaErrorInsufficientDriver));}' > a.cu;"
    "nvcc -arch=sm_75 a.cu; ./a.out",
    None: "echo 'int a = CV_; // CV_LOAD_IMAGE_COLOR' > a.c; gcc -c a.c",
}


@pytest.mark.slow
def test_explain_names_each_provoked_fault_and_does_not_guess(project):
    project.demo(backends={"cuda": {}})
    script = "".join(f"mkdir {name}; (cd {name}; {text}) > {name}.log 2>&1\n" for name, text in PROVOCATIONS.items())
    project.kiln("shell", "demo-cuda", given=script + "true")
    (build,) = project.home.glob("work/*/demo-cuda/build")
    assert {name: project.json("explain", build / f"{name}.log")["rule"] for name in PROVOCATIONS} == {
        name: name for name in PROVOCATIONS
    }
    unknown = project.run("invoke", "explain", "--", build / "None.log").stdout
    assert "a.c:1:9: error" in unknown and "not one that sourcekiln knows" in unknown


def test_the_first_error_wins_over_warnings_and_later_errors(tmp_path):
    lines = [
        "[1/9] cc -Werror=format -c error.c",
        "-- Performing Test error: none",
        "CMake Warning: Download failed",
        "a.c:3:1: warning: this error: is only quoted",
        '    3 | puts("error: no");',
        "b.c:1:1: fatal error: boostdesc_bgm.i: No such file or directory",
        "[2/9] next",
        "g++: fatal error: Killed signal terminated program cc1plus",
    ]
    (tmp_path / "log").write_text("".join(f"2026-01-02T03:04:05.678Z {line}\r\n" for line in lines), "utf-8-sig")
    found = explain(tmp_path / "log")
    assert (found.line, found.excerpt, found.rule.name) == (6, lines[5], "missing-download")


@pytest.mark.slow
def test_a_large_log_is_streamed(tmp_path):
    with (tmp_path / "log").open("wb") as log:
        log.write(b"[1/2] compiling\n" * 1_000_000 + b"x" * 30_000_000 + b"\nld: cannot find -lmissing\n")
    tracemalloc.start()
    found = explain(tmp_path / "log")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.line, found.excerpt) == (1_000_002, "ld: cannot find -lmissing") and peak < 20_000_000


@pytest.fixture
def explained(tmp_path):
    def run(text):
        (tmp_path / "log").write_bytes(text.encode())
        return explain(tmp_path / "log")

    return run


PASTED = {
    "as written": "{}\n",
    "CI": "2026-01-02T03:04:05.6789Z {}\r\n",
    "pip": "      {}\n",
    "MSBuild": "12>{}\r\n",
    "Docker": "#9 41.07 \x1b[91m{}\x1b[0m\n",
    "editor": "[build] {}\n",
    "quoted": "> {}\n",
}


@pytest.mark.parametrize(("rule", "log", "words"), KNOWN, ids=[rule for rule, _, _ in KNOWN])
def test_each_kind_is_named_however_the_log_was_pasted(explained, rule, log, words):
    for way, margin in PASTED.items():
        found = explained("".join(map(margin.format, ["starting", *log.splitlines()]))).rule
        assert found and found.name == rule, way
        assert words in f"{found.cause} {found.remedy}", way


def test_every_rule_has_a_sample():
    assert {rule.name for rule in rules()} == set(SAMPLES["known"])


@pytest.mark.parametrize("log", SAMPLES["unknown"])
def test_an_ordinary_bug_is_shown_without_a_cause(explained, log):
    found = explained(log)
    assert (found.line, found.rule) == (1, None)


@pytest.mark.parametrize("noise", SAMPLES["harmless"])
def test_what_is_harmless_is_passed_over(explained, noise):
    assert explained(f"{noise}\n[2/2] Linking a\n").line is None
    found = explained(f"{noise}\n[2/2] Building b.o\nb.c:1:1: error: expected ';'\n")
    assert (found.excerpt, found.rule) == ("b.c:1:1: error: expected ';'", None)


CMAKE = (
    "printf 'cmake_minimum_required(VERSION 3.20)\\nproject(a NONE)\\n%s' '{}' > CMakeLists.txt; cmake -G Ninja -B b"
)
LACKING = [
    ("printf 'a:\\n\\tbison a.y' > Makefile; make=$(command -v make); PATH=/none $make", 'packages = ["bison"]'),
    ("echo '#!/usr/bin/env perl' > g; chmod +x g; PATH=/none ./g", 'packages = ["perl"]'),
    ("echo '#include <zlib.h>' > a.c; cc -nostdinc -c a.c -I.", 'packages = ["zlib"]'),
    ("echo 'int main(){}' > a.c; cc a.c -lavcodec-none", 'packages = ["ffmpeg"]'),
    (CMAKE.format("find_package(Eigen3 REQUIRED CONFIG NO_DEFAULT_PATH)"), 'packages = ["eigen"]'),
    (CMAKE.format("find_program(TOOL nasm REQUIRED NO_DEFAULT_PATH)"), 'packages = ["nasm"]'),
    (CMAKE.format("find_library(IT lmdb REQUIRED NO_DEFAULT_PATH)"), 'packages = ["lmdb"]'),
    (CMAKE.format("find_package(Nothing REQUIRED)"), 'packages = ["NAME"]'),
]


@pytest.mark.parametrize(("script", "line"), LACKING)
def test_what_real_tools_lack_is_answered_with_the_line_to_add(explained, tmp_path, host_compiler, script, line):
    done = subprocess.run(["bash", "-c", f"({script}) 2>&1"], cwd=tmp_path, capture_output=True, text=True)
    assert line in explained(done.stdout).rule.remedy


def test_only_the_log_after_start_counts(tmp_path):
    earlier = b"--   No package 'zlib' found\na.c:1:1: error: old\n"
    (tmp_path / "log").write_bytes(earlier + b"all\nis well\n")
    found = explain(tmp_path / "log", len(earlier))
    assert (found.line, found.excerpt) == (None, "all\nis well")


def test_a_checks_detail_gets_a_cause_too():
    assert rule_for("bin/a: exit status 1: no kernel image is\navailable").name == "built-for-another-card"
    assert rule_for("bin/a: exit status 1") is None


def test_a_template_that_the_user_misuses_is_not_blamed_on_its_library(explained):
    log = "main.cpp:9:5:   required from here\n/usr/include/boost/a.hpp:2:1: error: invalid use of void\n"
    found = explained(log)
    assert (found.line, found.rule) == (2, None)


def test_versions_are_read_from_the_head_of_a_long_log_and_only_after_start(tmp_path):
    earlier = b"-- The CXX compiler identification is GNU 9.1.0\n"
    steps = b"[1/2] compiling\n" * 100_000
    error = b"h.h:1:2: error: #error -- unsupported GNU version!\n"
    (tmp_path / "log").write_bytes(earlier + b"-- CUDA detected: 11.8\n" + steps + error)
    assert explain(tmp_path / "log").rule.cause.endswith("(the log shows CUDA 11.8, GCC 9.1.0)")
    assert explain(tmp_path / "log", len(earlier)).rule.cause.endswith("(the log shows CUDA 11.8)")


def test_equal_versions_are_not_called_different(explained):
    log = "-- General configuration for OpenCV 4.5.0\n/w/opencv_contrib-4.5.0/a.cpp:1:1: error: expected ';'"
    found = explained(log)
    assert (found.line, found.rule) == (2, None)


@pytest.mark.parametrize("log", ["-- Could NOT find JNI (missing: A)\n", "Could NOT find JNI\n" + "built\n" * 40])
def test_a_build_that_ended_well_is_not_taken_for_a_copied_message(explained, log):
    found = explained(log)
    assert (found.line, found.rule) == (None, None)
