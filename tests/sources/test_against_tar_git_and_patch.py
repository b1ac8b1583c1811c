"""What tar, git and patch accept gives the same tree here."""

import io
import os
import random
import shutil
import subprocess
import tarfile

import pytest
from client import Repository, output_of, write_tree

from sourcekiln import KilnError, Part, Url
from sourcekiln.sources import hunks
from sourcekiln.sources.assemble import assemble
from sourcekiln.sources.patches import apply_patch
from sourcekiln.sources.pinning import pin_source
from sourcekiln.store.archive import archive_tree_hash
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins
from sourcekiln.store.tree import list_folder, tree_hash

FILE, LINK, HARD, FOLDER, PIPE = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.DIRTYPE, tarfile.FIFOTYPE
ARCHIVES = {
    "stray links": [("t/a", LINK, "/nonexistent/x"), ("t/b", LINK, "../../x"), ("t/c", LINK, "c")],
    "hard links": [("t/a", FILE, "1"), ("t/b", HARD, "t/a"), ("t/a", HARD, "t/a"), ("t/a", FILE, "2")],
    "hard link to a link": [("t/a", LINK, "keep"), ("t/b", HARD, "t/a")],
    "replaced": [("t/a", FILE, "1"), ("t/a", LINK, "keep"), ("t/b", LINK, "keep"), ("t/b", FILE, "2")],
    "file to folder": [("t/a", FILE, "1"), ("t/a", FOLDER, ""), ("t/a/b", FILE, "2")],
    "folder to file": [("t/a", FOLDER, ""), ("t/a", FILE, "1")],
    "through a link": [("t/real", FOLDER, ""), ("t/a", LINK, "real"), ("t/a/b", FILE, "1")],
    "pipe and empty folder": [("t/pipe", PIPE, ""), ("t/m4/empty", FOLDER, "")],
    "slashes": [("./", FOLDER, ""), ("/t/a", FILE, "1"), ("./t//b", FILE, "2"), ("t/c", HARD, "/t/a")],
}


def write_tar(path, entries):
    with tarfile.open(path, "w") as tar:
        for name, kind, text in [("t/keep", FILE, "kept"), *entries]:
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = kind, 0o755 if kind == FOLDER else 0o644
            entry.size, entry.linkname = (len(text), "") if kind == FILE else (0, text)
            tar.addfile(entry, io.BytesIO(text.encode()))


def laid_out(project, *parts):
    store = Store(project / "home", project)
    assemble(store, pin_source(store, Pins(project, store.home), parts, []), [], project / "ours")
    return project / "ours"


def everything(tree):
    folders = {os.path.relpath(folder, tree) for folder, _, _ in os.walk(tree)}
    return list_folder(tree), folders


def need(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"the machine has no {missing[0]}")


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_unpacks_as_with_tar(tmp_path, name):
    need("tar")
    write_tar(tmp_path / "a.tar", ARCHIVES[name])
    output_of("tar", "xf", "a.tar", cwd=tmp_path)
    (tmp_path / "t/pipe").unlink(missing_ok=True)
    assert everything(laid_out(tmp_path, Part("a", [Url("a.tar")]))) == everything(tmp_path / "t")
    assert archive_tree_hash(tmp_path / "a.tar") == tree_hash(list_folder(tmp_path / "t"))


@pytest.mark.parametrize("way", ["member", "subfolder", "destination", "patch", "link in a patch"])
def test_nothing_goes_through_a_stray_link(tmp_path, way):
    outside = write_tree(tmp_path / "outside", {"mine": "mine"})
    write_tar(tmp_path / "a.tar", [("t/out", LINK, str(outside)), *[("t/out/x", FILE, "x")] * (way == "member")])
    parts = [Part("a", [Url("a.tar")], subfolder="out" if way == "subfolder" else ".")]
    parts += [Part("b", [Url("a.tar")], "out/x")] * (way == "destination")
    link = (
        f"diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+{outside}\n\\ No newline\n"
    )
    adds = "--- /dev/null\n+++ b/{}/x\n@@ -0,0 +1 @@\n+x\n".format
    write_tree(tmp_path, {"p": adds("out") if way == "patch" else link + adds("l")})
    with pytest.raises(KilnError, match=r"through|outside|not a folder"):
        apply_patch(tmp_path / "p", laid_out(tmp_path, *parts))
    assert [path.name for path in outside.iterdir()] == ["mine"]


NOISE = b"\0" + random.Random(1).randbytes(5000)
LINES = "".join(f"line {number}\n" for number in range(40))
BEFORE = {"a.c": LINES, "b.c": LINES.upper(), "sub/only": "x\n", "blob": NOISE, "old": b"\0old", "my file": "1"}
COMMITS = {
    "binary": "printf more >>blob; rm old; printf '\\0new' >new",
    "links": "ln -s a.c new; ln -sf b.c link; ln -sf /nonexistent old",
    "link to folder": "rm link; mkdir link; echo x >link/only",
    "folder to link": "rm -r sub; ln -s a.c sub",
    "modes": "chmod +x a.c blob 'my file'; echo more >>a.c",
    "swap": "mv a.c x; mv b.c a.c; mv x b.c",
    "copy of a changed file": "cp a.c z.c; echo more >>a.c",
    "emptied folder": "mv sub/only 'é b'; rmdir sub; : >'my file'; : >empty",
}


@pytest.mark.parametrize("name", COMMITS)
@pytest.mark.parametrize("prefix", [[], ["--no-prefix"]], ids=["a and b", "no prefix"])
def test_all_that_git_writes(tmp_path, name, prefix):
    repository = Repository(tmp_path / "git", BEFORE)
    (repository.folder / "link").symlink_to("sub/only")
    repository.commit({})
    ours = shutil.copytree(repository.folder, tmp_path / "ours", True, shutil.ignore_patterns(".git"))
    output_of("sh", "-c", COMMITS[name], cwd=repository.folder)
    repository.commit({})
    repository.git("format-patch", "-1", "-B", "-C", *prefix, f"--output={tmp_path / 'p'}")
    shutil.rmtree(repository.folder / ".git")
    apply_patch(tmp_path / "p", ours)
    assert everything(ours) == everything(repository.folder)


@pytest.mark.parametrize("style", ["-u", "-U0", "-c", "-C1"])
@pytest.mark.parametrize("seed", range(12))
def test_hunks_land_where_patch_puts_them(tmp_path, style, seed):
    need("diff", "patch")
    chance = random.Random(seed)
    old = [f"{chance.randrange(30)}\n" for _ in range(60)]
    new = [text for line in old for text in chance.choices([[line], [], ["x\n"], [line, "\n"]], [20, 1, 1, 1])[0]]
    above = ["top\n"] * 4
    write_tree(tmp_path, {"v1/f": "".join(above + old), "v2/f": "".join(above + new)[: seed % 2 * -1 or None]})
    write_tree(tmp_path, {"v1/gone": "a\nb\n", "v2/sub/new": "a\n"})
    (tmp_path / "p").write_bytes(subprocess.run(["diff", "-Nr", style, "v1", "v2"], cwd=tmp_path, stdout=-1).stdout)
    write_tree(tmp_path, {"v1/f": "moved\n" * seed * (style != "-U0") + "".join(above + old)})
    theirs = shutil.copytree(tmp_path / "v1", tmp_path / "theirs")
    output_of("patch", "-p1", "-F0", "--no-backup-if-mismatch", "-i", "../p", cwd=theirs)
    apply_patch(tmp_path / "p", tmp_path / "v1")
    assert everything(tmp_path / "v1") == everything(theirs)


@pytest.mark.parametrize(
    ("old", "new", "strip", "path"),
    [
        ("v1/x\t1970-01-01 00:00:00 +0000", "v2/x", None, "x"),
        ("a/x", "b/x", None, "x"),
        ("/dev/null", "v2/sub/x", None, "sub/x"),
        ("/dev/null", "sub/x", None, "sub/x"),
        ("/dev/null", "new/x", None, "new/x"),
        ("/dev/null", "b/top/x", 2, "x"),
    ],
)
def test_a_patch_that_only_adds(tmp_path, old, new, strip, path):
    write_tree(tmp_path, {"p": f"--- {old}\n+++ {new}\n@@ -0,0 +1 @@\n+x\n", "tree/sub/keep": ""})
    for _ in range(2):
        apply_patch(tmp_path / "p", tmp_path / "tree", strip=strip)
        assert set(list_folder(tmp_path / "tree")) == {"sub/keep", path}
        assert (tmp_path / "tree" / path).read_text() == "x\n"


def test_more_leading_folders_are_found(tmp_path, capsys):
    write_tree(tmp_path, {"p": "--- a/top/f\n+++ b/top/f\n@@ -1 +1 @@\n-1\n+2\n", "tree/f": "1\n"})
    with pytest.raises(KilnError, match="has no file top/f"):
        apply_patch(tmp_path / "p", tmp_path / "tree", strip=1)
    apply_patch(tmp_path / "p", tmp_path / "tree")
    assert (tmp_path / "tree/f").read_text() == "2\n" and "strip = 2" in capsys.readouterr().err


@pytest.mark.parametrize("padding", ["", " "])
def test_moved_hunks_look_at_each_line_only_a_few_times(tmp_path, monkeypatch, padding):
    looks = []
    for name, key in (("_exact", hunks._exact), ("_bare", hunks._bare)):
        monkeypatch.setattr(hunks, name, lambda line, key=key: looks.append(line) or key(line))
    changes = "".join(f"@@ -{n},3 +{n},3 @@\n <{n}\n-{n}\n+new\n {n}>\n" for n in range(2, 1002))
    text = "".join(f"moved\n<{n}{padding}\n{n}\n{n}>\n" for n in range(2, 1002))
    write_tree(tmp_path, {"p": f"--- a/f\n+++ b/f\n{changes}", "tree/f": text})
    apply_patch(tmp_path / "p", tmp_path / "tree")
    assert (tmp_path / "tree/f").read_text().count("new") == 1000 and len(looks) < 5 * text.count("\n")
