"""The process in which `reproduce` builds again. Its one argument is a file that holds a SecondBuild."""

import os
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sourcekiln.frontend.driver import exit_status
from sourcekiln.pipeline.other_clock import with_other_clock
from sourcekiln.pipeline.run import install
from sourcekiln.pipeline.sandbox_trial import tried_plan
from sourcekiln.pipeline.workspaces import workspace_of
from sourcekiln.planning.session import Session
from sourcekiln.tasks.reproduce import SecondBuild


def _build() -> None:
    order = msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=SecondBuild)
    os.umask(0o077 if os.umask(0) != 0o077 else 0o022)
    session = Session(
        Path(order.project),
        order.options,
        builds=True,
        downloads_home=Path(order.first_home),
        also_never_source=frozenset(map(Path, order.never_source)),
        compiled_for=order.first_prefix,
    )
    plan = tried_plan(session, session.target(order.target), session.given)
    plan = replace(plan, python=None)  # no interpreter gets this build's wheel
    install(session, plan, lambda session, member: with_other_clock(workspace_of(session, member)))


if __name__ == "__main__":
    sys.exit(exit_status(_build))
