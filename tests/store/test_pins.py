"""A pin ties an origin to its content, and kiln.lock loses nothing."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
from client import DEMO, FIX, sha256, tarball, write_tree
from msgspec.structs import replace

from sourcekiln import Git, KilnError, Part, Url
from sourcekiln.model.lock import PatchPin, Pool, read_lock, write_lock
from sourcekiln.model.source import patch_at
from sourcekiln.sources.assemble import assemble, blobs_of
from sourcekiln.sources.git import default_branch
from sourcekiln.sources.identity import source_identity
from sourcekiln.sources.patch_files import pin_patches
from sourcekiln.sources.pinning import pin_source
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins

ONE, TWO = tarball(DEMO), tarball(DEMO | {"two": ""})


@pytest.fixture
def store(tmp_path, server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    server.files |= {"/1": ONE, "/2": TWO, "/also-1": ONE}
    return Store(tmp_path / "home", tmp_path)


def fetch(store, origin, mode="use", **part):
    pinned = pin_source(store, Pins(store.project, store.home, mode), [Part("demo", [origin], **part)], [])
    store.obtain_all(blobs_of(store, pinned), "sources")
    return pinned


def test_a_new_url_must_give_the_stored_hash_and_is_asked_once(store, server):
    for name in ("1", "1", "also-1", "also-1"):
        fetch(store, Url(f"{server.url}/{name}", sha256(ONE)))
    stale = Url(f"{server.url}/2", sha256(ONE))
    fetch(store, stale, "check")
    assert [path for path, _ in server.requests] == ["/1", "/also-1"]
    with pytest.raises(KilnError, match=sha256(TWO)):
        fetch(store, stale)
    with pytest.raises(KilnError, match="network is 'off'"):
        fetch(replace(store, network="off"), stale)
    write_tree(store.vendor, {f"archives/{sha256(ONE)}": ONE})
    assert fetch(replace(store, network="off"), stale)[0].sha256 == sha256(ONE)


def test_an_older_store_works_offline_and_is_checked_once_online(store, server):
    write_tree(store.root, {f"archives/{sha256(ONE)}": ONE})
    stale = Url(f"{server.url}/2", sha256(ONE))
    fetch(replace(store, network="off"), stale)
    with pytest.raises(KilnError, match=sha256(TWO)):
        fetch(store, stale)


def test_a_pinned_local_archive_may_go_but_not_change(store):
    write_tree(store.project, {"a.tgz": ONE})
    fetch(store, Url("a.tgz"))
    write_tree(store.project, {"a.tgz": TWO})
    with pytest.raises(KilnError, match="not the pinned file"):
        fetch(store, Url("a.tgz"))
    (store.project / "a.tgz").unlink()
    assert fetch(store, Url("a.tgz"))[0].sha256 == sha256(ONE)


def test_another_commit_must_give_the_stored_tree(store, repository):
    url = str(repository.folder)
    (first,) = fetch(store, Git(url, "v1.0"))
    newer = repository.commit({"new": ""})
    with pytest.raises(KilnError, match="not the pinned tree"):
        fetch(store, Git(url, "main"), tree=first.tree)
    lock = store.project / "kiln.lock"
    lock.write_text(lock.read_text().replace(first.commit, newer))
    with pytest.raises(KilnError, match="not the pinned tree"):
        fetch(store, Git(url, "v1.0"))
    assert default_branch(store, url) == "main"


def test_a_git_source_that_expects_its_history_gets_a_note(store, repository, capsys):
    repository.commit({".gitattributes": "version.txt export-subst\n"})
    for rev, is_noted in (("v1.0", False), ("main", True)):
        assemble(store, fetch(store, Git(str(repository.folder), rev)), [], store.project / rev)
        assert ("expects git's history" in capsys.readouterr().err) == is_noted


def test_a_patch_by_url_is_pinned_and_vendored(store, server):
    parts = fetch(store, Url(f"{server.url}/1"))
    patch = replace(patch_at(f"{server.url}/fix.patch?key=SEKRET", Path()), strip=2)
    server.files["/fix.patch"] = b"<html><title>Log in</title>"
    with pytest.raises(KilnError, match="a web page"):
        pin_patches(store, Pins(store.project, store.home), [patch])
    server.files["/fix.patch"] = FIX.replace("/demo.c", "/x/demo.c").encode()
    pinned = pin_patches(store, Pins(store.project, store.home), [patch])
    words = source_identity(parts, pinned)
    assert words["patch 1"] == f"fix.patch, sha256 {sha256(server.files['/fix.patch'])}, strip 2"
    assert "SEKRET" not in (store.project / "kiln.lock").read_text()

    stored = store.obtain_all(blobs_of(store, parts, pinned), "vendor")
    write_tree(store.vendor, {file.relative_to(store.root): file.read_bytes() for file in stored})
    shutil.rmtree(store.home)
    offline = replace(store, network="off")
    assemble(offline, parts, pin_patches(offline, Pins(store.project, store.home), [patch]), store.project / "t")
    assert "return 42" in (store.project / "t/demo.c").read_text()


def test_writers_with_their_own_homes_keep_each_others_pins_in_a_linked_lock(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "kiln.lock").symlink_to("../shared.lock")
    together = Barrier(4)

    def pin(name):
        def resolve():
            together.wait()
            return PatchPin(name, "0" * 64)

        return Pins(project, tmp_path / name).pinned(PatchPin, name, resolve)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(pin, "abcd")) == read_lock(tmp_path / "shared.lock")
    assert [(path.name, path.is_symlink()) for path in project.iterdir()] == [("kiln.lock", True)]


def test_an_update_keeps_other_platforms_and_what_was_pinned_meanwhile(tmp_path):
    from sourcekiln.toolchain.machine import this_platform

    write_lock(tmp_path / "kiln.lock", [Pool("ours", this_platform(), (), ()), Pool("theirs", "aix-64", (), ())])
    updating = Pins(tmp_path, tmp_path / "one", "update")
    Pins(tmp_path, tmp_path / "two").pinned(PatchPin, "new", lambda: PatchPin("new", "0" * 64))
    updating.drop_unused()
    assert [entry.name for entry in read_lock(updating.path)] == ["new", "theirs"]


@pytest.mark.parametrize(("text", "cause"), [("", "is empty"), ("format = 1\n<<<<<<< HEAD\n", "conflict markers")])
def test_a_damaged_lock_is_named(tmp_path, text, cause):
    with pytest.raises(KilnError, match=cause):
        read_lock(write_tree(tmp_path, {"kiln.lock": text}) / "kiln.lock")


def test_an_unpinned_archive_past_the_limit_says_so(store, server, monkeypatch):
    monkeypatch.setattr("sourcekiln.store.archive.MOST_FILES", 2)
    with pytest.raises(KilnError, match="past the limit"):
        fetch(store, Url(f"{server.url}/1"))
