"""distcc's client and worker, both with the locked compiler.

conda-forge has no distcc, so the machine's own is carried into the sandbox with its libraries.
"""

import re
import shlex
import shutil
from pathlib import Path, PurePosixPath

from sourcekiln import files
from sourcekiln.checks import loader
from sourcekiln.commands.profile import DISTCC_LOG
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.model.recipe import ROOT, TOOLCHAIN
from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan

PORT = 3632
_SLOTS = 4
_FOLDER = ROOT / "distcc"
_COMPILER_PACKAGES = re.compile(r"(gcc|gxx|binutils)_impl_.*")
_WORKER = re.compile(r"(?P<host>\w[\w.-]*)(:(?P<port>\d{1,5}))?(/(?P<slots>[1-9]\d{0,2}))?", re.ASCII)
# Anything but GCC stays here, and still waits for one of this machine's slots.
# With the other clock of `reproduce`, distcc would never see a dead worker's mark as recent, and try it for ever.
_CLIENT = """\
#!/bin/sh
unset LD_PRELOAD
compiler=$1
shift
if [ -e {compilers}/"${{compiler##*/}}" ]; then
  compiler={compilers}/${{compiler##*/}}
else
  export DISTCC_HOSTS=localhost/{local_jobs}
fi
exec {distcc} "$compiler" "$@"
"""


def _carry_in(space: Workspace, name: str) -> list[str]:
    """Returns the command that runs one of the machine's programs in the workspace."""
    program = shutil.which(name)
    if not program:
        raise KilnError(f"{name} is not installed", "install the distribution's package distcc")
    if not space.sandbox:
        return [program]
    libraries = [library.path for library in loader.trace(Path(program), {}).libraries if library.path]
    for file in (Path(program), *libraries):
        shutil.copy(file, space.real(_FOLDER))
    own_loader = next(library.name for library in libraries if library.name.startswith("ld-"))
    return [str(word) for word in (_FOLDER / own_loader, "--library-path", _FOLDER, _FOLDER / name)]


def _name_compilers(plan: Plan, space: Workspace) -> list[PurePosixPath]:
    """Links to the compilers, in a folder that is named after their packages. A worker with others refuses the job."""
    if not space.toolchain:
        raise UsageError("workers need the locked toolchain, so that every machine has the same compiler")
    files.fresh_folder(space.real(_FOLDER))
    pins = [package.sha256 for package in plan.toolchain.packages if _COMPILER_PACKAGES.fullmatch(package.name)]
    folder = _FOLDER / files.digest(pins)[:16]
    space.real(folder).mkdir()
    names = [Path(space.environment[role]).name for role in ("CC", "CXX")]
    for name in names:
        space.real(folder / name).symlink_to(space.seen(TOOLCHAIN / "bin" / name))
    return [folder / name for name in names]


def as_client(plan: Plan, space: Workspace, workers: str, local_jobs: int) -> tuple[Workspace, int]:
    """Returns the workspace that sends compiles out, and the workers' slots."""
    hosts = {}
    for text in workers.replace(",", " ").split():
        worker = _WORKER.fullmatch(text)
        if not worker:
            raise UsageError(f"cannot read the worker {text!r}", "write HOST, HOST:PORT or HOST:PORT/JOBS")
        host = "127.0.0.1" if worker["host"] == "localhost" else worker["host"]  # distcc's word for no worker
        hosts[f"{host}:{worker['port'] or PORT}"] = int(worker["slots"] or _SLOTS)
    compilers = shlex.quote(space.seen(_name_compilers(plan, space)[0].parent))
    client = space.real(_FOLDER / "client")
    client.write_text(
        _CLIENT.format(compilers=compilers, local_jobs=local_jobs, distcc=shlex.join(_carry_in(space, "distcc")))
    )
    client.chmod(0o755)
    listed = [f"--localslots={local_jobs}", "--randomize", *(f"{host}/{slots}" for host, slots in hosts.items())]
    variables = {
        "CCACHE_PREFIX": space.seen(_FOLDER / "client"),
        "DISTCC_HOSTS": " ".join(listed),
        "DISTCC_DIR": space.seen(_FOLDER),
        "DISTCC_LOG": space.seen(DISTCC_LOG),
        "DISTCC_VERBOSE": "1",
        "DISTCC_NO_REWRITE_CROSS": "1",
    }
    return space.extended(variables), sum(hosts.values())


def as_worker(plan: Plan, space: Workspace) -> tuple[Workspace, list[str]]:
    """Returns a workspace and the command that serves only this plan's compilers in it."""
    listing = _FOLDER / "compilers"
    compilers = _name_compilers(plan, space)
    space.real(listing).write_text("".join(f"{space.seen(compiler)}\n" for compiler in compilers))
    variables = {"DISTCC_CMDLIST": space.seen(listing), "DISTCC_CMDLIST_NUMWORDS": "2"}
    # As root it would look for a user to become, and the sandbox has none.
    options = ["--uid", "1000", "--gid", "1000"]
    options += ["--ro-bind", str(space.real(compilers[0].parent)), "/usr/lib/distcc"]  # it will not start without
    return space.extended(variables, options), _carry_in(space, "distccd")
