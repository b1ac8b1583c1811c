"""What kiln.toml may hold."""

from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, defstruct

from sourcekiln.model.options import OPTIONS
from sourcekiln.model.recipe import Backend, Expect, Suite
from sourcekiln.model.source import Pull
from sourcekiln.settings.source_table import PatchTable, SourceTable, Table

Command = Annotated[list[str], Meta(min_length=1)]
Defines = dict[str, str | int | bool]


class BackendTable(Table, frozen=True):
    """These may also stand in the recipe's own table, for all of its backends."""

    defines: Defines = {}
    configure_args: list[str] = []
    env: dict[str, str | int] = {}
    packages: list[str] = []
    expect: list[Expect] = []
    smoke: Command | None = None
    device_code: bool | None = None


def _with_options(base: type[Table], table: str) -> Any:
    fields = [
        (name, (each.about.in_toml or each.type) | None, None)
        for name, each in OPTIONS.items()
        if table in each.about.tables
    ]
    return defstruct(f"{table} options", fields, bases=(base,), frozen=True)


if TYPE_CHECKING:  # the options are read by name, from their table
    _RecipeOptions = BackendTable
    _ProjectOptions = Table
else:
    _RecipeOptions, _ProjectOptions = _with_options(BackendTable, "recipe"), _with_options(Table, "project")


class RecipeTable(_RecipeOptions, frozen=True):
    description: str | None = None
    version: Annotated[str, Meta(min_length=1)] | None = None
    source: SourceTable | list[SourceTable] | None = None
    upstream: str | None = None
    pulls: list[int | Pull] = []
    patches: list[str | PatchTable] = []
    skip_patches: list[str] = []
    depends: list[str] = []
    provides: list[str] = []
    downloads: dict[str, SourceTable | list[SourceTable]] = {}
    build_system: str | None = None
    build_requires: list[str] = []
    folder: str | None = None
    cmake_folder: str | None = None
    """Stored settings may have `folder` under this name."""
    suites: list[Suite] = []
    before_configure: list[Command] = []
    after_install: list[Command] = []
    public_packages: list[str] = []
    build_packages: list[str] = []
    native_cpu: bool = False
    fixed_prefix: bool = False
    license: str | None = None
    cpe: Annotated[str, Meta(pattern=r"^[\w.-]+:[\w.-]+$")] | None = None
    smoke_project: str | None = None
    backends: dict[str, BackendTable] = {}
    options: dict[str, str | bool | list[str]] = {}


class TargetTable(RecipeTable, frozen=True):
    """It adjusts its recipe as that recipe's own table does, for this one target."""

    recipe: str | None = None
    backend: Backend | None = None


class ProjectTable(_ProjectOptions, frozen=True):
    default: str | None = None
    recipe_files: list[str] = []
    mirrors: list[str] = []
    not_secret: list[str] = []
    conda_mirror: str | None = None
    debian_mirror: str | None = None
    recipes: dict[str, object] = {}
    targets: dict[str, object] = {}
