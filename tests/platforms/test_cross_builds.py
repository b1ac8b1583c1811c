"""Building for Arm and Windows on x86-64 Linux, and proving it under QEMU and Wine."""

import json
import shutil
import subprocess
import zipfile

import pytest
from client import DEMO, PROGRAMS, cmake
from small_projects import AUTOTOOLS, CMAKE, MAKE, MESON, USER

from sourcekiln import api

ARM, WINDOWS = "linux-aarch64", "win-64"
EMULATORS = {ARM: "QEMU", WINDOWS: "Wine"}
needs_wine = pytest.mark.skipif(not shutil.which("wine"), reason="the machine has no wine")
BOTH = [ARM, pytest.param(WINDOWS, marks=needs_wine)]
CXX = {
    "CMakeLists.txt": cmake(
        "find_package(OpenMP REQUIRED)\nadd_library(demo SHARED demo.cpp)\nadd_executable(tool main.cpp)\n"
        "target_link_libraries(demo OpenMP::OpenMP_CXX)\ntarget_link_libraries(tool demo)\ninstall(TARGETS demo tool)",
        "CXX",
    ),
    "demo.cpp": "#include <omp.h>\n#include <stdexcept>\n"
    'void fail() { if (omp_get_max_threads()) throw std::runtime_error("caught"); }',
    "main.cpp": """\
#include <iostream>
#include <thread>
void fail();
int main() {
  std::thread([] { try { fail(); } catch (std::exception &error) { std::cout << error.what() << "\\n"; } }).join();
}""",
}
ECHO = {
    "CMakeLists.txt": cmake("add_executable(tool main.c)\ninstall(TARGETS tool)"),
    "main.c": """\
#include <stdio.h>
int main(int argc, char **argv) {
  for (int i = 2; i < argc; i++) printf("kiln-check %s word: <%s>\\n", argv[1], argv[i]);
  return argc < 3;
}""",
}


def run_in_wine(project, *command, cwd):
    variables = {"WINEPREFIX": str(project.home / "wine/prefix"), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
    return subprocess.run(["wine", *command], cwd=cwd, env=project.env | variables, capture_output=True, text=True)


def unpacked(project, folder):
    (archive,) = project.json("package", "--platform", WINDOWS)["files"]
    with zipfile.ZipFile(archive) as packed:
        packed.extractall(folder)
    return next(folder.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("platform", BOTH)
def test_it_stands_alone_says_that_it_was_emulated_and_reproduces(project, namespaces, tmp_path, platform):
    project.demo(CXX)
    checks = project.checks("install", "smoke", "--platform", platform)
    assert checks["bin/tool"]["detail"] == f"caught (under {EMULATORS[platform]})"
    assert {check["status"] for check in checks.values()} == {"passed"}
    assert [path.name for path in project.prefix().parent.iterdir()] == [f"demo-cpu-{platform}"]
    assert "files are the same" in project.kiln("reproduce", "--platform", platform).text

    (package,) = project.json("package", "--platform", platform, "--smoke-only")["files"]
    assert package.endswith(".zip" if platform == WINDOWS else ".tar.gz")
    assert project.checks("verify", "--prefix", package)["libraries"]["status"] == "passed"
    moved = project.prefix(f"demo-cpu-{platform}").rename(tmp_path / "moved")
    assert list(moved.glob("share/kiln/licenses/libstdcxx*/*"))
    next(moved.glob("*/libstdc++*6*")).unlink()
    assert project.checks("verify", "--prefix", moved, status=1)["bin/tool"]["status"] == "failed"


@pytest.mark.slow
@pytest.mark.parametrize("platform", BOTH)
@pytest.mark.parametrize(("files", "system"), [(MESON, "meson"), (AUTOTOOLS, "autotools"), (CMAKE, "cmake")])
def test_each_build_system_serves_a_dependent(project, platform, files, system):
    if system == "autotools":  # or libtool makes no DLL
        files = files | {"Makefile.am": files["Makefile.am"] + "libword_la_LDFLAGS = -no-undefined\n"}
    user = {"files": USER, "depends": ["word"], "smoke": ["bin/user"]}
    project.recipes(word={"files": files, "build-system": system}, user=user)
    checks = project.checks("smoke", "--platform", platform)
    assert checks["bin/user"]["detail"] == f"plain (under {EMULATORS[platform]})"
    assert checks["libraries"]["detail"].startswith("1 from the prefix")


@pytest.mark.slow
@pytest.mark.parametrize("platform", BOTH)
def test_a_package_is_the_other_platforms_and_a_tool_is_the_builders(project, platform):
    body = "find_package(ZLIB REQUIRED)\nadd_custom_command(OUTPUT made.h COMMAND perl -e exit COMMAND touch made.h)\n"
    body += "add_executable(tool main.c made.h)\ntarget_link_libraries(tool ZLIB::ZLIB)\ninstall(TARGETS tool)"
    source = "#include <stdio.h>\n#include <zlib.h>\nint main(void) { return puts(zlibVersion()) < 0; }"
    project.demo({"CMakeLists.txt": cmake(body), "main.c": source}, packages=["zlib", "perl"])
    checks = project.checks("smoke", "--platform", platform, "--network", "mirrors")
    assert checks["bin/tool"]["detail"].startswith("1.") and checks["libraries"]["status"] == "passed"
    lock = (project.root / "kiln.lock").read_text()
    assert f"conda-forge/{platform}/zlib-" in lock and f"conda-forge/{platform}/perl-" not in lock
    project.kiln("lock", "--update", "--network", "mirrors")  # for this machine: the other's entries stay
    assert f"conda-forge/{platform}/zlib-" in (project.root / "kiln.lock").read_text()


@pytest.mark.slow
def test_each_platform_keeps_its_own_tree_and_a_named_target_may_name_one(project):
    project.demo(top={"targets": {"board": {"recipe": "demo", "backend": "cpu", "platform": ARM, "glibc": "2.31"}}})
    plans = [project.json("plan", *words) for words in ([], ["--platform", WINDOWS], ["board"])]
    assert all(len({plan[name] for plan in plans}) == 3 for name in ("work", "prefix", "key"))
    assert "glibc 2.28 or newer" in plans[2]["toolchain"][1]
    project.run("nox", "-s", "board")
    assert "cannot share a prefix" not in project.kiln("install").text
    project.recipes(other={"files": MAKE, "build-system": "make"})
    assert "cannot share a prefix" in project.kiln("install", "--prefix", project.prefix("board"), status=1).text


@pytest.mark.slow
@pytest.mark.parametrize(("glibc", "status"), [("2.17", 1), ("2.35", 0)])
def test_the_glibc_decides_what_links(project, glibc, status):
    source = "#define _GNU_SOURCE\n#include <unistd.h>\nint main(void) { return gettid() < 0; }"
    project.demo(ECHO | {"main.c": source})
    done = project.kiln("smoke", "--platform", ARM, "--glibc", glibc, status=status)
    assert ("gettid" if status else "under QEMU") in done.text


@pytest.mark.slow
def test_code_for_the_builder_does_not_pass(project):
    rules = "all:\n\t$(CC_FOR_BUILD) -o tool main.c\ninstall:\n\tinstall -D tool $(DESTDIR)$(PREFIX)/bin/tool\n"
    project.demo({"Makefile": rules, "main.c": "int main(void) { return 0; }"}, **{"build-system": "make"})
    assert "installs code for this machine: bin/tool" in project.kiln("install", "--platform", ARM, status=1).text


def test_a_projects_own_tests_run_under_qemu(project):
    tests = "enable_testing()\nadd_test(NAME good COMMAND tool)\nadd_test(NAME bad COMMAND tool x)\n"
    project.demo(DEMO | {"CMakeLists.txt": DEMO["CMakeLists.txt"] + tests})
    checks = project.checks("test", "--platform", ARM, status=1)
    assert (checks["good"]["status"], checks["bad"]["status"]) == ("passed", "failed")
    assert checks["good"]["detail"].endswith("(under QEMU)")


def test_without_wine_the_checks_are_not_run(project):
    project.demo()
    checks = project.checks("smoke", "--platform", WINDOWS, PATH=PROGRAMS)
    assert {name: check["status"] for name, check in checks.items()} == {
        **dict.fromkeys(("files", "dlls"), "passed"),
        **dict.fromkeys(("bin/tool", "libraries"), "not-run"),
    }
    assert "no Wine" in checks["bin/tool"]["detail"]


@pytest.mark.slow
@needs_wine
def test_a_zip_verifies_itself_and_keeps_arguments_as_text(project, tmp_path):
    words = ["a b", "100%PATH%", 'say "a&b"', "^!x!", "C:\\d\\"]
    project.demo(ECHO, smoke=["bin/tool", "no-device", *words])
    project.kiln("smoke", "--platform", WINDOWS)
    folder = unpacked(project, tmp_path / "my files (x86)")
    assert project.checks("verify", "--prefix", folder)["files"]["status"] == "passed"
    done = run_in_wine(project, "cmd", "/c", r".\verify.cmd", cwd=folder)
    expected = [*(f"no-device word: <{word}>" for word in words), "no check failed: bin/tool"]
    assert ([line.strip() for line in done.stdout.splitlines()], done.returncode) == (expected, 0)
    done = run_in_wine(project, "cmd", "/c", r".\verify.cmd", "--require-device", cwd=folder)
    assert done.returncode == 1 and done.stdout.splitlines()[-1] == "failed: bin/tool"
    (folder / "bin/tool.exe").unlink()
    assert run_in_wine(project, "cmd", "/c", r".\verify.cmd", cwd=folder).returncode == 1


@pytest.mark.slow
def test_which_reads_dlls(project, tmp_path):
    project.demo()
    project.kiln("install", "--platform", WINDOWS)
    ours, mine = project.prefix("demo-cpu-win-64") / "bin", tmp_path / "mine"
    shutil.copytree(ours, mine)
    assert project.json("which", mine / "tool.exe")["copies"][0]["built_by"] == "demo-cpu"
    with (mine / "libdemo.dll").open("ab") as dll:
        dll.write(b"another build")
    said = project.kiln("which", mine / "tool.exe", status=1).text
    assert f"loads demo from {mine}" in said and "copy the DLLs" in said
    (mine / "libdemo.dll").unlink()
    assert "not found" in project.kiln("which", mine / "tool.exe", status=1).text
    (copy,) = project.json("which", mine / "tool.exe", WINEPATH=ours)["copies"]
    assert (copy["why"], copy["loads"]) == ("WINEPATH", True)


@pytest.mark.slow
def test_which_asks_arms_own_loader(project):
    project.demo()
    project.kiln("install", "--platform", ARM)
    (copy,) = project.json("which", project.prefix(f"demo-cpu-{ARM}") / "bin/tool")["copies"]
    assert (copy["built_by"], copy["why"], copy["loads"]) == ("demo-cpu", "run path", True)


@pytest.mark.slow
@pytest.mark.parametrize(("cuda", "card"), [("13.0", "11.0"), ("12.9", "9.0")])
def test_cuda_for_arm_has_the_device_code_and_nvidias_arm_runtime(project, cuda, card):
    kernel = "__global__ void set(int *x) { *x = 1; }\nint main() { set<<<1, 1>>>(0); return 0; }\n"
    lists = "find_package(CUDAToolkit)\nadd_executable(tool a.cu)\ntarget_link_libraries(tool CUDA::cudart)\n"
    files = {"CMakeLists.txt": cmake(f"{lists}install(TARGETS tool)", "CUDA"), "a.cu": kernel}
    project.demo(files, backends={"cuda": {}})
    asked = ("--platform", ARM, "--cuda", cuda, "--cuda-arch", card, "--network", "mirrors")
    assert project.checks("smoke", "demo-cuda", *asked)["cuda architectures"]["detail"] == f"the binaries hold {card}"
    runtime = project.prefix(f"demo-cuda-{ARM}") / f"lib/libcudart.so.{cuda[:2]}"
    assert runtime.read_bytes()[18] == 183  # ELF's number for Arm


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("opencv-cuda --platform linux-aarch64 --cuda-arch 8.7", "JetPack's own libcudart"),
        ("opencv-cuda --platform linux-aarch64 --cuda 12.4", "pass --cuda 13.0"),
        ("opencv-cuda --platform linux-aarch64 --glibc 2.17", "need glibc 2.28"),
        ("opencv-cuda --platform win-64", "nvcc needs MSVC"),
        ("opencv-cpu --platform linux-aarch64 -o cpu=native", "this machine's CPU"),
        ("opencv-cpu --platform linux-aarch64 --glibc 2.12", "oldest glibc"),
        ("opencv-cpu --platform win-64 --toolchain system", "--toolchain locked"),
        ("opencv-cpu --platform osx-arm64", "cannot build for osx-arm64"),
        ("opencv-cpu --platform arm64", "did you mean 'linux-aarch64'"),
        ("caffe-cpu --platform win-64", "MSVC"),
        ("libgpuarray-opencl --platform win-64", "CLBlast"),
    ],
)
def test_what_cannot_be_had_is_named(bare_project, arguments, said):
    assert said in bare_project.kiln("plan", *arguments.split(), "--network", "off", status=2).stderr


@pytest.mark.parametrize("platform", [ARM, WINDOWS])
def test_opencv_is_planned_from_the_shipped_locks(bare_project, monkeypatch, platform):
    monkeypatch.setenv("KILN_HOME", str(bare_project.home))
    for target in ("opencv-cpu", "opencv-opencl", *(["opencv-cuda", "opencv-cudnn"] if platform == ARM else [])):
        plan = api.plan(target, project=bare_project.root, platform=platform, network="off")
        assert {package.path.split("/")[1] for package in plan.toolchain.linked} <= {platform, "noarch"}
    assert not (bare_project.root / "kiln.lock").exists()


def test_the_matrix_offers_native_and_cross_rows(bare_project):
    def rows(*arguments):
        found = json.loads(bare_project.kiln("matrix", *arguments).stdout)["include"]
        return [(row["platform"], row["runner"], row["cross"]) for row in found]

    assert rows("opencv-cpu", "--platform", WINDOWS) == [(WINDOWS, "windows-2025", False)]
    assert rows("opencv-cpu", "--cross") == [(ARM, "ubuntu-24.04", True), (WINDOWS, "ubuntu-24.04", True)]
    bare_project.settings({"targets": {"board": {"recipe": "opencv", "backend": "cpu", "platform": ARM}}})
    assert rows("board") == [(ARM, "ubuntu-24.04", True)]
