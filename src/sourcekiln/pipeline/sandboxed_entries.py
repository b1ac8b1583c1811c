"""Without the sandbox, taking from the binary cache what a machine with one has built from the same inputs."""

from collections.abc import Callable

from msgspec.structs import replace

from sourcekiln.model.manifest import read_manifest
from sourcekiln.pipeline.currency import why_not_installed
from sourcekiln.plan import Plan
from sourcekiln.planning.planner import with_inputs
from sourcekiln.planning.session import Session


def _chosen(session: Session, plan: Plan, is_at_hand: Callable[[Plan], bool]) -> Plan:
    """Member by member, so that a program that is being edited can stand on a library from the cache."""
    members: dict[str, Plan] = {}
    for member in plan.stack():
        own = with_inputs(session, replace(member, dependencies=tuple(members[d.name] for d in member.dependencies)))
        twin = with_inputs(session, replace(own, toolchain=replace(own.toolchain, sandboxed=True, root=None)))
        members[member.name] = twin if not is_at_hand(own) and is_at_hand(twin) else own
    return members[plan.name]


def _applies(session: Session, plan: Plan) -> bool:
    return bool(session.options.get("binary_cache")) and session.machine.is_linux and not plan.toolchain.sandboxed


def as_installed(session: Session, plan: Plan) -> Plan:
    def is_in_the_prefix(member: Plan) -> bool:
        manifest = read_manifest(plan.prefix, member.recipe.name)
        return bool(manifest and manifest.inputs == member.inputs["install"])

    return _chosen(session, plan, is_in_the_prefix) if _applies(session, plan) else plan


def to_install(session: Session, plan: Plan) -> Plan:
    """A member that has the sandbox's key is finished already, so nothing is ever compiled under that key."""
    if not _applies(session, plan):
        return plan
    if not why_not_installed(session, installed := as_installed(session, plan)):
        return installed
    from sourcekiln.pipeline.building import holding

    with holding(session, plan) as trees:
        return _chosen(session, plan, trees.can_take)
