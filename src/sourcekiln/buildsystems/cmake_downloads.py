"""FetchContent and ExternalProject, served from pinned sources."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from sourcekiln import files
from sourcekiln.buildsystems.downloads import Origins, unpinned
from sourcekiln.commands.runner import CommandFailed, Runner
from sourcekiln.errors import KilnError
from sourcekiln.model.recipe import Value
from sourcekiln.model.workspace import SCRATCH, Workspace
from sourcekiln.plan import Plan

_HOOK, _TRACE = SCRATCH / "downloads.cmake", SCRATCH / "trace.json"
_DECLARING = ("fetchcontent_declare", "fetchcontent_populate", "externalproject_add")
_SIGNS = re.compile(rb"FetchContent|ExternalProject|-populate|-gitclone|-stamp/|CPM")


def defines_for(plan: Plan, space: Workspace) -> dict[str, Value]:
    if not plan.downloads:
        return {}
    files.write_atomically(space.real(_HOOK), Path(__file__).with_name(_HOOK.name).read_bytes())
    defines: dict[str, Value] = {"CMAKE_PROJECT_TOP_LEVEL_INCLUDES": _HOOK, "KILN_DOWNLOADS": ";".join(plan.downloads)}
    return defines | {f"FETCHCONTENT_SOURCE_DIR_{name.upper()}": folder for name, folder in plan.downloads.items()}


def _declared(trace: Path) -> Iterator[tuple[str, Origins]]:
    with trace.open(encoding="utf-8", errors="replace") as lines:
        calls = [json.loads(line) for line in lines if any(name in line.lower() for name in _DECLARING)]
    for call in (call for call in calls if call.get("cmd", "").lower() in _DECLARING and call["args"]):
        name, *words = (word for argument in call["args"] for word in argument.split(";") if word)
        given = dict(pairwise(words))
        if "GIT_REPOSITORY" in given:
            yield (
                name,
                [{"git": given["GIT_REPOSITORY"], "rev": given.get("GIT_TAG", "master").removeprefix("origin/")}],
            )
        elif "://" in given.get("URL", ""):
            kind, _, sha256 = given.get("URL_HASH", "").partition("=")
            yield name, [{"url": given["URL"], "sha256": sha256.lower() if kind.upper() == "SHA256" else ""}]


def explained(failure: CommandFailed, runner: Runner, plan: Plan, configure: list[str]) -> KilnError:
    """If a download is what failed, configure once more with a trace, to learn what it was."""
    with runner.log.open("rb") as log:
        log.seek(max(0, runner.log.stat().st_size - 20_000))
        ending = log.read()
    if not _SIGNS.search(ending):
        return failure
    trace = runner.space.real(_TRACE)
    trace.write_bytes(b"")
    runner.output(
        [*configure, "--trace-expand", "--trace-format=json-v1", f"--trace-redirect={runner.space.seen(_TRACE)}"]
    )
    pinned, text = {name.lower() for name in plan.downloads}, ending.decode(errors="replace").lower()
    wanted: dict[str, Origins] = {}
    for name, origins in _declared(trace):
        word = re.escape(name.lower())
        blamed = rf"\b{word}(-populate|-stamp/|-gitclone|-download| failed)|clone of\s+{word}\b"
        if name.lower() not in pinned and re.search(blamed, text):
            wanted.setdefault(name, origins)
    trace.unlink()
    return unpinned(plan, wanted, runner.log) if wanted else failure
