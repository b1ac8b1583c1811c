"""An edit to a header counts where the compiler's list, or its preprocessed text, does not show it."""

import subprocess

import pytest
from client import cmake

INSTALL = "install:\n\tinstall -D tool $(DESTDIR)$(PREFIX)/bin/tool\n"
MAKEFILE = """\
tool: main.c h/value.h.gch
\t$(CC) -Ih {} -c main.c && $(CC) -o $@ main.o
h/value.h.gch: h/value.h
\t$(CC) -x c-header -c $< -o $@
"""
TOOL = "add_executable(tool main.c)\ninstall(TARGETS tool)\n"
SYSTEM = TOOL + "target_compile_options(tool PRIVATE -MMD)\ntarget_include_directories(tool SYSTEM PRIVATE h)\n"
BY_HAND = """\
add_library(header OBJECT stub.c)
set_source_files_properties(stub.c PROPERTIES COMPILE_FLAGS "-x c-header")
file(CREATE_LINK ${CMAKE_BINARY_DIR}/CMakeFiles/header.dir/stub.c.o ${CMAKE_BINARY_DIR}/value.h.gch SYMBOLIC)
target_include_directories(tool PRIVATE ${CMAKE_BINARY_DIR} h)
set_source_files_properties(main.c PROPERTIES OBJECT_DEPENDS ${CMAKE_BINARY_DIR}/CMakeFiles/header.dir/stub.c.o)
"""
MESON = "project('demo', 'c')\nexecutable('tool', 'main.c', install: true, include_directories: {})\n"
PROJECTS = {
    "make, precompiled": {"Makefile": MAKEFILE.format("") + INSTALL},
    "make, forced": {"Makefile": MAKEFILE.format("-include value.h") + INSTALL},
    "meson, precompiled": {
        "main.c": "int main(void) { return VALUE; }",
        "meson.build": MESON.format("'h', c_pch: 'h/value.h'"),
    },
    "meson, -MMD": {"meson.build": MESON.format("include_directories('h', is_system: true), c_args: '-MMD'")},
    "cmake, -MMD": {"CMakeLists.txt": cmake(SYSTEM)},
    "cmake, -MMD, precompiled": {"CMakeLists.txt": cmake(SYSTEM + "target_precompile_headers(tool PRIVATE <value.h>)")},
    "cmake, precompiled by hand": {"CMakeLists.txt": cmake(TOOL + BY_HAND), "stub.c": '#include "h/value.h"\n'},
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", PROJECTS)
def test_an_edit_to_a_macro_alone_is_built(project, kind):
    header = "#ifndef VALUE\n#define VALUE {}\n#endif\n"
    files = {"main.c": "#include <value.h>\nint main(void) { return VALUE; }\n", "h/value.h": ""}
    project.recipes(demo={"files": files | PROJECTS[kind], "build-system": kind.partition(",")[0]})
    for value in (1, 2):
        (project.root / "demo/h/value.h").write_text(header.format(value))
        project.kiln("install")
        assert subprocess.run([project.prefix() / "bin/tool"]).returncode == value
