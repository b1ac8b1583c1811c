"""The one way to write a file that belongs to the user, and the rules for who may read one."""

import errno
import os
import shutil
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sourcekiln import files, report


@contextmanager
def saving(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a scratch file whose content `path` gets, whole or not at all. Links, mode and owner stay."""
    target = Path(os.path.realpath(path))
    old = target.stat() if target.exists() else None
    if old and not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "this is not a regular file, so it stays as it is", str(path))
    if old and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    scratch = files.scratch_beside(target)
    try:
        scratch.touch(0o600 if old or private else 0o666)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())  # a network disk reports only now that it is full
        _take_the_place(scratch, target, old)
        if private:
            target.chmod(target.stat().st_mode & stat.S_IRWXU)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        scratch.unlink(missing_ok=True)


def save(path: Path, content: bytes) -> None:
    with saving(path) as scratch:
        scratch.write_bytes(content)


def _take_the_place(scratch: Path, target: Path, old: os.stat_result | None) -> None:
    if not old:
        scratch.replace(target)
        return
    if old.st_nlink == 1:
        with suppress(OSError):  # it is another person's, or mounted into a container by itself
            if sys.platform != "win32":
                os.chown(scratch, old.st_uid, old.st_gid)
            shutil.copystat(target, scratch)
            os.utime(scratch)
            scratch.replace(target)
            return
    _overwrite(scratch, target, old.st_size)


def _overwrite(scratch: Path, target: Path, old_size: int) -> None:
    """The part that needs new room comes first, so a full disk leaves the old content."""
    with scratch.open("rb") as new:
        new.seek(old_size)
        try:
            with target.open("ab") as end:
                shutil.copyfileobj(new, end)
        except BaseException:
            os.truncate(target, old_size)
            raise
        new.seek(0)
        with target.open("rb+") as whole:
            shutil.copyfileobj(new, whole)
            whole.truncate()


@contextmanager
def held(file: Path) -> Iterator[None]:
    """Against all other writers, whatever their KILN_HOME. A write replaces the file, so its folder has the lock."""
    file = Path(os.path.realpath(file))
    with ExitStack() as locks:
        if not _lock_folder(file.parent, locks):
            from tempfile import gettempdir

            from filelock import FileLock

            locks.enter_context(FileLock(Path(gettempdir(), f"kiln-{files.digest(str(file))[:32]}.lock"), mode=0o666))
        yield


def _lock_folder(folder: Path, locks: ExitStack) -> bool:
    """Windows and some network disks cannot."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            locks.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                waiting = threading.Timer(1, report.note, [f"waiting for another run that uses {folder}"])
                with ExitStack() as until_locked:
                    until_locked.callback(waiting.cancel)
                    waiting.start()
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
            return True
    return False


def is_private(path: Path | str) -> bool:
    """Whether it is a file that not everybody may read."""
    try:
        mode = os.stat(path).st_mode  # noqa: PTH116  (it is asked of every file of a source)
    except OSError:
        return False
    return stat.S_ISREG(mode) and not mode & stat.S_IROTH


def own_folder(home: Path, name: str) -> Path:
    """Each person who shares a KILN_HOME has one."""
    return home / (name if sys.platform == "win32" else f"{name}-{os.getuid()}")


def close_folder(folder: Path, *, even_to_its_team: bool = False) -> None:
    """Keep others out of a folder of ours. A group that may write to it shares it on purpose."""
    with suppress(OSError):  # it is missing, or another person's
        mode = stat.S_IMODE(folder.stat().st_mode)
        closed = mode & ~(0o007 if mode & stat.S_IWGRP and not even_to_its_team else 0o077)
        if closed != mode and os.name != "nt":
            folder.chmod(closed)
