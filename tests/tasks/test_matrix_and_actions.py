import json
import os
import re
import shutil
import subprocess

import pytest
import yaml
from client import CHECKOUT, DEMO, PROGRAMS, cmake, data_project, output_of
from workflows import caller, run_workflow

from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins
from sourcekiln.toolchain import conda
from sourcekiln.toolchain.packages import select_packages

LEFTOVERS = shutil.ignore_patterns("install", ".nox", "kiln.lock")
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


def test_shards_are_one_more_axis(bare_project):
    found = rows(bare_project, "--recipe", "caffe", "--backend", "cpu,cuda", "--shards", "2")
    assert [f"{row['backend']} {row['shard']}" for row in found] == ["cpu 1/2", "cpu 2/2", "cuda 1/2", "cuda 2/2"]
    for count, said in (("0", "from 1 to 256"), ("2/4", "from 1 to 256"), ("100", "has 300 jobs")):
        assert said in bare_project.kiln("matrix", "--recipe", "caffe", "--shards", count, status=2).stderr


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
    for step in (step for job in jobs for step in job.get("steps", ())):
        assert "${{" not in step.get("run", "")
        assert re.fullmatch(r"\./.*|.*@[0-9a-f]{40}", step.get("uses", "./"))
    given = [job.get("permissions", definition.get("permissions")) for job in definition.get("jobs", {}).values()]
    assert all(each == {"contents": "read"} for each in given[:-1] or given)  # the last may have its caller's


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
        "ARGUMENTS": f"\n-D\r\nDEMO_WORD={word}\n--wheel\n--junit=checks.xml",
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
    shutil.copytree(CHECKOUT / "examples/project", project.root, dirs_exist_ok=True, ignore=LEFTOVERS)
    project.run("nox", "-s", "greeter-cpu")
    assert project.run("invoke", "greet", "--", "-k", "mine").stdout == "Good morning!\n"
    assert "opencv" not in project.run("nox", "-l").stdout + project.run("invoke", "targets").stdout
    assert "do not offer opencv-cpu" in project.run("invoke", "plan", "--target", "opencv-cpu", status=2).stderr


@pytest.mark.slow
def test_a_session_of_ones_own_gets_the_wheel_and_the_variables(project, index):
    shutil.copytree(CHECKOUT / "examples/project", project.root, dirs_exist_ok=True, ignore=LEFTOVERS)
    session = """
@nox.session(reuse_venv=True)
def mine(session):
    install(session, "checksum-cpu")
    install(session, "greeter-cpu")
    session.run("python", "-c", "import checksum, os; os.system('greet'); print(checksum.adler32(b'a'))")
"""
    project.write({"noxfile.py": (project.root / "noxfile.py").read_text() + session})
    first, second = (project.run("nox", "-s", "mine") for _ in range(2))
    assert first.stdout == second.stdout == "Good morning!\n6422626\n"
    assert "build" not in second.stderr and "urllib3" not in first.stderr


@pytest.mark.slow
def test_our_tasks_come_before_ones_own_with_their_own_targets(project):
    project.recipes(a={"files": data_project("a")}, b={"files": data_project("b")})
    own = """
from invoke import call, task
@task(pre=[call(ns["install"], target="a-cpu"), call(ns["install"], target="b-cpu")])
def mine(context): pass
ns.add_task(mine)
"""
    project.write({"tasks.py": (project.root / "tasks.py").read_text() + own})
    project.run("invoke", "mine")
    assert sorted(path.name for path in (project.root / "install").iterdir()) == ["a-cpu", "b-cpu"]


def test_pythons_and_torches_multiply_only_what_they_change(bare_project):
    extension = {"files": {}, "build-system": "python", "build-requires": ["torch"], "backends": {"cuda": {}}}
    bare_project.recipes(plain={"files": {}}, ext=extension)
    found = rows(bare_project, "plain-cpu", "opencv-cpu", "ext-cuda", "--pythons", "3.11,3.12", "--torches", "2.8,2.9")
    assert [row["recipe"] for row in found] == ["plain", *["opencv"] * 2, *["ext"] * 4]
    assert [found[-1][name] for name in ("python", "torch", "cuda")] == ["3.12", "2.9", ""]
    assert "changes none" in bare_project.kiln("matrix", "plain-cpu", "--torches", "2.9", status=2).stderr


@pytest.mark.slow
def test_another_repository_calls_the_workflow_and_a_second_run_compiles_nothing(project, tmp_path, namespaces):
    store = Store(project.home, project.root, "mirrors", conda_mirror=os.environ.get("KILN_CONDA_MIRROR"))
    act = conda.install(
        store, select_packages(store, Pins(project.root, project.home), "linux-64", ["act=0.2.87", "jq"])
    )
    project.env["PATH"] += f":{act / 'bin'}"
    example = CHECKOUT / "examples/project/checksum"
    files = {f"checksum/{file.name}": file.read_text() for file in example.iterdir() if file.is_file()}
    files["kiln.toml"] = '[recipes.checksum]\nsource = { path = "checksum" }\nbuild-system = "python"\n'
    repository = caller(tmp_path / "caller", files, targets="checksum-cpu", pythons="3.11", attest=True, shards=2)
    kept, environment = tmp_path / "kept", project.env | {"KILN_NETWORK": "mirrors"}
    said = run_workflow(act / "bin/act", repository, kept, environment)
    assert (
        "checksum-cpu: shard 2/2 done" in said and "1 of 1 compiles from the cache" in said.partition("build done")[2]
    )
    assert list((kept / "artifacts").glob("share-of-dist-*"))
    (wheel,) = (kept / "artifacts/dist").glob("checksum-*-cp311-*.whl")
    assert wheel.name in (kept / "attested").read_text()
    for folder in (kept / "artifacts", project.home / "work", project.home / "ccache"):
        shutil.rmtree(folder)
    said = run_workflow(act / "bin/act", repository, kept, environment)
    assert "checksum-cpu: build" not in said and "checksum-cpu: configure" not in said
    assert wheel.exists() and len(list((kept / "cache").iterdir())) == 1
