"""A folder that a team shares: on this machine, on a web server, or wherever fsspec reaches."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sourcekiln import report
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.redaction import public_url, without_secrets
from sourcekiln.store import stall
from sourcekiln.store.blobs import is_remote

_COMPARED = 4096


def shared_folder(location: str) -> "SharedFolder":
    return (_OnTheWeb if is_remote(location) else SharedFolder)(location)


class SharedFolder:
    def __init__(self, location: str) -> None:
        self.name = without_secrets(location)
        self._location = location.rstrip("/")

    @contextmanager
    def _open(self, name: str) -> Iterator[tuple[Any, str]]:
        import fsspec

        try:
            system, path = fsspec.url_to_fs(f"{self._location}/{name}")
        except (ImportError, ValueError) as error:
            raise UsageError(f"cannot use the binary cache {self.name}: {error}") from None
        try:
            yield system, path
        except Exception as error:  # each of fsspec's back ends has errors of its own
            raise KilnError(without_secrets(str(error) or type(error).__name__)) from None

    def get(self, name: str, destination: Path) -> bool:
        """Returns whether the file is there."""
        with self._open(name) as (system, path):
            try:
                system.get_file(path, str(destination))
            except FileNotFoundError:
                return False
        return True

    def holds(self, name: str) -> bool:
        with self._open(name) as (system, path):
            return bool(system.exists(path))

    def put(self, file: Path, name: str) -> None:
        """A reader sees all of it or nothing."""
        with self._open(name) as (system, path):
            arriving = f"{path}.{os.urandom(8).hex()}.tmp"
            system.makedirs(path.rpartition("/")[0], exist_ok=True)
            try:
                system.put_file(str(file), arriving)
                system.mv(arriving, path)
            except BaseException:
                with suppress(Exception):
                    system.rm_file(arriving)
                raise


class _OnTheWeb(SharedFolder):
    """The server needs only GET and PUT."""

    _has_failed = False

    @contextmanager
    def _in_reach(self) -> Iterator[None]:
        if self._has_failed:
            raise KilnError("it has failed to answer, and is not asked again in this run")
        try:
            yield
        except stall.Unreachable:
            self._has_failed = True
            raise

    def _start_of(self, name: str, size: int | None = None) -> bytes | None:
        """None if it is not there, or is said to have another `size`."""
        from sourcekiln.store import http

        def attempt() -> bytes | None:
            with http.asking(f"{self._location}/{name}") as answer:
                if not answer.ok and answer.status_code != 404:
                    raise http.refusal(answer)
                if (
                    size
                    and answer.raw.length_remaining not in (None, size)
                    and "Content-Encoding" not in answer.headers
                ):
                    return None
                return (
                    stall.answered(lambda: next(answer.iter_content(_COMPARED), b""), stall.SECONDS)
                    if answer.ok
                    else None
                )

        with self._in_reach():
            return http.retried(attempt)

    def get(self, name: str, destination: Path) -> bool:
        from sourcekiln.store.download import download

        if found := self.holds(name):
            with self._in_reach(), report.progress("binary cache", "B") as advance:
                download(f"{self._location}/{name}", destination, lambda _: True, advance)
        return found

    def holds(self, name: str) -> bool:
        return self._start_of(name) is not None

    def put(self, file: Path, name: str) -> None:
        """A login page says 200 too, so the file is asked for again."""
        from sourcekiln.store import http

        def attempt() -> None:
            with file.open("rb") as content, http.asking(f"{self._location}/{name}", put=content) as answer:
                if not answer.ok:
                    raise http.refusal(answer)
                if answer.request.method != "PUT":
                    raise KilnError(f"the server sent the upload on to {public_url(answer.url)}; it may want a login")

        with self._in_reach():
            http.retried(attempt)
        with file.open("rb") as content:
            if not (kept := self._start_of(name, file.stat().st_size)) or kept != content.read(len(kept)):
                raise KilnError("the server accepted the upload, but does not give it back whole; it may want a login")
