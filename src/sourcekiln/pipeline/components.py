"""What an install is made of, and the licences of those things."""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from sourcekiln import files
from sourcekiln.install.bundling import Bundler
from sourcekiln.model.lock import Package
from sourcekiln.model.manifest import LICENSES, Component
from sourcekiln.model.pinned import PinnedPart
from sourcekiln.model.recipe import PREBUILT, SOURCE
from sourcekiln.model.source import Debian, PyPI
from sourcekiln.model.toolchain import LINKED
from sourcekiln.model.workspace import Workspace
from sourcekiln.outputs.known_libraries import known_as
from sourcekiln.pipeline.carried_code import carried_libraries
from sourcekiln.pipeline.licence_names import licence_name
from sourcekiln.plan import EDIT, Plan
from sourcekiln.sources.debian_index import split_version
from sourcekiln.sources.origins import describe
from sourcekiln.store.blobs import Store
from sourcekiln.store.tree import tree_hash
from sourcekiln.toolchain import conda

_LICENCE_NAME = re.compile(r"(licen[cs]e|copying|copyright|notice)([._-].*)?", re.IGNORECASE)
_DEBIAN_RELEASES = {
    "buster": "10",
    "bullseye": "11",
    "bookworm": "12",
    "trixie": "13",
    "forky": "14",
    "sid": "unstable",
}


def record_components(store: Store, plan: Plan, space: Workspace, bundler: Bundler) -> tuple[Component, ...]:
    """Also copies their licences into the staged prefix."""
    sources = list(_sources(plan, space, bundler.prefix))
    return (*sources, *_carried(space, sources, bundler), *_packages(store, plan, space, bundler))


def _sources(plan: Plan, space: Workspace, prefix: Path) -> Iterator[Component]:
    placed = [*((SOURCE, each) for each in plan.parts), *((PREBUILT, each) for each in plan.prebuilt)]
    for index, (top, pinned) in enumerate(placed):
        part, source = pinned.part, space.real(top).resolve()
        folder = source / part.destination
        in_a_deb, in_a_wheel = folder.glob(f"share/doc/{part.name}/copyright"), folder.glob("*.dist-info/**/*")
        named = (file for file in (*folder.iterdir(), *in_a_deb, *in_a_wheel) if _LICENCE_NAME.fullmatch(file.name))
        texts = [file for file in named if file.is_file() and file.resolve().is_relative_to(source)]
        for file in texts:
            copy = prefix / LICENSES / plan.recipe.name / part.name / file.name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        origin, own = part.origins[0], plan.build if index == 0 else None
        version = _version(
            pinned, plan.variant.version if index == 0 or origin == plan.parts[0].part.origins[0] else ""
        )
        known = known_as(part.name, getattr(origin, "package", ""))
        patches = {each.name.rpartition("/")[2]: each.sha256 for each in plan.pinned_patches if own}
        patches |= {"an edit": tree_hash(plan.folders[EDIT].listing)} if own and EDIT in plan.folders else {}
        yield Component(
            part.name,
            "source",
            version,
            "" if pinned.folder else describe(origin),
            pinned.sha256 or "",
            (own and own.license) or known.license or licence_name(folder, texts),
            "" if known.cpe and isinstance(origin, PyPI) else _purl(pinned, version),  # or a scanner skips the CPE
            (own and own.cpe) or known.cpe,
            patches | {f"pull request {each.number}": each.pin.head for each in pinned.pulls},
        )


def _version(pinned: PinnedPart, recipes: str) -> str:
    """Debian's has the revision, which tells a scanner what is mended."""
    origin = pinned.part.origins[0]
    if isinstance(origin, Debian) and (debians := pinned.debian.version if pinned.debian else origin.version):
        return debians if _is_debians_own(pinned) else recipes or split_version(debians)[1]
    return recipes or getattr(origin, "version", "") or pinned.commit or (pinned.tree or pinned.sha256 or "")[:12]


def _is_debians_own(pinned: PinnedPart) -> bool:
    """Without Debian's patches it is upstream's code, with upstream's faults."""
    origin = pinned.part.origins[0]
    return isinstance(origin, Debian) and bool(origin.architecture or (pinned.debian and origin.patches is not False))


def _purl(pinned: PinnedPart, version: str) -> str:
    origin = pinned.part.origins[0]
    if isinstance(origin, Debian) and _is_debians_own(pinned):
        suite = origin.suite.partition("-")[0]
        about = f"arch={origin.architecture or 'source'}&distro=debian-{_DEBIAN_RELEASES.get(suite, suite)}"
        return f"pkg:deb/debian/{quote(origin.package)}@{quote(version, safe=':~')}?{about}"
    if isinstance(origin, PyPI) and "*" not in origin.version:
        return f"pkg:pypi/{re.sub(r'[-_.]+', '-', origin.project).lower()}@{quote(origin.version)}"
    found = re.search(r"github\.com[/:]([\w.-]+/[\w.-]+?)(?:\.git)?(?:/|$)", getattr(origin, "url", ""))
    return f"pkg:github/{found[1].lower()}@{quote(pinned.commit or version)}" if found else ""


def _carried(space: Workspace, sources: Sequence[Component], bundler: Bundler) -> Iterator[Component]:
    own = [path for path in bundler.unsettled() if path not in bundler.bundled]
    for name, version, folder in carried_libraries(space.real(SOURCE), own):
        known = known_as(name)
        if all(each.name != name and each.product != (known.cpe or None) for each in sources):
            yield Component(name, "carried", version, f"the source's folder {folder}", "", known.license)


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
