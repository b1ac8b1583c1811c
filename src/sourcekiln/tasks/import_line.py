"""import: the kiln.toml that means the same as a cmake line."""

import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import tomli_w

from sourcekiln import files, report
from sourcekiln.authoring import importing
from sourcekiln.authoring.cmake_line import LONGEST, read_cmake_line
from sourcekiln.errors import UsageError, first_few
from sourcekiln.planning.session import Session
from sourcekiln.redaction import masked, secrets_in, without_secrets
from sourcekiln.tasks.call import Call, Outcome


class Imported(Outcome, frozen=True):
    target: str
    text: str
    """The project's settings as they are, with the line's added."""
    taken: dict[str, str]
    """The definitions that became an option or the backend, each with what stands for it."""
    dropped: dict[str, str]
    """The parts of the line that are left out, each with the reason."""

    def lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")


def _read(name: str, session: Session) -> bytes:
    if name == "-":
        if sys.stdin.isatty():
            report.say("paste the cmake line, then press Enter and Ctrl-D")
        return sys.stdin.buffer.read(LONGEST + 1)
    file = session.typed_in / files.expanded(name)
    if not file.exists():
        raise UsageError(f"there is no file {file}", "save the cmake line in a file, or pass - and paste it")
    with file.open("rb") as stream:
        return stream.read(LONGEST + 1)


def _settings(session: Session, recipe: str, found: importing.Import) -> dict[str, Any]:
    source = session.settings.source
    old: dict[str, Any] = files.read_toml(source) if source else {}
    old = old["tool"]["kiln"] if source and source.name != "kiln.toml" else old
    table = dict(old.get("recipes", {}).get(recipe, {}))
    for key, value in found.table.items():
        if key == "packages":
            value = list(dict.fromkeys([*table.get(key, []), *value]))
        table[key] = table.get(key, {}) | value if isinstance(value, dict) else value
    return old | {"default": found.target, "recipes": old.get("recipes", {}) | {recipe: table}}


def _public(text: str) -> str:
    return masked(without_secrets(text), secrets_in("", text))


def _comment(text: str, indent: str = "") -> Iterator[str]:
    plain = "".join(each if each.isprintable() else " " for each in text)
    start = f"# {indent}"
    yield from textwrap.wrap(
        plain, 110, initial_indent=start, subsequent_indent=start, break_long_words=False, break_on_hyphens=False
    )


def _comments(found: importing.Import) -> Iterator[str]:
    for note in found.notes:
        yield from ("", *_comment(note))
    by_reason: dict[str, list[str]] = {}
    for part, why in found.dropped.items():
        by_reason.setdefault(why, []).append(part)
    yield from ("", "# Dropped from the cmake line:") if by_reason else ()
    for why, parts in by_reason.items():
        for part in parts:
            yield from _comment(part, "  ")
        yield from _comment(why, "      ")


def import_line(call: Call) -> Imported:
    session = call.session
    name = call.require_operand("import FILE --recipe NAME")
    if len(call.flags.recipe) != 1:
        names = ", ".join(session.registry.names())
        raise UsageError("import needs one --recipe NAME", f"choose from: {names}; `kiln add` makes one of your own")
    recipe = session.registry.recipe(call.flags.recipe[0])
    found = importing.import_line(session, recipe, read_cmake_line(_read(name, session)))
    found = found._replace(
        dropped={_public(part): _public(why) for part, why in found.dropped.items()},
        notes=list(map(_public, found.notes)),
    )
    text = tomli_w.dumps(_settings(session, recipe.name, found)) + "".join(f"{line}\n" for line in _comments(found))
    if found.dropped:
        parts = (part.partition("=")[0] for part in found.dropped)
        report.note(f"dropped {first_few(parts, 12)}; the comments at the end give the reasons")
    return Imported(found.target, text, found.taken, found.dropped)
