"""An install in which the project itself has put a secret stays on this machine."""

import mmap
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from sourcekiln import redaction
from sourcekiln.errors import KilnError, first_few
from sourcekiln.install.relocate import BINARY_STARTS
from sourcekiln.model.manifest import FileRecord, Manifest
from sourcekiln.plan import Plan

_PIECE = 8
_SHORTEST = 6
"""Fewer characters are in any large binary by chance."""


def confidential_files(
    plan: Plan, prefix: Path, records: Mapping[str, FileRecord], folders: Iterable[str]
) -> dict[str, str]:
    """Each with where its secret is from, which may be a dependency."""
    words = {w: each.setting for member in plan.stack() for w, each in member.secrets.items() if len(w) >= _SHORTEST}
    private = {sha256: path.name for member in plan.stack() for sha256, path in member.private_files.items()}
    found = {name: words[word] for name in folders for word in words if word in name}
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
        return next((word for word in words if _is_in(content, word)), None)


def _is_in(content: mmap.mmap, word: str) -> bool:
    """A compiler stores a string that it copies in pieces of eight bytes or more."""
    plain = os.fsencode(word)
    if content.find(plain) >= 0:
        return bool(re.search(os.fsencode(redaction.pattern_of([word]).pattern), content))
    if len(plain) < _PIECE or not content[:8].startswith(BINARY_STARTS):
        return False
    forms = [[plain[:_PIECE], plain[-2:]] if len(plain) < 2 * _PIECE else [plain[:_PIECE], plain[_PIECE : 2 * _PIECE]]]
    forms.append([word.encode("utf-32-le", "ignore")])
    return any(all(content.find(piece) >= 0 for piece in pieces) for pieces in forms)


def require_shareable(manifest: Manifest) -> None:
    if manifest.confidential:
        held = first_few(f"{name} (from {origin})" for name, origin in manifest.confidential.items())
        raise KilnError(
            f"{manifest.target} has a secret in {held}",
            "have the project leave it out. If it is no secret, list the setting's name or the word in `not-secret`,\n"
            "or let everybody read the file; then install again",
        )
