"""The machines that help with the build stage: a remote compiler cache, and distcc's workers."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from sourcekiln import report
from sourcekiln.errors import UsageError
from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan
from sourcekiln.planning.session import Session
from sourcekiln.redaction import without_secrets
from sourcekiln.toolchain import sandbox

_IN_THE_SANDBOX = "/kiln-shared"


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
    is_a_folder = remote and "://" not in remote
    needs_network = workers or not is_a_folder
    if needs_network and session.store.network == "off":
        report.note(f"{'' if is_a_folder else 'remote-ccache and '}workers are not used, because network is 'off'")
        remote, workers, needs_network = remote if is_a_folder else None, None, False
    if remote:
        read_only = options.get("cache_read_only")
        if plan.is_confidential and not read_only:
            report.note(f"{plan.name} stores nothing in remote-ccache: a compiled file could hold one of its secrets")
        space, storage = _in_a_folder(space, Path(remote)) if is_a_folder else (space, _on_a_server(remote))
        storage += "|read-only=true" if read_only or plan.is_confidential else ""
        # A hit is copied into the local cache, where a build that is to be signed must not find it.
        space = space.extended({"CCACHE_REMOTE_STORAGE": storage, "CCACHE_NAMESPACE": "unsigned"})
    if workers:
        from sourcekiln.caches.distcc import as_client

        space, slots = as_client(plan, space, workers, local_jobs)
    return space.extended({}, sandbox.network_options(locked=plan.toolchain.locked) if needs_network else ()), slots


def _in_a_folder(space: Workspace, folder: Path) -> tuple[Workspace, str]:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"remote-ccache is {folder}, which is no folder")
    with suppress(OSError):  # like a server that does not answer, it only costs time
        folder.mkdir(parents=True, exist_ok=True)
    seen = _IN_THE_SANDBOX if space.sandbox else folder.as_uri().removeprefix("file://")
    # The folder's own mode says who may share it.
    umask = f"|umask={~folder.stat().st_mode & 0o77:03o}" if folder.exists() else ""
    return space.extended({}, ["--bind-try", str(folder), _IN_THE_SANDBOX]), f"file://{seen}|update-mtime=true{umask}"


def _on_a_server(url: str) -> str:
    if urlsplit(url).scheme not in ("http", "redis") or re.search(r"[\s|]", url):
        raise UsageError(
            f"ccache cannot use the remote cache {without_secrets(url)!r}",
            "write a folder, http://HOST:PORT/PATH or redis://HOST:PORT; for TLS, put a local proxy in front",
        )
    return url
