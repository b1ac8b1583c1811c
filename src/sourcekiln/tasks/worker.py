"""worker: compile for other machines."""

import ipaddress
import re

from msgspec.structs import replace

from sourcekiln import files, report
from sourcekiln.caches import distcc
from sourcekiln.commands.runner import Runner
from sourcekiln.errors import UsageError
from sourcekiln.model.options import Flags
from sourcekiln.pipeline.preflight import jobs_for
from sourcekiln.pipeline.workspaces import with_compilers
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.toolchain import sandbox


def _address(flags: Flags) -> tuple[str, int, list[str]]:
    """Where to listen, and the networks to answer."""
    spelled = re.fullmatch(r"([\d.]*)(?::(\d{1,5}))?", flags.listen or "")
    try:
        if not spelled:
            raise ValueError(f"{flags.listen!r} is not an IPv4 address with an optional :PORT")
        address = ipaddress.IPv4Address(spelled[1] or "127.0.0.1")
        networks = [str(ipaddress.IPv4Network(text, strict=False)) for text in flags.allow]
    except ValueError as error:
        raise UsageError(f"cannot read --listen or --allow: {error}") from None
    if not (address.is_loopback or networks):
        raise UsageError(
            f"a worker on {address} needs --allow",
            "whoever may connect can run programs on it; name those machines, as in --allow 10.0.0.0/24",
        )
    return str(address), int(spelled[2] or distcc.PORT), networks or ["127.0.0.0/8"]


def worker(call: Call) -> Outcome:
    address, port, networks = _address(call.flags)
    plan, store = call.plan, call.session.store
    jobs = jobs_for(call.session, plan)
    work = call.session.work_trees / f"worker-{address}-{port}"
    with files.locked(store.home, work):
        space = with_compilers(call.session, replace(plan.toolchain, root=None), work, plan.device, plan.platform)
        space, command = distcc.as_worker(plan, space.extended({}, sandbox.network_options(locked=True)))
        command += ["--daemon", "--no-detach", "--log-stderr", "--log-level", "notice", "--jobs", str(jobs)]
        command += ["--listen", address, "--port", str(port), *(f"--allow={network}" for network in networks)]
        report.say(f"serving the compiler of {plan.name} until Ctrl-C; clients use --workers {address}:{port}/{jobs}")
        Runner(space, plan.name, "worker").start().run(command)
    return Outcome()
