"""Opening the place where a plan's commands run."""

from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files, work_tree
from sourcekiln.accelerators import every_kind, host_compiler_settings
from sourcekiln.accelerators.protocol import Device
from sourcekiln.buildsystems import build_system_named
from sourcekiln.install.prefix import copy_install
from sourcekiln.model.manifest import manifest_path, read_manifest_file
from sourcekiln.model.recipe import DEPENDENCIES
from sourcekiln.model.toolchain import Toolchain
from sourcekiln.model.workspace import Workspace, staged_prefix
from sourcekiln.plan import Plan
from sourcekiln.planning.session import Session
from sourcekiln.platforms.protocol import Platform
from sourcekiln.toolchain import environment
from sourcekiln.toolchain.chosen_compiler import with_chosen_compiler
from sourcekiln.toolchain.hiding_paths import hide_paths


def with_compilers(session: Session, toolchain: Toolchain, work: Path, device: Device, platform: Platform) -> Workspace:
    space = environment.bare_workspace(session.store, toolchain, work, verbose=session.options.get("verbose", False))
    space = platform.prepare(space)
    for each in every_kind(device):
        space = each.with_compiler(space)
    return hide_paths(space)


def workspace_of(session: Session, plan: Plan) -> Workspace:
    space = with_compilers(session, plan.toolchain, plan.work, plan.device, plan.platform)
    space = with_chosen_compiler(space, plan.variant, host_compiler_settings(plan.device))
    if plan.dependencies and not (space.real(DEPENDENCIES).exists() or _lacks_an_install(plan)):
        gather_dependencies(plan, space)
    space = environment.with_header_layout(replace(space, fixed_prefix=plan.compiled_for), plan.key("install"))
    space = plan.device.prepare(plan.variant, plan.build, space)
    space = build_system_named(plan.build.build_system).with_tools(session.store, plan, space)
    space = environment.with_dependencies(space) if plan.dependencies else space
    return environment.with_variables(space, {name: space.expand(text) for name, text in plan.build.env.items()})


def _lacks_an_install(plan: Plan) -> bool:
    """Or it is yet to be configured, which gathers them."""
    below = plan.stack()[:-1]
    return bool(work_tree.why_stale(plan, "configure")) or any(work_tree.why_stale(each, "install") for each in below)


def gather_dependencies(plan: Plan, space: Workspace) -> None:
    arriving = files.fresh_folder(space.real(DEPENDENCIES).with_suffix(".new"))
    staged = [(staged_prefix(each.work), each.recipe.name) for each in plan.stack()[:-1]]
    installs = [(read_manifest_file(manifest_path(*each)), each[0]) for each in staged]
    # The sandbox shows the folder read-only, so hard links are safe there.
    copy_install(installs, arriving, space.seen(DEPENDENCIES), link=bool(space.sandbox), for_a_build=True)
    files.remove_tree(space.real(DEPENDENCIES))
    arriving.rename(space.real(DEPENDENCIES))
