import pytest
from client import DEMO, write_tree

SOURCE = '[recipes.demo]\nsource = { path = "." }\n'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('defualt = "x"', "did you mean 'default'"),
        ('toolchain = "sytem"', "did you mean 'system'"),
        ("[recipes.opencv]\ncuda_arch = ['8.6']", "did you mean 'cuda-arch'"),
        ("[recipes.opnecv]\npatches = []", "did you mean 'opencv'"),
        ('[recipes.demo]\nsource = { ulr = "x" }', "did you mean 'url'"),
        (SOURCE + "[recipes.demo.backends.cdua]", "did you mean 'cuda'"),
        (SOURCE + '[recipes.demo.backends.cpu]\nexpect = [{ file = "a", contain = "b" }]', "did you mean 'contains'"),
        (SOURCE + "version = 1.10", "at version: expected `str`, got `float`"),
        (SOURCE + 'smoke = ["../../bin/sh"]', "must be a relative path"),
        (SOURCE + 'patches = ["gone.patch"]', "gone.patch does not exist"),
        (SOURCE + 'depends = ["demo"]', "demo -> demo"),
        (SOURCE + "pulls = [1]", "no git repository"),
        (SOURCE + 'defines = { CMAKE_BUILD_TYPE = "Relase" }', "did you mean 'Release'"),
        ('[recipes.demo]\nsource = { url = "x", sha256 = "..." }', "not 64 hexadecimal digits"),
        ('[recipes.demo]\nsource = { git = "x" }', "`git` and `rev` together"),
        ('[recipes."../up"]\nsource = { path = "." }', "cannot be a recipe's name"),
        ("jobs = 0", "at jobs"),
        ("default = ", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_file_is_named(bare_project, text, expected):
    bare_project.write({"kiln.toml": text})
    assert expected in bare_project.kiln("plan", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("biuld", "did you mean 'build'"),
        ("plan opencv-cdua", "did you mean 'opencv-cuda'"),
        ("plan caffe-opencl", "a separate branch"),
        ("plan opencv-cpu -o modulse=core", "did you mean 'modules'"),
        ("plan opencv-cpu -o gui=maybe", "on or off"),
        ("plan opencv-cpu -D NAME", "NAME=VALUE"),
        ("plan opencv-cpu --network mirror", "did you mean 'mirrors'"),
        ("plan opencv-cpu --python nowhere/python", "not a working Python"),
        ("plan opencv-cpu --update", "belongs to lock"),
        ("plan", "has no default"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(bare_project, arguments, expected):
    assert expected in bare_project.kiln(*arguments.split(), status=2).stderr


@pytest.mark.slow
def test_precedence(bare_project):
    def build_type(*arguments, **variables):
        return bare_project.json("plan", *arguments, **variables)["defines"]["CMAKE_BUILD_TYPE"]

    bare_project.demo()
    assert build_type() == "Release"
    bare_project.demo(top={"build-type": "MinSizeRel"})
    assert build_type() == "MinSizeRel"
    assert build_type(KILN_BUILD_TYPE="Debug") == "Debug"
    assert build_type("--build-type", "RelWithDebInfo", KILN_BUILD_TYPE="Debug") == "RelWithDebInfo"
    assert bare_project.json("plan", KILN_TARGET="opencv-cpu")["target"] == "opencv-cpu"
    assert "did you mean KILN_NETWORK" in bare_project.kiln("plan", KILN_NETWROK="off").stderr


def test_the_file_may_be_saved_on_windows_or_be_part_of_pyproject(bare_project):
    write_tree(bare_project.root / "café", DEMO)
    text = '[recipes.demo]\nsource = { path = "café" }\n'
    bare_project.write({"kiln.toml": text})
    key = bare_project.json("plan")["key"]
    bare_project.write({"kiln.toml": text.replace("\n", "\r\n").encode("utf-8-sig")})
    assert bare_project.json("plan")["key"] == key
    bare_project.write({"kiln.toml": text.encode("utf-16")})
    assert "save it as UTF-8" in bare_project.kiln("plan", status=2).stderr
    bare_project.write({"kiln.toml": None, "pyproject.toml": text.replace("[recipes", "[tool.kiln.recipes")})
    assert bare_project.json("plan")["key"] == key


def test_jobs_prefix_and_place_are_not_in_the_key(bare_project, project):
    for each in (project, bare_project):
        each.demo()
    assert project.json("plan", "--jobs", "7", "--prefix", "x")["key"] == bare_project.json("plan")["key"]


def test_results_survive_a_console_that_has_only_ascii(bare_project):
    bare_project.demo(defines={"DEMO_WORD": "café"})
    assert bare_project.json("plan", PYTHONIOENCODING="ascii")["defines"]["DEMO_WORD"] == "café"
    assert "DEMO_WORD=caf" in bare_project.kiln("plan", PYTHONIOENCODING="ascii").stdout
