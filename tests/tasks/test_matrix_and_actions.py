import json
import os
import re
import shutil
import subprocess

import pytest
import yaml
from client import CHECKOUT, DEMO, PROGRAMS, cmake, output_of

GITHUB = CHECKOUT / ".github"
DEFINITIONS = sorted(GITHUB.glob("*/**/*.yml"))


def rows(project, *arguments):
    return json.loads(project.kiln("matrix", *arguments, "--network", "off").stdout)["include"]


def test_the_matrix_has_every_target_and_needs_no_download(bare_project):
    bare_project.demo(source={"git": "https://example.org/demo.git", "rev": "main"})
    found = {row["target"]: row for row in rows(bare_project)}
    assert list(found) == [row["target"] for row in bare_project.json("targets")["targets"]]
    assert {"runner": "ubuntu-24.04", "cuda": "12.9", "cuda-arch": "7.5+PTX"}.items() <= found["opencv-cuda"].items()
    assert found["eddl-cpu"]["not-yet-built"] and not found["demo-cpu"]["not-yet-built"]
    assert len({row["cache-key"] for row in found.values()}) == len(found) and not bare_project.home.exists()


@pytest.mark.slow
def test_filters_narrow_it_and_an_empty_one_is_an_error(bare_project):
    found = rows(bare_project, "--recipe", "opencv,caffe", "--backend", "cpu", "--platform", "win-64,osx-arm64")
    assert [(row["target"], row["runner"]) for row in found] == [
        ("opencv-cpu", "windows-2025"),
        ("opencv-cpu", "macos-15"),
    ]
    assert [row["target"] for row in rows(bare_project, "caffe-cpu", "opencv-cuda")] == ["caffe-cpu", "opencv-cuda"]
    done = bare_project.kiln("matrix", "--recipe", "caffe", "--platform", "win-64", status=2)
    assert "the matrix is empty" in done.stderr and "separate branch" in done.stderr and not done.stdout
    assert "did you mean 'opencv'" in bare_project.kiln("matrix", "--recipe", "opncv", status=2).stderr
    assert len(json.loads(bare_project.run("invoke", "matrix", "--recipe", "caffe").stdout)["include"]) == 3


@pytest.mark.slow
def test_a_cache_key_follows_the_inputs_and_not_the_checkout(bare_project, tmp_path):
    def key(*arguments, **options):
        done = bare_project.kiln("matrix", "opencv-cuda", *arguments, **options)
        return json.loads(done.stdout)["include"][0]["cache-key"]

    assert key() == key(cwd=tmp_path) != key("--cuda-arch", "8.6")
    assert key() != key("-o", "modules=standard")


@pytest.mark.slow
def test_under_actions_there_are_groups_annotations_and_a_summary(project, tmp_path):
    sly = 'message("::add-mask::one")\nmessage("so ##[error]two")\n'
    project.demo(DEMO | {"CMakeLists.txt": DEMO["CMakeLists.txt"] + sly})
    actions = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": tmp_path / "summary.md"}
    said = project.kiln("install", "smoke", "--verbose", **actions).text
    assert set(re.findall(r"^\s*::([\w-]+)", said, re.MULTILINE)) - {"notice"} == {"group", "endgroup"}
    assert said.count("::group::") == said.count("::endgroup::") and "##[" not in said and "add-mask" in said
    summary = (tmp_path / "summary.md").read_text().replace("\\", "")
    assert summary.count("| Target |") == 1 and "| demo-cpu | bin/tool | passed: plain 41 |" in summary

    project.demo({"CMakeLists.txt": cmake('message(FATAL_ERROR "100%\\n::warning::three")')})
    last = project.kiln("configure", status=1, **actions).stderr.splitlines()[-2:]
    assert last[0] == "::endgroup::" and re.match(r"::error::error: demo-cpu failed at configure.*%0A.*100%25", last[1])


@pytest.mark.parametrize("file", DEFINITIONS, ids=lambda file: file.name)
def test_actions_are_pinned_and_no_expression_reaches_a_shell(file):
    definition = yaml.safe_load(file.read_text())
    jobs = definition["jobs"].values() if "jobs" in definition else [definition["runs"]]
    for step in (step for job in jobs for step in job["steps"]):
        assert "${{" not in step.get("run", "")
        assert re.fullmatch(r"\./.*|.*@[0-9a-f]{40}", step.get("uses", "./"))
    assert "runs" in definition or definition["permissions"] == {"contents": "read"}


def test_zizmor_finds_nothing():
    assert "No findings" in output_of(PROGRAMS / "zizmor", "--offline", "--no-progress", GITHUB)


def test_actionlint_finds_nothing():
    if not shutil.which("actionlint"):
        pytest.skip("the machine has no actionlint")
    assert output_of("actionlint", *GITHUB.glob("workflows/*.yml"), cwd=CHECKOUT) == ""


def test_the_action_builds_and_keeps_its_arguments_as_text(project, tmp_path, namespaces):
    project.demo()
    (tmp_path / "sourcekiln").symlink_to(PROGRAMS.parent)  # in place of the step that installs it
    word = "$(exit 1) it's"
    variables = {
        "RUNNER_TEMP": str(tmp_path),
        "RUNNER_OS": "Linux",
        "RUNNER_ARCH": "X64",
        "TARGET": "demo-cpu",
        "ARGUMENTS": f"\n-D\r\nDEMO_WORD={word}\n",
        "DEADLINE": "9m",
        "GITHUB_OUTPUT": str(tmp_path / "outputs"),
        "GITHUB_ENV": os.devnull,
    }
    subprocess.run(
        ["bash", GITHUB / "actions/build/steps.sh", "build"], cwd=project.root, env=project.env | variables, check=True
    )
    outputs = dict(line.split("=", 1) for line in (tmp_path / "outputs").read_text().splitlines())
    assert outputs["prefix"] == str(project.prefix()) and outputs["package"].endswith(".tar.gz")
    assert project.says() == f"{word} 41"


@pytest.mark.slow
def test_the_example_project_works_from_outside(project):
    shutil.copytree(
        CHECKOUT / "examples/project", project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("install")
    )
    project.run("nox", "-s", "greeter-cpu")
    assert project.run("invoke", "greet").stdout == "Good morning!\n"
