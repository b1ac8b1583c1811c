"""Wheels on the loopback server, laid out as a package index."""

import io
import zipfile
from functools import cache
from html import escape
from importlib.metadata import distribution

from client import sha256
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def _zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return packed.getvalue()


@cache
def _repacked(name):
    found = distribution(name)
    kept = [file for file in found.files if file.parts[0] != ".." and file.suffix != ".pyc"]
    content = _zipped({str(file): file.read_binary() for file in kept})
    return f"{canonicalize_name(name).replace('-', '_')}-{found.version}-py3-none-any.whl", content


def made_up(name, version, requires=(), files=None, tag="py3-none-any"):
    info, lines = f"{name}-{version}.dist-info", "".join(f"Requires-Dist: {each}\n" for each in requires)
    content = {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{lines}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        **(files or {}),
    }
    record = "".join(f"{each},,\n" for each in (*content, f"{info}/RECORD"))
    return f"{name}-{version}-{tag}.whl", _zipped({**content, f"{info}/RECORD": record})


class PackageIndex:
    def __init__(self, server):
        self.server, self.url = server, f"{server.url}/simple"

    def upload(self, file_name, content, python=""):
        page, links = f"/simple/{canonicalize_name(file_name.partition('-')[0])}/", self.server.files
        link = (
            f'<a href="/{file_name}#sha256={sha256(content)}" data-requires-python="{escape(python)}">{file_name}</a>'
        )
        links[f"/{file_name}"], links[page] = content, links.get(page, b"") + link.encode()

    def upload_made_up(self, name, version, requires=(), files=None, tag="py3-none-any", python=""):
        self.upload(*made_up(name, version, requires, files, tag), python)

    def upload_installed(self, *names):
        """Real ones, from the environment that runs the tests, with all that they require."""
        for name in names:
            self.upload(*_repacked(name))
            required = map(Requirement, distribution(name).requires or ())
            self.upload_installed(*(r.name for r in required if not r.marker or r.marker.evaluate({"extra": ""})))
