"""What was asked for happens, or is refused."""

import pytest
from client import DEMO, cmake

from sourcekiln.buildsystems.make import _spelled

MAKE = {"build-system": "make"}
INSTALLS = "install: tool\n\tinstall -D tool $(DESTDIR)$(PREFIX)/bin/tool\n"
SAYS_WORD = "#include <stdio.h>\nint main(void) { puts(WORD); }\n"


@pytest.mark.parametrize("system", ["make", "cmake"])
def test_flags_reach_the_compiler_though_the_project_passes_over_them(project, system):
    own = {"main.c": SAYS_WORD, "Makefile": f"CPPFLAGS = -O2\ntool: main.c\n\tgcc -o $@ $<\n{INSTALLS}"}
    own["CMakeLists.txt"] = cmake("add_executable(tool main.c)\ninstall(TARGETS tool)")
    project.demo(own, env={"CPPFLAGS": """-DWORD='"two words"'"""}, **{"build-system": system})
    project.kiln("install")
    assert project.says() == "two words"


def test_settings_that_the_project_overrules_are_refused(project):
    overruling = DEMO | {"CMakeLists.txt": DEMO["CMakeLists.txt"] + "set(CMAKE_C_FLAGS -O1)\n"}
    project.recipes(
        one={"files": overruling, "env": {"CFLAGS": "-fstack-protector-all"}},
        two=MAKE | {"files": {"Makefile": "MODE = a\nall:\n"}, "env": {"MODE": "b"}},
    )
    assert "CFLAGS reaches no command" in project.kiln("configure", "one-cpu", status=2).stderr
    assert "move it to `defines`" in project.kiln("configure", "two-cpu", status=2).stderr


@pytest.mark.parametrize(
    ("makefile", "on", "off"),
    [
        ("ifdef X", "1", ""),
        ("ifneq ($(X),)", "1", ""),
        ("A = $(if $(X),a)", "1", ""),
        ("ifeq ($(X),0)", "1", "0"),
        ("ifndef X\nX = 1\nendif\nA = -DX=$(X)", "1", "0"),
        ("ifeq ($(X),yes)", "yes", "no"),
        ("X ?= OFF", "ON", "OFF"),
    ],
)
def test_a_switch_is_spelled_as_the_makefile_tests_it(makefile, on, off):
    assert (_spelled("X", makefile, is_on=True), _spelled("X", makefile, is_on=False)) == (on, off)


def test_a_flag_that_a_makefile_leaves_out_on_purpose_stays_out(project):
    source = '#include <stdio.h>\nint main(void) { puts(__FINITE_MATH_ONLY__ ? "fast" : "exact"); }'
    rules = f"tool: main.c\n\t$(CC) $(filter-out -ffast-math,$(CFLAGS)) -o $@ $<\n{INSTALLS}"
    project.recipes(demo=MAKE | {"files": {"main.c": source, "Makefile": rules}, "env": {"CFLAGS": "-ffast-math"}})
    project.kiln("install")
    assert project.says() == "exact"
