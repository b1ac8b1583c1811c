"""The scripts with which a package for a Unix proves itself, and takes the path that it is unpacked in."""

import shlex
from collections.abc import Sequence
from itertools import starmap, zip_longest
from pathlib import Path

from sourcekiln.model.manifest import FileRecord, Manifest
from sourcekiln.model.placeholder import KEEPS_ITS_LENGTH, PLACEHOLDER


def shell_scripts(stack: Sequence[Manifest]) -> dict[str, str]:
    scripts = {"verify.sh": _verify_script(stack[-1])}
    if any(record.slots for each in stack for record in each.files.values()):
        scripts["relocate.sh"] = _relocate_script(stack)
    return scripts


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
        if not smoke.in_python
    ]
    template = Path(__file__).with_name("verify.sh").read_text()
    return template.replace("@CHECKS@", "\n".join(checks or ["echo 'not run: the recipe has no smoke command'"]))
