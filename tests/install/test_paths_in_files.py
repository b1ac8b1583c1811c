"""A prefix means the same wherever it is put, and whatever its path holds."""

import json
import subprocess
import sys

import pytest
from client import cmake, data_project, output_of

from sourcekiln import KilnError
from sourcekiln.platforms.windows.file_names import require_windows_names

C_PROGRAM = """\
#include <stdio.h>
#include <string.h>
int main(void) {{ {} puts(path); }}
"""
PROGRAMS = {
    "small.c": C_PROGRAM.format(
        'char path[256]; const char *volatile top = DIR; snprintf(path, 256, "%s/share", top);'
    ),
    "whole.c": C_PROGRAM.format('char path[128]; const char *volatile it = DIR "/share"; strncpy(path, it, 128);'),
    "joined.c": C_PROGRAM.format(
        'char path[999]; const char *volatile end = "/share"; strcpy(path, DIR); strcat(path, end);'
    ),
    "sized.c": C_PROGRAM.format(
        'char path[999]; memcpy(path, DIR, sizeof DIR); strcpy(path + sizeof DIR - 1, "/share");'
    ),
    "string.cpp": '#include <iostream>\nint main() { std::cout << std::string(DIR) + "/share"; }\n',
    "view.cpp": '#include <iostream>\nstd::string_view top = DIR;\nint main() { std::cout << top << "/share"; }\n',
}
TEXTS = {
    "env.sh": "#!/bin/sh\nDATA=@CMAKE_INSTALL_PREFIX@/share\n",
    "plain.sh": 'DATA="@CMAKE_INSTALL_PREFIX@/share"\n',
    "where.py": "print('@CMAKE_INSTALL_PREFIX@/share')\n",
    "where.json": '{"data": "@CMAKE_INSTALL_PREFIX@/share"}',
    "demo.conf": "data=@CMAKE_INSTALL_PREFIX@/share\n",
}


def configuring(texts):
    lines = [
        f"configure_file({name} {name} @ONLY)\ninstall(FILES ${{CMAKE_BINARY_DIR}}/{name} DESTINATION etc)"
        for name in texts
    ]
    return data_project("a", "\n".join(lines)) | texts


def unpacked(project, folder):
    folder.mkdir()
    output_of("tar", "-xf", project.json("package")["files"][0], "--strip-components=1", "-C", folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("build_type", ["Release", "Debug", "MinSizeRel"])
def test_programs_find_their_prefix_with_small_buffers_and_with_known_lengths(project, tmp_path, build_type):
    names = [name.partition(".")[0] for name in PROGRAMS]
    body = 'add_compile_definitions(DIR="${CMAKE_INSTALL_PREFIX}")\ninstall(FILES small.c DESTINATION share)\n'
    body += "".join(
        f"add_executable({n} {file})\ninstall(TARGETS {n})\n" for n, file in zip(names, PROGRAMS, strict=True)
    )
    project.recipes(demo={"files": PROGRAMS | {"CMakeLists.txt": cmake(body, "C CXX")}, "build-type": build_type})
    project.kiln("install", "--prefix", tmp_path / "a")
    output_of("sh", unpacked(project, tmp_path / "b") / "relocate.sh")
    for prefix in (tmp_path / "a", tmp_path / "b"):
        assert {name: "/" + output_of(prefix / "bin" / name).lstrip("/") for name in names} == dict.fromkeys(
            names, f"{prefix}/share"
        )
        assert project.json("relocate", "--prefix", prefix)["files"] == []
        assert project.checks("verify", "--prefix", prefix)["files"]["status"] == "passed"


@pytest.mark.parametrize("by_script", [False, True])
def test_texts_in_any_language_take_an_odd_path(project, tmp_path, by_script):
    project.recipes(demo={"files": configuring(TEXTS)})
    prefix = tmp_path / """it's "a" $HOME & b\\c"""
    if by_script:
        output_of("sh", unpacked(project, tmp_path / "first") / "relocate.sh")
        output_of("sh", (tmp_path / "first").rename(prefix) / "relocate.sh")
    else:
        project.kiln("install", "--prefix", prefix)
    said = {
        output_of("sh", "-c", '. "$1"; printf %s "$DATA"', "/bin/sh", prefix / "etc" / name)
        for name in ("env.sh", "plain.sh")
    }
    said |= {
        output_of(sys.executable, prefix / "etc/where.py"),
        json.loads((prefix / "etc/where.json").read_text())["data"],
    }
    assert said == {f"{prefix}/share"} and (prefix / "etc/demo.conf").read_text() == f"data={prefix}/share\n"
    assert project.checks("verify", "--prefix", prefix)["files"]["status"] == "passed"


def test_a_path_that_a_file_cannot_hold_is_refused(project, tmp_path):
    project.recipes(demo={"files": configuring({"a.xml": "<a>@CMAKE_INSTALL_PREFIX@</a>"})})
    assert "would read the '&'" in project.kiln("install", "--prefix", tmp_path / "a&b", status=1).stderr
    done = subprocess.run(["sh", unpacked(project, tmp_path / "c&d") / "relocate.sh"], capture_output=True, text=True)
    assert done.returncode == 1 and "etc/a.xml cannot hold" in done.stderr


@pytest.mark.parametrize("order", ["kiln kiln", "kiln script", "script kiln", "script script"])
def test_an_edited_file_moves_along_and_keeps_its_other_lines(project, tmp_path, order):
    def relocate(tool, prefix):
        project.kiln("relocate", "--prefix", prefix) if tool == "kiln" else output_of("sh", prefix / "relocate.sh")

    project.recipes(demo={"files": configuring({"demo.conf": TEXTS["demo.conf"]})})
    old, new = unpacked(project, tmp_path / "app"), tmp_path / "elsewhere"
    relocate(order.split()[0], old)
    others = f"a={old}-backup\nb=/copy{old}\nc={old}.old"
    (old / "etc/demo.conf").write_text(f"flags=-I{old}\ndata={old}/share\n{others}")
    (old / "etc/demo.conf").chmod(0o600)
    relocate(order.split()[1], old.rename(new))
    assert (new / "etc/demo.conf").read_text() == f"flags=-I{new}\ndata={new}/share\n{others}"
    assert (new / "etc/demo.conf").stat().st_mode & 0o777 == 0o600


def test_what_the_user_has_closed_stays_closed(project):
    project.recipes(demo={"files": data_project("a", "install(DIRECTORY DESTINATION etc)")})
    (project.prefix() / "etc").mkdir(0o700, parents=True)
    project.kiln("install")
    (project.prefix() / "share/a.txt").chmod(0o600)
    project.write({"demo/a.txt": "two"})
    project.kiln("install")
    assert [(project.prefix() / name).stat().st_mode & 0o777 for name in ("etc", "share/a.txt")] == [0o700, 0o600]
    assert project.json("install")["ran"] == []


@pytest.mark.slow
def test_a_prefix_is_held_under_any_spelling_and_from_any_home(project, tmp_path):
    from sourcekiln.install.prefix import held

    project.recipes(demo={"files": data_project("a")})
    (tmp_path / "link").symlink_to("real")
    command = [project.programs / "kiln", "install", "--prefix", tmp_path / "link"]
    with held(tmp_path / "real"):
        running = subprocess.Popen(command, cwd=project.root, env=project.env, stderr=subprocess.PIPE, text=True)
        assert any("waiting for another run" in line for line in running.stderr)
        assert not list((tmp_path / "real").iterdir())
    running.communicate()
    assert (tmp_path / "real/share/a.txt").exists()


@pytest.mark.parametrize("names", [["f.h", "F.h"], ["include/aux.h"], ["Con/a"], ["a:b"], ["end."], ["a", "A/b"]])
def test_names_that_windows_cannot_keep_are_refused(names):
    require_windows_names("demo", ["auxiliary.h", "Lib/a", "lib/b"])
    with pytest.raises(KilnError, match="is for Windows"):
        require_windows_names("demo", names)


@pytest.mark.slow
@pytest.mark.parametrize(
    "copying", ["strcpy(path, DIR);", "strncpy(path, DIR, 255);", 'sprintf(path, "%ls", L"" DIR);']
)
def test_a_program_that_the_stand_in_spoils_is_refused_and_works_with_a_fixed_prefix(project, tmp_path, copying):
    body = 'add_compile_definitions(DIR="${CMAKE_INSTALL_PREFIX}")\nadd_executable(tool main.c)\ninstall(TARGETS tool)'
    own = {"CMakeLists.txt": cmake(body), "main.c": C_PROGRAM.format(f"char path[256]; {copying}")}
    project.demo(own, prefix=str(tmp_path / "a"))
    assert "fixed-prefix = true" in project.kiln("install", status=1).stderr
    project.demo(own, prefix=str(tmp_path / "a"), **{"fixed-prefix": True})
    project.kiln("install", "smoke", "reproduce")
    assert project.says(tmp_path / "a") == str(tmp_path / "a")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert "has a fixed prefix" in project.kiln("relocate", "--prefix", moved, status=1).stderr
    assert "works only in" in project.kiln("verify", "--prefix", moved, status=1).stdout


def test_a_dependencys_static_library_and_header_name_the_real_prefix(project):
    body = "configure_file(low.h low.h)\nadd_library(low STATIC low.c)\ninstall(TARGETS low)\n"
    body += "include_directories(${CMAKE_BINARY_DIR})\ninstall(FILES ${CMAKE_BINARY_DIR}/low.h TYPE INCLUDE)"
    low = {"CMakeLists.txt": cmake(body), "low.h": '#define TOP "@CMAKE_INSTALL_PREFIX@"\n'}
    low["low.c"] = '#include <low.h>\nconst char *data(void) { return TOP "/data"; }'
    user = {
        "CMakeLists.txt": cmake("add_executable(tool main.c)\ntarget_link_libraries(tool low)\ninstall(TARGETS tool)")
    }
    user["main.c"] = (
        "#include <stdio.h>\n#include <low.h>\nchar *data(void);\nint main(void) { puts(TOP); puts(data()); }"
    )
    project.recipes(low={"files": low}, demo={"files": user, "depends": ["low"]})
    project.kiln("install")
    assert project.says().splitlines() == [str(project.prefix()), f"{project.prefix()}/data"]


def test_a_script_that_reads_itself_or_hands_on_a_function_keeps_its_meaning(project):
    scripts = {
        "a.sh": '#!/bin/bash\nwhere() { echo "@CMAKE_INSTALL_PREFIX@"; }\nexport -f where\nbash -c where\n',
        "b.sh": '#!/bin/sh\ntail -n +3 "$0"; exit\n@CMAKE_INSTALL_PREFIX@\n',
    }
    project.recipes(demo={"files": configuring(scripts)})
    prefix = project.json("install", "--prefix", project.home.parent / "plain")["prefix"]
    assert {output_of("bash", f"{prefix}/etc/{name}") for name in scripts} == {prefix}


def test_relocating_a_copy_made_of_hard_links_leaves_the_original_alone(project, tmp_path):
    project.recipes(demo={"files": configuring({"demo.conf": TEXTS["demo.conf"]})})
    project.kiln("install")
    output_of("cp", "-al", project.prefix(), tmp_path / "copy")
    project.kiln("relocate", "--prefix", tmp_path / "copy")
    for prefix in (project.prefix(), tmp_path / "copy"):
        assert (prefix / "etc/demo.conf").read_text() == f"data={prefix}/share\n"
