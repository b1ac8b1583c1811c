"""Compiling one share of a build into the compiler cache. Its work tree is thrown away, so only ccache's keys count."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files, report, work_tree
from sourcekiln.buildsystems import build_system_named
from sourcekiln.caches.binary_cache import open_cache
from sourcekiln.caches.remote_compiles import with_other_machines
from sourcekiln.commands import ninja, noted_compiles
from sourcekiln.commands.estimate import cost_of_compile
from sourcekiln.commands.profile import Profile
from sourcekiln.commands.runner import Runner
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.model.recipe import BUILD
from sourcekiln.model.shard import Shard
from sourcekiln.model.workspace import Workspace
from sourcekiln.pipeline import compiling
from sourcekiln.pipeline.building import Ran, holding
from sourcekiln.pipeline.preflight import jobs_for
from sourcekiln.pipeline.workspaces import workspace_of
from sourcekiln.plan import Plan
from sourcekiln.planning.session import Session
from sourcekiln.toolchain.environment import with_variables


def compile_share(session: Session, whole: Plan, shard: Shard) -> list[str]:
    """Returns the steps that it took."""
    if not (whole.toolchain.locked or "ccache" in whole.toolchain.programs):
        raise UsageError("a shard compiles into ccache, which this machine lacks", "install ccache")
    # Shards that share a KILN_HOME must not wait for each other.
    plan = replace(whole, work=whole.work.with_name(f"{whole.work.name}.{shard.number}.shard"), python=None)
    ran, cache = Ran(plan), open_cache(session)
    with ExitStack() as held:
        trees = held.enter_context(holding(session, plan, ran))
        files.remove_tree(plan.work)  # an object that it had kept would not reach the cache
        if cache and cache.restore(plan):
            report.say(f"{plan.name} is in the binary cache, so shard {shard} has nothing to do")
        else:
            trees.bring_up("configure")
            if plan.dependencies and not plan.toolchain.root:
                held.close()
                held.enter_context(holding(session, replace(plan, dependencies=())))
            with ran.timing(plan, f"shard {shard}") as remarks, work_tree.spoiling(plan), files.usual_umask():
                remarks += _compile(session, plan, shard)
        files.remove_tree(plan.work)
    return ran.steps


def _compile(session: Session, plan: Plan, shard: Shard) -> list[str]:
    jobs = jobs_for(session, plan)
    space, slots = with_other_machines(session, plan, workspace_of(session, plan), jobs)
    space = space.extended({"CCACHE_RESHARE": "1"})  # what this machine has already must travel too
    profile = Profile(space)
    if build_system_named(plan.build.build_system).planned_files(space) is None:
        own, total = _by_noting(session, plan, space, shard, jobs + slots)
    else:
        own, total = _through_ninja(compiling.build_runner(plan, space), shard, jobs + slots)
    return [f"its share is {own} of {total} files", profile.summary()]


def _through_ninja(runner: Runner, shard: Shard, jobs: int) -> tuple[int, int]:
    space, costs = runner.space, {}
    for step in ninja.default_compiles(space):
        source = space.on_this_machine(step.file)
        # What is generated may or may not be there yet.
        size = source.stat().st_size if source.is_file() and not source.is_relative_to(space.real(BUILD)) else 0
        costs[step.output] = cost_of_compile(step.file, size)
    ninja.build_only(runner, share := shard.share_of(costs), jobs)
    return len(share), len(costs)


def _by_noting(session: Session, plan: Plan, space: Workspace, shard: Shard, jobs: int) -> tuple[int, int]:
    if os.name == "nt":
        raise UsageError("on Windows, only a CMake or Meson project can be sharded")
    noted_compiles.write_stand_in(space)
    stand_in = Path(space.seen(noted_compiles.STAND_IN))
    if plan.toolchain.locked:
        noting = with_variables(space, {"PATH": str(stand_in.parent)})
    else:  # the machine's is called by its path, which the workspace's scripts hold
        toolchain = replace(plan.toolchain, programs={**plan.toolchain.programs, "ccache": stand_in})
        noting = replace(space, programs=workspace_of(session, replace(plan, toolchain=toolchain)).programs)
    runner = compiling.build_runner(plan, noting.extended({"MAKEFLAGS": "-k"}))
    with suppress(KilnError), report.to(report.Silence()):  # it is bound to fail on the empty files
        build_system_named(plan.build.build_system).build(runner, plan, jobs)
    if not (compiles := noted_compiles.noted(space)):
        raise KilnError(f"the build of {plan.name} ended before it compiled a file", f"its log is {runner.log}")
    share = shard.share_of({name: cost_of_compile(each.source, each.size) for name, each in compiles.items()})
    if failed := noted_compiles.run_for_real(replace(runner, space=space), map(compiles.__getitem__, share), jobs):
        report.note(f"{failed} file(s) did not compile in this shard, and are left to the build that follows")
    return len(share), len(compiles)
