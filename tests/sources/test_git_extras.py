"""Git LFS and submodules."""

import shutil

import pytest
from client import Repository, data_project


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git-lfs"), reason="the machine has no git-lfs")
def test_git_lfs_files_arrive_and_a_pointer_is_never_installed(project, tmp_path):
    upstream = Repository(tmp_path / "upstream", {})
    upstream.git("lfs", "install", "--local")
    upstream.commit(data_project("model") | {".gitattributes": "model.txt filter=lfs -text\n"})
    assert "git-lfs" in upstream.git("show", "HEAD:model.txt")
    project.recipes(demo={"source": upstream.source("main")})
    project.kiln("fetch")
    project.forget_downloads()
    project.kiln("install")
    assert (project.prefix() / "share/model.txt").read_text() == "one"

    project.recipes(demo={"source": upstream.source("main") | {"lfs": False}})
    assert "pointers in place of share/model.txt" in project.kiln("install", status=1).stderr
    shutil.rmtree(upstream.folder / ".git/lfs/objects")
    project.recipes(demo={"source": upstream.source("HEAD")})
    assert "model.txt could not be fetched" in project.kiln("fetch", status=1).stderr


def test_a_submodule_that_git_would_skip_is_skipped(project, repository):
    repository.commit({".gitmodules": '[submodule "a"]\npath = a\nurl = ../nowhere\nupdate = none\n'})
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},a")
    repository.git("commit", "-qm", "a")
    project.demo(source=repository.source("main"))
    assert (project.source() / "demo.c").exists()
