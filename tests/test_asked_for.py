"""What was asked for happens, or is refused."""

import shutil
from xml.etree import ElementTree

import pytest
from client import DEMO, Repository, cmake, data_project, output_of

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


@pytest.mark.parametrize(
    ("rules", "beside", "said"),
    [
        ("test:\n\texit 1\n", "check.sh", "failed 1 of its tests"),
        ("test:\n\texit 1\n", "test/run.sh", "failed 1 of its tests"),
        (".PHONY: check\n", "test.c", "has no tests"),
        ("tests: a.o\n", "a.c", "has no tests"),
        ("check:\n\tfor t in $(TESTS); do ./$$t; done\n", "a.c", "has no tests"),
    ],
)
def test_a_suite_that_ran_nothing_has_not_passed(project, rules, beside, said):
    project.recipes(demo=MAKE | {"files": {"Makefile": f"all:\n{rules}", beside: ""}})
    assert said in project.kiln("test", status=1).stderr


def test_the_junit_file_is_xml_whatever_a_test_prints(project):
    project.recipes(
        demo=MAKE | {"files": {"Makefile": 'all:\ncheck:\n\t@printf "FAIL: \\357\\277\\277\\377a\\n"; exit 1'}}
    )
    project.kiln("test", "--junit", "r.xml", status=1)
    assert ElementTree.parse(project.root / "r.xml").find("testsuite").get("failures") == "1"


def test_a_download_gets_its_patch_command_and_a_mistyped_one_is_refused(project):
    patching = 'sh -c "sed -i s/one/one-fixed/ dep.txt"'
    patching += " COMMAND sed -i s/fixed/fixed-twice/ <SOURCE_DIR>/dep.txt"
    body = "include(FetchContent)\nFetchContent_Declare(Dep URL https://example.invalid/a.zip "
    body += f"PATCH_COMMAND {patching} EXCLUDE_FROM_ALL)\n"
    body += "FetchContent_MakeAvailable(Dep)\ninstall(FILES ${dep_SOURCE_DIR}/dep.txt DESTINATION share)"
    project.write({f"dep/{name}": text for name, text in data_project("dep").items()})
    downloads = {"dep": {"path": "dep"}}
    project.recipes(demo={"files": data_project("a", body), "downloads": downloads})
    for arguments in ((), ("--build-type", "Debug")):
        project.kiln("install", *arguments)
        assert (project.prefix() / "share/dep.txt").read_text() == "one-fixed-twice"
    project.recipes(demo={"downloads": downloads | {"depp": {"path": "dep"}}})
    assert "never asks for a download named depp" in project.kiln("configure", status=2).stderr


def test_a_dependency_keeps_its_own_settings_and_its_cuda(project):
    writes = 'file(WRITE ${CMAKE_BINARY_DIR}/type "${CMAKE_BUILD_TYPE}")\n'
    writes += "install(FILES ${CMAKE_BINARY_DIR}/type DESTINATION .)"
    library = {"files": data_project("lib", writes), "build-type": "Debug", "backends": {"cpu": {}, "cuda": {}}}
    app = {"files": data_project("app"), "depends": ["lib"], "backends": {"cpu": {}, "cudnn": {}}}
    project.recipes(lib=library, app=app)
    for arguments, expected in (((), "Debug"), (("--build-type", "MinSizeRel"), "MinSizeRel")):
        project.kiln("install", *arguments)
        assert (project.prefix("app-cpu") / "type").read_text() == expected
    assert project.json("plan", "app-cudnn", "--cuda-arch", "8.6")["depends"] == ["lib-cuda"]
    project.recipes(lib=library | {"cuda-arch": "7.5"}, app=app | {"cuda-arch": "8.6"})
    assert "lib-cuda has its own cuda-arch" in project.kiln("plan", "app-cudnn", status=2).stderr


def test_lock_passes_over_a_backend_that_the_settings_do_not_suit(project):
    project.settings(
        {"default": "opencv-cuda", "recipes": {"opencv": {"cuda-arch": "8.6", "options": {"cublas": True}}}}
    )
    assert "opencv-cpu is not locked" in project.kiln("lock", "--check").stderr


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="the machine has no git-lfs")
def test_git_lfs_files_arrive_and_a_pointer_is_never_installed(project, tmp_path):
    upstream = Repository(tmp_path / "upstream", {})
    upstream.git("lfs", "install", "--local")
    upstream.commit(data_project("model") | {".gitattributes": "model.txt filter=lfs -text\n"})
    assert "git-lfs" in upstream.git("show", "HEAD:model.txt")
    project.recipes(demo={"source": upstream.source("main")})
    project.kiln("fetch")
    project.forget_downloads()
    project.kiln("install")
    assert (project.prefix() / "share/model.txt").read_text() == "one"

    project.recipes(demo={"source": upstream.source("main") | {"lfs": False}})
    assert "pointers in place of share/model.txt" in project.kiln("install", status=1).stderr
    shutil.rmtree(upstream.folder / ".git/lfs/objects")
    project.recipes(demo={"source": upstream.source("HEAD")})
    assert "model.txt could not be fetched" in project.kiln("fetch", status=1).stderr


def test_a_submodule_that_git_would_skip_is_skipped(project, repository):
    repository.commit({".gitmodules": '[submodule "a"]\npath = a\nurl = ../nowhere\nupdate = none\n'})
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},a")
    repository.git("commit", "-qm", "a")
    project.demo(source=repository.source("main"))
    assert (project.source() / "demo.c").exists()


def test_an_upload_counts_only_if_the_server_keeps_it_and_a_dead_cache_is_asked_once(project, server, monkeypatch):
    project.recipes(a={"files": data_project("a")}, b={"files": data_project("b"), "depends": ["a"]})
    server.files["/login"] = b"<html>"
    for answer in (lambda handler: handler.send(302, Location="/login"), lambda handler: handler.send(200)):

        def put(handler, answer=answer):
            handler.rfile.read(int(handler.headers["Content-Length"]))
            answer(handler)

        monkeypatch.setattr(server.RequestHandlerClass, "do_PUT", put)
        said = project.kiln("install", "smoke", "a-cpu", "--binary-cache", server.url).stderr
        assert "it may want a login" in said and ": stored in" not in said
    server.requests.clear()
    server.faults = [lambda handler, _: handler.send(503)] * 100
    project.kiln("clean", "install", "--binary-cache", server.url)
    assert len({path for path, _ in server.requests}) == 1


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


def test_a_flag_that_a_makefile_leaves_out_on_purpose_stays_out(project):
    source = '#include <stdio.h>\nint main(void) { puts(__FINITE_MATH_ONLY__ ? "fast" : "exact"); }'
    rules = f"tool: main.c\n\t$(CC) $(filter-out -ffast-math,$(CFLAGS)) -o $@ $<\n{INSTALLS}"
    project.recipes(demo=MAKE | {"files": {"main.c": source, "Makefile": rules}, "env": {"CFLAGS": "-ffast-math"}})
    project.kiln("install")
    assert project.says() == "exact"


def test_old_habits_and_link_time_optimisation_build(project, namespaces):
    rules = "tool: main.c w.c\n\tc99 -flto -c w.c\n\tar rcs w.a w.o\n\tc99 -flto -o $@ main.c w.a\n"
    sources = {"w.c": "int w(void) { return 0; }", "main.c": "int w(void);\nint main(void) { return w(); }"}
    project.recipes(demo=MAKE | {"files": sources | {"Makefile": rules + INSTALLS.replace("-D", "-o root -g bin -D")}})
    project.kiln("install")
    assert project.says() == ""


def test_a_wrap_gets_its_diff_files_and_a_plugin_goes_into_its_dependencys_folder(project):
    wrap = "[wrap-git]\nurl = https://example.invalid/dep\ndiff_files = fix.patch\n"
    own = {"meson.build": "project('a')\nsubproject('dep')", "subprojects/dep.wrap": wrap}
    own["subprojects/packagefiles/fix.patch"] = "--- a/word\n+++ b/word\n@@ -1 +1 @@\n-one\n+two\n"
    plugin = "project('dep')\ninstall_data('word', install_dir: dependency('low').get_variable('plugins'))"
    project.write({"dep/meson.build": plugin, "dep/word": "one\n"})
    about = "plugins=@CMAKE_INSTALL_PREFIX@/plugins\nName: low\nDescription: low\nVersion: 1\n"
    body = "configure_file(low.pc low.pc @ONLY)\ninstall(FILES ${CMAKE_BINARY_DIR}/low.pc DESTINATION lib/pkgconfig)"
    project.recipes(
        {"network": "mirrors"},
        low={"files": data_project("low", body) | {"low.pc": about}},
        demo={"files": own, "build-system": "meson", "depends": ["low"], "downloads": {"dep": {"path": "dep"}}},
    )
    project.kiln("install")
    assert (project.prefix() / "plugins/word").read_text() == "two\n"
