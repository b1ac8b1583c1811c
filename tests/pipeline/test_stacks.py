"""Recipes on top of each other, and targets with names of their own."""

import json

import pytest
from client import DEMO, cmake, data_project, output_of, write_tree

OUR_ZLIB = {
    "zlib.h": '#define ZLIB_VERSION "1.3"\nconst char *zlibVersion(void);\n',
    "z.c": 'const char *zlibVersion(void) { return "ours"; }\n',
    "CMakeLists.txt": cmake(
        "add_library(z SHARED z.c)\nset_target_properties(z PROPERTIES SOVERSION 1)\n"
        "install(TARGETS z)\ninstall(FILES zlib.h TYPE INCLUDE)"
    ),
}
ON_ZLIB = {
    "main.c": "#include <stdio.h>\n#include <zlib.h>\nint main(void) { return puts(zlibVersion()) < 0; }\n",
    "CMakeLists.txt": cmake(
        "find_package(ZLIB REQUIRED)\nadd_executable(app main.c)\n"
        "target_link_libraries(app ZLIB::ZLIB)\ninstall(TARGETS app)"
    ),
}


@pytest.mark.slow
def test_a_dependency_wins_over_the_toolchains_library(project):
    mine = {"files": OUR_ZLIB, "provides": ["zlib"]}
    project.recipes(mine=mine, app={"files": ON_ZLIB, "packages": ["zlib"], "depends": ["mine"]})
    project.kiln("install", "smoke")
    program = project.prefix("app-cpu") / "bin/app"
    assert output_of(program) == "ours"
    assert "mine-cpu" in project.kiln("which", program).stdout


def test_a_built_in_recipe_takes_a_users_recipe_for_a_package(project):
    def packages():
        return project.json("plan", "opencv-cpu", "-o", "modules=videoio")

    locked = json.dumps(packages())
    write_tree(project.root / "ffmpeg", data_project("ffmpeg"))
    project.settings({"recipes": {"ffmpeg": {"source": {"path": "ffmpeg"}}, "opencv": {"depends": ["ffmpeg"]}}})
    ours = json.dumps(packages())
    assert "ffmpeg-cpu" in ours
    assert int(ours.split("locked, ")[1].split()[0]) < int(locked.split("locked, ")[1].split()[0]) - 10


def test_independent_members_are_built_at_the_same_time(project, tmp_path):
    def meeting(name, other):
        wait = f"cd {tmp_path}; touch {name}; for i in $(seq 600); do [ -e {other} ] && exit; sleep 0.1; done; false"
        return {"files": data_project(name), "before-configure": [["sh", "-c", wait]]}

    app = {"files": data_project("app"), "depends": ["left", "right"]}
    project.recipes(left=meeting("left", "right"), right=meeting("right", "left"), app=app)
    project.kiln("install", "--jobs", "2", "--sandbox", "off")
    assert {path.stem for path in project.prefix("app-cpu").glob("share/*.txt")} == {"left", "right", "app"}


@pytest.mark.slow
def test_named_targets_stand_side_by_side(project):
    targets = {word: {"recipe": "demo", "backend": "cpu", "defines": {"DEMO_WORD": word}} for word in ("red", "blue")}
    project.demo(DEMO, top={"targets": targets})
    project.kiln("install", "red")
    project.run("nox", "-s", "blue")
    assert [project.says(project.prefix(name)) for name in targets] == ["red 41", "blue 41"]
    rows = json.loads(project.kiln("matrix", "--recipe", "demo").stdout)["include"]
    assert {row["target"] for row in rows} == {"demo-cpu", "red", "blue"}
    assert len({row["cache-key"] for row in rows}) == 3

    project.demo(top={"targets": {"red": {"recipe": "dmeo", "backend": "cpu"}}})
    assert "did you mean 'demo'" in project.kiln("plan", "red", status=2).text


def test_the_matrix_is_the_product_of_its_lists(project):
    lists = ["--versions", "4.14.0,5.1", "--cudas", "12.9,13.0", "--cuda-archs", "8.6,9.0"]
    rows = json.loads(project.kiln("matrix", "opencv-cuda", *lists).stdout)["include"]
    assert len({(row["version"], row["cuda"], row["cuda-arch"]) for row in rows}) == len(rows) == 8


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_finished_member_keeps_no_copy_of_those_below_it(project):
    check = "enable_testing()\nadd_test(finds cat ${CMAKE_SOURCE_DIR}/../deps/share/r0.txt)"
    chain = {f"r{n}": {"files": data_project(f"r{n}", check), "depends": [f"r{n - 1}"] if n else []} for n in range(4)}
    project.recipes(**chain)
    project.kiln("install")
    assert [path.parts[-4] for path in project.home.glob("work/*/*/deps/share/r0.txt")] == ["r3-cpu"]
    assert project.checks("test", "r2-cpu")["finds"]["status"] == "passed"
