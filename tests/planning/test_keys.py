"""A key names exactly one result."""

import shutil
from pathlib import Path

import pytest
from client import CHECKOUT, PROGRAMS, cmake, data_project, installed_files, output_of
from msgspec.structs import replace

from sourcekiln import Expect, Smoke, Suite, Wheel, api
from sourcekiln.model.cuda import Architectures
from sourcekiln.model.pinned import PinnedPatch
from sourcekiln.plan import LiveFolder
from sourcekiln.planning.inputs import HARMLESS
from sourcekiln.planning.planner import with_inputs
from sourcekiln.planning.session import Session
from sourcekiln.platforms import platform_for
from sourcekiln.settings.toml_recipe import CommandStep

EDITABLE = {
    "CMakeLists.txt": cmake("""\
file(STRINGS VERSION version)
file(GLOB parts parts/*.c)
configure_file(config.h.in config.h)
add_executable(tool main.c ${parts})
target_include_directories(tool PRIVATE first second ${CMAKE_BINARY_DIR})
target_compile_definitions(tool PRIVATE VERSION=${version})
install(TARGETS tool)
install(DIRECTORY data DESTINATION share USE_SOURCE_PERMISSIONS)"""),
    "main.c": '#include "config.h"\n#include "made.h"\n#include "word.h"\n'
    "int main(void) { return VERSION + CONFIG + MADE + WORD + 0; }\n",
    "VERSION": "0",
    "config.h.in": "#define CONFIG 0\n",
    "make.sh": "echo '#define MADE 0' > made.h\n",
    "first/keep": "",
    "second/word.h": "#define WORD 0\n",
    "data/0": "0",
}


def other_values(plan):
    """For the fields where any other text, or the opposite, would not do."""
    here, part, step = Path(__file__), plan.parts[0], CommandStep(("true",))
    return {
        "parts": (replace(part, folder=None, sha256="0" * 64, tree="0" * 64),),
        "tools": (replace(part, sha256="0" * 64),),
        "prebuilt": (replace(part, sha256="0" * 64),),
        "pinned_patches": (PinnedPatch("fix.patch", "0" * 64, here),),
        "folders": {name: LiveFolder(each.path, {}) for name, each in plan.folders.items()},
        "dependencies": (plan,),
        "defines": {"A": "1"},
        "options": {"a": "1"},
        "env": {"A": "1"},
        "smoke_defines": {"A": "1"},
        "device": type(plan.device)("cuda", replace(plan.variant.cuda, architectures=Architectures((90,)))),
        "platform": platform_for("win-64", "linux-64"),
        "before_configure": [step],
        "after_install": [step],
        "reads": [here],
        "expect": [Expect("config.h", "A")],
        "smoke_project": CHECKOUT / "examples/project/greeter",
        "smoke_scripts": [here],
        "smoke": [Smoke("a", ("bin/a",))],
        "suites": [Suite(("bin/a",))],
        "wheel": Wheel("a", "1", "python/a", "3.11"),
        "packages": plan.toolchain.packages[1:],
        "helpers": plan.toolchain.helpers[1:],
        "linked": plan.toolchain.helpers,
        "sanitize": ("address",),
        "root": here.parent,
        "programs": {"cc": PROGRAMS / "ruff"},
    }


def changed(plan, place, field):
    """The plan with another value in one field of the holder at `place`."""

    def change(holder, path):
        if path:
            return replace(holder, **{path[0]: change(getattr(holder, path[0]), path[1:])})
        old = getattr(holder, field)
        return replace(holder, **{field: other_values(plan).get(field, not old if isinstance(old, bool) else "other")})

    return change(plan, place)


def test_every_field_of_a_plan_is_in_its_key_or_listed_as_harmless(project, monkeypatch):
    monkeypatch.setenv("KILN_HOME", str(project.home))
    project.demo(backends={"cuda": {}})
    locked = api.plan("demo-cuda", project=project.root, cuda_arch="8.6")
    system = replace(locked, toolchain=replace(locked.toolchain, packages=()), python=PROGRAMS / "python")
    session = Session(project.root, {})
    places = {(): locked, ("target", "recipe"): locked.recipe}
    places |= {(name,): getattr(locked, name) for name in ("target", "variant", "build", "toolchain")}
    assert {type(holder) for holder in places.values()} == set(HARMLESS)

    forgotten = []
    for place, holder in places.items():
        assert set(HARMLESS[type(holder)]) <= set(holder.__struct_fields__)
        for field in holder.__struct_fields__:
            if field in HARMLESS[type(holder)] or (*place, field) in places:
                continue
            plan = system if field in ("programs", "python", "interpreter") else locked
            if with_inputs(session, changed(plan, place, field)).key("install") == with_inputs(session, plan).key(
                "install"
            ):
                forgotten.append((*place, field))
    assert not forgotten


@pytest.mark.slow
def test_a_new_header_that_hides_an_old_one_is_seen_through_the_compiler_cache(project):
    project.demo(EDITABLE, **{"before-configure": [["sh", "/kiln/src/make.sh"]]})
    project.kiln("install")
    project.write({"demo/first/word.h": "#define WORD 7\n"})
    project.kiln("clean", "install")
    project.programs = project.prefix() / "bin"
    project.run("tool", status=7)


def test_a_folder_is_read_once_for_the_whole_run(project):
    editing = {"before-configure": [["sh", "-c", 'echo two > "$0"', str(project.root / "app/app.txt")]]}
    project.recipes(
        low={"files": data_project("low"), **editing}, app={"files": data_project("app"), "depends": ["low"]}
    )
    project.kiln("install", "--sandbox", "off")
    assert (project.root / "app/app.txt").read_text() == "two\n"
    assert (project.prefix("app-cpu") / "share/app.txt").read_text() == "one"


def test_what_is_ignored_excluded_or_ours_is_not_source(project):
    project.write(data_project("a") | {".gitignore": "*.log\n"})
    output_of("git", "init", "-q", project.root)
    project.demo(source={"path": ".", "exclude": ["data/"]}, smoke=["bin/none"])
    key = project.json("plan")["key"]
    project.write(dict.fromkeys(("x.log", "data/x", "dist/x", "install/x", "edits/x"), "new"))
    assert project.json("plan")["key"] == key
    project.write({"other": "new"})
    assert project.json("plan")["key"] != key


def test_the_code_that_a_recipe_imports_is_an_input(project):
    recipe = """\
import pathlib, sys
sys.path.insert(0, str(pathlib.Path(__file__).parent))
import helper
from sourcekiln import Build, Folder, Recipe

def write(context):
    (context.prefix / "word").write_text(helper.word())

recipe = Recipe(name="a", version="1", build=lambda variant: Build(source=Folder("a"), after_install=[write]))
"""
    project.write({f"a/{name}": text for name, text in data_project("a").items()} | {"recipes/a.py": recipe})
    project.settings({"recipe-files": ["recipes/a.py"]})
    for word in ("old", "newer"):
        project.write({"recipes/helper.py": f"def word():\n    return {word!r}\n"})
        project.kiln("install", "a-cpu")
        assert (project.prefix("a-cpu") / "word").read_text() == word


@pytest.mark.slow
def test_a_stack_is_checked_as_a_whole_and_restored(project):
    low = {"files": data_project("low", "install(PROGRAMS low.txt TYPE BIN)\nset(x ${ABI})")}
    project.recipes(low=low, app={"files": data_project("app"), "depends": ["low"]})
    project.kiln("install")
    prefix = project.prefix("app-cpu")
    whole = installed_files(prefix)
    (prefix / "share/low.txt").unlink()
    assert "low.txt" in project.kiln("verify", "--prefix", prefix, status=1).text

    (prefix / "bin/low.txt").chmod(0o644)
    (project.root / "older").write_text("two")
    shutil.copystat(prefix / "share/app.txt", project.root / "older")
    shutil.copy2(project.root / "older", prefix / "share/app.txt")
    project.kiln("install")
    assert whole.items() <= installed_files(prefix).items()

    project.kiln("install", "low-cpu", "--prefix", prefix, "-D", "ABI=2")
    assert "low-cpu" in project.kiln("verify", "app-cpu", "--prefix", prefix, status=1).text


def test_a_failure_stays_a_failure(project):
    files = data_project("a", "install(PROGRAMS fail TYPE BIN)") | {"fail": "#!/bin/sh\nexit 1\n"}
    project.demo(files, smoke=["bin/fail"])
    for _ in range(2):
        project.kiln("install", "--binary-cache", "cache", status=1)


def test_no_installed_file_shares_its_bytes_with_kiln_home(project):
    project.demo(
        {
            "CMakeLists.txt": cmake("add_executable(tool a.cc)\ninstall(TARGETS tool)", "CXX"),
            "a.cc": "#include <iostream>\nint main() { std::cout << 1; }\n",
        }
    )
    project.kiln("install")
    assert list(project.prefix().glob("lib/libstdc++*"))
    assert {path.lstat().st_nlink for path in project.prefix().rglob("*") if not path.is_dir()} == {1}


def test_a_users_flags_do_not_bring_the_work_trees_path_back(project):
    main = "#include <stdio.h>\nint main(void) { return puts(__FILE__) < 0; }\n"
    project.demo({"CMakeLists.txt": cmake("add_executable(tool main.c)\ninstall(TARGETS tool)"), "main.c": main})
    project.kiln("install", "--sandbox", "off", "-D", "CMAKE_C_FLAGS=-Wall")
    assert project.says().endswith("src/main.c")
    assert str(project.home) not in project.says()
