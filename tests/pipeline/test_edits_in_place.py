"""An edit skips configure only where that gives what a clean build gives."""

import os
import random
import re
import shutil

import pytest
from client import cmake, installed_files

PROJECT = {
    "lib.c": '#include "word.h"\nconst char *word(void) { return "<lib:0>" WORD; }\n',
    "word.h": '#define WORD "<word:0>"\n',
    "writer.c": '#include <stdio.h>\nint main(void) { return puts("<writer:0>") < 0; }\n',
    "main.c": '#include "declared.h"\n#include "undeclared.h"\nconst char *word(void), *all[] = {A, B, "<main:0>"};\n'
    "int main(void) { return !word(); }\n",
    "declared.in": '#define A "<declared:0>"\n',
    "undeclared.in": '#define B "<undeclared:0>"\n',
    "read.txt": "<read:0>",
    "measured.txt": "<measured:0>",
    "linked.txt": "<linked:0>",
    "data.txt": "<data:0>",
    "twin.h": '#define WORD "<word:0>"\n',
    "exports.map": "{ global: word; local: *; }; /* <exports:0> */",
    "CMakeLists.txt": cmake("""\
set(here ${CMAKE_SOURCE_DIR})
file(READ read.txt read)
execute_process(COMMAND env -i stat -c%s ../src/measured.txt WORKING_DIRECTORY ${CMAKE_BINARY_DIR} OUTPUT_VARIABLE size)
file(CREATE_LINK ${here}/linked.txt ${CMAKE_BINARY_DIR}/linked.txt)
file(WRITE ${CMAKE_BINARY_DIR}/configured.txt "${read} ${size}")
add_library(word SHARED lib.c)
target_link_options(word PRIVATE LINKER:--version-script=${here}/exports.map)
add_executable(writer writer.c)
add_custom_command(OUTPUT declared.h COMMAND cp ${here}/declared.in declared.h DEPENDS declared.in)
add_custom_command(OUTPUT undeclared.h COMMAND sh -c "cat ${here}/und*.in >>undeclared.h" VERBATIM)
add_custom_command(OUTPUT written.txt COMMAND writer > written.txt)
add_executable(tool main.c declared.h undeclared.h written.txt)
target_include_directories(tool PRIVATE ${CMAKE_BINARY_DIR})
target_link_libraries(tool word)
install(TARGETS tool word)
install(FILES data.txt word.h twin.h TYPE DATA)
foreach(name configured linked written)
  install(FILES ${CMAKE_BINARY_DIR}/${name}.txt TYPE DATA)
endforeach()"""),
}
IN_PLACE = {"lib.c", "twin.h", "word.h", "main.c", "declared.in", "data.txt", "exports.map"}


def edit(project, name, number):
    file = project.root / "demo" / name
    file.write_text(re.sub(r":\d+>", f":{number}>", file.read_text()))


@pytest.mark.slow
def test_each_edit_gives_a_clean_builds_files_and_only_some_need_configure(project, colleague, namespaces):
    steps = [["sh", "-c", "cd /kiln/prefix/share && echo more >>data.txt && cp -p /kiln/src/twin.h copy.h"]]
    project.demo(PROJECT, **{"after-install": steps})
    project.kiln("install")
    names = random.Random(1).sample(sorted(PROJECT.keys() - {"CMakeLists.txt"}), len(PROJECT) - 1)
    for number, name in enumerate(names, 10):
        edit(project, name, number)
        assert ("configure" not in project.json("install")["ran"]) == (name in IN_PLACE), name
        clean = colleague("clean")
        clean.kiln("install")
        assert installed_files(project.prefix()) == installed_files(clean.prefix()), name
        for folder in (clean.root, clean.home):
            shutil.rmtree(folder)


@pytest.mark.slow
def test_a_typing_error_is_shown_and_mended_without_configure(project, namespaces):
    project.demo(PROJECT)
    project.kiln("install")
    project.write({"demo/lib.c": "oops"})
    said = project.kiln("install", status=1).stderr
    assert "demo/lib.c:1" in said and "configure done" not in said
    project.write({"demo/lib.c": PROJECT["lib.c"].replace(":0>", ":1>")})
    (staged,) = project.home.glob("work/*/*/stage/**/twin.h")
    with staged.open() as held:
        assert project.json("install")["ran"] == ["patch", "build", "install"]
        assert os.path.samestat(os.fstat(held.fileno()), staged.stat())
    assert b"<lib:1>" in (project.prefix() / "lib/libword.so").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"CMakeLists.txt": PROJECT["CMakeLists.txt"] + "file(SIZE ${here}/lib.c size)"},
        {"CMakeLists.txt": PROJECT["CMakeLists.txt"] + "add_custom_command(TARGET tool POST_BUILD COMMAND true)"},
        {
            "writer.c": PROJECT["writer.c"]
            + r'__asm__(".pushsection .rodata\n.incbin \"/kiln/src/lib.c\"\n.popsection");'
        },
    ],
    ids=["a size", "a command in a link", "an embedded file"],
)
def test_what_cannot_be_followed_starts_over(project, namespaces, change):
    project.demo(PROJECT | change)
    project.kiln("install")
    edit(project, "lib.c", 10)
    assert "configure" in project.json("install")["ran"]
