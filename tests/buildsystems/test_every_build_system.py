"""Every build system gives what CMake gives."""

import tomllib

import pytest
from client import cmake, output_of, write_tree
from small_projects import AUTOTOOLS, CMAKE, HAND_WRITTEN, MAKE, MESON, USER

from sourcekiln.authoring.guessing import guess_recipe

KINDS = {
    "meson": (MESON, "meson", {"defines": {"loud": True}}, {"defines": {"lout": True}}),
    "autotools": (AUTOTOOLS, "autotools", {"configure-args": ["--enable-loud"]}, {"configure-args": ["--enable-lout"]}),
    "script": (HAND_WRITTEN, "autotools", {"configure-args": ["--enable-loud"]}, {"configure-args": ["--enable-lout"]}),
    "make": (MAKE, "make", {"defines": {"LOUD": 1}}, {"defines": {"LOUT": 1}}),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_it_refuses_a_typo_serves_a_dependent_and_can_be_moved(project, tmp_path, kind):
    files, system, right, mistyped = KINDS[kind]
    word = {"files": files, "build-system": system}
    project.recipes(word=word | mistyped)
    assert "loud?" in project.kiln("configure", status=2).text.lower().partition("did you mean")[2]

    project.recipes(word=word | right, user={"files": USER, "depends": ["word"]})
    project.kiln("install")
    moved = project.prefix("user-cpu").rename(tmp_path / "moved")
    assert output_of(moved / "bin/tool") == output_of(moved / "bin/user") == "loud"
    assert "prefix=${pcfiledir}/../.." in (moved / "lib/pkgconfig/word.pc").read_text()
    assert not [path for path in moved.glob("lib/**/*.*") if path.is_file() and b"/kiln/" in path.read_bytes()]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["meson", "make"])
def test_it_has_the_gate_and_reproduces(project, namespaces, kind):
    files, system, *_ = KINDS[kind]
    word = {"files": files, "build-system": system}
    gated = "build.ninja" if kind == "meson" else "Makefile"
    project.recipes(word=word | {"expect": [{"file": gated, "contains": "HAVE_SIMD"}]})
    assert "HAVE_SIMD" in project.kiln("configure", status=1).text
    project.recipes(word=word)
    assert "files are the same" in project.kiln("install", "reproduce").text


@pytest.mark.slow
def test_env_reaches_the_build_and_is_in_the_key(project):
    for word in ("first", "second"):
        project.recipes(word={"files": MAKE, "build-system": "make", "env": {"CFLAGS": f"-DWORD='\"{word}\"'"}})
        project.kiln("install")
        assert project.says(project.prefix("word-cpu")) == word


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"build-system": "mesno"}, "'meson'"),
        ({"configure-args": ["--enable-x"]}, "no `configure-args`"),
        ({"build-system": "autotools", "defines": {"X": 1}}, "has no definitions"),
        ({"build-system": "autotools", "configure-args": ["--prefix=/usr"]}, "cannot have --prefix"),
        ({"build-system": "make", "defines": {"PREFIX": "/usr"}}, "--prefix"),
    ],
)
def test_a_setting_of_another_build_system_is_refused(project, table, said):
    project.recipes(word={"files": MAKE, **table})
    assert said in project.kiln("plan", status=2).text


@pytest.mark.slow
def test_add_finds_the_build_system_and_folder_and_keeps_the_file(project):
    before = b"# mine\r\njobs = 1"
    project.write({"kiln.toml": before})
    sources = {
        "one": (CMAKE, "cmake"),
        "two": (MESON, "meson"),
        "three": (AUTOTOOLS, "autotools"),
        "four": (MAKE, "make"),
    }
    for name, (files, system) in sources.items():
        write_tree(project.root / name / "code", files)
        said = project.kiln("add", name).stdout
        assert f'build-system = "{system}"' in said
        assert 'folder = "code"' in said
    after = (project.root / "kiln.toml").read_bytes()
    assert after.startswith(before)
    assert b"\n" not in after.replace(b"\r\n", b"")

    project.kiln("install", "four-cpu")
    assert project.says(project.prefix("four-cpu")) == "plain"
    assert "--recipe NAME" in project.kiln("add", "four", status=2).text
    project.write({"notes/README": "nothing to build"})
    assert "has none of CMakeLists.txt" in project.kiln("add", "notes", status=1).text
    assert (project.root / "kiln.toml").read_bytes() == after


@pytest.mark.slow
def test_a_makefile_with_its_own_name_for_the_prefix(project):
    rules = "all:\n\t@echo prefix=$(TOP)\ninstall: all\n\tinstall -D Makefile $(TOP)/share/copy\n"
    project.recipes(word={"files": {"Makefile": f"TOP= /usr/local\n{rules}"}, "build-system": "make"})
    assert 'defines = { TOP = "/kiln/prefix" }' in project.kiln("install", status=1).text
    project.kiln("add", "word", "--recipe", "added")
    project.kiln("install", "added-cpu")
    assert (project.prefix("added-cpu") / "share/copy").is_file()


@pytest.mark.slow
def test_add_pins_an_archive_and_a_repository(project, repository, tmp_path):
    repository.git("archive", "--prefix=packed-2.5/", "-o", tmp_path / "packed-2.5.tar.gz", "HEAD")
    assert 'version = "2.5"' in project.kiln("add", (tmp_path / "packed-2.5.tar.gz").as_uri()).stdout
    repository.git("clone", "-q", "--bare", ".", tmp_path / "cloned.git")
    project.kiln("add", (tmp_path / "cloned.git").as_uri())
    project.kiln("lock", "--check")
    project.kiln("install", "cloned-cpu")
    assert project.says(project.prefix("cloned-cpu")) == "plain 41"


def test_add_takes_debians_build_system_where_its_patches_touch_another(tmp_path):
    both = write_tree(tmp_path, AUTOTOOLS | CMAKE | {"debian/rules": "%:\n\tdh $@\n"})
    assert guess_recipe(both, {})["build-system"] == "cmake"
    write_tree(both, {"debian/patches/fix": "--- a/CMakeLists.txt\n+++ b/CMakeLists.txt\n"})
    assert guess_recipe(both, {})["build-system"] == "autotools"


@pytest.mark.parametrize(
    ("body", "guessed"),
    [
        ("find_package(OpenCV 4 REQUIRED core)", {"depends": ["opencv"]}),
        ("find_package(Torch REQUIRED)", {"depends": ["libtorch"]}),
        ("find_package(Vulkan REQUIRED)", {"backends": {"vulkan": {}}}),
        ("if(FAST)\nfind_package(Vulkan REQUIRED)\nendif()\nfind_package(OpenCV)", {}),
    ],
)
def test_add_notices_a_recipe_or_a_device_that_the_project_requires(bare_project, body, guessed):
    bare_project.write({"app/CMakeLists.txt": cmake(body)})
    table = tomllib.loads(bare_project.kiln("add", "app").stdout)["recipes"]["app"]
    assert {key: table[key] for key in ("depends", "backends") if key in table} == guessed
