"""Archives and wheels by project name, from the indexes and folders that pip is set to."""

from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pypi_simple import DistributionPackage, Link, ProjectPage, UnsupportedRepoVersionError

from sourcekiln import files
from sourcekiln.errors import KilnError
from sourcekiln.model.source import PyPI
from sourcekiln.redaction import escaped_url, public_url
from sourcekiln.sources.pip_settings import pip_settings
from sourcekiln.store.blobs import Store, Transfer, is_remote
from sourcekiln.store.download import download

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Index:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.settings = pip_settings()
        self._indexes = [escaped_url(url).rstrip("/") if is_remote(url) else url for url in self.settings.indexes]
        self._on_disk: set[str] = set()

    def files_of(self, project: str, wheel: str = "") -> list[DistributionPackage]:
        """Its sdists, or its wheels with that tag."""
        if wheel:
            return [each for each in self.wheels_of(project) if f"-{wheel}" in each.filename]
        return self._listed(project, "sdist")

    def wheels_of(self, project: str) -> list[DistributionPackage]:
        return self._listed(project, "wheel")

    def _listed(self, project: str, kind: str) -> list[DistributionPackage]:
        """As pip does, it goes on without a place that does not answer, if another has the project."""
        name, found, failures = canonicalize_name(project), [], []
        for place in (*(f"{index}/{name}/" for index in self._indexes), *self.settings.find_links):
            try:
                found += self._on_page(project, place) if is_remote(place) else self._in_folder(project, place)
            except KilnError as error:
                failures.append(error)
        found = [each for each in found if canonicalize_name(each.project or "") == name]
        if failures and not found:
            raise failures[0]
        return [each for each in found if each.package_type == kind and each.version]

    def _on_page(self, project: str, url: str) -> list[DistributionPackage]:
        self._store.require_network(registry=True)
        with self._store.scratch() as scratch:
            try:
                final_url = download(url, scratch / "page", _is_uncompressed, lambda *_: None, self.settings.route)
                return ProjectPage.from_html(project, (scratch / "page").read_bytes(), final_url).packages
            except (KilnError, UnsupportedRepoVersionError, ValueError) as error:
                raise KilnError(f"cannot read the index's page {public_url(url)}: {error}") from None

    def _in_folder(self, project: str, place: str) -> list[DistributionPackage]:
        path = _path_of(place)
        page = path / "index.html" if path.is_dir() else path
        if page.suffix == ".html" and page.is_file():
            found = ProjectPage.from_html(project, page.read_bytes(), page.as_uri()).packages
        else:
            found = [linked(file.as_uri(), project) for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
        self._on_disk.update(each.url for each in found if not is_remote(each.url))
        return found

    def file_of(self, package: DistributionPackage) -> Path | None:
        """Where it lies on this machine. A web page cannot name such a file."""
        return _path_of(package.url) if package.url in self._on_disk else None

    def get(self, package: DistributionPackage, transfer: Transfer) -> None:
        if not (is_remote(package.url) or self.file_of(package)):
            raise KilnError(f"the index's link to {package.filename} is not a web address")
        self._store.get(self.with_login(package.url), transfer, registry=True, route=self.settings.route)

    def with_login(self, link: str) -> str:
        """An index's password goes to that index's own host, and to no other."""
        theirs = urlsplit(link)
        for ours in filter(is_remote, (*self._indexes, *self.settings.find_links)) if is_remote(link) else ():
            if "@" in urlsplit(ours).netloc and "@" not in theirs.netloc and _site(ours) == _site(link):
                return theirs._replace(netloc=urlsplit(ours).netloc).geturl()
        return link


def linked(url: str, project: str) -> DistributionPackage:
    return DistributionPackage.from_link(Link(unquote(urlsplit(url).path.rpartition("/")[2]), url, {}), project)


def _path_of(place: str) -> Path:
    return Path(url2pathname(urlsplit(place).path)) if place.startswith("file:") else files.expanded(place).absolute()


def _site(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2].lower().removesuffix(f":{_DEFAULT_PORTS[parts.scheme]}")


def _is_uncompressed(file: Path) -> bool:
    return not file.read_bytes().startswith(b"\x1f\x8b")


@cache
def _parsed(version: str | None) -> Version | None:
    try:
        return Version(version or "")
    except InvalidVersion:
        return None


def _matches(version: str | None, wanted: str) -> bool:
    """To pip, 1.0 is 1.0.0, and both match `1.0.*`."""
    if fnmatch(version or "", wanted):
        return True
    exact = _parsed(wanted.removesuffix(".*"))
    return exact is not None and exact == _parsed(version)


def _best(packages: list[DistributionPackage]) -> DistributionPackage:
    """As pip does, take a pre-release only where there is nothing else."""

    def rank(package: DistributionPackage) -> tuple[bool, bool, Version]:
        version = _parsed(package.version) or Version("0.dev0")
        return not package.is_yanked, not version.is_prerelease, version

    return max(packages, key=rank)


def get_file(store: Store, origin: PyPI, transfer: Transfer, sha256: str | None = None) -> None:
    """`sha256` picks the pinned file, though it may since have been yanked or followed by a newer one."""
    index = Index(store)
    offered = index.files_of(origin.project, origin.wheel)
    matching = [package for package in offered if _matches(package.version, origin.version)]
    kind = "wheel" if origin.wheel else "sdist"
    if not matching:
        recent = ", ".join(str(package.version) for package in offered[-5:])
        raise KilnError(f"the index has no {kind} of that version; its latest are {recent or 'none'}")
    pinned = [package for package in matching if sha256 and package.digests.get("sha256") == sha256]
    chosen = _best(sorted(pinned or matching, key=lambda package: not index.file_of(package)))
    if chosen.is_yanked and "*" in origin.version and not pinned:
        raise KilnError(f"every matching {kind} is yanked; name {chosen.version} exactly to take it anyway")
    index.get(chosen, transfer)


def newest_version(store: Store, project: str, *, of_wheels: bool = False) -> str:
    index = Index(store)
    offered = [each for each in (index.wheels_of if of_wheels else index.files_of)(project) if not each.is_yanked]
    if not offered:
        raise KilnError(f"the index has no sdist of {project}", "take its source from a `git` or `url` origin")
    return str(_best(offered).version)
