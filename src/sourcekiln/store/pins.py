"""The project's kiln.lock in use: a name is looked up there, or resolved once and written there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

from sourcekiln import files, report
from sourcekiln.errors import KilnError
from sourcekiln.model.lock import TABLES, Entry, read_lock, write_lock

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
        self._entries = self._read()
        self._renewed: set[tuple[type, str]] = set()

    def _read(self) -> dict[tuple[type, str], Entry]:
        return {(type(entry), entry.name): entry for entry in read_lock(self.path)}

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
            if resolved != entry:
                self._entries[kind, name] = resolved
                self._record(_change(entry, resolved))
            return resolved

    def drop_unused(self) -> None:
        """After an update of the whole project: whatever was not renewed is no longer asked for."""
        with files.locked(self._home, self.path):
            for kind, name in sorted(self._entries.keys() - self._renewed, key=str):
                del self._entries[kind, name]
                self._record(f"dropped {TABLES[kind]} {name}")

    def _record(self, change: str) -> None:
        write_lock(self.path, list(self._entries.values()))
        self.changes.append(change)
        report.note(f"kiln.lock: {change}")


def lock_name(url: str) -> str:
    """A URL as kiln.lock shows it. A query may be a secret, yet it tells two files apart."""
    query = url.partition("?")[2]
    return report.without_secrets(url) + (f" (query {files.digest(query)[:8]})" if query else "")


def _change(old: Entry | None, new: Entry) -> str:
    def short(entry: Entry) -> str:
        for field in ("commit", "head", "sha256", "tree"):
            if hasattr(entry, field):
                return f"{field} {getattr(entry, field)[:12]}"
        return f"{len(getattr(entry, 'packages', ()))} packages"

    if old:
        return f"moved {TABLES[type(new)]} {new.name} from {short(old)} to {short(new)}"
    return f"pinned {TABLES[type(new)]} {new.name} at {short(new)}"
