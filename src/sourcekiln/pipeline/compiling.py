"""The configure and build stages."""

from sourcekiln import files, report
from sourcekiln.build import cmake
from sourcekiln.build.runner import CommandFailed, Runner
from sourcekiln.checks.gate import check_features, check_portable, missing_submodules
from sourcekiln.errors import UsageError, first_few, nearest
from sourcekiln.model.plan import Plan
from sourcekiln.model.recipe import BUILD, DEPENDENCIES, PREFIX, SOURCE
from sourcekiln.model.workspace import Workspace, staged_prefix
from sourcekiln.pipeline import preflight
from sourcekiln.pipeline.steps import run_steps


def configure(plan: Plan, space: Workspace) -> None:
    build = files.fresh_folder(space.real(BUILD))  # CMake's cache outlives the reasons for its entries
    _gather_dependencies(plan, space)
    runner = Runner(space, plan.target, "configure").start()
    preflight.enforce(plan, preflight.from_the_toolchain(plan, space))
    run_steps(runner, plan.variant, plan.build.before_configure)
    if missing := missing_submodules(space.real(SOURCE)):
        report.note(f"the source lacks its submodules {first_few(missing, 40)}; a `git` source would bring them")
    defines = {"CMAKE_INSTALL_PREFIX": str(PREFIX), **plan.defines}
    unread = cmake.configure(runner, SOURCE / plan.build.cmake_folder, BUILD, defines)
    if typos := sorted(plan.user_defines.intersection(unread)):
        close = nearest(typos[0], cmake.cached_names(build))
        raise UsageError(
            f"{plan.target}'s CMake files never read {', '.join(typos)}",
            f"did you mean {close}?" if close else "leave it out, or check its name",
        )
    check_features(plan.target, build, plan.build.expect, runner.log)
    if not plan.native_cpu:
        check_portable(plan.target, build)


def _gather_dependencies(plan: Plan, space: Workspace) -> None:
    folder = files.fresh_folder(space.real(DEPENDENCIES))
    for dependency in plan.stack()[:-1]:
        files.link_tree(staged_prefix(dependency.work), folder)


def build(plan: Plan, space: Workspace, jobs: int) -> str:
    """Returns how the compiler cache did."""
    runner = Runner(space, plan.target, "build").start()
    cmake.compiler_cache_summary(plan.work)  # configure's probes do not count
    while True:
        try:
            cmake.compile_all(runner, BUILD, jobs)
            break
        except CommandFailed as failure:
            if failure.rule != "out-of-memory" or jobs == 1:
                raise
            jobs //= 2
            report.note(f"a compiler ran out of memory; going on with {jobs} job(s)")
    # Ninja runs CMake again when it sees fit.
    check_features(plan.target, space.real(BUILD), plan.build.expect, runner.log)
    return cmake.compiler_cache_summary(plan.work)
