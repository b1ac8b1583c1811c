"""`kiln ide` with the real clangd and gdb, and the paths in a compiler's errors."""

import json
import re
import shutil
import subprocess

import pytest
from client import DEMO, FIX, cmake, output_of, tarball

from sourcekiln import api
from sourcekiln.editor.flags import for_parsing

STAND_IN = re.compile(r"""(^|[\s"'=]|-I|-isystem|-idirafter)/kiln/""")
AWKWARD = {
    "CMakeLists.txt": cmake(
        """
        file(WRITE ${CMAKE_BINARY_DIR}/made/forward.h "#include \\"${CMAKE_SOURCE_DIR}/far/far.h\\"\\n")
        add_library(demo SHARED demo.cpp)
        target_include_directories(demo PRIVATE include ${CMAKE_BINARY_DIR}/made)
        target_precompile_headers(demo PRIVATE <string> include/common.h)
        target_compile_definitions(demo PRIVATE "WORDS=\\"two words\\"" "DATA=\\"${CMAKE_INSTALL_PREFIX}/share\\"")
        target_compile_options(demo PRIVATE -Werror -Wlogical-op -fno-gnu-unique)
        target_compile_options(demo PRIVATE -mno-avx256-split-unaligned-load -mavx2)
        add_executable(tool one.c two.c)
        set_target_properties(tool PROPERTIES UNITY_BUILD ON)
        install(TARGETS demo tool)
        """,
        "C CXX",
    ),
    "include/common.h": "#pragma once\nconstexpr int common = 1;\n",
    "far/far.h": "constexpr int far = 2;\n",
    "demo.cpp": """\
#include <immintrin.h>
#include "forward.h"
static_assert(__AVX2__ && _GLIBCXX_RELEASE >= 13 && __GLIBC_MINOR__ == 28, "the build's flags and headers");
std::string words = WORDS DATA;
int sum = common + far;
""",
    "one.c": "#include <stdatomic.h>\natomic_int count;\nint one(void) { return atomic_load(&count); }\n",
    "two.c": "int main(void) { return 0; }\n",
}
MESON = "project('demo', 'c')\nexecutable('tool', 'main.c', 'lib/demo.c', c_pch: 'pch/all.h', install: true)\n"
MAKEFILE = "tool: main.c\n\t$(MAKE) -C lib demo.o\n\t$(CC) -o tool main.c lib/demo.o\n"
MAKEFILE += "install:\n\tinstall -D tool $(DESTDIR)$(PREFIX)/bin/tool\n"
PLAIN = {
    "main.c": DEMO["main.c"],
    "lib/demo.c": 'const char *word(void) { return "plain"; }\nint answer(void) {\n  return 41;\n}\n',
}


def installed(name):
    return shutil.which(name) or pytest.skip(f"the machine has no {name}")


def checked_files(folder):
    """Those in the database, once clangd has found no fault in them."""
    text = (folder / "compile_commands.json").read_text()
    assert not STAND_IN.search(text) and "_placeholder" not in text
    names = [entry["file"] for entry in json.loads(text)]
    for name in names:
        command = [installed("clangd"), f"--check={name}", f"--compile-commands-dir={folder}", "--tweaks=none"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert "Compile command from CDB" in done.stderr and ", 0 errors" in done.stderr, done.stderr
    return sorted(names)


def stop_in(project, function, prefix=None):
    """What gdb shows at a breakpoint, and where it says that the file is."""
    commands = ["set breakpoint pending on", f"break {function}", "run", "info source"]
    arguments = [word for command in commands for word in ("-ex", command)]
    program = (prefix or project.prefix()) / "bin/tool"
    shown = output_of(installed("gdb"), "-nx", "-batch", "-x", project.root / "kiln.gdb", *arguments, program, cwd="/")
    found = re.search(r"^\d+\t(.*)\n(?s:.*)^Located in (.*)", shown, re.MULTILINE)
    assert found, shown
    return found[1].strip(), found[2]


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_clangd_follows_the_users_files_past_what_only_gcc_reads(project, sandbox):
    project.demo(AWKWARD, top={"sandbox": sandbox})
    project.kiln("build", "ide")
    source = project.root / "demo"
    assert checked_files(project.root) == [str(source / name) for name in ("demo.cpp", "one.c", "two.c")]
    project.write({"demo/include/common.h": "constexpr int renamed = 1;\n", "demo/far/far.h": "int near;\n"})
    with pytest.raises(AssertionError, match=r"(?s)undeclared identifier 'common'.*undeclared identifier 'far'"):
        checked_files(project.root)


WITH_PREBUILT = """
from sourcekiln import PREBUILT, Build, Folder, Part, Recipe, Url

def build(variant):
    ready, variables = Part("ready", [Url("ready.tar.gz")], "ready"), {"READY": f"{PREBUILT}/ready"}
    return Build(source=Folder("mini"), prebuilt=[ready], env=variables)

recipe = Recipe(name="mini", version="1", build=build)
"""


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_clangd_finds_the_headers_of_a_prebuilt_library(project, sandbox):
    rules = cmake("include_directories(SYSTEM $ENV{READY})\nadd_executable(tool main.c)")
    project.write({"mini/CMakeLists.txt": rules, "mini/main.c": "#include <ready.h>\nint main(void) { return OK; }\n"})
    project.write({"mini.py": WITH_PREBUILT, "ready.tar.gz": tarball({"ready.h": "#define OK 0\n"})})
    project.settings({"recipe-files": ["mini.py"], "sandbox": sandbox})
    project.kiln("build", "ide", "mini-cpu")
    assert checked_files(project.root) == [str(project.root / "mini/main.c")]


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_gdb_finds_each_member_of_a_stack_and_an_edit(project, server, sandbox):
    body = "find_package(demo REQUIRED)\nadd_executable(tool app.c)\ntarget_link_libraries(tool demo)\n"
    project.write({"app/CMakeLists.txt": cmake(body + "install(TARGETS tool)"), "app/app.c": DEMO["main.c"]})
    library = DEMO | {"CMakeLists.txt": DEMO["CMakeLists.txt"].replace("TARGETS demo tool", "TARGETS demo")}
    recipes = {
        "demo": {"source": server.publish(tarball(library))},
        "app": {"source": {"path": "app"}, "depends": ["demo"]},
    }
    project.settings({"default": "app-cpu", "sandbox": sandbox, "recipes": recipes})
    prefix = project.prefix("app-cpu")
    project.kiln("install", "ide", "--build-type", "Debug")
    line, file = stop_in(project, "answer", prefix)
    assert line == "return 41;" and file.startswith(str(project.home))
    assert stop_in(project, "main", prefix)[1] == str(project.root / "app/app.c")

    project.kiln("edit", "demo-cpu")
    project.kiln("ide", "--build-type", "Debug")
    edited = str(project.root / "edits/demo-cpu/demo.c")
    assert stop_in(project, "answer", prefix) == ("return 41;", edited)
    assert edited in checked_files(project.root)


def test_a_generated_header_is_made_for_the_editor_and_not_in_the_build(project, namespaces):
    body = """
        add_custom_command(OUTPUT made.h COMMAND cat ${CMAKE_SOURCE_DIR}/made.in >> made.h DEPENDS made.in)
        add_executable(tool main.c made.h)
        target_include_directories(tool PRIVATE ${CMAKE_BINARY_DIR})
        add_custom_command(OUTPUT later.c COMMAND tool > later.c.new COMMAND mv later.c.new later.c DEPENDS tool)
        add_custom_target(later DEPENDS later.c)
    """
    main = '#include "made.h"\nint main(void) { return made; }\n'
    project.demo({"CMakeLists.txt": cmake(body), "made.in": "int made = 0;\n", "main.c": main})
    assert "lacks the generated later.c until" in project.kiln("ide").stderr
    assert checked_files(project.root) == [str(project.root / "demo/main.c")]
    project.kiln("build")


@pytest.mark.slow
def test_meson_with_a_precompiled_header(project):
    main = PLAIN["main.c"].replace("#include <stdio.h>\n", "")
    files = PLAIN | {"meson.build": MESON, "pch/all.h": "#include <stdio.h>\n", "main.c": main}
    project.demo(files, **{"build-system": "meson", "build-type": "Debug"})
    project.kiln("install", "ide", "--network", "mirrors")
    library = project.root / "demo/lib/demo.c"
    assert checked_files(project.root) == [str(library), str(project.root / "demo/main.c")]
    assert stop_in(project, "answer") == ("return 41;", str(library))
    library.write_text("\nint wrong = ;\n")
    assert f"{library}:2:13: error" in project.kiln("build", status=1).stderr


@pytest.mark.slow
def test_make_gets_a_gdb_script_and_is_told_why_no_database(project):
    project.demo(PLAIN | {"Makefile": MAKEFILE}, **{"build-system": "make", "build-type": "Debug"})
    assert "gets no compile commands" in project.kiln("install", "ide", "--network", "mirrors").stderr
    assert not (project.root / "compile_commands.json").exists()
    library = project.root / "demo/lib/demo.c"
    assert stop_in(project, "answer")[1] == str(library)
    assert stop_in(project, "main")[1] == str(project.root / "demo/main.c")
    library.write_text("\nint wrong = ;\n")
    assert project.kiln("build", "--verbose", status=1).stderr.count(f"{library}:2:13: error") == 2


@pytest.mark.slow
def test_only_its_own_files_are_replaced_and_they_are_no_source(project, monkeypatch):
    project.write(DEMO)
    project.demo(source={"path": "."})
    for name in ("compile_commands.json", "kiln.gdb"):
        project.write({f"mine/{name}": "mine"})
    project.kiln("ide")
    assert project.json("configure")["ran"] == []
    project.run("invoke", "ide", "--define", "DEMO_WORD=other", "--build-type", "Debug")
    assert '"-O3"' not in (project.root / "compile_commands.json").read_text()
    assert "--output" in project.kiln("ide", "--output", "mine", status=2).stderr
    assert [path.read_text() for path in (project.root / "mine").iterdir()] == ["mine", "mine"]
    with (project.root / "kiln.gdb").open("a") as script:
        script.write("break answer\n")
    assert "kiln.gdb is not as" in project.kiln("ide", status=2).stderr

    monkeypatch.setenv("KILN_HOME", str(project.home))
    written = api.ide(project=project.root, output=project.home / "elsewhere")
    assert (written.source, written.entries) == (project.root, 2)
    assert written.compile_commands == project.home / "elsewhere/compile_commands.json"


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_an_error_names_the_users_file_unless_a_patch_has_changed_it(project, sandbox):
    project.demo(DEMO | {"main.c": '#include "wrong.h"\n', "wrong.h": "int wrong = ;\n"}, top={"sandbox": sandbox})
    said = project.kiln("build", "--verbose", status=1).stderr
    assert f"included from {project.root}/demo/main.c:1" in said and "/kiln/src" not in said
    assert f"{project.root}/demo/wrong.h:1:13: error" in said.partition("failed at build")[2]

    project.demo(top={"sandbox": sandbox}, patches=["bad.patch"])
    project.write({"bad.patch": FIX.replace("42", "undeclared")})
    said = project.kiln("build", status=1).stderr
    assert f"{project.source()}/demo.c:6:10: error" in said


def test_nvccs_flags_become_clangs():
    line = (
        "-forward-unknown-to-host-compiler -ccbin g++ -DA=1 -isystem=/cuda -Xcompiler=-fPIC,-fno-gnu-unique -Xptxas -O1"
    )
    line += " --generate-code=arch=compute_75,code=[sm_75] --expt-relaxed-constexpr -std c++17 -MF a.d -x cu -c a.cu"
    assert list(for_parsing(line.split())) == [
        ("-D", "A=1"),
        ("-isystem", "/cuda"),
        ("-fPIC", ""),
        ("-std=c++17", ""),
        ("-x", "cu"),
    ]
