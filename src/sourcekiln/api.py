"""Every task as a plain function, for people who write their own.

Each takes a target (by default the project's), and the options of the command line as keywords. Two more are `project`,
the folder to find the project from (by default the current one), and a `reporter` for what would go to stderr.
Each raises KilnError. Where a task has a result and has failed all the same, the error holds it as `result`.
"""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack, cast

from sourcekiln import report
from sourcekiln.checks.junit import write_junit
from sourcekiln.model.check import Check
from sourcekiln.model.options import FLAGS, Flags, Options, SharedOptions
from sourcekiln.plan import Plan
from sourcekiln.planning.session import Session
from sourcekiln.proof.install_checks import SmokeFailed as SmokeFailed
from sourcekiln.report import Reporter as Reporter
from sourcekiln.tasks.add import Added
from sourcekiln.tasks.building import Advanced
from sourcekiln.tasks.call import Call, Checked, Outcome
from sourcekiln.tasks.clean import Cleaned
from sourcekiln.tasks.completion import Completion
from sourcekiln.tasks.doctor import Examined
from sourcekiln.tasks.edit import Editing, Exported
from sourcekiln.tasks.env import Environment
from sourcekiln.tasks.explain import Explained
from sourcekiln.tasks.ide import EditorFiles
from sourcekiln.tasks.import_line import Imported
from sourcekiln.tasks.installed import Uninstalled
from sourcekiln.tasks.lock import Locked
from sourcekiln.tasks.matrix import Lists, Matrix
from sourcekiln.tasks.outdated import Outdated
from sourcekiln.tasks.package import Packaged
from sourcekiln.tasks.relocate import Relocated
from sourcekiln.tasks.reproduce import Reproduced
from sourcekiln.tasks.running import guarded, plain_errors, run_task
from sourcekiln.tasks.table import BUILDING
from sourcekiln.tasks.targets import Targets
from sourcekiln.tasks.vendor import Vendored
from sourcekiln.tasks.which import Copies

_T = TypeVar("_T", bound=Outcome)
_File = Path | str | None


class _Place(TypedDict, total=False):
    project: Path | str
    reporter: Reporter | None


class _All(Options, _Place, total=False):
    pass


class _OfMatrix(SharedOptions, Lists, _Place, total=False):
    pass


def _call(task: str, target: str | None, given: Mapping[str, Any], operand: _File = None, **flags: Any) -> Call:
    options = cast(Options, {name: value for name, value in given.items() if name not in _Place.__annotations__})
    session = Session(Path(given.get("project", ".")), options, builds=task in BUILDING)
    flags |= {name: Path(value).absolute() for name, value in flags.items() if value and FLAGS[name].about.is_path}
    named = [target] if target else []
    return Call(session, target, Flags(**flags), str(operand) if operand else None, [task], named)


def _run(kind: type[_T], task: str, target: str | None, given: Mapping[str, Any], **others: Any) -> _T:
    call = _call(task, target, given, **others)
    with report.to(given.get("reporter")), plain_errors():
        outcome = run_task(task, call, time.monotonic())
        if call.flags.junit and isinstance(outcome, Checked):
            write_junit(call.flags.junit, {outcome.target: outcome.checks})
    if failure := outcome.failure():
        failure.result = outcome
        raise failure
    assert isinstance(outcome, kind)
    return outcome


def plan(target: str | None = None, **options: Unpack[_All]) -> Plan:
    """What a build would use."""
    call = _call("plan", target, options)
    with report.to(options.get("reporter")), guarded("plan", call, time.monotonic()):
        return call.plan


def fetch(target: str | None = None, **options: Unpack[_All]) -> Advanced:
    """Download and verify the sources and the toolchain."""
    return _run(Advanced, "fetch", target, options)


def patch(target: str | None = None, **options: Unpack[_All]) -> Advanced:
    """Unpack the sources, merge the pull requests, apply the patches."""
    return _run(Advanced, "patch", target, options)


def configure(target: str | None = None, **options: Unpack[_All]) -> Advanced:
    """Configure, and check that this gave what was asked for."""
    return _run(Advanced, "configure", target, options)


def build(target: str | None = None, *, shard: str | None = None, **options: Unpack[_All]) -> Advanced:
    """Compile; with a `shard` such as "2/4", only that share, into the compiler cache."""
    return _run(Advanced, "build", target, options, shard=shard)


def install(target: str | None = None, **options: Unpack[_All]) -> Advanced:
    """Put a self-contained install in the prefix."""
    return _run(Advanced, "install", target, options)


def smoke(target: str | None = None, *, junit: _File = None, **options: Unpack[_All]) -> list[Check]:
    """Prove the install by running it. A failed check raises SmokeFailed, which holds all the checks."""
    return _run(Checked, "smoke", target, options, junit=junit).checks


def test(
    target: str | None = None, *, filter: str | None = None, junit: _File = None, **options: Unpack[_All]
) -> list[Check]:
    """Run the project's own test suite."""
    return _run(Checked, "test", target, options, filter=filter, junit=junit).checks


def verify(
    target: str | None = None, *, filter: str | None = None, junit: _File = None, **options: Unpack[_All]
) -> list[Check]:
    """The checks of `smoke` on the install or package at `prefix`, whoever made it."""
    return _run(Checked, "verify", target, options, filter=filter, junit=junit).checks


def doctor(target: str | None = None, **options: Unpack[_All]) -> Examined:
    """Check this machine for a target; or, with only `python`, that environment's native packages."""
    return _run(Examined, "doctor", target, options)


def env(target: str | None = None, *, shell: str | None = None, **options: Unpack[_All]) -> Environment:
    """The variables that a consumer needs."""
    return _run(Environment, "env", target, options, shell=shell)


def shell(target: str | None = None, **options: Unpack[_All]) -> Outcome:
    """Hand the terminal to a shell in the build environment."""
    return _run(Outcome, "shell", target, options)


def ide(target: str | None = None, *, output: _File = None, **options: Unpack[_All]) -> EditorFiles:
    """Write compile_commands.json for an editor, and a script for gdb."""
    return _run(EditorFiles, "ide", target, options, output=output)


def lock(target: str | None = None, *, update: bool = False, check: bool = False, **options: Unpack[_All]) -> Locked:
    """Resolve moving names into kiln.lock."""
    return _run(Locked, "lock", target, options, update=update, check=check)


def outdated(target: str | None = None, **options: Unpack[_All]) -> Outdated:
    """List the sources and packages that have a newer release, and change nothing."""
    return _run(Outdated, "outdated", target, options)


def vendor(target: str | None = None, *, packages: bool = False, **options: Unpack[_All]) -> Vendored:
    """Copy what a target needs into vendor/."""
    return _run(Vendored, "vendor", target, options, packages=packages)


def edit(target: str | None = None, **options: Unpack[_All]) -> Editing:
    """Copy the patched source to edits/TARGET, and build from there."""
    return _run(Editing, "edit", target, options)


def export(target: str | None = None, *, output: _File = None, **options: Unpack[_All]) -> Exported:
    """Turn the edit into a patch, and end it."""
    return _run(Exported, "export", target, options, output=output)


def reproduce(target: str | None = None, *, against: _File = None, **options: Unpack[_All]) -> Reproduced:
    """Build again elsewhere, without caches, and compare every file."""
    return _run(Reproduced, "reproduce", target, options, against=against)


def package(
    target: str | None = None,
    *,
    wheel: bool = False,
    smoke_only: bool = False,
    output: _File = None,
    **options: Unpack[_All],
) -> Packaged:
    """Write the install as an archive, or as wheels."""
    return _run(Packaged, "package", target, options, wheel=wheel, smoke_only=smoke_only, output=output)


def worker(
    target: str | None = None, *, listen: str | None = None, allow: Sequence[str] = (), **options: Unpack[_All]
) -> Outcome:
    """Compile for other machines, until an interrupt or the deadline."""
    return _run(Outcome, "worker", target, options, listen=listen, allow=allow)


def relocate(target: str | None = None, **options: Unpack[_All]) -> Relocated:
    """Put the path of a moved `prefix` into the files that hold it."""
    return _run(Relocated, "relocate", target, options)


def uninstall(target: str | None = None, **options: Unpack[_All]) -> Uninstalled:
    """Remove an install's own files."""
    return _run(Uninstalled, "uninstall", target, options)


def clean(
    target: str | None = None, *, all: bool = False, limit: str | None = None, **options: Unpack[_All]
) -> Cleaned:
    """Remove this project's work trees; with `all`, the caches too."""
    return _run(Cleaned, "clean", target, options, all=all, limit=limit)


def add(source: Path | str, *, recipe: str | None = None, **options: Unpack[_All]) -> Added:
    """Look at a project, and append its recipe to kiln.toml."""
    return _run(Added, "add", None, options, operand=source, recipe=[recipe] if recipe else ())


def import_line(file: Path | str, *, recipe: str, **options: Unpack[_All]) -> Imported:
    """The kiln.toml that means the same as the cmake line in a file. `-` is stdin."""
    return _run(Imported, "import", None, options, operand=file, recipe=[recipe])


def explain(log: Path | str, **options: Unpack[_All]) -> Explained:
    """The first real error in any build log, and its cause."""
    return _run(Explained, "explain", None, options, operand=log)


def which(program: Path | str, target: str | None = None, **options: Unpack[_All]) -> Copies:
    """The copies of our libraries in a program's reach; with `python`, those of a module."""
    return _run(Copies, "which", target, options, operand=program)


def targets(**options: Unpack[_All]) -> Targets:
    """What there is to build."""
    return _run(Targets, "targets", None, options)


def matrix(target: str | None = None, **options: Unpack[_OfMatrix]) -> Matrix:
    """The targets as the rows of a GitHub Actions matrix."""
    lists = {name: value for name, value in options.items() if name in Lists.__annotations__}
    return _run(Matrix, "matrix", target, {n: value for n, value in options.items() if n not in lists}, **lists)


def completion(*, shell: str | None = None, **options: Unpack[_Place]) -> Completion:
    """The code with which a shell completes `kiln`."""
    return _run(Completion, "completion", None, options, shell=shell)
