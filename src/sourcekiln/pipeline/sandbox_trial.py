"""A plan that is to be built, with its sandbox tried."""

from sourcekiln.model.options import Options
from sourcekiln.model.target import Target
from sourcekiln.plan import Plan
from sourcekiln.planning.planner import make_plan
from sourcekiln.planning.session import Session
from sourcekiln.toolchain import conda, sandbox


def tried_plan(session: Session, target: Target, given: Options) -> Plan:
    """Only bubblewrap can show whether the sandbox works. It is fetched once nothing else refuses the build."""
    if session.builds and session.options.get("sandbox") != "off":
        for bwrap in (session.store.home / "toolchains").resolve().glob("*/bin/bwrap"):
            if conda.is_installed(bwrap.parents[1]):
                sandbox.try_meanwhile(bwrap)
    plan = make_plan(session, target, given)
    helpers = plan.toolchain.helpers if plan.toolchain.sandboxed and session.builds and not session.only_looks else ()
    if not helpers or conda.is_installed(conda.environment_folder(session.store, helpers)):
        return plan
    if not all(session.store.in_reach(conda.blob_of(session.store, each)) for each in helpers):
        return plan  # the binary cache may do without it, and otherwise `fetch` says what is missing
    from sourcekiln.pipeline.building import preflight_all

    preflight_all(session, plan)
    conda.install(session.store, helpers)
    return make_plan(session, target, given)
