"""The configure and build stages."""

import json
import os
import time
from contextlib import suppress

from sourcekiln import files, report, work_tree
from sourcekiln.accelerators import are_akin
from sourcekiln.accelerators.gate import Configured
from sourcekiln.buildsystems import build_system_named
from sourcekiln.buildsystems.downloads import require_asked_for
from sourcekiln.checks.gate import check_features, check_portable, missing_submodules
from sourcekiln.commands import kept_objects
from sourcekiln.commands.profile import Profile
from sourcekiln.commands.runner import CommandFailed, Runner
from sourcekiln.commands.unlisted_inputs import programs_named, unlisted_inputs
from sourcekiln.errors import KilnError, first_few
from sourcekiln.install import stand_in_prefix
from sourcekiln.model.recipe import BUILD, DEPENDENCIES, PREBUILT, PREFIX, SOURCE
from sourcekiln.model.workspace import SCRATCH, Workspace
from sourcekiln.pipeline import edits_in_place, preflight, settled_files
from sourcekiln.pipeline.steps import run_steps
from sourcekiln.pipeline.workspaces import gather_dependencies
from sourcekiln.plan import Plan
from sourcekiln.sources.assemble import assemble
from sourcekiln.store.blobs import Store
from sourcekiln.toolchain import machine_files
from sourcekiln.toolchain.environment import with_header_layout, without_downloads

_SURROUNDINGS = SCRATCH / "surroundings.json"
_ASSEMBLED = SCRATCH / "assembled"
_NEVER_INCLUDED = ("CMakeFiles/", "meson-private/", "meson-logs/", ".ninja_")


def place_prebuilt(store: Store, plan: Plan, space: Workspace) -> None:
    if plan.prebuilt:
        assemble(store, plan.prebuilt, (), files.fresh_folder(space.real(PREBUILT)))
    plan.device.lay_out(plan.variant, space)


def configure(plan: Plan, space: Workspace) -> None:
    build = space.real(BUILD)
    settled_files.forget(plan)
    gather_dependencies(plan, space)
    stand_in_prefix.before_install(space)
    system = build_system_named(plan.build.build_system)
    watch = edits_in_place.Watch(plan, space)
    runner = _runner(plan, watch.space, "configure", _layout(plan, space))
    preflight.enforce(plan, plan.device.check_toolchain(space))
    system.lay_out(space)
    run_steps(runner, plan, plan.build.before_configure)
    if missing := missing_submodules(space.real(SOURCE)):
        report.note(f"the source lacks its submodules {first_few(missing, 40)}; a `git` source would bring them")
    system.configure(runner, plan)
    require_asked_for(plan, space.real(SOURCE), runner.log.read_text(errors="replace"))
    _write_fixed_paths(plan, space)
    check_features(plan.name, build, plan.build.expect, runner.log)
    if not plan.native_cpu:
        check_portable(plan.name, system.compiler_flags(space))
    if plan.build.device_code:
        is_shared = any(are_akin(each.device.backend, plan.device.backend) for each in plan.dependencies)
        plan.device.check_configured(Configured(plan.target, plan.defines, build, runner.log, is_shared, plan.build))
    planned = system.planned_files(space)
    layout = plan.key("build") if planned is None else files.digest([_layout(plan, space), planned])
    unlisted = unlisted_inputs([space.real(SOURCE), build])
    # Make may write a file of the source anew, and then its bytes here say nothing.
    is_unknown = unlisted.assembled is None or (unlisted.assembled and planned is None)
    space.real(_ASSEMBLED).write_text(plan.key("build") if is_unknown else unlisted.assembled or "")
    space.real(_SURROUNDINGS).write_text(json.dumps([layout, unlisted.of_the_machine]))
    kept_objects.bring_back(space, _for_objects(plan, layout))
    if unlisted.assembled == "" and not unlisted.embeds_files:
        watch.record()


def _for_objects(plan: Plan, layout: str) -> str:
    """All that decides an object, but for its command and the files that it reads."""
    shown_by_those = ("define ", "depends on ", *plan.inputs["patch"])
    inputs = {name: value for name, value in plan.inputs["build"].items() if not name.startswith(shown_by_those)}
    return files.digest([str(plan.work), layout, inputs])


def _runner(plan: Plan, space: Workspace, stage: str, layout: str) -> Runner:
    system = build_system_named(plan.build.build_system)
    space = with_header_layout(system.prepare(without_downloads(space), plan), layout)
    return Runner(space, plan.name, stage, system.user_paths(space, plan)).start()


def _layout(plan: Plan, space: Workspace) -> str:
    """Stands for the names of all the files that a compiler could find."""
    names = [
        sorted(name for name in files.names_in(space.real(folder)) if not any(n in name for n in _NEVER_INCLUDED))
        for folder in (SOURCE, BUILD, DEPENDENCIES)
    ]
    elsewhere = ("toolchain", "linked packages", "reads ", "prebuilt ", "tool ")
    outside = [value for name, value in plan.inputs["build"].items() if name.startswith(elsewhere)]
    return files.digest([names, outside])


def _write_fixed_paths(plan: Plan, space: Workspace) -> None:
    fixed_paths = {space.install_prefix: PREFIX, **dict(reversed(space.moved_paths().items()))}
    for file in (file for pattern in plan.build.records_paths for file in space.real(BUILD).glob(pattern)):
        content = file.read_bytes()
        for real, fixed in fixed_paths.items():
            content = content.replace(os.fsencode(real), os.fsencode(fixed))
        file.write_bytes(content)


def build_runner(plan: Plan, space: Workspace) -> Runner:
    stand_in_prefix.before_install(space)
    if space.real(_ASSEMBLED).stat().st_size:  # ccache does not follow the assembler's `.include`
        space = space.extended({"CCACHE_EXTRAFILES": space.seen(_ASSEMBLED)})
    return _runner(plan, space, "build", json.loads(space.real(_SURROUNDINGS).read_bytes())[0])


def build(plan: Plan, space: Workspace, jobs: int | None) -> str:
    """Returns how the compiler cache did, and where the time went. With no `jobs`, a job server gives them."""
    system = build_system_named(plan.build.build_system)
    layout, included = json.loads(space.real(_SURROUNDINGS).read_bytes())
    runner, profile, started = build_runner(plan, space), Profile(space), time.time_ns()
    if work_tree.was_edited_in_place(plan):
        _build_on(runner, plan, jobs)
    else:
        try:
            system.build(runner, plan, jobs)
        finally:
            with suppress(KilnError, OSError):  # it only saves time
                if "CCACHE_REMOTE_STORAGE" not in space.environment:  # or a signed build could get unsigned objects
                    kept_objects.keep(runner.space, _for_objects(plan, layout), started)
    if not plan.is_isolated:
        included += [] if space.toolchain else programs_named(space.real(SOURCE), space.environment["PATH"])
        read = machine_files.named_by(space, plan.home, system.commands_run(runner.space), included)
        for dependency in plan.dependencies:
            read |= work_tree.read_of_the_machine(dependency, "install")
        work_tree.note_read_of_the_machine(plan, "build", read)
    # A build may configure again when it sees fit, and Make shows its flags only as it goes.
    check_features(plan.name, space.real(BUILD), plan.build.expect, runner.log)
    if not plan.native_cpu:
        check_portable(plan.name, system.compiler_flags(space))
    for note in plan.device.notes_on_build(space):
        report.note(f"{plan.name}: {note}")
    return profile.summary()


def _build_on(runner: Runner, plan: Plan, jobs: int | None) -> None:
    """Even a failure may come from what an earlier build has left."""
    try:
        build_system_named(plan.build.build_system).build(runner, plan, jobs)
    except CommandFailed:
        if edits_in_place.is_as_a_clean_build(runner, plan):
            raise
        raise work_tree.MustStartOver from None
    if not edits_in_place.is_as_a_clean_build(runner, plan):
        raise work_tree.MustStartOver
