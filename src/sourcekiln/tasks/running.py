"""Running one task. The API and the front ends both come through here, so they behave alike."""

import errno
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

from sourcekiln.errors import KilnError
from sourcekiln.store import home
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.tasks.deadline import deadline
from sourcekiln.tasks.table import TASKS


@contextmanager
def plain_errors() -> Iterator[None]:
    """What the operating system refuses is no bug of ours."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "the disk is full; if KILN_HOME is on it, `kiln clean --all` frees it" if is_full else ""
        named = (is_full and error.filename2) or error.filename
        place = f": {named}" if named else ""
        raise KilnError(f"{error.strerror or error}{place}", remedy) from error
    except RecursionError as error:
        raise KilnError("a folder or a setting is nested past the limit of several hundred levels") from error


def _quiet_libraries(held: ExitStack) -> None:
    """Nox shows every library's debug log, and urllib3's has whole URLs with their tokens."""
    if logging := sys.modules.get("logging"):
        for logger in map(logging.getLogger, ("urllib3", "filelock", "asyncio", "charset_normalizer", "wheel")):
            held.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)


@contextmanager
def guarded(name: str, call: Call, started: float) -> Iterator[None]:
    """The deadline counts from `started`, by the monotonic clock."""
    session = call.session
    with plain_errors(), deadline(session.options.get("deadline"), started), ExitStack() as held:
        _quiet_libraries(held)
        if not (TASKS[name].only_looks or session.only_looks):
            held.enter_context(home.using(session.settings.home, session.work_trees))
        elif not session.only_looks:
            held.callback(home.close, session.settings.home)  # `plan` fetches what it must pin
        yield


def run_task(name: str, call: Call, started: float) -> Outcome:
    module = import_module(f"sourcekiln.tasks.{TASKS[name].module}")
    function: Callable[[Call], Outcome] = getattr(module, TASKS[name].function or name)
    with guarded(name, call, started):
        return function(call)
