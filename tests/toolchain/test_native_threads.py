"""Python may exit as soon as rattler has answered."""

import asyncio
import threading
import time

import pytest
import rattler

from sourcekiln.toolchain import native_threads


def test_a_call_returns_only_when_its_native_thread_has_left_python(monkeypatch, tmp_path):
    hand_over, inside, visitors = asyncio.BaseEventLoop.call_soon_threadsafe, set(), []

    def hand_over_and_linger(*arguments, **options):
        visitors.append(threading.get_ident())
        inside.add(threading.get_ident())
        handle = hand_over(*arguments, **options)
        time.sleep(0.2)
        inside.remove(threading.get_ident())
        return handle

    monkeypatch.setattr(asyncio.BaseEventLoop, "call_soon_threadsafe", hand_over_and_linger)
    with pytest.raises(Exception, match=r"(?i)no such file|cannot find"):
        native_threads.run(rattler.RepoDataRecord.from_package_archive(tmp_path / "none-1-0.conda"))
    assert visitors
    assert threading.get_ident() not in visitors
    assert not inside
