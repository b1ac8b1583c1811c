"""A wheel from an installed prefix: the Python package, with private copies of its libraries."""

import re
import sysconfig
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from sourcekiln import files, report
from sourcekiln.binaries import elf
from sourcekiln.errors import first_few
from sourcekiln.model.manifest import LICENSES, Manifest, with_dependencies, with_own_torch
from sourcekiln.model.recipe import Wheel
from sourcekiln.outputs.private_runtime import newest_needed
from sourcekiln.outputs.sbom import bill_of_materials
from sourcekiln.outputs.wheel_archive import write_wheel
from sourcekiln.outputs.wheel_content import WheelContent
from sourcekiln.outputs.wheel_libraries import add_libraries, shares_runtime
from sourcekiln.outputs.wheel_metadata import file_stem, read_headers, write_metadata

_GLIBC_WITH_RUNTIME = {25: 0, 28: 31, 29: 34, 30: 35, 33: 39}
"""By the last number of its newest GLIBCXX version."""


def build_wheels(
    prefix: Path, manifest: Manifest, output: Path, scratch: Path, patchelf: Callable[[], Path]
) -> list[Path]:
    """The wheel itself, then the empty ones that stand in for other distributions of its package."""
    wheel, version = manifest.wheel, manifest.wheel_version
    assert wheel
    stem, stack = file_stem(wheel.name, version), with_dependencies(prefix, manifest)
    lenders = with_own_torch(prefix, manifest)[:-1]
    content = WheelContent(prefix, stack, files.fresh_folder(scratch / "wheel"))
    info = content.folder / f"{stem}.dist-info"
    _add_package(content, manifest, wheel, stem)
    add_libraries(content, stack, wheel, lenders, patchelf)
    for name in content.installed:
        if name.startswith(f"{LICENSES}/"):
            content.copy(name, info / "licenses" / name.removeprefix(f"{LICENSES}/"))
    files.write_atomically(
        info / "sboms/sourcekiln.cdx.json", bill_of_materials([each for each in stack if each not in lenders])
    )
    if content.naming_the_prefix:
        report.note(f"a wheel has no prefix, so the prefix's path in {first_few(content.naming_the_prefix)} is void")

    if (info / "METADATA").exists():
        tags = _projects_tags(info, _platform(manifest, content.folder))
        about = [("Requires-Dist", f"torch=={wheel.torch}")] if wheel.torch else []
    else:
        python, tag = f">={wheel.python}" if wheel.abi3 else f"=={wheel.python}.*", "cp" + wheel.python.replace(".", "")
        tags = [f"{tag}-{'abi3' if wheel.abi3 else tag}-{_platform(manifest, content.folder)}"]
        about = [("Summary", f"{manifest.target}, built by sourcekiln"), ("Requires-Python", python)]
        about += [("Requires-Dist", requirement) for requirement in wheel.requires]
    write_metadata(info, wheel.name, version, tags, about)
    wheels = [write_wheel(info, tags, output)]
    for name in wheel.stands_in_for:
        info = files.fresh_folder(scratch / "stand-in") / f"{file_stem(name, version)}.dist-info"
        about = [("Summary", f"Stands in for {name}"), ("Requires-Dist", f"{wheel.name}=={version}")]
        write_metadata(info, name, version, ["py3-none-any"], about)
        wheels.append(write_wheel(info, ["py3-none-any"], output))
    return wheels


def _add_package(content: WheelContent, manifest: Manifest, wheel: Wheel, stem: str) -> None:
    """A project that installs its own .dist-info beside the package gives all that it has in that folder."""
    package = PurePosixPath(wheel.package)
    beside = [PurePosixPath(n).relative_to(package.parent) for n in manifest.files if _is_in(n, package.parent)]
    own_stem = file_stem(wheel.name, wheel.version)
    is_whole = PurePosixPath(f"{own_stem}.dist-info/METADATA") in beside
    renamed = {f"{own_stem}.{kind}": f"{stem}.{kind}" for kind in ("dist-info", "data")}
    for path in beside:
        top, *rest = path.parts
        if is_whole or top == package.name:
            content.copy(str(package.parent / path), content.folder.joinpath(renamed.get(top, top), *rest))


def _is_in(name: str, folder: PurePosixPath) -> bool:
    return not folder.parts or name.startswith(f"{folder}/")


def _platform(manifest: Manifest, folder: Path) -> str:
    platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
    if manifest.glibc:
        return f"manylinux_{manifest.glibc.replace('.', '_')}_{manifest.platform.partition('-')[2]}"
    for name in manifest.packages:
        if glibc := re.search(r"/sysroot_[\w-]+-(\d+)\.(\d+)-", name):
            return platform.replace(
                "linux", f"manylinux_{glibc[1]}_{max(int(glibc[2]), _for_cxx_runtime(manifest, folder))}"
            )
    return platform


def _for_cxx_runtime(manifest: Manifest, folder: Path) -> int:
    """For a wheel that takes the machine's: the glibc of the oldest systems whose C++ runtime is new enough."""
    binaries = filter(elf.read_dynamic, files.walk_files(folder)) if shares_runtime(manifest.wheel) else ()
    newest = max(map(newest_needed, binaries), default=0)
    return next((glibc for most, glibc in _GLIBC_WITH_RUNTIME.items() if newest <= most), 41)


def _projects_tags(info: Path, platform: str) -> list[str]:
    """The project knows which Pythons it suits, and we know which machines."""
    tags = read_headers(info / "WHEEL").get_all("Tag", [])
    return sorted({tag if tag.endswith("-any") else f"{tag.rpartition('-')[0]}-{platform}" for tag in tags})
