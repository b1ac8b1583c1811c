"""Solving and installing conda-forge packages with rattler."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from sourcekiln import files
from sourcekiln.errors import KilnError
from sourcekiln.model.lock import Package, Pool, spec_name
from sourcekiln.model.toolchain import LINKED
from sourcekiln.redaction import without_secrets
from sourcekiln.store.blobs import Blob, Store, Transfer
from sourcekiln.toolchain import condarc

if TYPE_CHECKING:
    from rattler import Gateway

CHANNEL = "conda-forge"
DEFAULT_GLIBC = "2.28"
_LONGEST_REQUEST = 900
_READY = ".kiln-ready"


class CannotSolve(KilnError):
    pass


def _channel_url(store: Store) -> str:
    import rattler

    return (store.conda_mirror or condarc.mirror_of(CHANNEL) or rattler.Channel(CHANNEL).base_url).rstrip("/")


def _gateway(store: Store) -> "Gateway":
    import rattler

    from sourcekiln.store import http

    store.require_network(registry=True)
    if named := http.certificates():
        os.environ.setdefault("SSL_CERT_FILE", named)  # rattler reads no other
    client = rattler.Client.default_client(max_retries=http.ATTEMPTS, timeout=_LONGEST_REQUEST)
    return rattler.Gateway(cache_dir=store.home / "repodata", client=client)


def newer_versions(store: Store, packages: Sequence[Package]) -> dict[str, str]:
    """By name, for those that have a later release."""
    import rattler

    from sourcekiln.toolchain import native_threads

    pinned = {package.name: rattler.Version(package.version) for package in packages}
    platforms = [rattler.Subdir(name) for name in {package.path.split("/")[1] for package in packages}]
    try:
        query = _gateway(store).query([_channel_url(store)], platforms, [*pinned], recursive=False)
        records = [record for listed in native_threads.run(query) for record in listed]
    except Exception as error:  # rattler's errors have no common base
        raise KilnError(f"cannot ask {CHANNEL}: {without_secrets(str(error).strip())}") from None
    released = (each for each in records if not re.search(r"(?i)rc|dev|alpha|beta|\d[ab]\d", str(each.version)))
    later = (each for each in released if each.version > pinned[each.name.normalized])
    return {each.name.normalized: str(each.version) for each in sorted(later, key=lambda each: each.version)}


def solve(
    store: Store, name: str, platform: str, specs: Sequence[str], keep: Sequence[Package] = (), glibc: str = ""
) -> Pool:
    import rattler
    from rattler.package import BuildString

    from sourcekiln.toolchain import native_threads

    # The oldest system that the result must run on, whatever this machine is.
    sysroots = (spec.rpartition("=")[2] for spec in specs if spec.startswith("sysroot_"))
    system = {
        "linux": {"__unix": "0", "__glibc": glibc or next(sysroots, DEFAULT_GLIBC), "__linux": "4.18"},
        "osx": {"__unix": "0", "__osx": "11.0"},
        "win": {"__win": "10"},
    }[platform.partition("-")[0]]
    try:
        records = native_threads.run(
            rattler.solve(
                [_channel_url(store)],
                specs,
                gateway=_gateway(store),
                platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
                virtual_packages=[
                    rattler.GenericVirtualPackage(rattler.PackageName(what), rattler.Version(version), BuildString("0"))
                    for what, version in system.items()
                ],
                constraints=[f"{package.name} =={package.version}" for package in keep],
            )
        )
    except Exception as error:  # rattler's errors have no common base
        reason = without_secrets(str(error).strip())
        raise CannotSolve(f"cannot lock the packages for {name}: {reason}") from None
    names = {record.name.normalized for record in records}
    lines = []
    for record in records:
        assert record.sha256
        needs = sorted({spec_name(spec) for spec in record.depends} & names)
        lines.append(" ".join([f"{CHANNEL}/{record.subdir}/{record.file_name}", record.sha256.hex(), *needs]))
    return Pool(name, platform, tuple(specs), tuple(sorted(lines, key=lambda line: Package.parse(line).name)))


def blob_of(store: Store, package: Package) -> Blob:
    def from_channel(path: str, transfer: Transfer) -> None:
        store.get(f"{_channel_url(store)}/{path}", transfer, registry=True)

    supplier = CHANNEL, partial(from_channel, package.path.partition("/")[2])
    return Blob(package.file_name, package.sha256, path=f"conda/{package.path}", suppliers=[supplier])


def environment_folder(
    store: Store, packages: Sequence[Package], seen_at: PurePath | None = None, linked: Sequence[Package] = ()
) -> Path:
    """Packages have their prefix written into them. `seen_at` is that prefix, where it is not the folder itself."""
    parent = (store.home / "toolchains").resolve()
    return parent / files.digest([str(seen_at or parent), [package.sha256 for package in (*packages, *linked)]])[:16]


def is_installed(folder: Path) -> bool:
    return (folder / _READY).exists()


def install(
    store: Store, packages: Sequence[Package], seen_at: PurePath | None = None, linked: Sequence[Package] = ()
) -> Path:
    """The `linked` packages are for another platform, and get a folder of their own in it."""
    folder = environment_folder(store, packages, seen_at, linked)
    if is_installed(folder):
        return folder
    with files.locked(store.home, folder):
        if not is_installed(folder):
            archives = store.obtain_all([blob_of(store, package) for package in (*packages, *linked)], "toolchain")
            _link(store, archives[: len(packages)], files.fresh_folder(folder), seen_at)
            if linked:
                (platform,) = {package.path.split("/")[1] for package in linked} - {"noarch"}
                _link(store, archives[len(packages) :], folder / LINKED, seen_at and seen_at / LINKED, platform)
            _add_plain_names(folder / "bin")
            (folder / _READY).touch()
    return folder


def _link(store: Store, archives: Sequence[Path], folder: Path, seen_at: PurePath | None, platform: str = "") -> None:
    import asyncio

    import rattler

    from sourcekiln.toolchain import native_threads

    async def link() -> None:
        records = await asyncio.gather(*map(rattler.RepoDataRecord.from_package_archive, archives))
        await rattler.install(
            records,
            folder,
            cache_dir=store.unpacked_packages,
            platform=rattler.Subdir(platform) if platform else None,
            execute_link_scripts=False,
            show_progress=False,
            alternative_target_prefix=str(seen_at) if seen_at else None,
        )

    try:
        native_threads.run(link())
    except Exception as error:  # as above
        raise KilnError(f"cannot install the toolchain in {folder}: {error}") from None


@contextmanager
def unpacked(store: Store, package: Package) -> Iterator[Path]:
    """The whole package, with the `info` folder that an install leaves out."""
    # Not where the toolchain's record says: KILN_HOME may have moved since, or `clean --limit` taken the folder.
    folder = store.unpacked_packages / package.file_name.removesuffix(".conda").removesuffix(".tar.bz2")
    if folder.is_dir():
        yield folder
        return
    from rattler.package_streaming import extract

    with store.scratch() as scratch:
        extract(store.obtain(blob_of(store, package)), scratch)
        yield scratch


def own_triple() -> str:
    """Of the locked compiler that builds for this machine, on Linux."""
    return f"{os.uname().machine}-conda-linux-gnu"


def _add_plain_names(programs: Path) -> None:
    """Build scripts call `ar`, `cc` and `sh`, and must get ours."""
    ours = f"{own_triple()}-"
    names = {path.name.partition(ours)[2]: path.name for path in programs.iterdir()} | {"sh": "bash"}
    for plain, name in names.items():
        if plain and (programs / name).exists() and not (programs / plain).exists():
            (programs / plain).symlink_to(name)


class Installed(Struct, frozen=True):
    """conda's record of one package in a toolchain."""

    name: str
    version: str
    files: list[str]
    fn: str = ""
    sha256: str = ""
    license: str | None = None


def installed_packages(folder: Path, name: str = "*") -> list[Installed]:
    records = sorted((folder / "conda-meta").glob(f"{name}-*.json"))
    return [msgspec.json.decode(record.read_bytes(), type=Installed) for record in records]


def files_of(folder: Path, package_name: str) -> list[str]:
    """The paths that one package installed."""
    for package in installed_packages(folder, package_name):
        if package.name == package_name:
            return package.files
    raise KilnError(f"the toolchain has no package {package_name}")
