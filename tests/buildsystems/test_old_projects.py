"""Projects with old habits build as their own tools build them."""

import pytest
from client import cmake, data_project, output_of

MAKE = {"build-system": "make"}


INSTALLS = "install: tool\n\tinstall -D tool $(DESTDIR)$(PREFIX)/bin/tool\n"


def test_a_home_that_make_would_take_apart_is_refused(bare_project, tmp_path, host_compiler):
    bare_project.recipes({"toolchain": "system", "sandbox": "off"}, demo=MAKE | {"files": {"Makefile": "all:\n"}})
    assert "apart at ' '" in bare_project.kiln("build", status=2, KILN_HOME=tmp_path / "My Files").stderr


def test_ldconfig_thin_archives_and_libraries_without_a_soname(project, tmp_path, host_compiler):
    rules = """\
all: w.o
\t$(CC) -shared -o libplain.so w.o
\t$(CC) -shared -Wl,-soname,libnamed.so.1 -o libnamed.so.1.2 w.o
\t$(AR) rcsT libthin.a w.o
install:
\tinstall -D -t $(DESTDIR)$(PREFIX)/lib lib*
\tldconfig && /sbin/ldconfig
"""
    user = {"main.c": "int w(void);\nint main(void) { return w(); }"}
    user["Makefile"] = f"tool: main.c\n\t$(CC) -o $@ $< $(DEPS)/lib/libplain.so\n{INSTALLS}"
    project.recipes(
        low=MAKE | {"files": {"w.c": "int w(void) { return 0; }", "Makefile": rules}},
        demo=MAKE | {"files": user, "depends": ["low"], "defines": {"DEPS": "/kiln/deps"}},
    )
    project.kiln("install", "clean")
    moved = project.prefix().rename(tmp_path / "moved")
    assert project.says(moved) == "" and (moved / "lib/libnamed.so.1").readlink().name == "libnamed.so.1.2"
    output_of("cc", project.root / "demo/main.c", moved / "lib/libthin.a", "-o", tmp_path / "user")


def test_a_makefile_may_mean_a_folder_of_the_prefix_by_destdir(project):
    rules = "DESTDIR = $(PREFIX)/share\nall:\ninstall:\n\tinstall -D Makefile $(DESTDIR)/a\n"
    project.recipes(demo=MAKE | {"files": {"Makefile": rules}})
    project.kiln("install")
    assert (project.prefix() / "share/a").read_text() == rules


@pytest.mark.slow
def test_fortran_builds_in_a_stack(project):
    module = "module words\ncontains\nsubroutine say\nprint '(a)', 'word'\nend subroutine\nend module\n"
    rules = "libwords.so: w.f90\n\t$(FC) -shared -o $@ $<\ninstall:\n"
    rules += "\tinstall -D -t $(DESTDIR)$(PREFIX)/lib *.so\n\tinstall -D -t $(DESTDIR)$(PREFIX)/include *.mod\n"
    program = {
        "main.f90": "use words\ncall say\nend\n",
        "Makefile": f"tool: main.f90\n\t$(FC) -o $@ $< -lwords\n{INSTALLS}",
    }
    program["CMakeLists.txt"] = cmake(
        "add_executable(tool main.f90)\ntarget_link_libraries(tool words)\ninstall(TARGETS tool)", "Fortran"
    )
    on_it = {"files": program, "depends": ["low"], "packages": ["gfortran"]}
    low = MAKE | {"files": {"w.f90": module, "Makefile": rules}, "packages": ["gfortran"]}
    project.recipes({"network": "mirrors"}, low=low, one=MAKE | on_it, two=on_it)
    project.kiln("install", "one-cpu", "two-cpu")
    assert project.says(project.prefix("one-cpu")) == project.says(project.prefix("two-cpu")) == "word"


def test_an_old_config_sub_is_renewed(project):
    script = (
        '#!/bin/sh\nmachine=$(sh config.sub x86_64-linux-gnu) && echo "all:" >Makefile && echo "$machine" >machine\n'
    )
    expect = [{"file": "machine", "contains": "x86_64-pc-linux-gnu"}]
    project.demo({"configure": script, "config.sub": "exit 1"}, expect=expect, **{"build-system": "autotools"})
    assert "configure" in project.json("configure", "--network", "mirrors")["ran"]


def test_old_habits_and_link_time_optimisation_build(project, namespaces):
    rules = "tool: main.c w.c\n\tc99 -flto -c w.c\n\tar rcs w.a w.o\n\tc99 -flto -o $@ main.c w.a\n"
    sources = {"w.c": "int w(void) { return 0; }", "main.c": "int w(void);\nint main(void) { return w(); }"}
    project.recipes(demo=MAKE | {"files": sources | {"Makefile": rules + INSTALLS.replace("-D", "-o root -g bin -D")}})
    project.kiln("install")
    assert project.says() == ""


@pytest.mark.slow
def test_a_project_that_declares_its_install_folders_as_paths(project):
    body = 'set(CMAKE_INSTALL_LIBDIR lib64 CACHE PATH "")\ninstall(FILES a.txt DESTINATION ${CMAKE_INSTALL_LIBDIR})'
    project.demo(data_project("a", body))
    project.kiln("install")
    assert (project.prefix() / "lib/a.txt").exists()
