"""Laying out a package: an install's files, its manifests, a bill of materials and a script that proves it."""

import shlex
from collections.abc import Sequence
from itertools import starmap, zip_longest
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from sourcekiln import elf, files, pe
from sourcekiln.artifacts.prefix import copy_install
from sourcekiln.artifacts.sbom import bill_of_materials
from sourcekiln.artifacts.verify_cmd import verify_cmd
from sourcekiln.model.manifest import LICENSES, FileRecord, Manifest
from sourcekiln.model.placeholder import KEEPS_ITS_LENGTH, PLACEHOLDER


def lay_out_package(prefix: Path, stack: Sequence[Manifest], folder: Path) -> None:
    """The last manifest is the subject; the others are its dependencies."""
    copy_install([(manifest, prefix) for manifest in stack], folder, None, link=True)
    files.write_atomically(folder / "sbom.cdx.json", bill_of_materials(stack))
    if stack[-1].platform.startswith("win-"):
        _write_script(folder / "verify.cmd", verify_cmd(stack[-1].smoke))
    else:
        _write_script(folder / "verify.sh", _verify_script(stack[-1]))
        if any(record.slots for each in stack for record in each.files.values()):
            _write_script(folder / "relocate.sh", _relocate_script(stack))


def _write_script(path: Path, text: str) -> None:
    files.write_atomically(path, text.encode())
    path.chmod(0o755)


def _relocate_script(stack: Sequence[Manifest]) -> str:
    calls, done = [], set[str]()
    for manifest in stack:
        slotted = {name: record for name, record in manifest.files.items() if record.slots and name not in done}
        done.update(slotted)
        steps = [["recipe", manifest.recipe], *starmap(_relocating, slotted.items()), ["recorded"]]
        calls += [f"  {shlex.join(step)}" for step in steps if slotted]
    template = Path(__file__).with_name("relocate.sh").read_text()
    return template.replace("@PLACEHOLDER@", PLACEHOLDER.decode()).replace("@FILES@", "\n".join(calls))


def _relocating(name: str, record: FileRecord) -> list[str]:
    if not record.padded:
        return ["text", name, record.escapes, record.forbids, str(record.size), " ".join(map(str, record.slots))]
    tails = zip_longest(record.slots, record.tails, fillvalue=KEEPS_ITS_LENGTH)
    return ["binary", name, *(f"{slot}:{tail}" for slot, tail in tails)]


def _verify_script(manifest: Manifest) -> str:
    checks = [
        shlex.join(["smoke_on_device" if smoke.needs_device else "smoke", smoke.name, *smoke.command])
        for smoke in manifest.smoke
    ]
    template = Path(__file__).with_name("verify.sh").read_text()
    return template.replace("@CHECKS@", "\n".join(checks or ["echo 'not run: the recipe has no smoke command'"]))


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
