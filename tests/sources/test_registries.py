"""Sources from Debian and PyPI, served on loopback."""

import gzip
import json
import lzma
import shutil
import subprocess
import tempfile
from itertools import combinations
from pathlib import Path

import pytest
from client import DEMO, FIX, sha256, tarball, write_tree
from msgspec.structs import replace
from server import Server

from sourcekiln import Debian, KilnError, Part, PyPI
from sourcekiln.sources import debian_archive, debian_signature, pypi
from sourcekiln.sources.assemble import assemble
from sourcekiln.sources.debian_index import compare_versions
from sourcekiln.sources.identity import source_identity
from sourcekiln.sources.newer import newer_than
from sourcekiln.sources.pinning import pin_source
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins

QUILT = {
    "demo_1.0.orig-extra.tar.gz": tarball({"more.c": ""}),
    "demo_1.0.orig.tar.gz": tarball(DEMO),
    "demo_1.0.orig.tar.gz.asc": b"signature",
    "demo_1.0-1.debian.tar.xz": tarball(
        {"patches/series": "# why\nfix -p1\nempty\n", "patches/fix": FIX, "patches/empty": ""}, "debian/"
    ),
}


def gpg(keyring, *arguments, given=b""):
    command = ["gpg", "--batch", "--quiet", "--homedir", keyring, "--passphrase=", *arguments]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def keyring():
    if not (shutil.which("gpg") and shutil.which("gpgv")):
        pytest.skip("the machine has no gpg")
    with tempfile.TemporaryDirectory() as folder:  # its agent's socket needs a short path
        for name in ("trusted", "stranger"):
            gpg(folder, "--quick-generate-key", name, "ed25519")
            Path(folder, f"{name}.gpg").write_bytes(gpg(folder, "--export", name))
        yield Path(folder)
        subprocess.run(["gpgconf", "--homedir", folder, "--kill", "gpg-agent"], check=True)


@pytest.fixture
def store(tmp_path, server, monkeypatch, keyring):
    monkeypatch.setattr(debian_signature, "KEYRINGS", [str(keyring / "trusted.gpg")])
    server.keyring = keyring
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("PIP_INDEX_URL", server.url.replace("//", "//me:secret@") + "/simple")
    monkeypatch.setattr(debian_archive, "OLD_RELEASES", f"{server.url}/old")
    monkeypatch.setattr(debian_archive, "SNAPSHOTS", f"{server.url}/snapshot")
    return Store(tmp_path / "home", tmp_path, "mirrors", debian_mirror=f"{server.url}/debian")


def upload(server, version, files, archive="debian", signer="trusted", suite="stable"):
    sums = "".join(f" {sha256(content)} {len(content)} {name}\n" for name, content in files.items())
    index = f"Package: demo\nVersion: {version}\nDirectory: pool/d\nChecksums-Sha256:\n{sums}"
    server.files = {f"/{archive}/pool/d/{name}": content for name, content in files.items()}
    server.files[f"/{archive}/dists/stable/main/source/Sources.xz"] = packed = lzma.compress(index.encode())
    listed = f"Suite: {suite}\nSHA256:\n {sha256(packed)} {len(packed)} main/source/Sources.xz\n".encode()
    server.files[f"/{archive}/dists/stable/InRelease"] = gpg(server.keyring, "-u", signer, "--clearsign", given=listed)


def build(store, origin):
    store.listings.clear()  # as in a new run
    pinned = pin_source(store, Pins(store.project, store.home), [Part("demo", [origin])], [])
    shutil.rmtree(store.project / "tree", ignore_errors=True)
    assemble(store, pinned, [], store.project / "tree")
    return source_identity(pinned, []), store.project / "tree"


def test_a_debian_package_is_pinned_with_its_components_and_patches(store, server):
    upload(server, "2:1.0-1", QUILT)
    assert debian_archive.upstream_version(store, "demo", "stable") == "1.0"
    plain, tree = build(store, Debian("demo", "stable", patches=False))
    assert (tree / "extra/more.c").exists() and "41" in (tree / "demo.c").read_text()
    patched, tree = build(store, Debian("demo", "stable", patches=True))
    assert "42" in (tree / "demo.c").read_text() and patched != plain
    upload(server, "2.0", {"demo_2.0.tar.xz": tarball({"native": ""})})
    assert build(store, Debian("demo", "stable", patches=True))[0] == patched
    (store.project / "kiln.lock").unlink()
    assert (build(store, Debian("demo", "stable", patches=True))[1] / "native").exists()
    with pytest.raises(KilnError, match="has no source package dem\n"):
        build(store, Debian("dem", "stable"))


@pytest.mark.slow
def test_debians_patches_are_the_default_and_an_older_pin_moves_when_it_is_told_to(store, server, project):
    upload(server, "1.0-1", QUILT)
    assert "42" in (build(store, Debian("demo", "stable"))[1] / "demo.c").read_text()

    folder = write_tree(project.root / "mirror", {name[1:]: content for name, content in server.files.items()})
    top, source = {"debian-mirror": str(folder / "debian")}, {"debian": "demo", "suite": "stable"}
    project.demo(top=top, source=source | {"debian-patches": False})
    project.kiln("lock")
    project.demo(top=top, source=source)
    assert "kiln lock --update" in project.kiln("install").stderr and project.says() == "plain 41"
    project.kiln("lock", "--update")
    assert "42" in (project.source() / "demo.c").read_text()
    project.demo(top=top, source=source, version="0.9")
    assert 'write version = "1.0"' in project.kiln("plan", status=2).stderr


@pytest.mark.parametrize("fault", ["unsigned", "stranger", "another suite", "swapped"])
def test_a_list_over_plain_http_counts_only_with_its_signature(store, server, fault):
    upload(
        server,
        "1.0-1",
        QUILT,
        signer="stranger" if fault == "stranger" else "trusted",
        suite="stable" if fault != "another suite" else "old",
    )
    if fault == "unsigned":
        del server.files["/debian/dists/stable/InRelease"]
    if fault == "swapped":
        signature = server.files["/debian/dists/stable/InRelease"]
        upload(server, "1.0-2", QUILT)
        server.files["/debian/dists/stable/InRelease"] = signature
    with pytest.raises(KilnError, match="no good signature"):
        build(store, Debian("demo", "stable"))


def test_the_older_format_has_one_diff(store, server):
    upload(server, "1.0-1", {"demo_1.0-1.diff.gz": gzip.compress(FIX.encode()), "demo_1.0.orig.tar.gz": tarball(DEMO)})
    assert "42" in (build(store, Debian("demo", "stable", patches=True))[1] / "demo.c").read_text()


@pytest.mark.parametrize("keeper", ["old", "snapshot"])
@pytest.mark.parametrize("is_declared", [False, True])
def test_a_file_that_debian_dropped_comes_from_its_other_archives(store, server, keeper, is_declared):
    main = sha256(QUILT["demo_1.0.orig.tar.gz"])
    origin = Debian("demo", "stable", main, version="1.0-1") if is_declared else Debian("demo", "stable", patches=True)
    upload(server, "1.0-1", QUILT)
    words, _ = build(store, origin)
    shutil.rmtree(store.home)
    upload(server, "1.0-1", QUILT, "old")
    if keeper == "snapshot":
        server.files = {f"/snapshot/file/{index}": content for index, content in enumerate(QUILT.values())}
        listing = {"fileinfo": {index: [{"name": name}] for index, name in enumerate(QUILT)}}
        server.files["/snapshot/mr/package/demo/1.0-1/srcfiles"] = json.dumps(listing).encode()
    with pytest.raises(KilnError, match="network is 'mirrors'"):
        build(store, origin)
    assert build(replace(store, network="all"), origin)[0] == words


def test_debians_versions_are_ordered():
    ordered = ["1.0~rc1-1", "1.0-1", "1.0-1+deb12u1", "1.0-2", "1.0a-1", "1.0+ds-1", "1.9-1", "1.10-1", "1:0.1-1"]
    assert {(compare_versions(a, b), compare_versions(b, a)) for a, b in combinations(ordered, 2)} == {(-1, 1)}


def release(server, versions, host=None):
    links = ""
    for version, marks in versions.items():
        file = (host or server).publish(tarball({"version": version}), f"demo-{version}.tar.gz")
        links += f'<a href="{file["url"]}#sha256={file["sha256"]}" {marks}>demo-{version}.tar.gz</a>'
    server.files["/simple/demo/"] = links.encode()


@pytest.mark.slow
def test_a_wildcard_chooses_as_pip_does_and_stays_pinned(store, server):
    def version(wanted):
        return (build(store, PyPI("Demo", wanted))[1] / "version").read_text()

    release(server, {"1.1": "", "1.2": 'data-yanked=""', "1.3rc1": "", "2.0b1": "", "3.0": 'data-yanked="bad"'})
    assert [version("1.*"), version("1.2"), version("2.*")] == ["1.1", "1.2", "2.0b1"]
    assert pypi.newest_version(store, "demo") == "1.1"
    with pytest.raises(KilnError, match="yanked"):
        version("3.*")
    original = server.files["/demo-1.1.tar.gz"]
    release(server, {"1.4": ""})
    link = f'<a href="/demo-1.1.tar.gz#sha256={sha256(original)}" data-yanked="">demo-1.1.tar.gz</a>'
    server.files["/simple/demo/"] += link.encode()
    shutil.rmtree(store.home)
    assert version("1.*") == "1.1"


def test_the_indexs_password_goes_to_its_own_host_alone(store, server):
    release(server, {"1.0": ""})
    build(store, PyPI("demo", "1.0"))
    assert [headers.get("Authorization") for _, headers in server.requests] == ["Basic bWU6c2VjcmV0"] * 2
    with Server() as other:
        release(server, {"2.0": ""}, other)
        build(store, PyPI("demo", "2.0"))
        other.shutdown()
    assert [headers.get("Authorization") for _, headers in other.requests] == [None]


def test_a_security_update_is_found_and_each_list_is_read_once(store, server):
    upload(server, "1.0-1", QUILT)
    (pinned,) = pin_source(store, Pins(store.project, store.home), [Part("demo", [Debian("demo", "stable")])], [])
    upload(server, "1.0-1+deb12u1", QUILT, suite="stable-security")
    moved = {"/debian/dists/stable/": "/debian-security/dists/stable-security/"}
    server.files = {name.replace(*next(iter(moved.items()))): content for name, content in server.files.items()}
    assert list(newer_than(store, pinned)) == [("1.0-1", "1.0-1+deb12u1", True)]
    assert sum(path.startswith("/debian/") and path.endswith("Sources.xz") for path, _ in server.requests) == 1


def test_a_release_that_has_ended_comes_from_its_archive_under_mirrors_too(store, server):
    upload(server, "1.0-1", QUILT, "old", suite="bullseye")
    server.files = {name.replace("stable", "bullseye"): content for name, content in server.files.items()}
    assert debian_archive.find_release(store, Debian("demo", "bullseye")).version == "1.0-1"
