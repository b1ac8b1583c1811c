"""What a project would download is a pinned source, and the error gives the lines that pin it."""

import textwrap

import pytest
from client import Repository, cmake, data_project, output_of

DEPENDENCY = {
    "word.h": '#define WORD "pinned"\n',
    "CMakeLists.txt": "add_library(dep INTERFACE)\ntarget_include_directories(dep INTERFACE .)\n",
    "meson.build": "project('dep')\ndep = declare_dependency(include_directories: '.')\n",
}
MAIN = {"main.c": '#include <stdio.h>\n#include "word.h"\nint main(void) { return puts(WORD) < 0; }\n'}


def fetching(url):
    return {
        "CMakeLists.txt": cmake(
            f"include(FetchContent)\nFetchContent_Declare(dep GIT_REPOSITORY {url} GIT_TAG v1.0)\n"
            "FetchContent_MakeAvailable(dep)\nadd_executable(tool main.c)\n"
            "target_link_libraries(tool dep)\ninstall(TARGETS tool)"
        )
    }


def wrapping(url):
    return {
        "subprojects/dep.wrap": f"[wrap-git]\nurl = {url}\nrevision = v1.0\n",
        "meson.build": "project('demo', 'c')\n"
        "executable('tool', 'main.c', dependencies: subproject('dep').get_variable('dep'), install: true)\n",
    }


@pytest.mark.slow
@pytest.mark.parametrize(("system", "asking"), [("cmake", fetching), ("meson", wrapping)])
def test_the_advised_lines_work_as_typed(project, tmp_path, namespaces, system, asking):
    upstream = Repository(tmp_path / "dep", DEPENDENCY)
    project.recipes(demo={"files": MAIN | asking(upstream.folder), "build-system": system})
    said = project.kiln("install", status=1).stderr
    assert "needs dep, which is not pinned" in said
    with (project.root / "kiln.toml").open("a") as settings:
        settings.write(textwrap.dedent(said.partition("add these lines to kiln.toml")[2]))
    project.kiln("install")
    assert output_of(project.prefix() / "bin/tool") == "pinned"


@pytest.mark.slow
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


@pytest.mark.slow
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
