"""Where the recipes of EDDL and libgpuarray make up for their projects' habits, which the miniatures share."""

import shutil
from pathlib import Path

import pytest
from client import cmake, output_of, write_tree

pytestmark = pytest.mark.slow

CONSUMER = {
    "CMakeLists.txt": cmake(
        "find_package(EDDL REQUIRED)\n"
        "add_executable(consumer main.cpp)\n"
        "target_link_libraries(consumer ${EDDL_LIBRARIES})\n"
        "file(SIZE ${EDDL_INCLUDE_DIR}/eddl/apis/eddl.h size)",
        "CXX",
    ),
    "main.cpp": "#include <eddl/apis/eddl.h>\nint main() { return Tensor::ones({5, 5})->sum() != 25; }\n",
}
NEW_GENERATORS = """\
--- a/src/gen_types.py
+++ b/src/gen_types.py
@@ -4,3 +4,3 @@
\x20
-NAME = "first_type"
+NAME = "second_type"
 Path("gpuarray/types.h").write_text(Template('#define GA_NAME "${name}"\\n').render(name=NAME))
--- a/src/cluda_opencl.h
+++ b/src/cluda_opencl.h
@@ -1 +1 @@
-typedef int first_preamble;
+typedef int second_preamble;
"""


def miniature(project, name, **table):
    shutil.copytree(Path(__file__).with_name("miniatures") / name, project.root / "mini")
    project.settings({"recipes": {name: {"source": {"path": "mini"}, **table}}})
    project.env["KILN_NETWORK"] = "mirrors"


def test_libgpuarray_is_shared_although_it_generates_tracked_files_and_follows_a_patch(project, tmp_path):
    miniature(project, "libgpuarray", **{"smoke-project": "mini/probe"})
    project.write({"new.patch": NEW_GENERATORS})
    prefix = project.prefix("libgpuarray-opencl")
    for word, patches in (("first", []), ("second", ["--patch", "new.patch"])):
        done = project.kiln("install", "libgpuarray-opencl", "--binary-cache", tmp_path / "cache", *patches)
        assert "libgpuarray-opencl: stored in the binary cache" in done.stderr
        library = (prefix / "lib/libgpuarray.so").read_bytes()
        assert f"{word}_type".encode() in library and f"{word}_preamble".encode() in library
        assert f"{word}_type" in (prefix / "include/gpuarray/types.h").read_text()


def test_eddls_distributed_code_compiles_and_its_header_stands_alone(project):
    miniature(project, "eddl")
    project.kiln("install", "eddl-cpu", "-o", "distributed=on")
    assert "<cstdint>" in (project.prefix("eddl-cpu") / "include/eddl/distributed/eddl_distributed.h").read_text()


def test_eddls_tests_are_built_and_found_without_an_option(project):
    miniature(project, "eddl")
    assert project.checks("test", "eddl-cpu")["unit_tests"]["status"] == "passed"


@pytest.mark.parametrize("shared", ["on", "off"])
def test_eddls_consumer_needs_only_the_prefix(project, host_compiler, tmp_path, shared):
    miniature(project, "eddl")
    if shared == "on":  # the package of a GPU build, which saves the test a toolkit
        template = project.root / "mini/cmake/EDDLConfig.cmake.in"
        template.write_text(template.read_text().replace("@USE_CUDA@", "ON"))
    project.kiln("install", "eddl-cpu", "-o", f"shared={shared}")
    moved = project.prefix("eddl-cpu").rename(tmp_path / "moved")
    source, build = write_tree(tmp_path / "consumer", CONSUMER), tmp_path / "build"
    lacking = ["-DCMAKE_CUDA_COMPILER=/nowhere/nvcc", "-DCMAKE_DISABLE_FIND_PACKAGE_ZLIB=ON"]
    output_of("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={moved}", *lacking)
    output_of("cmake", "--build", build)
    output_of(build / "consumer")
