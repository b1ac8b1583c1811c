"""Unpacking and the tree hash."""

import io
import tempfile
from pathlib import Path

import pytest
from client import tarball, write_tree
from hypothesis import given
from hypothesis import strategies as st

from sourcekiln.store import archive
from sourcekiln.store.archive import BadArchive, archive_tree_hash, tarfile, unpack, zipfile
from sourcekiln.store.packing import pack
from sourcekiln.store.tree import link_record, list_folder, tree_hash

names = st.text("abé 1_", min_size=1, max_size=4).map(lambda text: f"n{text}x")
paths = st.builds(lambda folders, name: "/".join([*folders, name + ".c"]), st.lists(names, max_size=2), names)
trees = st.dictionaries(paths, st.tuples(st.binary(max_size=40), st.booleans()), max_size=6).map(
    lambda tree: tree | {"README": (b"top\r\n", False)}
)


def write_archive(path, tree, kind, top):
    if kind == "zip":
        with zipfile.ZipFile(path, "w") as zipped:
            for name, (content, executable) in tree.items():
                entry = zipfile.ZipInfo(top + name)
                entry.external_attr = (0o100755 if executable else 0o100600) << 16
                zipped.writestr(entry, content)
        return
    with tarfile.open(path, f"w:{kind}") as tar:
        for name, (content, executable) in reversed(tree.items()):
            entry = tarfile.TarInfo(top + name)
            entry.size, entry.mode = len(content), 0o700 if executable else 0o664
            tar.addfile(entry, io.BytesIO(content))


@given(trees, st.sampled_from(["", "gz", "xz", "bz2", "zst", "zip"]), st.sampled_from(["", "./", "top-1.0/"]))
def test_every_form_of_a_tree_has_one_hash_and_unpacks_to_it(tree, kind, top):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = write_tree(scratch / "folder", {path: content for path, (content, _) in tree.items()})
        for path, (_, executable) in tree.items():
            (folder / path).chmod(0o755 if executable else 0o644)
        write_archive(scratch / "archive", tree, kind, top)
        pack(folder, scratch / "ours")
        assert list_folder(unpack(scratch / "archive", scratch / "out")) == list_folder(folder)
        assert (
            archive_tree_hash(scratch / "archive")
            == archive_tree_hash(scratch / "ours")
            == tree_hash(list_folder(folder))
        )


listings = st.dictionaries(
    paths, st.tuples(st.sampled_from(["file", "exec", "link"]), st.sampled_from("01")), max_size=3
)


@given(listings, listings)
def test_different_trees_have_different_hashes(one, other):
    assert (tree_hash(one) == tree_hash(other)) == (one == other)


def test_the_tree_hash_follows_its_definition():
    import hashlib

    target = hashlib.sha256(b"b").hexdigest()
    assert tree_hash({"a": link_record("b")}) == hashlib.sha256(f"link {target} a\0".encode()).hexdigest()


steps = st.lists(st.sampled_from(["a", "b", "..", "."]), min_size=1, max_size=3).map("/".join)
members = st.lists(
    st.tuples(steps, st.sampled_from([tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE]), steps), max_size=4
)


@given(members, st.booleans())
def test_unpacking_never_leaves_its_folder(entries, absolute):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        folder = scratch / "1/2/3/out"
        folder.mkdir(parents=True)
        with tarfile.open(scratch / "archive", "w") as tar:
            for path, kind, target in entries:
                entry = tarfile.TarInfo(path)
                entry.type, entry.linkname = kind, f"{scratch}/1/2/3/{target}" if absolute else target
                tar.addfile(entry)
        try:
            unpack(scratch / "archive", folder)
        except BadArchive as refusal:
            assert "archive" in refusal.message
        outside = {path for path in scratch.rglob("*") if not path.is_relative_to(folder)}
        assert outside == {scratch / "archive", *folder.parents[:3]}


def test_links_inside_survive_and_one_that_leads_out_is_refused(tmp_path):
    folder = write_tree(tmp_path / "tree", {"a/file": "x"})
    (folder / "link").symlink_to("a/file")
    pack(folder, tmp_path / "good")
    assert (unpack(tmp_path / "good", tmp_path / "out") / "link").read_text() == "x"
    (folder / "a/up").symlink_to("../..")
    pack(folder, tmp_path / "bad")
    with pytest.raises(BadArchive, match="leads outside"):
        unpack(tmp_path / "bad", tmp_path / "out2")


def test_an_oversized_archive_is_refused_from_its_headers(tmp_path, monkeypatch):
    entry = tarfile.TarInfo("huge")
    entry.size = archive.MOST_BYTES + 1
    (tmp_path / "huge").write_bytes(entry.tobuf(tarfile.GNU_FORMAT))
    with pytest.raises(BadArchive, match="past the limit"):
        unpack(tmp_path / "huge", tmp_path / "out")
    monkeypatch.setattr(archive, "MOST_FILES", 2)
    (tmp_path / "many").write_bytes(tarball(dict.fromkeys("abc", "")))
    with pytest.raises(BadArchive, match="past the limit of 2 files"):
        unpack(tmp_path / "many", tmp_path / "out")


@pytest.mark.parametrize("content", [b"", b"<html>", tarball({"a": bytes(range(256)) * 400})[:300]], ids=len)
def test_what_is_no_whole_archive_is_named(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(BadArchive, match="not a whole tar or zip"):
        unpack(tmp_path / "file", tmp_path / "out")


def test_what_macos_adds_to_an_archive_does_not_count(tmp_path):
    write_tree(
        tmp_path, {"clean": tarball({"a": "x"}), "mac": tarball({"t/a": "x", "._t": "", "__MACOSX/t": ""}, top="")}
    )
    assert archive_tree_hash(tmp_path / "mac") == archive_tree_hash(tmp_path / "clean")


def test_a_deb_gives_the_files_that_it_would_install(tmp_path):
    data = tarball({"include/a.h": "a", "lib/b": "b"}, "./usr/", "w:xz")
    members = {"debian-binary": b"2.0\n", "control.tar.xz": b"odd", "data.tar.xz": data}
    deb = b"!<arch>\n" + b"".join(
        f"{name:48}{len(content):<10}`\n".encode() + content + b"\n" * (len(content) % 2)
        for name, content in members.items()
    )
    write_tree(tmp_path, {"whole.deb": deb, "short.deb": deb[:100]})
    assert (unpack(tmp_path / "whole.deb", tmp_path / "out") / "include/a.h").read_text() == "a"
    with pytest.raises(BadArchive, match="not a whole"):
        unpack(tmp_path / "short.deb", tmp_path / "other")


def test_a_huge_header_is_refused_and_hard_links_count_as_copies(tmp_path, monkeypatch):
    header = tarfile.TarInfo("././@LongLink")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 1 << 30
    (tmp_path / "name.tar").write_bytes(header.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    with tarfile.open(tmp_path / "links.tar", "w") as tar:
        tar.add(tmp_path / "name.tar", "a")
        for number in range(20):
            link = tarfile.TarInfo(str(number))
            link.type, link.linkname = tarfile.LNKTYPE, "a"
            tar.addfile(link)
    monkeypatch.setattr("sourcekiln.store.archive.MOST_BYTES", 20_000)
    for name in ("name.tar", "links.tar"):
        with pytest.raises(BadArchive, match="past the limit"):
            unpack(tmp_path / name, tmp_path / "out")
