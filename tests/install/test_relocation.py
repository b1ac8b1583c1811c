"""The build's stand-in paths stay inside."""

import stat

from client import cmake, data_project, output_of

BAKED = {
    "CMakeLists.txt": cmake("""\
add_executable(tool main.c)
target_compile_definitions(tool PRIVATE DATA="${CMAKE_INSTALL_PREFIX}/share/word.txt")
configure_file(script.in script @ONLY)
configure_file(settings.in settings @ONLY)
install(TARGETS tool)
install(PROGRAMS ${CMAKE_BINARY_DIR}/script TYPE BIN)
install(FILES word.txt ${CMAKE_BINARY_DIR}/settings DESTINATION share)"""),
    "main.c": """\
#include <stdio.h>
int main(void) {
  char word[9];
  FILE *file = fopen(DATA, "r");
  return !file || !fgets(word, 9, file) || puts(word) < 0;
}
""",
    "script.in": "#!/bin/sh\ncat '@CMAKE_INSTALL_PREFIX@/share/word.txt' \"@CMAKE_INSTALL_PREFIX@/share/word.txt\"\n",
    "settings.in": "data = @CMAKE_INSTALL_PREFIX@/share\n",
    "word.txt": "word",
}


def test_a_prefix_in_a_program_a_script_or_a_text_is_the_real_one(project, tmp_path):
    project.demo(BAKED)
    project.kiln("install", "smoke", "package")
    assert project.says() == "word"
    assert (project.prefix() / "share/settings").read_text() == f"data = {project.prefix()}/share\n"

    moved = project.prefix().rename(tmp_path / "moved here")
    assert output_of(moved / "bin/script") == "wordword"
    project.kiln("relocate", "--prefix", moved)
    assert project.says(moved) == "word"
    assert (moved / "share/settings").read_text() == f"data = {moved}/share\n"
    project.kiln("verify", "--prefix", moved)

    (tmp_path / "unpacked").mkdir()
    output_of("tar", "-C", tmp_path / "unpacked", "-xf", *(project.root / "dist").iterdir())
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    output_of("sh", f"{unpacked.name}/verify.sh", cwd=unpacked.parent, env=project.env | {"CDPATH": "."})
    assert project.says(unpacked) == "word"


def test_what_cannot_be_relocated_is_named(project):
    body = 'file(WRITE ${CMAKE_BINARY_DIR}/where "${CMAKE_SOURCE_DIR}/data")\n'
    body += "install(FILES ${CMAKE_BINARY_DIR}/where TYPE DATA)"
    project.recipes(demo={"files": data_project("demo", body)})
    assert "share/where (/kiln/src/data)" in project.kiln("install").stderr


def test_an_install_step_that_ignores_destdir_private_modes_and_empty_folders_are_kept(project):
    body = """\
install(CODE "file(WRITE \\${CMAKE_INSTALL_PREFIX}/share/index.txt word)")
install(CODE "file(CREATE_LINK \\${CMAKE_INSTALL_PREFIX}/share/demo.txt \\${CMAKE_INSTALL_PREFIX}/alias SYMBOLIC)")
install(DIRECTORY DESTINATION var/spool)
install(FILES demo.txt DESTINATION etc PERMISSIONS OWNER_READ OWNER_WRITE)"""
    project.recipes(demo={"files": data_project("demo", body)})
    for sandbox in ("auto", "off"):
        prefix = project.root / sandbox
        project.kiln("install", "--sandbox", sandbox, "--prefix", prefix)
        assert (prefix / "share/index.txt").read_text() == "word"
        assert str((prefix / "alias").readlink()) == "share/demo.txt"
        assert stat.S_IMODE((prefix / "etc/demo.txt").stat().st_mode) == 0o600
        assert (prefix / "var/spool").is_dir()
