import tempfile
from pathlib import Path

import pytest
from client import DEMO, sha256, tarball
from hypothesis import given
from hypothesis import strategies as st

from sourcekiln.model.lock import ArchivePin, GitPin, MergePin, Pool, PullPin, read_lock, write_lock
from sourcekiln.store.tree import list_source_folder, tree_hash

hashes, commits = (st.binary(min_size=size, max_size=size).map(bytes.hex) for size in (32, 20))
names = st.text(st.characters(codec="utf-8"), max_size=12)
packages = st.builds("conda-forge/linux-64/a-1-0.conda {} b".format, hashes)
entries = st.one_of(
    st.builds(ArchivePin, names, hashes, hashes),
    st.builds(GitPin, names, commits, hashes),
    st.builds(PullPin, names, commits, commits, hashes, st.none() | commits),
    st.builds(MergePin, names, hashes, hashes),
    st.builds(Pool, names, st.just("linux-64"), st.tuples(names), st.tuples(packages, packages)),
)


@pytest.mark.slow
@given(st.lists(entries, max_size=6, unique_by=lambda entry: entry.name), st.randoms())
def test_a_lock_reads_back_whole_and_its_text_ignores_order(pins, random):
    with tempfile.TemporaryDirectory() as folder:
        one, other = Path(folder, "one"), Path(folder, "other")
        write_lock(one, pins)
        write_lock(other, random.sample(pins, len(pins)))
        assert set(read_lock(one)) == set(pins)
        assert one.read_bytes() == other.read_bytes()


@pytest.mark.slow
def test_a_branch_is_pinned_once_and_only_update_moves_it(project, repository):
    project.demo(source=repository.source("main"))
    assert "no git entry" in project.kiln("lock", "--check", status=1).stderr
    assert not (project.root / "kiln.lock").exists()
    project.kiln("fetch")
    before = (project.root / "kiln.lock").read_text()
    moved = repository.commit({"new": ""})
    project.forget_downloads()
    project.kiln("lock")
    assert not (project.source() / "new").exists() and (project.root / "kiln.lock").read_text() == before
    project.kiln("lock", "--update")
    changed = set((project.root / "kiln.lock").read_text().splitlines()) - set(before.splitlines())
    assert len(changed) == 2 and f'commit = "{moved}"' in changed
    assert (project.source() / "new").exists()

    project.demo(source=repository.source(moved[:8]))
    assert "dropped git" in project.kiln("lock", "--update").stderr


@pytest.mark.slow
def test_a_regenerated_archive_is_taken_only_for_its_tree(project, server):
    project.demo(source=server.publish(tarball(DEMO)))
    key = project.json("plan")["key"]
    project.kiln("lock")
    locked = (project.root / "kiln.lock").read_text()

    server.publish(tarball(DEMO, top="renamed/", mtime=5))
    project.forget_downloads()
    assert "same tree hash" in project.kiln("patch").stderr
    assert project.json("plan")["key"] == key
    server.publish(tampered := tarball(DEMO | {"extra": ""}))
    project.forget_downloads()
    assert sha256(tampered) in project.kiln("fetch", status=1).stderr
    assert (project.root / "kiln.lock").read_text() == locked


def test_a_declared_tree_is_the_pin_of_any_origin(project, server, repository):
    tree = tree_hash(list_source_folder(repository.folder, ()))
    project.demo(source={"url": f"{server.url}/gone", "tree": tree, **repository.source()})
    assert (project.source() / "demo.c").exists() and not (project.root / "kiln.lock").exists()
    project.demo(source={"tree": "0" * 64, **repository.source()})
    assert "not the pinned tree" in project.kiln("fetch", status=1).stderr


def test_another_version_is_pinned_on_first_use(project, server):
    first = server.publish(tarball(DEMO))
    server.publish(second := tarball(DEMO | {"two": ""}), "demo-2.0.tar.gz")
    project.demo(source=first)
    assert "write {version}" in project.kiln("plan", "--version", "2.0", status=2).stderr
    project.demo(source=first | {"url": first["url"].replace("1.0.tar", "{version}.tar")})
    assert (project.source("--version", "2.0") / "two").exists()
    assert sha256(second) in (project.root / "kiln.lock").read_text()
    server.publish(tarball(DEMO), "demo-2.0.tar.gz")
    project.forget_downloads()
    assert "not the pinned file" in project.kiln("fetch", "--version", "2.0", status=1).stderr


def test_a_lock_from_a_newer_release_is_refused_and_kept(bare_project):
    bare_project.demo()
    bare_project.write({"kiln.lock": "format = 2\n"})
    assert "upgrade sourcekiln" in bare_project.kiln("lock", status=2).stderr
    assert (bare_project.root / "kiln.lock").read_text() == "format = 2\n"


@pytest.mark.slow
def test_vendor_builds_on_a_machine_that_was_never_online(project, bare_project, server):
    source = server.publish(tarball(DEMO))
    for each in (project, bare_project):
        each.demo(source=source)
    assert "kiln vendor" in bare_project.kiln("install", "--network", "off", status=1).stderr
    project.kiln("vendor", "--packages")
    (project.root / "vendor").rename(bare_project.root / "vendor")
    server.requests.clear()
    bare_project.kiln("smoke", "--network", "off")
    assert bare_project.says() == "plain 41" and server.requests == []


def test_a_vendor_folder_served_over_http_is_a_mirror(project, server):
    source = server.publish(tarball(DEMO))
    project.demo(source=source)
    (name,) = project.json("vendor")["files"]
    server.files = {f"/mirror/{name}": (project.root / "vendor" / name).read_bytes()}
    (project.root / "vendor" / name).write_bytes(b"damaged")
    project.forget_downloads()
    project.demo(source=source, top={"mirrors": [f"{server.url}/mirror/"], "network": "mirrors"})
    assert (project.source() / "demo.c").exists()


def test_lock_passes_over_a_backend_that_the_settings_do_not_suit(project):
    project.settings(
        {"default": "opencv-cuda", "recipes": {"opencv": {"cuda-arch": "8.6", "options": {"cublas": True}}}}
    )
    assert "opencv-cpu is not locked" in project.kiln("lock", "--check").stderr
