"""Every fetch ends, and is not tried a second time in another way."""

import sys
import threading
from contextlib import suppress

import pytest

from sourcekiln import Git, KilnError, Part, Url, process
from sourcekiln.sources.pinning import pin_source
from sourcekiln.store import stall
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins

BEGINNINGS = {"silent": b"", "headers": b"HTTP/1.0 200 OK\r\nX: ", "body": b"HTTP/1.0 200 OK\r\n\r\n"}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(stall, "SECONDS", 0.5)


@pytest.mark.parametrize("beginning", BEGINNINGS)
@pytest.mark.parametrize("is_git", [False, True])
def test_a_server_that_is_silent_or_trickles(tmp_path, server, beginning, is_git):
    over = threading.Event()

    def trickle(handler, _):
        with suppress(OSError):
            handler.wfile.write(BEGINNINGS[beginning])
            while not over.wait(0.05):
                handler.wfile.write(b"" if beginning == "silent" else b"x")

    server.faults = [trickle]
    origin = Git(f"{server.url}/a", "main") if is_git else Url(f"{server.url}/a")
    try:
        with pytest.raises(KilnError, match="stalled"):
            pin_source(Store(tmp_path, tmp_path), Pins(tmp_path, tmp_path), [Part("a", [origin])], [])
    finally:
        over.set()
    assert len(server.requests) <= 1


def test_a_program_whose_file_does_not_grow_is_ended(tmp_path):
    with pytest.raises(stall.Stalled), stall.while_growing(tmp_path / "file"):
        process.capture([sys.executable, "-c", "import threading; threading.Event().wait()"])
