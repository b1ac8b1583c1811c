"""A finished build is found wherever it is, and a miss says why."""

import pytest
from client import DEMO, FIX, cmake, data_project, installed_files, tarball


@pytest.fixture
def second_checkout(project, colleague):
    def make():
        other = colleague()
        other.env["KILN_HOME"] = str(project.home)
        return other

    return make


@pytest.mark.slow
def test_a_second_checkout_takes_the_finished_install(project, second_checkout):
    project.demo()
    project.kiln("install")
    other = second_checkout()
    for _ in range(2):
        assert "configure done" not in other.run("nox", "-s", "demo-cpu").text
    assert installed_files(other.prefix()) == installed_files(project.prefix())

    (other.prefix() / "bin/tool").write_text("mine")
    project.kiln("uninstall", "install", "clean")
    other.kiln("install")
    assert other.says() == project.says() == "plain 41"
    other.write({"fix.patch": FIX})
    other.kiln("install", "--patch", "fix.patch")
    assert (other.says(), project.says()) == ("plain 42", "plain 41")


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["damaged", "edited", "from an unsigned entry"])
def test_a_doubtful_install_is_not_passed_on(project, second_checkout, tmp_path, fault):
    project.demo()
    project.kiln("install", "--binary-cache", tmp_path / "cache")
    if fault == "damaged":
        next(project.home.glob("work/*/*/stage/kiln/prefix/bin/tool")).write_text("other")
    elif fault == "edited":
        changing = "add_custom_target(meddle ALL touch ${CMAKE_SOURCE_DIR}/config.h.in)\n"
        project.write({"demo/CMakeLists.txt": DEMO["CMakeLists.txt"] + changing})
        project.kiln("install")
    else:
        project.kiln("clean", "uninstall", "install", "--binary-cache", tmp_path / "cache")
    other = second_checkout()
    assert "build" in other.json("install")["ran"]
    assert other.says() == "plain 41"


def test_two_names_for_one_build_compile_once(project):
    project.demo(top={"targets": {"twin": {"recipe": "demo"}}})
    project.kiln("install")
    assert project.json("install", "twin")["ran"] == ["other work tree", "install"]


@pytest.mark.slow
def test_a_machine_without_the_sandbox_builds_on_a_sandboxed_entry(project, colleague, tmp_path, namespaces):
    user = {"CMakeLists.txt": cmake("find_package(demo REQUIRED)\ninstall(FILES note DESTINATION share)"), "note": "1"}
    project.recipes(
        {"binary-cache": str(tmp_path / "cache")}, demo={"files": DEMO}, user={"files": user, "depends": ["demo"]}
    )
    project.kiln("install")
    other = colleague()
    other.env["KILN_SANDBOX"] = "off"
    assert other.json("build", "install")["ran"] == ["install"]
    assert other.json("install")["ran"] == []
    assert "settings have changed" not in other.kiln("smoke").stderr

    other.write({"user/note": "2"})
    assert [stage for stage in other.json("install")["ran"] if "demo" in stage] == []
    assert (other.prefix("user-cpu") / "share/note").read_text() == "2"
    assert other.json("install")["ran"] == []


@pytest.mark.slow
@pytest.mark.parametrize("toolchain", ["locked", "system"])
def test_an_empty_machine_hits_offline(project, bare_project, server, tmp_path, host_compiler, namespaces, toolchain):
    top = {"binary-cache": str(tmp_path / "cache"), "toolchain": toolchain}
    source = server.publish(tarball(DEMO))
    for each in (project, bare_project):
        each.demo(source=source, top=top)
    project.kiln("install")
    assert "taken from the binary cache" in bare_project.kiln("install", "--network", "off").stderr
    assert bare_project.says() == "plain 41"


@pytest.mark.slow
def test_a_miss_names_the_input_that_differs_from_the_nearest_entry(project, server):
    files = data_project("note", "message(STATUS ${A} ${B} ${C})")
    project.recipes({"binary-cache": f"{server.url}/cache"}, note={"files": files})
    for values in ("111", "222"):
        project.kiln("install", *(f"-D{name}={value}" for name, value in zip("ABC", values, strict=True)))
    said = project.kiln("install", "-DA=1", "-DB=1", "-DC=3").stderr
    assert said.partition("nearest entry differs in:")[2].partition("note-cpu")[0].strip() == "define C: 1 -> 3"
