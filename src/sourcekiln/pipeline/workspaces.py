"""Opening the place where a plan's commands run."""

from pathlib import Path

from msgspec.structs import replace

from sourcekiln.accelerators import every_kind
from sourcekiln.accelerators.protocol import Device
from sourcekiln.buildsystems import build_system_named
from sourcekiln.model.toolchain import Toolchain
from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan
from sourcekiln.planning.session import Session
from sourcekiln.platforms.protocol import Platform
from sourcekiln.toolchain import environment
from sourcekiln.toolchain.hiding_paths import hide_paths


def with_compilers(session: Session, toolchain: Toolchain, work: Path, device: Device, platform: Platform) -> Workspace:
    space = environment.bare_workspace(session.store, toolchain, work, verbose=session.options.get("verbose", False))
    space = platform.prepare(space)
    for each in every_kind(device):
        space = each.with_compiler(space)
    return hide_paths(space)


def workspace_of(session: Session, plan: Plan) -> Workspace:
    space = with_compilers(session, plan.toolchain, plan.work, plan.device, plan.platform)
    space = environment.with_header_layout(replace(space, fixed_prefix=plan.compiled_for), plan.key("install"))
    space = plan.device.prepare(plan.variant, plan.build, space)
    space = build_system_named(plan.build.build_system).with_tools(session.store, plan, space)
    space = environment.with_dependencies(space) if plan.dependencies else space
    return environment.with_variables(space, {name: space.expand(text) for name, text in plan.build.env.items()})
