"""Laying out a package: an install's files, its manifests, a bill of materials and a script that proves it."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.binaries import elf, pe
from sourcekiln.install.prefix import copy_install
from sourcekiln.model.manifest import LICENSES, Manifest
from sourcekiln.outputs.sbom import bill_of_materials


def lay_out_package(prefix: Path, stack: Sequence[Manifest], scripts: Mapping[str, str], folder: Path) -> None:
    """The last manifest is the subject; the others are its dependencies."""
    copy_install([(manifest, prefix) for manifest in stack], folder, None, link=True)
    files.write_atomically(folder / "sbom.cdx.json", bill_of_materials(stack))
    for name, text in scripts.items():
        files.write_atomically(folder / name, text.encode())
        (folder / name).chmod(0o755)


def smoke_only(prefix: Path, stack: Sequence[Manifest]) -> list[Manifest]:
    """The same manifests, cut down to the smoke programs, what they load, and the licences."""
    subject = stack[-1]
    records = {name: record for manifest in stack for name, record in manifest.files.items()}
    by_file_name: dict[str, list[str]] = {}
    for name in records:
        by_file_name.setdefault(PurePosixPath(name).name, []).append(name)
    opened = [f"lib/{pattern}" for manifest in stack for pattern in manifest.opened_libraries]
    named = {word + ending for smoke in subject.smoke for word in smoke.command for ending in ("", ".exe")}
    in_lower_case = {name.lower(): name for name in records}
    waiting = [
        name
        for name in records
        if name in named
        or name.startswith((f"libexec/kiln/{subject.recipe}/", f"{LICENSES}/"))
        or any(map(PurePosixPath(name).match, opened))
    ]
    kept: set[str] = set()
    while waiting:
        if (name := waiting.pop()) not in kept:
            kept.add(name)
            dynamic, link = elf.read_dynamic(prefix / name), records[name].link
            needed = [PurePosixPath(link).name] if link else dynamic.needed if dynamic else []
            beside = (str(PurePosixPath(name.lower()).with_name(dll)) for dll in pe.imports(prefix / name) or ())
            waiting += filter(None, map(in_lower_case.get, beside))
            waiting += [each for library in needed for each in by_file_name.get(library, ())]

    def cut(manifest: Manifest) -> Manifest:
        inputs = manifest.inputs | {"package": "smoke only"}  # so that it never passes for the whole install
        own = {name: record for name, record in manifest.files.items() if name in kept}
        return replace(
            manifest,
            files=own,
            inputs=inputs,
            key=files.digest(inputs),
            wheel=None,
            suites=(),
            folders={},
            dependency_keys={},
        )

    return list(map(cut, stack))
