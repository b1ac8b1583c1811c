"""Building a stack's independent members at the same time, within one budget of jobs."""

import os
import select
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from pathlib import Path
from tempfile import TemporaryDirectory

from sourcekiln import process
from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan

_IN_THE_SANDBOX = "/kiln-jobs"


class Budget:
    """A pipe with a byte for each free job, as Make's job server has it. A member at work holds one."""

    def __init__(self, pipe: Path, jobs: int) -> None:
        os.mkfifo(pipe)
        self.members = 0
        """How many are at work, or waiting for a job."""
        self._pipe, self._jobs = pipe, jobs
        self._descriptor = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
        os.write(self._descriptor, b"+" * jobs)

    def close(self) -> None:
        os.close(self._descriptor)

    def _take(self, most: int) -> bytes:
        with suppress(BlockingIOError):
            return os.read(self._descriptor, most)
        return b""

    @contextmanager
    def one_job(self) -> Iterator[None]:
        while not (token := self._take(1)):
            process.raise_if_stopped()
            select.select([self._descriptor], [], [], 0.2)
        try:
            yield
        finally:
            os.write(self._descriptor, token)

    @contextmanager
    def for_compiling(self, plan: Plan, space: Workspace, most: int) -> Iterator[tuple[Workspace, int | None]]:
        """The locked Ninja and Make take jobs as they come free. The machine's may be too old, so get a share."""
        if plan.toolchain.locked and self.members > 1 and most >= self._jobs:
            flags = f" -j{self._jobs} --jobserver-auth=fifo:{_IN_THE_SANDBOX if space.sandbox else self._pipe}"
            yield space.extended({"MAKEFLAGS": flags}, ["--bind", str(self._pipe), _IN_THE_SANDBOX]), None
            return
        tokens = self._take(max(min(most, self._jobs // self.members) - 1, 0))
        try:
            yield space, 1 + len(tokens)
        finally:
            os.write(self._descriptor, tokens)


def can_overlap(members: Sequence[Plan], jobs: int) -> bool:
    """In a work root they take turns."""
    return len(members) > 1 and jobs > 1 and hasattr(os, "mkfifo") and not any(each.toolchain.root for each in members)


def build_all(members: Sequence[Plan], jobs: int, stage: Callable[[Plan, Budget], None]) -> None:
    """Each starts once those that it depends on are done. The first failure ends the others."""
    waiting = {member.name: member for member in members}
    running: dict[Future[None], str] = {}

    def work(member: Plan) -> None:
        with budget.one_job():
            stage(member, budget)

    with TemporaryDirectory(prefix="kiln-") as folder, process.scope() as scope:
        budget = Budget(Path(folder, "jobs"), jobs)
        threads = ThreadPoolExecutor(len(members))
        try:
            while waiting or running:
                unfinished = {*waiting, *running.values()}
                ready = [each for each in waiting.values() if unfinished.isdisjoint(d.name for d in each.dependencies)]
                budget.members = len(running) + len(ready)
                for member in ready:
                    running[threads.submit(copy_context().run, work, waiting.pop(member.name))] = member.name
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    del running[future]
                    future.result()
        except BaseException:
            scope.stop(KeyboardInterrupt())
            raise
        finally:
            threads.shutdown()
            budget.close()
