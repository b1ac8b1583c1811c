"""The project's kiln.lock in use: a name is looked up there, or resolved once and written there."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

from msgspec.structs import replace

from sourcekiln import files, report, user_files
from sourcekiln.errors import KilnError
from sourcekiln.model.lock import TABLES, Entry, Pool, read_lock, write_lock
from sourcekiln.redaction import public_url, split_url

E = TypeVar("E", bound=Entry)
Mode = Literal["use", "complete", "update", "check"]
"""`complete` also records tree hashes that a build can do without; `check` resolves and writes nothing."""


class NotLocked(KilnError):
    pass


class Pins:
    def __init__(self, project: Path, home: Path, mode: Mode = "use") -> None:
        self.path = project / "kiln.lock"
        self.mode = mode
        self.changes: list[str] = []
        self._home = home
        self._respellings: dict[str, str] = {}
        self._entries = self._read()
        self._at_start = set(self._entries)
        self._renewed: set[tuple[type, str]] = set()

    def _read(self) -> dict[tuple[type, str], Entry]:
        entries = [replace(entry, name=self._respelled(entry.name)) for entry in read_lock(self.path)]
        return {(type(entry), entry.name): entry for entry in entries}

    def _respelled(self, name: str) -> str:
        for old, new in self._respellings.items():
            name = re.sub(rf"(?:^|(?<=: )){re.escape(old)}(?=$| (?!\(query))", new.replace("\\", r"\\"), name)
        return name

    def recognise(self, url: str) -> None:
        """Find the entries that release 0.1.0 named after this URL, and take its secrets out of their names."""
        old, new = _released_name(url), lock_name(url)
        if old == new or old in self._respellings or not any(old in name for _, name in self._entries):
            return
        self._respellings[old] = new
        self._at_start = {(kind, self._respelled(name)) for kind, name in self._at_start}
        self._entries = self._read()
        if self.mode != "check":
            with self._writing():
                self._record(f"renamed the entries of {new}")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Hold the file against all other writers, whatever their KILN_HOME, and take in what they wrote."""
        with user_files.held(self.path):
            self._entries = self._read()
            yield

    @contextmanager
    def looking(self) -> Iterator[None]:
        """Inside this block nothing is downloaded or pinned."""
        mode, self.mode = self.mode, "check"
        try:
            yield
        finally:
            self.mode = mode

    def find(self, kind: type[E], name: str) -> E | None:
        entry = self._entries.get((kind, name))
        return entry if isinstance(entry, kind) else None

    def all_of(self, kind: type[E]) -> list[E]:
        return [entry for entry in self._entries.values() if isinstance(entry, kind)]

    def pinned(
        self, kind: type[E], name: str, resolve: Callable[[], E], fits: Callable[[E], bool] = lambda _: True
    ) -> E:
        """`fits` says whether an entry was made from today's settings."""
        entry = self.find(kind, name)
        if entry and fits(entry) and (self.mode != "update" or (kind, name) in self._renewed):
            return entry
        if self.mode == "check":
            raise NotLocked(f"kiln.lock has no {TABLES[kind]} entry for {name}", "run `kiln lock`")
        with files.locked(self._home, self.path):
            self._entries = self._read()  # another run may have resolved it meanwhile
            entry = self.find(kind, name)
            if entry and fits(entry) and self.mode != "update":
                return entry
            resolved = resolve()
            self._renewed.add((kind, name))
            with self._writing():
                entry = self.find(kind, name)
                if entry and fits(entry) and self.mode != "update":
                    return entry
                if resolved != entry:
                    self._entries[kind, name] = resolved
                    self._record(_change(entry, resolved))
            return resolved

    def drop_unused(self, platforms: Collection[str] | None = None) -> None:
        """After an update of the whole project: whatever was not renewed is no longer asked for.

        That holds for the toolchains of the `platforms` that were planned for; by default, this machine's.
        """
        with self._writing():
            for kind, name in sorted(self._at_start & self._entries.keys() - self._renewed, key=str):
                entry = self._entries[kind, name]
                if isinstance(entry, Pool) and entry.platform not in (platforms or [_this_platform()]):
                    continue
                del self._entries[kind, name]
                self._record(f"dropped {TABLES[kind]} {name}")

    def _record(self, change: str) -> None:
        write_lock(self.path, list(self._entries.values()))
        self.changes.append(change)
        report.note(f"kiln.lock: {change}")


def _this_platform() -> str:
    from rattler import Subdir

    return str(Subdir.current())


def lock_name(url: str) -> str:
    """A URL as kiln.lock shows it. A query may be a secret, yet it tells two files apart."""
    pieces = split_url(url)
    query = pieces.query[1:] if pieces.query.startswith("?") else ""
    hidden = pieces.login + pieces.query if pieces.is_ambiguous else query
    return public_url(url) + (f" (query {files.digest(hidden)[:8]})" if hidden else "")


def _released_name(url: str) -> str:
    query = url.partition("?")[2]
    shown = re.sub(r"(?<=\S)\?[^\s'\"]*=[^\s'\")]*", "", re.sub(r"(?<=://)[^/\s]*@", "", url))
    return shown + (f" (query {files.digest(query)[:8]})" if query else "")


def _change(old: Entry | None, new: Entry) -> str:
    def short(entry: Entry) -> str:
        for field in ("version", "commit", "head", "sha256", "tree"):
            if hasattr(entry, field):
                return f"{field} {getattr(entry, field)[: 40 if field == 'version' else 12]}"
        return f"{len(getattr(entry, 'packages', ()))} packages"

    if old:
        return f"moved {TABLES[type(new)]} {new.name} from {short(old)} to {short(new)}"
    return f"pinned {TABLES[type(new)]} {new.name} at {short(new)}"
