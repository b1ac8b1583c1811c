"""Source archives by package name, from the registries that this machine already uses."""

import ast
import platform
import re
import shutil
import sys
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path

from sourcekiln import process, report
from sourcekiln.errors import KilnError
from sourcekiln.model.source import Debian, PyPI
from sourcekiln.store.blobs import Store, Transfer

PUBLIC_DEBIAN_MIRROR = "https://mirrors.kernel.org/debian"
_APT_HELPER = Path("/usr/lib/apt/apt-helper")


def _pip_setting(listing: str, name: str) -> str | None:
    for section in (":env:", "download", "global"):
        if found := re.search(rf"^{section}\.{name}=(.*)$", listing, re.MULTILINE):
            return str(ast.literal_eval(found[1].strip()))
    return None


def get_pypi_file(store: Store, origin: PyPI, transfer: Transfer) -> None:
    import pypi_simple
    import requests
    from packaging.version import Version
    from urllib3 import Retry

    store.require_network(registry=True)
    pip_settings = process.output([sys.executable, "-m", "pip", "config", "list"])
    index = _pip_setting(pip_settings, "index-url") or pypi_simple.PYPI_SIMPLE_ENDPOINT
    ca_file = _pip_setting(pip_settings, "cert")
    session = requests.Session()
    session.verify = ca_file or True
    retry = Retry(total=4, backoff_factor=0.25, status_forcelist=(429, 500, 502, 503, 504))
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
    try:
        with pypi_simple.PyPISimple(index, session=session) as client:
            page = client.get_project_page(origin.project, timeout=60)
    except (
        pypi_simple.NoSuchProjectError,
        pypi_simple.UnsupportedContentTypeError,
        requests.RequestException,
    ) as error:
        raise KilnError(report.without_secrets(str(error))) from None
    kind = "wheel" if origin.wheel else "sdist"
    offered = [package for package in page.packages if package.package_type == kind and package.version]
    offered = [package for package in offered if not origin.wheel or f"-{origin.wheel}" in package.filename]
    matching = [package for package in offered if fnmatch(str(package.version), origin.version)]
    if not matching:
        recent = ", ".join(str(package.version) for package in offered[-5:])
        raise KilnError(f"the index has no {kind} of that version; its latest are {recent or 'none'}")
    newest = max(matching, key=lambda package: Version(str(package.version)))
    store.get(newest.url, transfer, registry=True, ca_file=ca_file)


def get_debian_file(store: Store, origin: Debian, transfer: Transfer) -> None:
    archive = None if store.debian_mirror else _machines_debian_archive()
    if archive:
        store.require_network(registry=True)
        _get_through_apt(store, archive, origin, transfer)
    else:
        _get_from_mirror(store, origin, transfer)


def _machines_debian_archive() -> str | None:
    release = platform.freedesktop_os_release() if _APT_HELPER.exists() else {}
    if release.get("ID") != "debian":  # a derivative's archive has none of Debian's files
        return None
    own_suite = ["Component: main", f"Release: {release.get('VERSION_CODENAME')}"]
    listing = process.capture(["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", *own_suite])
    # Vendors name their suites after Debian's too.
    return next(
        (site for site in listing.stdout.decode().split() if "debian" in site.rstrip("/").rpartition("/")[2]), None
    )


def _get_through_apt(store: Store, archive: str, origin: Debian, transfer: Transfer) -> None:
    with store.scratch() as state:
        (state / "lists/partial").mkdir(parents=True)
        (state / "parts").mkdir()
        # The pinned hash is the proof, so an old suite's expired keys do not matter.
        kind = "deb" if origin.architecture else "deb-src"
        entry = f"{kind} [trusted=yes check-valid-until=no] {archive} {origin.suite} main\n"
        (state / "sources.list").write_text(entry)
        (state / "apt.conf").write_text("#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n")
        private: dict[str, Path | str] = {
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": state / "parts",
            "Dir::State::Lists": state / "lists",
            "Dir::Cache": state,
        }
        query = ["source", "--only-source"]
        if origin.architecture:
            (state / "status").touch()  # or an installed version could be the candidate
            private |= dict.fromkeys(("APT::Architecture", "APT::Architectures"), origin.architecture)
            private |= {"Dir::State::Status": state / "status", "Acquire::Languages": "none"}
            query = ["download"]
        apt = ["apt-get", "-qq", "-c", str(state / "apt.conf"), *(f"-o{n}={v}" for n, v in private.items())]
        process.output([*apt, "update"])
        listing = process.output([*apt, *query, "--print-uris", origin.package], cwd=state)
        found = re.search(rf"^'(.*)' \S+ \d+ SHA256:{origin.sha256}$", listing, re.MULTILINE)
        if not found:
            raise KilnError("the package no longer has a file with the pinned hash")
        process.output([_APT_HELPER, "download-file", found[1], state / "file", f"SHA256:{origin.sha256}"])
        store.get(str(state / "file"), transfer, registry=True)


def _get_from_mirror(store: Store, origin: Debian, transfer: Transfer) -> None:
    import lzma

    mirror = (store.debian_mirror or PUBLIC_DEBIAN_MIRROR).rstrip("/")
    configured = store.debian_mirror is not None
    with store.scratch() as folder:
        index = Transfer(folder / "list.xz", lambda _: True, transfer.advance)
        listing = f"binary-{origin.architecture}/Packages.xz" if origin.architecture else "source/Sources.xz"
        store.get(f"{mirror}/dists/{origin.suite}/main/{listing}", index, registry=configured)
        try:
            with lzma.open(index.destination) as packed, (folder / "list").open("wb") as plain:
                shutil.copyfileobj(packed, plain)
        except (lzma.LZMAError, EOFError):
            raise KilnError(f"{mirror} did not send Debian's list of packages") from None
        path = _pool_path(folder / "list", origin.sha256)
    store.get(f"{mirror}/{path}", transfer, registry=configured)


def _pool_path(listing: Path, sha256: str) -> str:
    stanza: list[str] = []
    with listing.open(encoding="utf-8") as lines:
        for line in chain(lines, "\n"):
            if line.strip():
                stanza.append(line)
                continue
            text, stanza = "".join(stanza), []
            if sha256 not in text:
                continue
            if binary := re.search(r"^Filename: (\S+)", text, re.MULTILINE):
                return binary[1]
            folder = re.search(r"^Directory: (\S+)", text, re.MULTILINE)
            name = re.search(rf"^ {sha256} \d+ (\S+)", text, re.MULTILINE)
            if folder and name:
                return f"{folder[1]}/{name[1]}"
    raise KilnError("the suite no longer has a file with the pinned hash")
