"""Whatever a server gets wrong, the right bytes arrive or the error says what came."""

import gzip
import lzma
import random
import time

import pytest
from client import DEMO, sha256, tarball

from sourcekiln import Debian, KilnError, Part, PyPI, Url, process
from sourcekiln.model.pinned import PinnedPart
from sourcekiln.sources.origins import blob_of
from sourcekiln.store.blobs import Store

BODY = tarball({"noise": random.Random(1).randbytes(50_000)})


@pytest.fixture
def get(tmp_path, server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    url = server.publish(BODY)["url"]

    def run(*origins, **settings):
        store = Store(tmp_path / "home", tmp_path, **settings)
        part = Part("demo", origins or [Url(url)])
        return store.obtain(blob_of(store, PinnedPart(part, sha256(BODY)))).read_bytes()

    return run


def cut_short(handler, body):
    handler.send(200, body[:1000], length=len(body))


def answer(status, body=b"", **headers):
    return lambda handler, _: handler.send(status, body, **headers)


FAULTS = {
    "busy": [answer(503), answer(502)],
    "hangs up": [lambda handler, body: None],
    "ignores the range": [cut_short, answer(200, BODY)],
    "sends another range": [cut_short, answer(206, BODY[5:], Content_Range=f"bytes 5-{len(BODY) - 1}/{len(BODY)}")],
    "began with another file": [answer(200, b"x" * 1000, length=len(BODY))],
    "calls the archive an encoding": [answer(200, BODY, Content_Encoding="gzip")],
    "compresses unasked": [answer(200, gzip.compress(BODY), Content_Encoding="gzip")],
    "redirects": [answer(302, Location="/demo-1.0.tar.gz")],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_right_bytes_arrive(get, server, fault):
    server.faults = list(FAULTS[fault])
    assert get() == BODY


def test_a_cut_download_is_resumed(get, server):
    server.faults = [cut_short]
    assert get() == BODY
    assert server.requests[1][1]["Range"] == "bytes=1000-"


def test_retry_after_is_obeyed(get, server, monkeypatch):
    pauses = []
    monkeypatch.setattr(process, "pause", pauses.append)
    server.faults = [answer(429, Retry_After="7")]
    assert get() == BODY and pauses == [7]


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ([answer(200, b"<!DOCTYPE html><title>Wi-Fi login</title>")], "a web page titled 'Wi-Fi login'"),
        ([answer(200, b"other")], f"5 bytes with sha256 {sha256(b'other')}"),
        ([answer(404)], "404"),
        ([answer(401)], "netrc"),
        ([answer(503, Retry_After="3600")], "a wait of 3600 s"),
        ([answer(200, length=10**12)], "past the limit"),
        ([answer(500)] * 5, "500"),
    ],
)
def test_the_error_says_what_came_and_nothing_is_kept(get, server, tmp_path, monkeypatch, faults, expected):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    server.faults = list(faults)
    with pytest.raises(KilnError, match=expected):
        get()
    assert not (tmp_path / "home/store/archives").exists()


def test_origins_are_tried_in_order(get, server):
    wrong = server.publish(b"wrong", "wrong")["url"]
    assert get(Url(f"{server.url}/gone"), Url(wrong), Url(f"{server.url}/demo-1.0.tar.gz")) == BODY


def test_a_damaged_stored_file_is_replaced(get, tmp_path):
    get()
    (tmp_path / "home/store/archives" / sha256(BODY)).write_bytes(b"rot")
    assert get() == BODY


def test_netrc_and_proxy_settings_hold(get, server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine sources.invalid login me password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", server.url)
    server.files["http://sources.invalid/demo"] = BODY
    assert get(Url("http://sources.invalid/demo")) == BODY
    assert server.requests[0][1]["Authorization"] == "Basic bWU6c2VjcmV0"


@pytest.mark.parametrize("network", ["mirrors", "off"])
def test_the_network_policy_keeps_other_hosts_out(get, server, network):
    with pytest.raises(KilnError, match=f"network is '{network}'"):
        get(network=network)
    assert server.requests == []


def test_an_sdist_comes_from_the_index_that_pip_is_set_to(get, server, monkeypatch):
    server.files["/simple/demo/"] = (
        b'<a href="/demo-0.9.tar.gz">demo-0.9.tar.gz</a><a href="/demo-1.0.tar.gz">demo-1.0.tar.gz</a>'
    )
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")
    with pytest.raises(KilnError, match=r"its latest are 0\.9, 1\.0"):
        get(PyPI("demo", "2.0"), network="mirrors")
    assert get(PyPI("demo", "1.*"), network="mirrors") == BODY


def test_a_debian_file_comes_from_the_configured_mirror(get, server):
    index = "Package: a\nDirectory: pool/a\n\n"
    index += f"Package: demo\nChecksums-Sha256:\n {sha256(BODY)} 1 d.tar.gz\nDirectory: pool/d\n"
    server.files |= {"/dists/old/main/source/Sources.xz": lzma.compress(index.encode()), "/pool/d/d.tar.gz": BODY}
    assert get(Debian("demo", "old", sha256(BODY)), network="mirrors", debian_mirror=server.url) == BODY


def test_a_binary_package_comes_from_the_configured_mirror(get, server):
    index = (
        f"Package: a\nFilename: pool/a.deb\nSHA256: 0\n\nPackage: demo\nFilename: pool/d.deb\nSHA256: {sha256(BODY)}\n"
    )
    server.files |= {"/dists/old/main/binary-amd64/Packages.xz": lzma.compress(index.encode()), "/pool/d.deb": BODY}
    assert get(Debian("demo", "old", sha256(BODY), "amd64"), network="mirrors", debian_mirror=server.url) == BODY


def test_a_wheel_is_chosen_by_its_tag(get, server, monkeypatch):
    names = ("demo-1.0-cp311-cp311-win_amd64.whl", "demo-1.0-py3-none-any.whl", "demo-1.0.zip")
    server.files["/simple/demo/"] = "".join(f'<a href="/{name}">{name}</a>' for name in names).encode()
    server.files[f"/{names[1]}"] = BODY
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")
    assert get(PyPI("demo", "1.0", wheel="py3-none-any"), network="mirrors") == BODY


@pytest.mark.slow
def test_credentials_are_never_shown_or_stored(project, server):
    url = server.publish(tarball(DEMO))["url"].replace("//", "//me:hunter2@") + "?token=hunter2"
    project.demo(source={"url": url})
    shown = project.kiln("install", "plan", "--verbose").text
    project.forget_downloads()
    shown += project.run("nox", "-s", "demo-cpu", "--", "fetch").text
    project.forget_downloads()
    server.files.clear()
    shown += project.kiln("fetch", status=1).text
    stored = (project.root / "kiln.lock").read_text() + (project.prefix() / "share/kiln/demo.json").read_text()
    assert "404" in shown and "hunter2" not in shown + stored
