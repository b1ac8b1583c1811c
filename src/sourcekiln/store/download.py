"""One HTTP download: streamed, resumed and retried."""

import gzip
import re
import shutil
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import requests

from sourcekiln import files, process, report
from sourcekiln.errors import KilnError
from sourcekiln.store import http, stall
from sourcekiln.store.route import USUAL, Route
from sourcekiln.store.stall import size_of

MOST_BYTES = 10 * 10**9
NOT_THE_PINNED_FILE = "which is not the pinned file"


def download(
    url: str, partial: Path, accept: Callable[[Path], bool], advance: report.Advance, route: Route = USUAL
) -> str:
    """Leave in `partial` a file that `accept` approves of, going on from the bytes that it holds.

    Returns the URL that it came from, after any redirects.
    """
    is_pieced = False

    def attempt() -> tuple[str, bool]:
        nonlocal is_pieced
        is_pieced = is_pieced or size_of(partial) > 0
        return _transfer(url, partial, advance, route)

    for is_last in (False, True):
        final_url, compressed = http.retried(attempt, lambda: size_of(partial))
        if accept(partial):
            return final_url
        arrival = describe(partial)
        # Some servers call a .tar.gz an encoding, and some proxies really do compress. The hash tells which.
        if compressed and _decompress(partial) and accept(partial):
            return final_url
        partial.unlink()
        if is_last or not is_pieced:  # pieces may be of different files: then once more, from the start
            break
    raise KilnError(arrival)


def _transfer(url: str, partial: Path, advance: report.Advance, route: Route) -> tuple[str, bool]:
    """One request. Returns the URL that answered, and whether the server said that it compressed the body."""
    offset = size_of(partial)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with http.asking(url, headers, route) as response:
        if response.status_code == 416 and offset:  # all of it is here already, or too much
            return response.url, False
        if response.status_code == 200:
            offset = 0
        elif response.status_code != 206:
            raise http.refusal(response)
        elif not response.headers.get("Content-Range", "").startswith(f"bytes {offset}-"):
            partial.unlink(missing_ok=True)
            raise http.PassingFault("the server sent a range that was not asked for")
        _save(response, partial, offset, advance)
        return response.url, response.headers.get("Content-Encoding") == "gzip"


def _save(response: requests.Response, partial: Path, offset: int, advance: report.Advance) -> None:
    length = response.raw.length_remaining
    total = offset + length if length is not None else None
    too_large = KilnError(f"the file is past the limit of {report.size(MOST_BYTES)}")
    if total and total > MOST_BYTES:
        raise too_large
    with partial.open("ab" if offset else "wb") as stream:
        checked, had = time.monotonic(), offset
        while chunk := response.raw.read1(1 << 20, decode_content=False):
            stream.write(chunk)
            advance(len(chunk), length)
            process.raise_if_stopped()
            if stream.tell() > MOST_BYTES:
                raise too_large
            if time.monotonic() - checked >= stall.SECONDS:
                if stream.tell() - had < stall.FEWEST_BYTES:
                    raise stall.too_slow()
                checked, had = time.monotonic(), stream.tell()
    if total and size_of(partial) < total:
        raise http.PassingFault(f"the connection closed after {size_of(partial)} of {total} bytes")


def _decompress(path: Path) -> bool:
    try:
        with files.replacing(path) as scratch, gzip.open(path) as packed, scratch.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False
    return True


def describe(path: Path) -> str:
    """What arrived in place of the pinned file."""
    with path.open("rb") as stream:
        start = stream.read(4096)
    if start.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        title = re.search(rb"<title>(.*?)</title>", start, re.IGNORECASE | re.DOTALL)
        named = f" titled {title[1].decode(errors='replace').strip()!r}" if title else ""
        return f"a web page{named} came in place of the file; a proxy or a login may be in the way"
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer came in place of the file"
    return f"{size_of(path)} bytes with sha256 {files.sha256_of(path)} came, {NOT_THE_PINNED_FILE}"
