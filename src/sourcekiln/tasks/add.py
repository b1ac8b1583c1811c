"""add: look at a project, and append its recipe to the settings."""

import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from sourcekiln import report, user_files
from sourcekiln.authoring.guessing import guess_recipe
from sourcekiln.authoring.source_names import Source, read_source
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.model.pinned import PinnedPart
from sourcekiln.model.validation import convert
from sourcekiln.planning.session import Session
from sourcekiln.redaction import public_url, secrets_in, split_url
from sourcekiln.settings.load import require_recipe_name
from sourcekiln.settings.source_table import SourceTable, parts_from_tables
from sourcekiln.sources.assemble import assemble
from sourcekiln.sources.pinning import pin_source
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins
from sourcekiln.tasks.call import Call, Outcome


class Added(Outcome, frozen=True):
    recipe: str
    file: Path
    text: str

    def lines(self) -> list[str]:
        return self.text.splitlines()


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _append(file: Path, text: str) -> None:
    """All that is there stays as it is, line endings too."""
    old = file.read_bytes() if file.exists() else b""
    gap = "" if not old.strip() else "\n" if old.endswith(b"\n") else "\n\n"
    new = old + (gap + text).replace("\n", "\r\n" if b"\r\n" in old else "\n").encode()
    try:
        tomllib.loads(new.decode("utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} cannot take another table: {error}", f"add this by hand:\n{text}") from None
    user_files.save(file, new)


def _pinned(store: Store, pins: Pins, name: str, found: Source) -> PinnedPart:
    version = found.version or "0"
    parts = parts_from_tables(name, [convert(found.table, SourceTable, "the source")], version, version)
    return pin_source(store, pins, parts, [])[0]


def _public_source(text: str, session: Session) -> Source:
    """Settings are committed, so a URL enters them without its credentials, and only if it works that way."""
    pieces = split_url(text)
    if not pieces.scheme or pieces.scheme.startswith("file:"):
        return read_source(text, session)
    user = pieces.login.partition(":")[0].removesuffix("@") if "ssh" in pieces.scheme else ""
    address = pieces.scheme + (f"{user}@" if user else "") + pieces.place
    query, _, fragment = pieces.query.partition("#")
    if not query and text.partition("#")[0] == address:
        return read_source(text, session)

    def content_of(url: str) -> tuple[object, ...]:
        with session.store.scratch() as scratch:
            pinned = _pinned(session.store, Pins(scratch, session.store.home), "the source", read_source(url, session))
        return pinned.tree, pinned.commit

    harmless = "&".join(each for each in query[1:].split("&") if not secrets_in("", unquote(each)))
    wanted = content_of(text)
    for url in dict.fromkeys([address, f"{address}?{harmless}".removesuffix("?")]):
        url += f"#{fragment}" if fragment else ""
        with suppress(KilnError):
            if url == text or content_of(url) == wanted:
                if url != text:
                    report.note("the URL gives the same source without its credentials or query, so they are left out")
                return read_source(url, session)
    raise UsageError(
        f"{public_url(text)} needs its credentials, and the settings are no place for those",
        "put the login in ~/.netrc or in git's credential helper; or download the archive, and add that file",
    )


def add(call: Call) -> Added:
    session, store = call.session, call.session.store
    found = _public_source(call.require_operand("add SOURCE"), session)
    name = (
        call.flags.recipe[-1]
        if call.flags.recipe
        else re.sub(r"[^\w+-]+", "-", found.name, flags=re.ASCII).strip("-_+")
    )
    require_recipe_name(name)
    if name in session.registry.names():
        raise UsageError(f"there is a recipe {name} already", "give this one another name with --recipe NAME")

    with store.scratch() as scratch:
        pinned = _pinned(store, session.pins, name, found)
        if not pinned.folder:
            assemble(store, [pinned], [], scratch)
        elif not pinned.folder.is_dir():
            raise UsageError(f"the source folder {pinned.folder} does not exist")
        recipes = {each: session.registry.recipe(each).cmake_package for each in session.registry.names()}
        guessed = guess_recipe(pinned.folder or scratch, recipes)

    file = session.settings.source or store.project / "kiln.toml"
    table = {**({"version": found.version} if found.version else {}), "source": found.table, **guessed}
    heading = f"{'' if file.name == 'kiln.toml' else 'tool.kiln.'}recipes.{json.dumps(name) if '+' in name else name}"
    backends = table.pop("backends", {"cpu": {}})
    assert isinstance(backends, dict)
    tables = {heading: table} | {
        f"{heading}.backends.{each}": own for each, own in backends.items() if [*backends] != ["cpu"]
    }
    text = "\n".join(
        f"[{title}]\n" + "".join(f"{key} = {_toml(value)}\n" for key, value in keys.items())
        for title, keys in tables.items()
    )
    with user_files.held(file):
        _append(file, text)
    report.say(f"added to {file}; `kiln install {name}-{next(iter(backends))}` builds it")
    return Added(name, file, text)
