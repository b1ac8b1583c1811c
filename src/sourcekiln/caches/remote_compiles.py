"""The machines that help with the build stage: a remote compiler cache, and distcc's workers."""

import re
from urllib.parse import urlsplit

from sourcekiln import report
from sourcekiln.errors import UsageError
from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan
from sourcekiln.planning.session import Session
from sourcekiln.redaction import without_secrets
from sourcekiln.toolchain import sandbox


def remote_ccache(session: Session) -> str | None:
    return None if session.options.get("trusted_keys") else session.options.get("remote_ccache")


def with_other_machines(session: Session, plan: Plan, space: Workspace, local_jobs: int) -> tuple[Workspace, int]:
    """Returns the workspace that uses them, and the jobs that they add."""
    options, slots = session.options, 0
    remote, workers = remote_ccache(session), options.get("workers")
    if options.get("remote_ccache") and not remote:
        report.note("remote-ccache is not used, because trusted-keys is set and its files have no signatures")
    if not (remote or workers):
        return space, slots
    if session.store.network == "off":
        report.note("remote-ccache and workers are not used, because network is 'off'")
        return space, slots
    if remote:
        read_only = options.get("cache_read_only")
        if plan.is_confidential and not read_only:
            report.note(f"{plan.name} stores nothing in remote-ccache: a compiled file could hold one of its secrets")
        storage = _ccache_storage(remote) + ("|read-only=true" if read_only or plan.is_confidential else "")
        # A hit is copied into the local cache, where a build that is to be signed must not find it.
        space = space.extended({"CCACHE_REMOTE_STORAGE": storage, "CCACHE_NAMESPACE": "unsigned"})
    if workers:
        from sourcekiln.caches.distcc import as_client

        space, slots = as_client(plan, space, workers, local_jobs)
    return space.extended({}, sandbox.network_options(locked=plan.toolchain.locked)), slots


def _ccache_storage(url: str) -> str:
    if urlsplit(url).scheme not in ("http", "redis") or re.search(r"[\s|]", url):
        raise UsageError(
            f"ccache cannot use the remote cache {without_secrets(url)!r}",
            "write http://HOST:PORT/PATH or redis://HOST:PORT; for TLS, put a local proxy in front",
        )
    return url
