"""Pull requests, on real git repositories."""

import shutil
import tomllib

import pytest
from client import DEMO, Repository, tarball

from sourcekiln.store.tree import list_folder, tree_hash

ANSWER = {"demo.c": DEMO["demo.c"].replace("41", "42")}
COMMENT = {"demo.c": "// comment\n" + DEMO["demo.c"]}


def lock(project):
    return tomllib.loads((project.root / "kiln.lock").read_text())


@pytest.mark.slow
def test_requests_stay_put_after_a_force_push_and_a_deletion(project, repository):
    head = repository.pull_request(1, ANSWER)
    repository.pull_request(2, COMMENT)
    project.demo(source=repository.source(), pulls=[1, 2])
    project.kiln("install", "vendor")
    assert project.says() == "plain 42"
    locked = lock(project)
    assert (locked["pull"][0]["head"], locked["pull"][0]["base"]) == (head, repository.git("rev-parse", "v1.0"))
    tree = locked["merge"][0]["tree"]
    assert tree_hash(list_folder(project.source())) == tree

    repository.pull_request(1, {"demo.c": "broken"})
    project.kiln("clean", "lock")
    assert tree_hash(list_folder(project.source())) == tree
    shutil.rmtree(repository.folder)
    project.forget_downloads()
    assert tree_hash(list_folder(project.source("--network", "off"))) == tree
    assert lock(project) == locked


@pytest.mark.slow
def test_another_machine_fetches_the_locked_commits_and_update_moves_them(project, repository):
    repository.git("branch", "keeps-it", repository.pull_request(1, ANSWER))
    project.demo(source=repository.source(), pulls=[1])
    project.kiln("lock")
    repository.pull_request(1, COMMENT)
    project.forget_downloads()
    assert (project.source() / "demo.c").read_text() == ANSWER["demo.c"]
    assert "moved pull" in project.kiln("lock", "--update").stderr
    assert (project.source() / "demo.c").read_text() == COMMENT["demo.c"]


@pytest.mark.parametrize("merge_ref", [True, False])
@pytest.mark.parametrize("base", ["main", "next"])
def test_only_the_requests_own_changes_come(project, repository, base, merge_ref):
    repository.commit({"newer": "history", **COMMENT})
    repository.git("checkout", "-q", "-b", "next")
    repository.commit({"branch": "history"})
    repository.pull_request(1, {"demo.c": "// comment\n" + ANSWER["demo.c"]}, base, merge_ref=merge_ref)
    project.demo(source=repository.source())
    source = project.source("--pull", "1")
    assert sorted(path.name for path in source.iterdir()) == sorted(DEMO)
    assert (source / "demo.c").read_text() == ANSWER["demo.c"]


def test_an_archive_takes_a_gitlab_request_with_a_rename_a_binary_and_a_mode(project, server, tmp_path):
    files = DEMO | {"logo.bin": b"\0old", ".gitignore": "*.bin\n", ".gitattributes": "* text=auto eol=crlf\n"}
    repository = Repository(tmp_path / "upstream", files)
    changes = {"demo.c": None, "src/demo.c": ANSWER["demo.c"], "logo.bin": b"\0new"}
    executable = lambda: (repository.folder / "main.c").chmod(0o755)  # noqa: E731
    repository.pull_request(5, changes, refs="refs/merge-requests", prepare=executable)
    project.demo(source=server.publish(tarball(files | COMMENT)), upstream=str(repository.folder), pulls=[5])
    source = project.source()
    assert (source / "src/demo.c").read_bytes() == ("// comment\n" + ANSWER["demo.c"]).encode()
    assert (source / "logo.bin").read_bytes() == b"\0new" and not (source / "demo.c").exists()
    assert list_folder(source)["main.c"][0] == "exec"


@pytest.mark.slow
@pytest.mark.parametrize("how", ["--no-ff", "--ff-only"])
def test_a_request_that_was_merged(project, repository, how):
    repository.git("merge", "-q", how, "-m", "merge", repository.pull_request(1, ANSWER, merge_ref=False))
    repository.commit({"later": ""})
    project.demo(source=repository.source("main"), pulls=[1])
    assert "pull request 1 is already in the source" in project.kiln("patch").stderr
    project.kiln("lock", "--check")

    project.demo(source=repository.source(), pulls=[1])
    if how == "--ff-only":
        assert "its base is unknown" in project.kiln("patch", status=1).stderr
        project.demo(source=repository.source(), pulls=[{"number": 1, "base": "v1.0"}])
    assert "42" in (project.source() / "demo.c").read_text() and not (project.source() / "later").exists()


def test_a_conflict_names_both_requests_and_the_file(project, repository):
    repository.pull_request(1, ANSWER)
    repository.pull_request(2, {"other": ""})
    repository.pull_request(3, {"demo.c": DEMO["demo.c"].replace("41", "43")})
    project.demo(source=repository.source(), pulls=[1, 2, 3])
    assert "pull request 3 conflicts with pull request 1 in demo.c" in project.kiln("patch", status=1).stderr
    project.demo(source=repository.source(), pulls=[9])
    assert "has no pull request 9" in project.kiln("patch", status=1).stderr


@pytest.mark.slow
def test_the_hosts_merge_commit_is_pinned_alike(project, repository):
    repository.commit({"newer": "history"})
    repository.pull_request(4481, ANSWER)
    merge = repository.git("rev-parse", "refs/pull/4481/merge")
    project.demo(source=repository.source(), pulls=[{"number": 4481, "checkout": "merge"}])
    project.kiln("vendor")
    assert lock(project)["pull"][0]["merge"] == merge
    repository.git("update-ref", "-d", "refs/pull/4481/merge")
    project.forget_downloads()
    assert (project.source() / "newer").exists() and "42" in (project.source() / "demo.c").read_text()
    assert "no merge commit" in project.kiln("lock", "--update", status=1).stderr


@pytest.mark.slow
def test_submodules_are_exported_and_a_request_can_move_one(project, repository, tmp_path):
    library = Repository(tmp_path / "library", {"version": "1", "same": "x"})
    repository.git("submodule", "add", "-q", "../library", "third_party/library")
    repository.commit({})
    moved = library.commit({"version": "2"})

    def bump():
        repository.git("-C", "third_party/library", "fetch", "-q")
        repository.git("-C", "third_party/library", "checkout", "-q", moved)

    repository.pull_request(1, {}, prepare=bump, merge_ref=False)
    project.demo(source=repository.source("main"))
    assert (project.source() / "third_party/library/version").read_text() == "1"
    assert (project.source("--pull", "1") / "third_party/library/version").read_text() == "2"


def test_the_users_git_settings_do_not_change_the_tree(project, repository, tmp_path):
    repository.pull_request(1, ANSWER)
    project.demo(source=repository.source(), pulls=[1])
    project.kiln("lock")
    expected = lock(project)
    project.write({"kiln.lock": None, "gitconfig": "[core]\nautocrlf = true\n[commit]\ngpgsign = true\n"})
    project.forget_downloads()
    project.kiln("lock", GIT_CONFIG_GLOBAL=project.root / "gitconfig", GIT_DIR=repository.folder / ".git")
    assert lock(project) == expected
