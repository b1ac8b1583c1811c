"""A file of the user's is written whole or not at all, and nothing of theirs is opened to others."""

import errno
import os
import resource
import signal
import stat
from contextlib import contextmanager

import pytest
from client import data_project, tarball

from sourcekiln import KilnError, UsageError, api, user_files


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@contextmanager
def no_room_past(size):
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.fixture
def here(bare_project, monkeypatch):
    monkeypatch.setenv("KILN_HOME", str(bare_project.home))
    return bare_project


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_saved_file_keeps_its_links_and_its_mode(tmp_path, link):
    (real := tmp_path / "real").write_text("the old text")
    real.chmod(0o640)
    link(real, name := tmp_path / "name")
    for content in (b"a text that is longer", b"short"):
        user_files.save(name, content)
        assert (real.read_bytes(), mode_of(real)) == (content, 0o640) and name.samefile(real)
    with pytest.raises(OSError, match="name") as failure, no_room_past(8):
        user_files.save(name, b"more than there is room for")
    assert failure.value.errno == errno.EFBIG and real.read_bytes() == b"short"
    assert sorted(tmp_path.iterdir()) == [name, real]


def test_add_leaves_the_settings_whole_where_there_is_no_room(here):
    here.write({"kiln.toml": (before := "# mine\n" * 500), "lib/Makefile": "all:\n"})
    with pytest.raises(KilnError, match=r"kiln\.toml"), no_room_past(len(before) + 5):
        api.add(str(here.root / "lib"), project=here.root)
    assert (here.root / "kiln.toml").read_text() == before


@pytest.mark.parametrize("limit", ["10", "0", "", "1.5", "GB"])
def test_a_limit_needs_its_unit(here, limit):
    with pytest.raises(UsageError, match="unit"):
        api.clean(limit=limit, project=here.root)


def test_copies_of_a_private_archive_are_private(project):
    project.write({"ours.tar.gz": tarball(data_project("a"))})
    (project.root / "ours.tar.gz").chmod(0o600)
    project.demo(source={"url": "ours.tar.gz"})
    (project.home / "work").mkdir(0o755)  # as an earlier release left it
    project.kiln("patch", "vendor", "edit")
    closed = [project.home / name for name in ("work", "store", "git", "ccache")]
    closed += [project.root / "edits/demo-cpu", *project.root.glob("vendor/*/*")]
    assert len(closed) == 6 and not [path for path in closed if mode_of(path) & 0o007]

    project.write({"edits/demo-cpu/a.txt": "two", "edits/demo-cpu/.env": "mine alone"})
    (project.root / "edits/demo-cpu/.env").chmod(0o600)
    project.kiln("export")
    assert "mine alone" not in (project.root / "patches/demo/edit-1.patch").read_text()
    assert (project.root / "edits/demo-cpu.kept/.env").read_text() == "mine alone"
