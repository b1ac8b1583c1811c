"""What the project's own tools would make again is made again, and nothing else."""

import io
import os
import tarfile

import pytest
from client import DEMO, Repository, cmake, data_project, output_of, sha256, write_tree

from sourcekiln.sources.file_times import USUAL, generations_of
from sourcekiln.sources.remade import remade_from

GENERATING = {
    "word.in": "new\n",
    "word.txt": "shipped\n",
    "Makefile": "word.txt: word.in\n\tcp $< $@\ninstall: word.txt\n\tinstall -D $< $(DESTDIR)$(PREFIX)/word.txt\n",
}
MAKE = {"build-system": "make"}


@pytest.mark.parametrize(
    ("rules", "made", "origin"),
    [
        ("a.h: a.def", "a.h", "a.def"),
        ("GEN = $(OUT)/a.h\nIN := a.def\n$(GEN): \\\n $(IN)", "a.h", "a.def"),
        ("%.h: %.def", "a.h", "a.def"),
        (".def.h:", "a.h", "a.def"),
        ("IN = a.def\n$(IN:.def=.h): %.h: %.def", "a.h", "a.def"),
        ("$(patsubst %.def,%.h,$(wildcard *.def)): $(shell ls)", "a.h", "a.def"),
        ("@MAINTAINER_MODE_TRUE@$(srcdir)/a.h: a.def", "a.h", "a.def"),
        ("", "a.c", "a.y"),
        ("", "a.cpp", "a.pyx"),
        ("", "a.h", "a.h.in"),
    ],
)
def test_a_rule_is_found_however_it_is_written(rules, made, origin):
    found = remade_from(["Makefile", "other.c", f"sub/{made}", origin], lambda _: f"{rules}\n\tdo it\n")
    assert list(found) == [f"sub/{made}"] and origin in found[f"sub/{made}"]


def test_only_times_that_matter_are_kept(tmp_path):
    write_tree(tmp_path, GENERATING)
    assert generations_of(tmp_path, {"word.in": 5, "word.txt": 6, "Makefile": 9}) == {}
    assert generations_of(tmp_path, {"word.in": 7, "word.txt": 6, "Makefile": 9}) == {"word.in": USUAL + 1}


@pytest.mark.parametrize(("newer", "installed"), [("word.in", "new\n"), ("word.txt", "shipped\n")])
def test_the_order_of_a_folder_and_of_an_archive_counts(project, newer, installed):
    write_tree(project.root / "folder", GENERATING)
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        for name in GENERATING:
            os.utime(project.root / "folder" / name, (0, 10**9 + 5 * (name == newer)))
            tar.add(project.root / "folder" / name, name)
    project.write({"a.tar": packed.getvalue()})
    archive = {"url": "a.tar", "sha256": sha256(packed.getvalue())}
    project.recipes(folder=MAKE, archive=MAKE | {"source": archive})
    project.kiln("install", "folder-cpu", "archive-cpu")
    assert {path.read_text() for path in project.root.glob("install/*/word.txt")} == {installed}


@pytest.mark.slow
def test_a_pull_request_and_an_edit_outdate_what_is_made_from_their_files(project, tmp_path):
    upstream = Repository(tmp_path / "upstream", GENERATING)
    upstream.pull_request(1, {"word.in": "pulled\n"})
    project.recipes(demo=MAKE | {"source": upstream.source()})
    for arguments, expected in (((), "shipped\n"), (("--pull", "1"), "pulled\n")):
        project.kiln("install", *arguments)
        assert (project.prefix() / "word.txt").read_text() == expected
    project.kiln("edit")
    project.write({"edits/demo-cpu/word.in": "edited\n"})
    project.kiln("install")
    assert (project.prefix() / "word.txt").read_text() == "edited\n"


@pytest.mark.slow
def test_a_folder_brings_what_its_links_lead_to_and_what_git_tracks(project):
    tracked = ["data/venv/pyvenv.cfg", "data/a-linux-64-20240131.tar.gz"]
    own = data_project("a", "install(DIRECTORY data DESTINATION .)") | dict.fromkeys(tracked, "x")
    Repository(project.root / "demo", own)
    project.write({"common/beside.txt": "one", "demo/data/venv/untracked": ""})
    (project.root / "demo/data/common").symlink_to("../../common")
    (project.root / "demo/data/empty").mkdir()
    project.recipes(demo={})
    project.kiln("install")
    project.write({"common/beside.txt": "two"})
    project.kiln("install")
    found = {path.relative_to(project.prefix()).as_posix() for path in project.prefix().glob("data/*/*")}
    assert found == {tracked[0], "data/common/beside.txt"} and (project.prefix() / tracked[1]).exists()
    assert (project.prefix() / "data/common/beside.txt").read_text() == "two"
    assert (project.prefix() / "data/empty").is_dir()
    (project.root / "demo/up").symlink_to("..")
    assert "leads to a folder that holds it" in project.kiln("install", status=2).stderr


@pytest.mark.parametrize("redirection", [">build.log 2>&1", "2>&1 | tee build.log"])
def test_the_runs_own_log_may_lie_in_the_source(project, redirection):
    project.write(data_project("a"))
    project.recipes(demo={"source": {"path": "."}})
    project.run(
        "/bin/bash", "-o", "pipefail", "-c", f'"$0" install {redirection}', project.programs / "kiln", CFLAGS="-O"
    )
    assert (project.prefix() / "share/a.txt").exists()


@pytest.mark.slow
@pytest.mark.parametrize("task", ["install", "clean"])
def test_a_change_in_the_builds_copy_is_saved_and_not_built(project, repository, task):
    project.demo(source=repository.source())
    assert "kiln edit" in project.kiln("ide").stderr
    (project.source() / "demo.c").write_text(changed := DEMO["demo.c"].replace("41", "7"))
    assert "demo.c changed in the build's copy" in project.kiln(task).stderr
    assert (project.root / "edits/demo-cpu.kept/demo.c").read_text() == changed
    project.kiln("install")
    assert project.says() == "plain 41"


@pytest.mark.slow
def test_a_build_holds_only_where_the_machines_files_are_the_same(project, colleague, tmp_path, host_compiler):
    header = write_tree(tmp_path, {"machine/status.h": "#define STATUS 0\n"}) / "machine/status.h"
    body = (
        f"add_executable(tool main.c)\ntarget_include_directories(tool PRIVATE {header.parent})\ninstall(TARGETS tool)"
    )
    source = '#include <stdio.h>\n#include <status.h>\nint main(void) { printf("%d", STATUS); }'
    project.demo(
        {"CMakeLists.txt": cmake(body), "main.c": source}, {"toolchain": "system", "binary-cache": str(tmp_path / "c")}
    )
    project.kiln("install")
    assert "binary cache" in colleague("alike").json("install")["ran"]
    header.write_text("#define STATUS 1\n")
    other = colleague()
    assert f"{header.parent} of this machine is another" in other.kiln("install").stderr
    project.kiln("install", "--binary-cache", "")
    assert other.says() == project.says() == "1"


@pytest.mark.slow
def test_a_package_is_of_todays_source_and_settings_and_of_the_flags_that_made_the_install(project, tmp_path):
    project.demo()
    project.kiln("install", "-D", "DEMO_WORD=typed", "--build-type", "Release")
    project.write({"demo/demo.c": DEMO["demo.c"].replace("41", "7")})
    (package,) = project.json("package", KILN_BUILD_TYPE="Debug")["files"]
    output_of("tar", "-xf", package, "--strip-components=1", "-C", tmp_path)
    assert (
        project.says(tmp_path) == "typed 7"
        and '"build type": "Debug"' in (tmp_path / "share/kiln/demo.json").read_text()
    )


@pytest.mark.slow
def test_what_clean_would_remove_is_made_again_and_clean_itself_never_runs(project):
    rules = "conf: conf.in\n\techo $(MODE) >$@\ninstall: conf\n\tinstall -D -t $(DESTDIR)$(PREFIX) conf mine.mk\n"
    rules += f'clean:\n\trm -f conf "{project.root}/results"\ndistclean: clean\n\trm -f *.mk\n'
    project.recipes(
        demo=MAKE | {"files": {"Makefile": rules, "conf.in": "", "mine.mk": ""}, "defines": {"MODE": "new"}}
    )
    project.write({"demo/conf": "old\n", "results": "mine"})
    project.kiln("install", "--sandbox", "off")
    assert (project.prefix() / "conf").read_text() == "new\n" and (project.root / "results").exists()


@pytest.mark.slow
def test_the_machines_packages_and_programs_count_too(bare_project, tmp_path, host_compiler):
    body = f"find_package(far CONFIG REQUIRED PATHS {tmp_path}/far)\n"
    body += "execute_process(COMMAND far-tool OUTPUT_VARIABLE SAID)\n"
    body += 'file(WRITE ${CMAKE_BINARY_DIR}/b "${FAR}${SAID}")\ninstall(FILES ${CMAKE_BINARY_DIR}/b DESTINATION .)'
    bare_project.recipes({"toolchain": "system"}, demo={"files": data_project("a", body)})
    for found, said in ("11", "21", "22"):
        write_tree(tmp_path, {"far/far-config.cmake": f"set(FAR {found})", "far/far-tool": f"#!/bin/sh\nprintf {said}"})
        (tmp_path / "far/far-tool").chmod(0o755)
        bare_project.kiln("install", "--sandbox", "off", PATH=f"{tmp_path}/far:{bare_project.env['PATH']}")
        assert (bare_project.prefix() / "b").read_text() == found + said


def test_a_dependency_that_was_dropped_leaves_the_targets_own_prefix(project):
    libraries = {name: {"files": data_project(name)} for name in "ab"}
    for name in "ab":
        project.recipes(**libraries, demo={"files": data_project("demo"), "depends": [name]})
        project.kiln("install")
    assert {path.name for path in project.prefix().rglob("*.*")} == {"b.txt", "b.json", "demo.txt", "demo.json"}
