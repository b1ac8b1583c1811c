import json
import shutil
import subprocess
from pathlib import Path

import pytest
from client import data_project, output_of

pytestmark = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="the machine has no ssh-keygen")
FAULTS = ["unsigned", "changed", "another key", "another purpose"]


@pytest.fixture
def keys(tmp_path):
    for name in ("ours", "theirs"):
        output_of("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "a comment", "-f", tmp_path / name)
    return tmp_path / "ours", tmp_path / "theirs"


@pytest.fixture
def signing_project(project, keys, tmp_path):
    listed = f"\ufeff# as Notepad saves it\r\n\r\n{keys[0].with_suffix('.pub').read_text().strip()}\r\n"
    project.write({"keys.txt": listed})
    project.demo(top={"binary-cache": str(tmp_path / "cache"), "trusted-keys": "keys.txt"})
    project.env["KILN_SIGNING_KEY"] = str(keys[0])
    return project


def spoil(file, fault, keys):
    signature = file.with_name(file.name + ".sig")
    if fault == "changed":
        file.write_bytes(file.read_bytes() + bytes(8))
        return
    signature.unlink()
    if fault != "unsigned":
        key, purpose = (keys[1], "sourcekiln") if fault == "another key" else (keys[0], "git")
        output_of("ssh-keygen", "-Y", "sign", "-n", purpose, "-f", key, file)


@pytest.mark.slow
def test_only_a_trusted_entry_is_taken(signing_project, colleague, keys, tmp_path):
    signing_project.kiln("install")
    (entry,) = tmp_path.glob("cache/demo-cpu/*.zst")
    for fault in FAULTS:
        spoil(entry, fault, keys)
        signing_project.kiln("clean", "uninstall")
        said = signing_project.kiln("install").stderr
        assert "is not taken from the binary cache" in said and "build done" in said
    assert "binary cache" in colleague().json("install")["ran"]


@pytest.mark.slow
def test_what_came_unsigned_is_never_signed(signing_project, tmp_path):
    unguarded = ("--trusted-keys", "", "--signing-key", "")
    signing_project.kiln("install", *unguarded)
    signing_project.kiln("clean", "uninstall", "install", *unguarded)
    shutil.rmtree(tmp_path / "cache")
    assert "is refused" in signing_project.kiln("smoke", status=1).stderr
    assert not list(tmp_path.glob("cache/demo-cpu/*"))


@pytest.mark.slow
def test_an_install_from_an_unsigned_entry_is_built_again_before_it_is_signed(project, colleague, keys, tmp_path):
    project.write({"keys.txt": keys[0].with_suffix(".pub").read_text()})
    top, library = {"binary-cache": str(tmp_path / "cache")}, {"files": data_project("a")}
    project.recipes(top, a=library, b={"files": data_project("b"), "depends": ["a"]})
    stranger = colleague()
    stranger.kiln("install", "a-cpu")
    assert "binary cache of a-cpu" in project.json("install")["ran"]
    signing, trusting = ("--signing-key", keys[0]), ("--trusted-keys", "keys.txt")
    assert "is refused" in project.kiln("package", *signing, "--binary-cache", "", status=1).stderr
    for task in ("smoke", "verify"):
        assert "is refused" in project.kiln(task, *trusting, status=1).stderr
    assert not list(project.root.glob("dist/*"))

    assert {"build", "build of a-cpu"} <= set(project.json("install", *trusting)["ran"])
    project.kiln("clean", "smoke", "package", *signing, *trusting)
    assert len(list(project.root.glob("dist/*.sig"))) == 1

    manifest = project.prefix("b-cpu") / "share/kiln/b.json"
    swapped = json.loads(manifest.read_text()) | {"smoke": [{"name": "theirs", "command": ["share/b.txt"]}]}
    manifest.write_text(json.dumps(swapped))
    assert "is refused" in project.kiln("smoke", *trusting, status=1).stderr
    theirs = shutil.copytree(stranger.prefix("a-cpu"), project.prefix("theirs"))
    assert "is refused" in project.kiln("verify", "--prefix", theirs, *trusting, status=1).stderr


@pytest.mark.slow
def test_only_a_trusted_package_is_run(signing_project, keys, tmp_path):
    package, signature = signing_project.json("package")["files"]
    (signers := tmp_path / "signers").write_text(f"me {keys[0].with_suffix('.pub').read_text()}")
    with Path(package).open("rb") as content:
        by_hand = ["ssh-keygen", "-Y", "verify", "-n", "sourcekiln", "-f", signers, "-I", "me", "-s", signature]
        subprocess.run(by_hand, stdin=content, check=True)
    assert signing_project.checks("verify", "--prefix", package)["bin/tool"]["status"] == "passed"
    assert signing_project.checks("verify")["bin/tool"]["status"] == "passed"

    for fault in FAULTS:
        shutil.copy(signature, tmp_path / "copy.tar.gz.sig")
        spoil(copy := shutil.copy(package, tmp_path / "copy.tar.gz"), fault, keys)
        assert "is refused" in signing_project.kiln("verify", "--prefix", copy, status=1).stderr
    shutil.unpack_archive(package, tmp_path / "unpacked")
    (folder,) = tmp_path.glob("unpacked/*")
    assert "is refused" in signing_project.kiln("verify", "--prefix", folder, status=1).stderr


@pytest.mark.slow
def test_mistakes_with_keys_are_named(signing_project, keys):
    for arguments, expected in [
        (("--trusted-keys", ""), "set trusted-keys too"),
        (("--trusted-keys", "missing"), "which is no file"),
        (("--trusted-keys", keys[0]), "line 1 of"),
        (("--signing-key", "keys.txt"), "cannot sign with"),
    ]:
        assert expected in signing_project.kiln("install", *arguments, status=2).stderr
    said = signing_project.kiln("clean", "build", "--remote-ccache", "http://127.0.0.1:9/").stderr
    assert "remote-ccache is not used" in said


def test_a_build_through_the_remote_compiler_cache_is_not_signed(project, server, keys):
    project.demo()
    project.kiln("install", "--remote-ccache", server.url)
    assert "is refused" in project.kiln("package", "--signing-key", keys[0], status=1).stderr
