"""Hashing, locking and careful writing of files."""

import hashlib
import json
import os
import shutil
import stat
import sys
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from sourcekiln import report
from sourcekiln.errors import KilnError, UsageError

EPOCH = 315532800
"""1980-01-01, the earliest time that a zip file can hold. Every build believes that it is this day."""


class InUse(KilnError):
    pass


def text_of(data: bytes) -> str:
    """Any bytes, so that `bytes_of` gives them back. On Windows, os.fsdecode refuses what is not UTF-8."""
    return data.decode(sys.getfilesystemencoding(), "surrogateescape")


def bytes_of(text: str) -> bytes:
    return text.encode(sys.getfilesystemencoding(), "surrogateescape")


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(value: object) -> str:
    """The hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def read_toml(path: Path) -> dict[str, object]:
    import tomllib

    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text ({error.reason})", "save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{os.getpid()}-{threading.get_native_id()}-{path.name[-100:]}.tmp")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch name that takes the place of `path` once the block has succeeded. For our own files."""
    scratch = scratch_beside(path)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_script(path: Path, text: str) -> None:
    """One that is there already is left alone, so that the folder shows no change."""
    if not (path.is_file() and path.read_bytes() == os.fsencode(text)):
        with replacing(path) as scratch:
            scratch.write_bytes(os.fsencode(text))
            scratch.chmod(0o755)


def expanded(path: str) -> Path:
    """With `~` as a shell reads it."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise UsageError(f"cannot tell whose home folder {path!r} means", "write the path in full") from None


@contextmanager
def usual_umask() -> Iterator[None]:
    """So that a mode in an install is the project's choice, and not the builder's."""
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)


def link_or_copy(source: Path | str, destination: Path | str) -> None:
    """For files that nobody writes to in place: a hard link where the file system allows one."""
    try:
        os.link(source, destination, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, destination, follow_symlinks=False)


def link_tree(source: Path | str, destination: Path | str) -> None:
    """Lay one tree over another, with `link_or_copy`. Where both have a file, the new one wins."""
    os.makedirs(destination, exist_ok=True)  # noqa: PTH103  (pathlib would triple the time for a large tree)
    with os.scandir(source) as entries:
        for entry in entries:
            link = f"{destination}/{entry.name}"
            is_folder = entry.is_dir(follow_symlinks=False)
            if os.path.islink(link) or (not is_folder and os.path.lexists(link)):  # noqa: PTH114
                Path(link).unlink()
            (link_tree if is_folder else link_or_copy)(entry.path, link)


def walk_files(root: Path, passed_over: Container[str] = ()) -> Iterator[Path]:
    """Every file and link under a folder, in a fixed order. Links are not followed."""
    with os.scandir(root) as listing:
        entries = sorted((each for each in listing if each.path not in passed_over), key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from walk_files(Path(entry.path), passed_over)
        else:
            yield Path(entry.path)


def _entries(root: Path | str, start: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    folders = [(os.fspath(root), start)]
    while folders:
        folder, start = folders.pop()
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append((entry.path, f"{start}{entry.name}/"))
                else:
                    yield start + entry.name, entry


def names_in(root: Path) -> Iterator[str]:
    """Every file and link under a folder by its relative name, much quicker than `walk_files` and in no order."""
    return (name for name, _ in _entries(root, ""))


def statuses(root: Path | str, start: str = "") -> Iterator[tuple[str, os.stat_result]]:
    return ((name, entry.stat(follow_symlinks=False)) for name, entry in _entries(root, start))


def remove_tree(folder: Path) -> None:
    if not folder.is_dir():
        return
    try:
        shutil.rmtree(folder)
    except PermissionError:  # builds and git leave read-only files and folders
        for parent, folders, names in os.walk(folder):
            for name in folders + (names if os.name == "nt" else []):
                if not Path(parent, name).is_symlink():
                    Path(parent, name).chmod(stat.S_IRWXU)
        shutil.rmtree(folder)


def fresh_folder(folder: Path) -> Path:
    remove_tree(folder)
    folder.mkdir(parents=True)
    return folder


@contextmanager
def locked(home: Path, subject: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold `subject` against other runs. The lock lives apart, so that the subject can be deleted."""
    from filelock import FileLock, Timeout

    (home / "locks").mkdir(parents=True, exist_ok=True)
    lock = FileLock(home / "locks" / digest(os.path.realpath(subject))[:32])
    try:
        lock.acquire(timeout=1 if wait else 0)
    except Timeout:
        if not wait:
            raise InUse(f"another run uses {subject}") from None
        report.note(f"waiting for another run that uses {subject}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
