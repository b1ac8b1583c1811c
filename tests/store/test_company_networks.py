"""The places where people have set their proxy, their mirror and their certificates."""

import shutil
import ssl

import pytest
from client import output_of
from package_index import PackageIndex

from sourcekiln import KilnError
from sourcekiln.sources import pypi
from sourcekiln.store import http
from sourcekiln.store.blobs import Store
from sourcekiln.toolchain import condarc


def test_the_systems_certificates_count(server, tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("the machine has no openssl")
    key, certificate = tmp_path / "key", tmp_path / "store/company.pem"
    certificate.parent.mkdir()
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    output_of("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, "-keyout", key, "-out", certificate)
    output_of("openssl", "rehash", certificate.parent)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = server.publish(b"it")["url"].replace("http", "https")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with pytest.raises(KilnError, match="TLS failed"), http.asking(url):
        pass
    monkeypatch.setenv("SSL_CERT_DIR", str(certificate.parent))  # where OpenSSL has the system's
    with http.asking(url) as response:
        assert response.content == b"it"


def test_pips_proxy_leads_to_its_index(server, tmp_path, monkeypatch):
    PackageIndex(server).upload("demo-2.0.tar.gz", b"")
    server.files[f"{server.url}/behind/demo/"] = server.files["/simple/demo/"]  # a proxy is asked for whole URLs
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/behind")
    monkeypatch.setenv("PIP_PROXY", server.url)
    assert pypi.newest_version(Store(tmp_path, tmp_path), "demo") == "2.0"


@pytest.mark.parametrize(
    ("text", "mirror"),
    [
        ("", None),
        ("channels: [conda-forge]\nssl_verify: true", None),
        ("\ufeffchannel_alias: http://m/\r\n", "http://m/conda-forge"),
        ("custom_channels:\n  conda-forge: http://m/cloud", "http://m/cloud/conda-forge"),
        ("channels:\n  - http://m/main\n  - http://m/conda-forge/", "http://m/conda-forge/"),
        ("mirrored_channels: {conda-forge: ['http://m/forge']}", "http://m/forge"),
    ],
)
def test_condas_own_mirror_is_read(tmp_path, monkeypatch, text, mirror):
    (tmp_path / "rc").write_text(text)
    monkeypatch.setattr(condarc, "_FILES", [str(tmp_path / "rc")])
    assert condarc.mirror_of.__wrapped__("conda-forge") == mirror
