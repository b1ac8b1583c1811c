"""One behaviour suite, run through kiln, invoke and nox."""

import json

import pytest
from client import DEMO, FIX, tarball


@pytest.fixture(params=["kiln", "invoke", "nox"])
def do(request, project, server):
    project.demo(source=server.publish(tarball(DEMO)), backends={"cpu": {}, "opencl": {}})

    def run(tasks, *options, target="demo-cpu", **settings):
        arguments = {
            "kiln": [*tasks.split(), target, *options],
            "invoke": [*tasks.split(), "--", target, *options],
            "nox": ["-s", target, "--", *tasks.split(), *options],
        }
        return project.run(request.param, *arguments[request.param], **settings)

    return run


def objects(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.slow
def test_a_chain_builds_once_and_then_rests(do, project, server):
    first = objects(do("fetch build install smoke", "--json"))
    assert [(each["task"], each.get("ran")) for each in first] == [
        ("fetch", ["fetch"]),
        ("build", ["patch", "configure", "build"]),
        ("install", ["install"]),
        ("smoke", None),
    ]
    assert {check["status"] for check in first[-1]["checks"]} == {"passed"}
    assert project.says() == "plain 41"
    assert [each["ran"] for each in objects(do("fetch build install", "--json"))] == [[], [], []]
    assert len(server.requests) == 1


@pytest.mark.slow
def test_options_reach_every_task_as_typed_and_a_bare_smoke_keeps_them(do, project):
    word = "two  words, $HOME `id` it's"
    project.write({"my fix.patch": FIX})
    do("build install", "-D", f"DEMO_WORD={word}", "--patch", "my fix.patch")
    assert project.says() == f"{word} 42"
    smoked = do("fetch smoke")
    assert f"{word} 42" in smoked.stdout
    assert "configure" not in smoked.text and "changed" not in smoked.text


def test_a_named_target_is_built_in_place_of_the_default(do, project):
    do("install", target="demo-opencl")
    assert [path.name for path in (project.root / "install").iterdir()] == ["demo-opencl"]


@pytest.mark.slow
def test_a_compile_error_shows_the_error_and_the_log(do, project):
    project.write({"bad.patch": FIX.replace("42", "undeclared_thing")})
    text = do("build", "--patch", "bad.patch", status=1).text
    assert "demo.c:6" in text and "undeclared_thing" in text and "logs/build.log" in text


def test_wrong_usage_exits_with_2_and_the_nearest_name(do):
    assert "did you mean '--cuda-arch'" in do("build", "--cuda-arc", "8.6", status=2).text


def test_bare_invoke_builds_the_default_target(project):
    project.demo()
    project.run("invoke", "fetch", "build", "install")
    assert project.says() == "plain 41"


def test_invoke_flags_count_for_the_whole_chain(project):
    project.demo(backends={"cpu": {}, "opencl": {}})
    done = project.run("invoke", "fetch", "patch", "--json", "configure", "--target", "demo-opencl")
    assert [each["target"] for each in objects(done)] == ["demo-opencl"] * 3


def test_invoke_leaves_other_tasks_flags_alone_and_takes_calls_from_python(project):
    project.demo(backends={"cpu": {}, "opencl": {}})
    own = "from invoke import task\n@task\ndef deploy(c, target=''):\n    ns['plan'](c, target=target, json=True)\n"
    project.write({"tasks.py": (project.root / "tasks.py").read_text() + own + "ns.add_task(deploy)\n"})
    done = project.run("invoke", "deploy", "--target", "demo-opencl")
    assert objects(done)[0]["target"] == "demo-opencl"
    done = project.run("invoke", "plan", "--json", "deploy", "--target", "demo-opencl")
    assert objects(done)[0]["target"] == "demo-cpu"


def test_invoke_dry_builds_nothing(project):
    project.demo()
    assert "stale" in project.run("invoke", "--dry", "install").stdout
    assert not (project.home / "work").exists()


@pytest.mark.slow
def test_nox_sessions_are_tagged_and_none_runs_unasked(project):
    project.demo()
    listed = json.loads(project.run("nox", "-l", "--json", "-t", "cuda").stdout)
    assert {session["session"]: session["tags"] for session in listed}["opencv-cuda"] == ["opencv", "cuda"]
    project.run("nox")
    assert not (project.home / "work").exists()
    assert "demo-cpu: 4 passed" in project.run("nox", "-s", "demo-cpu").stdout


def test_the_project_is_found_from_a_subfolder_and_paths_mean_where_they_are_typed(project):
    project.demo()
    project.kiln("install", "--prefix", "here", cwd=project.root / "demo")
    assert project.says(project.root / "demo/here") == "plain 41"


def test_the_stages_are_functions(project, monkeypatch):
    from sourcekiln import api

    project.demo()
    monkeypatch.setenv("KILN_HOME", str(project.home))
    result = api.install(project=project.root, defines={"DEMO_WORD": "typed"})
    assert result.ran == ["patch", "configure", "build", "install"]
    assert project.says(result.prefix) == "typed 41"
    (result.prefix / "lib/libdemo.so").unlink()
    with pytest.raises(api.SmokeFailed) as raised:
        api.smoke("demo-cpu", project=project.root)
    assert [check.name for check in raised.value.checks if check.status == "failed"] == ["files", "bin/tool"]
