"""A workspace in which it is another day."""

import shutil
import sys
from pathlib import Path

from sourcekiln import process
from sourcekiln.model.workspace import SCRATCH, Workspace

_SOURCE, _LIBRARY = SCRATCH / "other_clock.c", SCRATCH / "other_clock.so"


def with_other_clock(space: Workspace) -> Workspace:
    """On Linux. Elsewhere the second build is merely later."""
    if sys.platform != "linux" or " " in space.seen(_LIBRARY):  # LD_PRELOAD has no way to quote a space
        return space
    shutil.copyfile(Path(__file__).with_name(_SOURCE.name), space.real(_SOURCE))
    compiler = space.environment.get("CC_FOR_BUILD", space.environment["CC"])
    command: process.Arguments = [compiler, "-shared", "-fPIC", "-O1", "-o", _LIBRARY, _SOURCE]
    process.output(space.command(command), cwd=space.root, env=space.environment)
    # ccache clears old files out of its usual folder, and would take those in use for old.
    space = space.extended({"CCACHE_TEMPDIR": space.seen(SCRATCH)})
    if space.sandbox:  # bubblewrap itself runs outside, where the library has another path
        return space.extended({}, ["--setenv", "LD_PRELOAD", str(_LIBRARY)])
    return space.extended({"LD_PRELOAD": space.seen(_LIBRARY)})
