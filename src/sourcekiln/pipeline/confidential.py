"""An install in which the project itself has put a secret stays on this machine."""

import mmap
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from sourcekiln import redaction
from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.manifest import FileRecord, Manifest
from sourcekiln.model.plan import Plan

_SHORTEST = 6
"""Fewer characters are in any large binary by chance."""


def confidential_files(plan: Plan, prefix: Path, records: Mapping[str, FileRecord]) -> dict[str, str]:
    """Each with where its secret is from, which may be a dependency."""
    words = {w: each.setting for member in plan.stack() for w, each in member.secrets.items() if len(w) >= _SHORTEST}
    private = {sha256: path.name for member in plan.stack() for sha256, path in member.private_files.items()}
    found = {}
    for name, record in records.items() if words or private else ():
        if record.size and record.sha256 in private:
            found[name] = f"the private file {private[record.sha256]}"
        elif not record.bundled and (word := _first_in(prefix, name, record, words)):
            found[name] = words[word]
    return found


def _first_in(prefix: Path, name: str, record: FileRecord, words: Iterable[str]) -> str | None:
    if (named := next((word for word in words if word in f"{name} {record.link}"), None)) or not record.size:
        return named
    with (prefix / name).open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        present = (word for word in words if content.find(os.fsencode(word)) >= 0)
        return next((w for w in present if re.search(os.fsencode(redaction.pattern_of([w]).pattern), content)), None)


def require_shareable(manifest: Manifest) -> None:
    if manifest.confidential:
        held = first_few(f"{name} (from {origin})" for name, origin in manifest.confidential.items())
        raise KilnError(
            f"{manifest.target} has a secret in {held}",
            "have the project leave it out. If it is no secret, list the setting's name or the word in `not-secret`,\n"
            "or let everybody read the file; then install again",
        )
