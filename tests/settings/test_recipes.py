"""Sources in parts, dependencies, steps, smoke projects and wheels, on miniature projects."""

import subprocess
import sys
import venv
import zipfile

import pytest
from client import DEMO, cmake, output_of, tarball, write_tree

from sourcekiln.binaries.elf import needed_versions

RECIPE = """
from pathlib import Path
from sourcekiln import *

def generate(context):
    context.run("sh", "-c", 'echo "generated for $0" > "$1"', context.variant.backend, BUILD / "stamp")

def keep(context):
    (context.prefix / "stamp").write_text((context.build / "stamp").read_text())

def build(variant):
    return Build(
        source=Folder("demo"),
        defines={"DEMO_WORD": variant.options["word"]},
        before_configure=[generate],
        after_install=[keep],
        smoke_project=Path(__file__).parent / "consumer",
        smoke=[Smoke("consumer", ("libexec/kiln/mine/consumer",))],
    )

recipe = Recipe(name="mine", version="2", build=build, options={"word": Option("hello", "What it says.")})
"""
CONSUMER = {
    "CMakeLists.txt": cmake(
        "find_package(demo REQUIRED)\nadd_executable(consumer main.c)\n"
        "target_link_libraries(consumer demo)\ninstall(TARGETS consumer DESTINATION .)"
    ),
    "main.c": '#include "kiln_check.h"\nconst char *word(void);\n'
    'int main(void) { kiln_check("word", 1, word()); kiln_no_device("kernel", "no card"); return 0; }',
}
EXTENSION = {
    "CMakeLists.txt": cmake(
        """
        add_library(words SHARED words.cpp)
        install(TARGETS words)
        add_library(native MODULE native.cpp)
        target_link_libraries(native words)
        install(TARGETS native DESTINATION python/mini)
        install(FILES __init__.py DESTINATION python/mini)
        install(FILES smoke.py DESTINATION share)
        """,
        "CXX",
    ),
    "words.cpp": "#include <iostream>\n#include <sstream>\n"
    "int count() { std::stringstream s; s << 1234; return s.str().size(); }",
    "native.cpp": 'int count();\nextern "C" int digits() { return count(); }',
    "__init__.py": "import ctypes\ndigits = ctypes.CDLL(__path__[0] + '/libnative.so').digits\n",
    "smoke.py": "import ctypes\nctypes.CDLL('libstdc++.so.6', ctypes.RTLD_GLOBAL)\nimport mini\nprint(mini.digits())",
}
EXTENSION_RECIPE = """
from sourcekiln import *
wheel = Wheel("mini", "1.0", "python/mini", "3.9", abi3=True, stands_in_for=("mini-headless",), smoke="share/smoke.py")
recipe = Recipe(name="mini", version="1", build=lambda v: Build(source=Folder("mini"), wheel=v.python and wheel))
"""


@pytest.mark.slow
def test_a_python_recipe_with_options_steps_and_a_compiled_smoke_program(project):
    write_tree(project.root / "demo", DEMO)
    write_tree(project.root / "consumer", CONSUMER)
    project.write({"mine.py": RECIPE})
    project.settings({"default": "mine-cpu", "recipe-files": ["mine.py"]})
    project.kiln("install", "-o", "word=chosen")
    assert (project.prefix("mine-cpu") / "stamp").read_text() == "generated for cpu\n"
    project.kiln("clean")
    checks = project.checks("smoke")
    assert (checks["word"]["detail"], checks["kernel"]["status"]) == ("chosen", "not-run")
    assert project.checks("smoke", "--require-device", status=1)["kernel"]["status"] == "failed"
    project.write({"mine.py": RECIPE.replace("generated", "made")})
    assert "before configure 1" in str(project.json("plan", "-o", "word=chosen")["stale"]["install"])


def test_a_recipe_from_an_entry_point(bare_project, tmp_path):
    plugin = {
        "plugin.py": RECIPE,
        "plugin-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: plugin\nVersion: 1\n",
        "plugin-1.dist-info/entry_points.txt": "[sourcekiln.recipes]\nmine = plugin:recipe\n",
    }
    targets = bare_project.json("targets", PYTHONPATH=write_tree(tmp_path / "site", plugin))["targets"]
    assert {"target": "mine-cpu", "recipe": "mine", "backend": "cpu", "version": "2"} in targets


def test_a_broken_recipe_file_names_its_line(bare_project):
    bare_project.write({"mine.py": "\nnonsense\n", "kiln.toml": 'recipe-files = ["mine.py"]'})
    assert "mine.py, line 2: NameError" in bare_project.kiln("targets", status=2).stderr


def test_a_source_in_parts_with_commands_as_steps(project, server):
    main = {name: text for name, text in DEMO.items() if name != "demo.c"}
    extra = server.publish(tarball({"lib/demo.c": DEMO["demo.c"], "README": ""}), "extra.tar.gz")
    parts = [server.publish(tarball(main, top="")), extra | {"subfolder": "lib", "destination": "third_party/x"}]
    copy = ["cp", "/kiln/src/third_party/x/demo.c", "/kiln/src/demo.c"]
    project.demo(source=parts, **{"before-configure": [copy], "after-install": [["touch", "/kiln/prefix/done"]]})
    project.kiln("install")
    assert project.says() == "plain 41" and (project.prefix() / "done").exists()


@pytest.mark.slow
def test_a_dependency_is_built_first_and_shares_the_prefix(project):
    body = (
        "find_package(demo REQUIRED)\nadd_executable(app main.c)\ntarget_link_libraries(app demo)\ninstall(TARGETS app)"
    )
    write_tree(project.root / "demo", DEMO)
    write_tree(project.root / "app", {"CMakeLists.txt": cmake(body), "main.c": DEMO["main.c"]})
    app = {"source": {"path": "app"}, "depends": ["demo"], "smoke": ["bin/app"]}
    project.settings({"default": "app-cpu", "recipes": {"app": app, "demo": {"source": {"path": "demo"}}}})
    assert project.checks("install", "smoke")["bin/app"]["detail"] == "plain 41"
    project.write({"demo/demo.c": DEMO["demo.c"].replace("41", "5")})
    assert project.checks("install", "smoke")["bin/app"]["detail"] == "plain 5"
    refusal = project.kiln("uninstall", "demo-cpu", "--prefix", project.prefix("app-cpu"), status=1).stderr
    assert "app-cpu" in refusal and "needs demo" in refusal
    assert "has no Python bindings" in project.kiln("plan", "--python", sys.executable, status=2).stderr


@pytest.mark.slow
def test_a_library_that_is_opened_by_name_is_bundled_and_reads_the_machines_data(project):
    opens = """#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int main(void) {
          Dl_info found;
          dladdr(dlsym(dlopen("libtinfo.so.6", RTLD_NOW), "setupterm"), &found);
          return puts(found.dli_fname) < 0;
        }"""
    body = "add_executable(tool a.c)\ntarget_link_libraries(tool dl)\ninstall(TARGETS tool)"
    write_tree(project.root / "demo", {"CMakeLists.txt": cmake(body), "a.c": opens})
    recipe = """from sourcekiln import *
recipe = Recipe(name="demo", version="1", build=lambda variant: Build(
    source=Folder("demo"), opened_libraries=["libtinfo.so.6"],
    smoke=[Smoke("opens", ("bin/tool",))]))"""
    project.write({"demo.py": recipe, "kiln.toml": 'recipe-files = ["demo.py"]\ndefault = "demo-cpu"'})
    assert project.checks("smoke")["opens"]["detail"].endswith("demo-cpu/bin/../lib/libtinfo.so.6")
    content = (project.prefix() / "lib/libtinfo.so.6").read_bytes()
    assert b"\0/usr/share/terminfo\0" in content and b"/kiln/toolchain/share" not in content


@pytest.mark.slow
def test_an_unknown_package_is_named(project):
    project.demo(packages=["zlib=0.0.0"])
    assert "cannot lock the packages for linux-64: zlib=0.0.0" in project.kiln("plan", status=1).stderr


@pytest.mark.slow
def test_a_lock_for_another_platform_is_kept_and_not_used(project):
    foreign = '[[toolchain]]\nname = "osx-arm64: zlib"\nplatform = "osx-arm64"\nspecs = []\npackages = []\n'
    project.write({"kiln.lock": f"format = 1\n{foreign}"})
    project.demo(packages=["zlib"])
    assert "no toolchain entry for linux-64: zlib" in project.kiln("lock", "--check", status=1).stderr
    project.kiln("lock")
    assert foreign in (project.root / "kiln.lock").read_text()


@pytest.fixture
def python(project, tmp_path):
    write_tree(project.root / "mini", EXTENSION)
    project.write({"mini.py": EXTENSION_RECIPE})
    project.settings({"default": "mini-cpu", "recipe-files": ["mini.py"]})
    venv.create(tmp_path / "venv", symlinks=True)
    return tmp_path / "venv/bin/python"


@pytest.mark.slow
def test_bindings_replace_another_copy_and_are_not_replaced_by_one(project, python, tmp_path):
    rival = tmp_path / "wheels/mini_headless-0.9-py3-none-any.whl"
    rival.parent.mkdir()
    with zipfile.ZipFile(rival, "w") as wheel:
        wheel.writestr("mini/__init__.py", "")
        wheel.writestr(
            "mini_headless-0.9.dist-info/METADATA", "Metadata-Version: 2.1\nName: mini-headless\nVersion: 0.9\n"
        )
        wheel.writestr("mini_headless-0.9.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("mini_headless-0.9.dist-info/RECORD", "mini/__init__.py,,\n")
    pip_install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "-f", rival.parent]
    output_of(*pip_install, "mini-headless")

    assert "replacing mini-headless 0.9" in project.kiln("install", "--python", python).stderr
    assert "already satisfied" in output_of(*pip_install, "mini-headless")
    assert project.checks("smoke")["python"]["detail"] == "4"
    assert project.json("install", "--python", python)["ran"] == []

    first, second = (project.json("package", "--wheel", "--output", tmp_path / name)["files"][0] for name in "ab")
    assert first.endswith("-cp39-abi3-manylinux_2_28_x86_64.whl") and "mini-1.0+cpu.k" in first
    assert output_of("cmp", first, second) == ""
    library = next(python.parents[1].glob("lib/*/site-packages/mini.libs/libwords-*"))
    (runtime,) = library.parent.glob("libstdc++-*")
    assert {version.partition("_")[0] for version in needed_versions(library, runtime.name)} == {"KILNCXX", "KLNABI"}
    project.kiln("uninstall")
    assert subprocess.run([python, "-c", "import mini"], cwd=tmp_path, capture_output=True).returncode == 1


def test_a_copy_that_pip_does_not_own_is_refused_before_the_build(project, python):
    (site,) = python.parents[1].glob("lib/*/site-packages")
    write_tree(site, {"mini/__init__.py": "mine = True"})
    assert "pip did not install" in project.kiln("install", "--python", python, status=1).stderr
    assert not list(project.home.glob("work/*/*"))


def test_a_smoke_project_sees_the_install_together_with_its_dependencies(project):
    config = {"app-config.cmake": "include(${CMAKE_CURRENT_LIST_DIR}/../demo/demo-config.cmake)"}
    installs = cmake("install(FILES app-config.cmake DESTINATION lib/cmake/app)", "NONE")
    write_tree(project.root / "demo", DEMO)
    write_tree(project.root / "app", config | {"CMakeLists.txt": installs})
    finds_app = CONSUMER["CMakeLists.txt"].replace("find_package(demo", "find_package(app")
    write_tree(project.root / "consumer", CONSUMER | {"CMakeLists.txt": finds_app})
    smoke = {"smoke-project": "consumer", "smoke": ["libexec/kiln/app/consumer"]}
    app = {"source": {"path": "app"}, "depends": ["demo"], **smoke}
    project.settings({"recipes": {"app": app, "demo": {"source": {"path": "demo"}}}})
    assert project.checks("smoke", "app-cpu")["word"]["detail"] == "plain"
