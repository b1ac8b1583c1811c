"""A `[recipes.NAME]` table as a Recipe: it adjusts one that exists, or else describes a CMake project."""

import re
from functools import partial
from pathlib import Path, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from sourcekiln.errors import UsageError, unknown_name
from sourcekiln.model.recipe import BACKENDS, ROOT, Backend, Build, Dependency, Recipe, Smoke, StepContext, Variant
from sourcekiln.model.source import Debian, Folder, Git, Origin, Part, Patch, PyPI, Url
from sourcekiln.settings.schema import BackendTable, PatchTable, RecipeTable, SourceTable

_UNVERSIONED = "0"


class CommandStep(Struct, frozen=True):
    command: tuple[str, ...]

    def __call__(self, context: StepContext) -> None:
        context.run(*map(as_build_value, self.command))


def as_build_value(text: str) -> str | PurePosixPath:
    """In TOML, a fixed path such as /kiln/src/gen.sh stands for the real one."""
    return PurePosixPath(text) if text.startswith(f"{ROOT}/") else text


def recipe_from_table(name: str, table: RecipeTable, base: Recipe | None, project: Path) -> Recipe:
    for backend in table.backends:
        if backend not in (known := base.backends if base else BACKENDS):
            raise unknown_name("backend", backend, known, f"[recipes.{name}.backends]")
    version = table.version or (base.version if base else _UNVERSIONED)
    build = partial(_build, name, version, table, base, project)
    if base:
        return replace(base, version=version, build=build)
    backends: list[Backend] = [backend for backend in BACKENDS if backend in table.backends] or ["cpu"]
    return Recipe(name=name, version=version, build=build, description=table.description or "", backends=backends)


def _build(name: str, version: str, table: RecipeTable, base: Recipe | None, project: Path, variant: Variant) -> Build:
    build = base.build(variant) if base else Build(source=())
    own = table.backends.get(variant.backend, BackendTable())
    if table.source is not None:
        tables = table.source if isinstance(table.source, list) else [table.source]
        if variant.version != version and not any(map(_follows_version, tables)):
            raise UsageError(
                f"the source of {name} is fixed, so it cannot be version {variant.version}",
                "write {version} in its url or rev",
            )
        parts = [_part(name, source, variant.version, pinned=variant.version == version) for source in tables]
        build = replace(build, source=parts)
    if table.upstream:
        first, *rest = parts_of(name, build)
        build = replace(build, source=[replace(first, upstream=table.upstream), *rest])

    shipped = [patch.file.name for patch in build.patches]
    for skipped in table.skip_patches:
        if skipped not in shipped:
            raise unknown_name("patch", skipped, shipped, f"[recipes.{name}] skip-patches")
    patches = [PatchTable(patch) if isinstance(patch, str) else patch for patch in table.patches]
    smoke = own.smoke or table.smoke
    return replace(
        build,
        patches=[
            *(patch for patch in build.patches if patch.file.name not in table.skip_patches),
            *(Patch(project / patch.file, patch.versions, patch.backends) for patch in patches),
        ],
        cmake_folder=table.cmake_folder or build.cmake_folder,
        packages=[*build.packages, *table.packages, *own.packages, *table.public_packages],
        public_packages=[*build.public_packages, *table.public_packages],
        depends=[*build.depends, *map(_dependency, table.depends)],
        expect=[*build.expect, *table.expect, *own.expect],
        before_configure=[*build.before_configure, *(CommandStep(tuple(c)) for c in table.before_configure)],
        after_install=[*build.after_install, *(CommandStep(tuple(c)) for c in table.after_install)],
        device_code=next(x for x in (own.device_code, table.device_code, build.device_code) if x is not None),
        native_cpu=build.native_cpu or table.native_cpu,
        smoke_project=project / table.smoke_project if table.smoke_project else build.smoke_project,
        smoke=[*build.smoke, *([Smoke(smoke[0], tuple(smoke), variant.backend != "cpu")] if smoke else [])],
    )


def parts_of(name: str, build: Build) -> list[Part]:
    return [Part(name, [build.source])] if isinstance(build.source, Origin) else list(build.source)


def _dependency(name: str) -> Dependency:
    recipe, _, backend = name.rpartition("-")
    return Dependency(recipe, backend) if recipe and backend in BACKENDS else Dependency(name)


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
        if not (source.suite and sha256):
            raise UsageError(f"the Debian source of {recipe} needs `suite` and `sha256`")
        origins.append(Debian(source.debian, source.suite, sha256))
    if bool(source.git) != bool(source.rev):
        raise UsageError(f"the source of {recipe} needs `git` and `rev` together", "`rev` is a tag, branch or commit")
    if source.git and source.rev:
        origins.append(Git(source.git, source.rev.replace("{version}", version)))
    if source.path:
        origins.append(Folder(source.path))
    if not origins or (source.path and len(origins) > 1):
        raise UsageError(f"the source of {recipe} needs one of `url`, `git`, `pypi`, `debian` and `path`")
    if source.sha256 and isinstance(origins[0], Git | Folder):
        raise UsageError(f"the source of {recipe} is not an archive, so it has no `sha256`")
    name = source.name or (recipe if source.destination == "." else PurePosixPath(source.destination).name)
    tree = _hash(recipe, "tree", source.tree) if keeps_pin else None
    return Part(name, origins, source.destination, source.subfolder, tree, source.upstream)
