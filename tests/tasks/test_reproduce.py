import json
import re
import shutil
import subprocess

import pytest
from client import DEMO, cmake

ASSERTING = {
    **DEMO,
    "demo.c": DEMO["demo.c"] + "const char *place = __FILE__, *day = __DATE__;\n",
    "CMakeLists.txt": DEMO["CMakeLists.txt"].replace("demo C", "demo C CXX").replace("demo.c)", "demo.c more.cpp)")
    + "add_library(still STATIC still.c a_long_name_for_an_archive_member.c)\ninstall(TARGETS still)\n",
    "a_long_name_for_an_archive_member.c": "int other(void) { return 2; }\n",
    "still.c": "int still(void) { return 1; }\n",
    "more.cpp": "#include <string>\nstd::string more() { return std::string(__FILE__) + __TIME__; }\n",
}
THIS_YEAR = 'execute_process(COMMAND date "+built in %Y" OUTPUT_VARIABLE DEMO_WORD OUTPUT_STRIP_TRAILING_WHITESPACE)'
DATED = DEMO | {"CMakeLists.txt": DEMO["CMakeLists.txt"].replace("set(HAVE_FAST", f"{THIS_YEAR}\nset(HAVE_FAST")}
KERNEL = {
    "CMakeLists.txt": cmake("add_library(kernel SHARED kernel.cu)\ninstall(TARGETS kernel)", "CUDA"),
    "kernel.cu": "namespace { __global__ void one(int *x) { *x = 1; } }\nvoid launch(int *x) { one<<<1, 1>>>(x); }\n",
}


def files_of(project, target="demo-cpu"):
    return json.loads((project.prefix(target) / "share/kiln/demo.json").read_text())["files"]


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["require", "off"])
def test_c_and_cxx_give_the_same_bytes(project, sandbox, request):
    if sandbox == "require":
        request.getfixturevalue("namespaces")
    project.demo(ASSERTING)
    project.kiln("install", "--sandbox", sandbox, "--build-type", "RelWithDebInfo")
    done = project.kiln("reproduce", "--json")
    assert json.loads(done.stdout)["different"] == {} and json.loads(done.stdout)["files"] == len(files_of(project))
    assert re.search(r"\b0 of \d compiles from the cache", done.stderr)
    assert not list(project.home.glob("work/*/*.reproduce"))


@pytest.mark.slow
def test_a_static_library_still_links_without_its_stamps(project, host_compiler):
    project.demo(ASSERTING)
    project.write({"main.c": "int still(void), other(void);\nint main(void) { return still() + other(); }\n"})
    project.kiln("install")
    library = project.prefix() / "lib/libstill.a"
    assert subprocess.check_output(["ar", "tv", library], text=True).count("rw-r--r-- 0/0") == 2
    subprocess.run(["cc", "main.c", library, "-o", "main"], cwd=project.root, check=True)
    assert subprocess.run([project.root / "main"]).returncode == 3


@pytest.mark.slow
def test_a_date_in_a_library_is_named_with_its_section_and_text(project, host_compiler):
    project.demo(DATED, top={"toolchain": "system"})
    done = project.kiln("reproduce", status=1)
    assert "lib/libdemo.so" in done.stdout and ".rodata" in done.stdout and "bin/tool" not in done.stdout
    assert "only in the first: 'built in 20" in done.stdout and "only in the second: 'built in 20" in done.stdout


@pytest.mark.slow
def test_someone_elses_manifest_is_checked_with_their_options(project, host_compiler, tmp_path):
    project.demo()
    project.kiln("install", "--toolchain", "system", "-D", "DEMO_WORD=theirs")
    theirs = shutil.copy(project.prefix() / "share/kiln/demo.json", tmp_path / "theirs.json")
    project.kiln("uninstall")
    assert project.json("reproduce", "--against", theirs)["different"] == {}
    assert not project.prefix().exists()

    manifest = json.loads(theirs.read_text())
    manifest["files"]["bin/tool"]["sha256"] = "0" * 64
    theirs.write_text(json.dumps(manifest))
    assert list(project.json("reproduce", "--against", theirs, status=1)["different"]) == ["bin/tool"]


@pytest.mark.slow
def test_a_build_by_an_earlier_release_is_compared_all_the_same(project):
    project.demo()
    project.kiln("install")
    path = project.prefix() / "share/kiln/demo.json"
    manifest = json.loads(path.read_text())
    manifest["inputs"]["engine"] = "1"
    path.write_text(json.dumps(manifest))
    done = project.kiln("reproduce")
    assert "another release of sourcekiln" in done.stderr and "files are the same" in done.stdout


def test_changed_settings_are_named_before_anything_is_built(project):
    project.demo()
    project.kiln("install")
    project.demo(defines={"DEMO_FAST": True})
    error = project.kiln("reproduce", status=1).stderr
    assert "define DEMO_FAST: (none) -> ON" in error and "building again" not in error
    assert "there is no manifest" in project.kiln("reproduce", "--against", "nothing.json", status=2).stderr


@pytest.mark.slow
def test_a_work_root_gives_cuda_the_same_bytes_without_the_sandbox(project, tmp_path):
    settings = {"sandbox": "off", "work-root": str(tmp_path / "root"), "network": "mirrors"}
    project.demo(KERNEL, top=settings, backends={"cuda": {}}, smoke=["bin/none"])
    project.kiln("install", "demo-cuda", "--cuda-arch", "8.6")
    assert project.json("reproduce", "demo-cuda")["different"] == {}
    assert files_of(project, "demo-cuda")["lib/libkernel.so"]["executable"]  # as in the sandbox, whatever the host is


@pytest.mark.slow
def test_targets_take_turns_in_a_work_root(project, host_compiler, tmp_path):
    table = {"source": {"path": "demo"}, "smoke": ["bin/tool"]}
    project.demo()
    project.write(
        {"app/CMakeLists.txt": cmake("find_package(demo REQUIRED)\ninstall(FILES CMakeLists.txt DESTINATION .)")}
    )
    recipes = {"demo": table, "app": {"source": {"path": "app"}, "depends": ["demo"]}}
    project.settings({"toolchain": "system", "sandbox": "off", "work-root": str(tmp_path / "root"), "recipes": recipes})
    project.kiln("install", "app-cpu")
    assert project.says(project.prefix("app-cpu")) == "plain 41"
    assert "patch" in project.json("build", "demo-cpu")["ran"]
    assert project.json("install", "app-cpu")["ran"] == []


def test_a_work_root_with_somebodys_files_is_refused(project):
    project.demo(top={"sandbox": "off", "toolchain": "locked"})
    (project.home / "mine/src").mkdir(parents=True)
    assert "is not empty" in project.kiln("build", "--work-root", project.home / "mine", status=2).stderr
    assert [path.name for path in (project.home / "mine").iterdir()] == ["src"]
