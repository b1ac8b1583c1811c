"""What an install is made of, and the licences of those things."""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from sourcekiln import files
from sourcekiln.install.bundling import Bundler
from sourcekiln.model.lock import Package
from sourcekiln.model.manifest import LICENSES, Component
from sourcekiln.model.recipe import PREBUILT, SOURCE
from sourcekiln.model.toolchain import LINKED
from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan
from sourcekiln.sources.origins import describe
from sourcekiln.store.blobs import Store
from sourcekiln.toolchain import conda

_LICENCE_NAME = re.compile(r"(licen[cs]e|copying|copyright|notice)([._-].*)?", re.IGNORECASE)


def record_components(store: Store, plan: Plan, space: Workspace, bundler: Bundler) -> tuple[Component, ...]:
    """Also copies their licences into the staged prefix."""
    return (*_sources(plan, space, bundler.prefix), *_packages(store, plan, space, bundler))


def _sources(plan: Plan, space: Workspace, prefix: Path) -> Iterator[Component]:
    placed = [*((SOURCE, each) for each in plan.parts), *((PREBUILT, each) for each in plan.prebuilt)]
    for index, (top, pinned) in enumerate(placed):
        part, source = pinned.part, space.real(top).resolve()
        folder = source / part.destination
        in_a_deb, in_a_wheel = folder.glob(f"share/doc/{part.name}/copyright"), folder.glob("*.dist-info/**/*")
        for file in (*folder.iterdir(), *in_a_deb, *in_a_wheel):
            if _LICENCE_NAME.fullmatch(file.name) and file.is_file() and file.resolve().is_relative_to(source):
                copy = prefix / LICENSES / plan.recipe.name / part.name / file.name
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        version = (plan.variant.version if index == 0 else "") or pinned.commit or ""
        origin = "" if pinned.folder else describe(part.origins[0])
        yield Component(part.name, "source", version, origin, pinned.sha256 or "")


def _packages(store: Store, plan: Plan, space: Workspace, bundler: Bundler) -> Iterator[Component]:
    if space.toolchain:
        yield from _packages_in(store, space.toolchain.resolve(), plan.toolchain.packages, bundler)
        yield from _packages_in(store, space.toolchain.resolve() / LINKED, plan.toolchain.linked, bundler)


def _packages_in(store: Store, toolchain: Path, pinned: Sequence[Package], bundler: Bundler) -> Iterator[Component]:
    taken = {
        path.relative_to(toolchain).as_posix() for path in bundler.sources.values() if path.is_relative_to(toolchain)
    }
    installed, pins = conda.installed_packages(toolchain), {pin.name: pin for pin in pinned}
    for package in installed:
        if not taken.isdisjoint(package.files):
            # The cross compilers' packages lack the text that GCC's other packages have.
            kin = (
                each for each in installed if each.license == package.license and "GCC-exception" in str(each.license)
            )
            for lender in (package, *kin):
                with conda.unpacked(store, pins[lender.name]) as folder:
                    licences = _licences(toolchain, lender, folder)
                    for name, file in licences.items():
                        bundler.add_file(file, f"{LICENSES}/{package.name}-{package.version}/{name}")
                if licences:
                    break
            origin = f"{conda.CHANNEL} {package.fn}"
            yield Component(package.name, "package", package.version, origin, package.sha256, package.license or "")


def _licences(toolchain: Path, package: conda.Installed, unpacked: Path) -> dict[str, Path]:
    """A package has them among its own files, or beside them where it was unpacked."""
    found = {Path(name).name: toolchain / name for name in package.files if name.startswith("share/licenses/")}
    if (folder := unpacked / "info/licenses").is_dir():
        found |= {file.relative_to(folder).as_posix(): file for file in files.walk_files(folder)}
    return found
