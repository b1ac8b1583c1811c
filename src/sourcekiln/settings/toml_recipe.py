"""A `[recipes.NAME]` table as a Recipe: it adjusts one that exists, or else describes a project."""

import re
from functools import partial
from pathlib import Path, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from sourcekiln.accelerators import in_order, is_backend, require_backend
from sourcekiln.errors import UsageError, unknown_name
from sourcekiln.model.options import OPTIONS
from sourcekiln.model.recipe import (
    DOWNLOADS,
    ROOT,
    Build,
    Dependency,
    Recipe,
    Smoke,
    StepContext,
    Variant,
)
from sourcekiln.model.source import Origin, Part
from sourcekiln.model.target import split_name
from sourcekiln.settings.schema import BackendTable, RecipeTable
from sourcekiln.settings.source_table import SourceTable, parts_from_tables, patches_from_tables

UNVERSIONED = "0"


class CommandStep(Struct, frozen=True):
    command: tuple[str, ...]

    def __call__(self, context: StepContext) -> None:
        context.run(*map(as_build_value, self.command))


def as_build_value(text: str) -> str | PurePosixPath:
    """In TOML, a fixed path such as /kiln/src/gen.sh stands for the real one."""
    return PurePosixPath(text) if text.startswith(f"{ROOT}/") else text


def recipe_from_table(name: str, table: RecipeTable, base: Recipe | None, project: Path) -> Recipe:
    for backend in table.backends:
        if base and backend not in base.backends:
            raise unknown_name("backend", backend, base.backends, f"[recipes.{name}.backends]")
        require_backend(backend, f"[recipes.{name}.backends]")
    version = table.version or (base.version if base else UNVERSIONED)
    build = partial(_build, name, version, table, base, project)
    if base:
        return replace(base, version=version, build=build)
    backends = in_order(table.backends) or ["cpu"]
    return Recipe(name=name, version=version, build=build, description=table.description or "", backends=backends)


def _build(name: str, version: str, table: RecipeTable, base: Recipe | None, project: Path, variant: Variant) -> Build:
    build = base.build(variant) if base else Build(source=())
    own = table.backends.get(variant.backend, BackendTable())
    if table.source is not None:
        tables = table.source if isinstance(table.source, list) else [table.source]
        build = replace(build, source=parts_from_tables(name, tables, version, variant.version))
    if table.upstream:
        first, *rest = parts_of(name, build)
        build = replace(build, source=[replace(first, upstream=table.upstream), *rest])

    for download, source in table.downloads.items():
        build = replace(build, source=[*parts_of(name, build), *_download(download, source, variant.version)])
    smoke, scripts = own.smoke or table.smoke, []
    smokes = [Smoke(smoke[0], tuple(smoke), variant.backend != "cpu")] if smoke else []
    if (
        smoke
        and smoke[0].endswith(".py")
        and (build.wheel or (table.build_system or build.build_system) == "python")
        and (project / smoke[0]).is_file()
    ):
        scripts, kept = [project / smoke[0]], f"libexec/kiln/{name}/scripts/{Path(smoke[0]).name}"
        smokes = [replace(smokes[0], command=(kept, *smoke[1:]))]
    return replace(
        build,
        patches=patches_from_tables(name, build.patches, table.skip_patches, table.patches, project),
        build_system=table.build_system or build.build_system,
        build_requires=[*build.build_requires, *table.build_requires],
        folder=table.folder or table.cmake_folder or build.folder,
        configure_args=[*build.configure_args, *table.configure_args, *own.configure_args],
        env={**build.env, **{variable: str(value) for variable, value in (table.env | own.env).items()}},
        provides=[*build.provides, *table.provides],
        suites=[*build.suites, *table.suites],
        packages=[*build.packages, *table.packages, *own.packages, *table.public_packages],
        build_packages=[*build.build_packages, *table.build_packages],
        public_packages=[*build.public_packages, *table.public_packages],
        depends=[*build.depends, *map(_dependency, table.depends)],
        expect=[*build.expect, *table.expect, *own.expect],
        before_configure=[*build.before_configure, *(CommandStep(tuple(c)) for c in table.before_configure)],
        after_install=[*build.after_install, *(CommandStep(tuple(c)) for c in table.after_install)],
        device_code=next(x for x in (own.device_code, table.device_code, build.device_code) if x is not None),
        fixed_prefix=build.fixed_prefix or table.fixed_prefix,
        native_cpu=build.native_cpu or table.native_cpu,
        license=table.license or build.license,
        cpe=table.cpe or build.cpe,
        smoke_project=project / table.smoke_project if table.smoke_project else build.smoke_project,
        smoke=[*build.smoke, *smokes],
        smoke_scripts=[*build.smoke_scripts, *scripts],
    )


def _download(name: str, source: SourceTable | list[SourceTable], version: str) -> list[Part]:
    """Several tables are laid over each other."""
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError(f"{name!r} cannot be the name of a download", "use the name that the project gives it")
    tables = [
        replace(each, name=each.name or name + (f"-{order}" if order else ""), destination=f"{DOWNLOADS}/{name}")
        for order, each in enumerate(source if isinstance(source, list) else [source])
    ]
    return parts_from_tables(name, tables, version, version)


def merged_tables(recipe: RecipeTable, target: RecipeTable) -> RecipeTable:
    """A named target's options and definitions, over its recipe's. It has a prefix of its own."""
    single = {name: value for name in OPTIONS if (value := getattr(target, name, None)) and not OPTIONS[name].repeats}
    backends = {
        backend: BackendTable(
            defines={n: target.defines.get(n, v) for n, v in recipe.backends.get(backend, own).defines.items()}
            | own.defines
        )
        for backend, own in ({name: BackendTable() for name in recipe.backends} | target.backends).items()
    }
    return replace(
        recipe,
        **({"prefix": None} | single),
        defines=recipe.defines | target.defines,
        options=recipe.options | target.options,
        pulls=[*recipe.pulls, *target.pulls],
        backends=backends,
    )


def parts_of(name: str, build: Build) -> list[Part]:
    return [Part(name, [build.source])] if isinstance(build.source, Origin) else list(build.source)


def _dependency(name: str) -> Dependency:
    recipe, backend = split_name(name)
    return Dependency(recipe, backend) if recipe and is_backend(backend) else Dependency(name)
