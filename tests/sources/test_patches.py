import quopri
import re
import tempfile
from pathlib import Path

import pytest
from client import DEMO, FIX, Repository, tarball, write_tree
from hypothesis import given
from hypothesis import strategies as st

from sourcekiln import KilnError
from sourcekiln.sources.diff import diff_trees
from sourcekiln.sources.patches import apply_patch
from sourcekiln.store.tree import encoded, list_folder

FIXED = DEMO["demo.c"].replace("41", "42")
MAIL = "From: A <a@example.org>\nSubject: [PATCH] Ré\n{}\nWhy.\n---\n demo.c | 2 +-\n\n{}-- \n2.39\n"
GIT = "diff --git a/demo.c b/demo.c\nindex 1234567..89abcde 100644\n" + FIX
FORMS = {
    "clean": FIX,
    "crlf": GIT.replace("\n", "\r\n"),
    "coloured": "".join(f"\x1b[1m{line}\x1b[m\n" for line in GIT.splitlines()),
    "bom": "\ufeff" + FIX,
    "no last newline": FIX.rstrip("\n"),
    "trailing space stripped": FIX.replace("\n \n", "\n\n"),
    "no a/ and b/": FIX.replace("a/", "").replace("b/", ""),
    "diff -u of a backup": FIX.replace("a/demo.c", "demo.c.orig\t2024-01-01 10:00:00").replace("b/", ""),
    "diff -ru of two folders": FIX.replace("a/", "demo-1.0.orig/").replace("b/", "demo-1.0/"),
    "backslashes": FIX.replace("a/", "old\\").replace("b/", "new\\"),
    "moved": FIX.replace("-4,4 +4,4", "-40,4 +40,4"),
    "mail": MAIL.format("", GIT),
    "mail, quoted-printable": MAIL.format(
        "Content-Transfer-Encoding: quoted-printable\n", quopri.encodestring(GIT.encode()).decode()
    ),
    "markdown": f"Try this:\n\n```diff\n{FIX}```\n",
    "latin-1 preamble": b"R\xe9sum\xe9\n\n" + FIX.encode(),
    "a series": GIT.replace("42", "7") + "-- \n\nFrom x\n\n" + GIT.replace("41", "7"),
}


def patched(tmp_path, patch, files=DEMO, parts=()):
    tree = write_tree(tmp_path / "tree", files)
    apply_patch(write_tree(tmp_path, {"my.patch": patch}) / "my.patch", tree, parts)
    return tree


@pytest.mark.parametrize("form", FORMS)
def test_a_patch_as_people_save_it(tmp_path, form):
    assert (patched(tmp_path, FORMS[form]) / "demo.c").read_bytes() == FIXED.encode()


@pytest.mark.parametrize("form", ["clean", "crlf"])
def test_a_source_with_crlf_keeps_it(tmp_path, form):
    tree = patched(tmp_path, FORMS[form], {"demo.c": DEMO["demo.c"].replace("\n", "\r\n")})
    assert (tree / "demo.c").read_bytes() == FIXED.replace("\n", "\r\n").encode()


def test_a_patch_may_be_relative_to_a_part(tmp_path):
    tree = patched(tmp_path, FIX, {"contrib/demo.c": DEMO["demo.c"]}, ["contrib"])
    assert (tree / "contrib/demo.c").read_text() == FIXED


@pytest.mark.parametrize("padding", ["", "  "])
def test_all_that_git_writes_for_text_files(tmp_path, padding):
    before = DEMO | {"old name.txt": "a\nb\nc\nd\n", "gone": "x\n", "run.sh": "true\n", "end": "no newline"}
    repository = Repository(tmp_path / "git", before)
    (repository.folder / "run.sh").chmod(0o755)
    changes = {"old name.txt": None, "new/name.txt": "a\nb\nc\nd\ne\n", "gone": None, "empty": "", "é.txt": "é\n"}
    repository.commit(changes | {"end": "still none"})
    lines = repository.git("format-patch", "-M", "--stdout", "v1.0").splitlines()
    is_added = re.compile(r"\+(?!\+\+)").match
    tree = patched(tmp_path, "".join(line + padding * (not is_added(line)) + "\n" for line in lines), before)
    expected = {name: record for name, record in list_folder(repository.folder).items() if not name.startswith(".git/")}
    assert list_folder(tree) == expected


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        (FIX + FIX.replace("demo.c", "main.c"), "hunk 1 of main.c, near line 4"),
        (FIX.replace("demo.c", "other.c"), "has no file other.c"),
        (FIX.replace("demo.c", "../my.patch"), "outside the source tree"),
        (FIX.replace("42", "41"), "changes nothing"),
        (FIX.replace("-4,4", "-4,40"), "damaged diff"),
        ("<html>Not found</html>", "no unified diff"),
        (FIX.encode("utf-16"), "in UTF-8"),
        ("diff --git a/x b/x\nGIT binary patch\nliteral 1\n", "a binary change lacks"),
        ("diff --git a/x b/x\nindex 12..34 100644\nBinary files a/x and b/x differ\n", "lacks its content"),
    ],
)
def test_a_bad_patch_is_named_and_changes_nothing(tmp_path, patch, expected):
    with pytest.raises(KilnError, match=expected):
        patched(tmp_path, patch)
    assert (tmp_path / "tree/demo.c").read_text() == DEMO["demo.c"]


@pytest.mark.parametrize(
    ("patch", "content"), [(FIX, FIXED), ("--- a/demo.c\n+++ b/demo.c\n@@ -1 +1,2 @@\n one\n+two\n", "one\ntwo\n")]
)
def test_a_patch_that_is_already_in_says_so(tmp_path, capsys, patch, content):
    assert (patched(tmp_path, patch, {"demo.c": content}) / "demo.c").read_text() == content
    assert "already in the source" in capsys.readouterr().err


texts = st.lists(st.sampled_from(["a\n", "b\n", "\n", " c \n", "-- d\n", "é"]), max_size=12).map("".join)
trees = st.dictionaries(st.sampled_from(["one.c", "sub/two words.c"]), texts)


@given(trees, trees)
def test_our_diffs_apply(before, after):
    with tempfile.TemporaryDirectory() as name:
        old, new = (write_tree(Path(name, side), tree | {"k": ""}) for side, tree in (("o", before), ("n", after)))
        if diff := diff_trees(old, new):
            Path(name, "p").write_bytes(encoded(diff))
            apply_patch(Path(name, "p"), old)
        assert list_folder(old) == list_folder(new)


def test_patches_are_ordered_and_conditional_and_apply_inside_another_checkout(project, tmp_path):
    Repository(tmp_path / "outer", {})
    (tmp_path / "outer/.git").rename(tmp_path / ".git")
    project.write({"1.patch": FIX, "2.patch": FIX.replace("42", "43").replace("41", "42"), "no.patch": "junk"})
    patches = [
        "1.patch",
        {"file": "2.patch", "versions": ">=1,<2", "backends": ["cpu"]},
        {"file": "no.patch", "versions": ">=2"},
        {"file": "no.patch", "backends": ["cuda"]},
    ]
    project.demo(patches=patches)
    assert "return 43" in (project.source() / "demo.c").read_text()
    project.demo(patches=patches[:1])
    assert "return 42" in (project.source() / "demo.c").read_text()


@pytest.mark.slow
def test_edit_rebuild_export(project, server):
    source = server.publish(tarball(DEMO))
    project.demo(source=source)
    folder = Path(project.json("edit", "install", "edit")["folder"])
    write_tree(folder, {"demo.c": FIXED})
    done = project.kiln("install")
    assert "of 1 compiles" in done.stderr and project.says() == "plain 42"

    write_tree(folder, {"demo.c~": "a backup", "logo.png": b"\0"})
    assert "logo.png" in project.kiln("export", status=1).stderr
    (folder / "logo.png").unlink()
    project.kiln("clean")
    assert FIX[FIX.index(" int") :] in Path(project.json("export")["patch"]).read_text() and not folder.exists()
    project.demo(source=source, patches=["patches/demo/edit-1.patch"])
    assert (project.source() / "demo.c").read_text() == FIXED
