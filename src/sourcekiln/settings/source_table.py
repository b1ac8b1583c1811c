"""`source`, `patches` and `skip-patches` of a recipe's table."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from sourcekiln.accelerators import require_backend
from sourcekiln.errors import UsageError, unknown_name
from sourcekiln.model.recipe import Backend
from sourcekiln.model.source import Debian, Folder, Git, Origin, Part, Patch, PyPI, Url, patch_at


class Table(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    pass


class SourceTable(Table, frozen=True):
    url: str | list[str] | None = None
    pypi: str | None = None
    debian: str | None = None
    suite: str | None = None
    debian_patches: bool | None = None
    git: str | None = None
    rev: str | None = None
    lfs: bool = True
    path: str | None = None
    exclude: list[str] = []
    sha256: str | None = None
    tree: str | None = None
    name: str | None = None
    destination: str = "."
    subfolder: str = "."
    upstream: str | None = None


class PatchTable(Table, frozen=True):
    file: str
    versions: str = ""
    backends: list[Backend] = []
    strip: Annotated[int, Meta(ge=0)] | None = None
    sha256: str | None = None


def parts_from_tables(recipe: str, tables: Sequence[SourceTable], stated: str, wanted: str) -> list[Part]:
    """`stated` is the table's version, and `wanted` the one to build."""
    if wanted != stated and not any(map(_follows_version, tables)):
        raise UsageError(
            f"the source of {recipe} is fixed, so it cannot be version {wanted}", "write {version} in its url or rev"
        )
    return [_part(recipe, source, wanted, pinned=wanted == stated) for source in tables]


def patches_from_tables(
    recipe: str, shipped: Sequence[Patch], skipped: Sequence[str], added: Sequence[str | PatchTable], project: Path
) -> list[Patch]:
    names = [patch.file.name for patch in shipped]
    for name in skipped:
        if name not in names:
            raise unknown_name("patch", name, names, f"[recipes.{recipe}] skip-patches")
    tables = [PatchTable(patch) if isinstance(patch, str) else patch for patch in added]
    return [
        *(patch for patch in shipped if patch.file.name not in skipped),
        *(_patch(table, project) for table in tables),
    ]


def _patch(table: PatchTable, project: Path) -> Patch:
    patch = patch_at(table.file, project)
    if table.sha256 and not patch.url:
        raise UsageError(f"the patch {table.file} is not a download, so it has no `sha256`")
    for backend in table.backends:
        require_backend(backend, f"the patch {table.file}")
    sha256 = _hash(patch.file.name, "sha256", table.sha256)
    return replace(patch, versions=table.versions, backends=table.backends, strip=table.strip, sha256=sha256)


def _follows_version(source: SourceTable) -> bool:
    return bool(source.pypi) or "{version}" in f"{source.url} {source.rev}"


def _hash(recipe: str, field: str, value: str | None) -> str | None:
    if value is None:
        return None
    if not re.fullmatch("[0-9a-f]{64}", cleaned := value.strip().lower().removeprefix("sha256:")):
        raise UsageError(f"the {field} of {recipe} is not 64 hexadecimal digits: {value!r}")
    return cleaned


def _part(recipe: str, source: SourceTable, version: str, *, pinned: bool) -> Part:
    """The table's hashes belong to the table's version. Another version is pinned on first use."""
    keeps_pin = pinned or not _follows_version(source)
    sha256 = _hash(recipe, "sha256", source.sha256) if keeps_pin else None
    urls = [source.url] if isinstance(source.url, str) else source.url or []
    origins: list[Origin] = [Url(url.replace("{version}", version), sha256) for url in urls]
    if source.pypi:
        origins.append(PyPI(source.pypi, version, sha256))
    if source.debian:
        if not source.suite:
            raise UsageError(f"the Debian source of {recipe} needs `suite`", 'such as suite = "bookworm"')
        origins.append(Debian(source.debian, source.suite, sha256, patches=source.debian_patches))
    if source.debian_patches and not (origins and isinstance(origins[0], Debian)):
        raise UsageError(f"`debian-patches` of {recipe} needs a `debian` source, with no `url` or `pypi` beside it")
    if bool(source.git) != bool(source.rev):
        raise UsageError(f"the source of {recipe} needs `git` and `rev` together", "`rev` is a tag, branch or commit")
    if source.git and source.rev:
        origins.append(Git(source.git, source.rev.replace("{version}", version), source.lfs))
    if source.path:
        origins.append(Folder(source.path, source.exclude))
    if not origins or (source.path and len(origins) > 1):
        raise UsageError(f"the source of {recipe} needs one of `url`, `git`, `pypi`, `debian` and `path`")
    if source.sha256 and isinstance(origins[0], Git | Folder):
        raise UsageError(f"the source of {recipe} is not an archive, so it has no `sha256`")
    name = source.name or (recipe if source.destination == "." else PurePosixPath(source.destination).name)
    tree = _hash(recipe, "tree", source.tree) if keeps_pin else None
    return Part(name, origins, source.destination, source.subfolder, tree, source.upstream)
