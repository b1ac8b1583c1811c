"""Reading one file of a zip on a web server, without the rest."""

import io
from typing import Any

from sourcekiln.errors import KilnError
from sourcekiln.store import http
from sourcekiln.store.route import Route

_PIECE = 1 << 18


class NoRanges(KilnError):
    pass


class _Remote(io.RawIOBase):
    def __init__(self, url: str, route: Route) -> None:
        self._url, self._route, self._at = url, route, 0
        self._size = self._ask(0, 1)[1]

    def _ask(self, start: int, amount: int) -> tuple[bytes, int]:
        def attempt() -> tuple[bytes, int]:
            headers = {"Range": f"bytes={start}-{start + amount - 1}", "Accept-Encoding": "identity"}
            with http.asking(self._url, headers, self._route) as response:
                span, _, size = response.headers.get("Content-Range", "").partition("/")
                if response.status_code != 206 or not (span.startswith(f"bytes {start}-") and size.isdigit()):
                    raise NoRanges("the server sends only whole files")
                return response.raw.read(amount), int(size)

        return http.retried(attempt)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = (0, self._at, self._size)[whence] + offset
        return self._at

    def readinto(self, buffer: Any) -> int:
        content = self._ask(self._at, len(buffer))[0] if self._at < self._size else b""
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)


def opened(url: str, route: Route) -> io.BufferedReader:
    return io.BufferedReader(_Remote(url, route), _PIECE)
