"""Every task as a plain function, for people who write their own.

Each takes a target (by default the project's), the folder to find the project from (by default the
current one), a reporter for what would go to stderr, and the options of the command line as keywords.
Each raises KilnError. Where a task has a result and has failed all the same, the error holds it as `result`.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar, Unpack, cast

from sourcekiln import report
from sourcekiln.checks.junit import write_junit
from sourcekiln.model.check import Check, Finding
from sourcekiln.model.options import Flags, Options, SharedOptions
from sourcekiln.model.plan import Plan
from sourcekiln.pipeline.smoke import SmokeFailed
from sourcekiln.planning.session import Session
from sourcekiln.report import Reporter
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
from sourcekiln.tasks.matrix import Matrix
from sourcekiln.tasks.package import Packaged
from sourcekiln.tasks.relocate import Relocated
from sourcekiln.tasks.reproduce import Reproduced
from sourcekiln.tasks.running import guarded, plain_errors, run_task
from sourcekiln.tasks.table import BUILDING
from sourcekiln.tasks.targets import Targets
from sourcekiln.tasks.vendor import Vendored
from sourcekiln.tasks.which import Copies

__all__ = [
    "Added",
    "Check",
    "Cleaned",
    "Completion",
    "Copies",
    "Editing",
    "EditorFiles",
    "Environment",
    "Examined",
    "Explained",
    "Exported",
    "Finding",
    "Imported",
    "Locked",
    "Matrix",
    "Options",
    "Outcome",
    "Packaged",
    "Plan",
    "Relocated",
    "Reporter",
    "Reproduced",
    "Result",
    "SmokeFailed",
    "Targets",
    "Uninstalled",
    "Vendored",
    "add",
    "build",
    "clean",
    "completion",
    "configure",
    "doctor",
    "edit",
    "env",
    "explain",
    "export",
    "fetch",
    "ide",
    "import_line",
    "install",
    "lock",
    "matrix",
    "package",
    "patch",
    "plan",
    "relocate",
    "reproduce",
    "shell",
    "smoke",
    "targets",
    "test",
    "uninstall",
    "vendor",
    "verify",
    "which",
    "worker",
]

_T = TypeVar("_T", bound=Outcome)


class Result(NamedTuple):
    target: str
    prefix: Path
    ran: list[str]
    """The stages that were stale."""


def _path(path: Path | str | None) -> Path | None:
    return None if path is None else Path(path).absolute()


def _call(
    task: str,
    target: str | None,
    project: Path | str,
    options: Options,
    flags: Flags | None = None,
    operand: str | None = None,
) -> Call:
    return Call(
        Session(Path(project), options, builds=task in BUILDING),
        target,
        flags or Flags(),
        operand,
        [task],
        all_named=[target] if target else [],
    )


def _run(kind: type[_T], call: Call, reporter: Reporter | None) -> _T:
    with report.to(reporter), plain_errors():
        outcome = run_task(call.chain[0], call, time.monotonic())
        if call.flags.junit and isinstance(outcome, Checked):
            write_junit(call.flags.junit, {outcome.target: outcome.checks})
    if failure := outcome.failure():
        failure.result = outcome
        raise failure
    assert isinstance(outcome, kind)
    return outcome


def _advance(call: Call, reporter: Reporter | None) -> Result:
    ran = _run(Advanced, call, reporter).ran
    return Result(call.plan.target, call.plan.prefix, ran)


def _checks(call: Call, reporter: Reporter | None) -> list[Check]:
    return _run(Checked, call, reporter).checks


def plan(
    target: str | None = None,
    *,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Plan:
    """What a build would use."""
    call = _call("plan", target, project, options)
    with report.to(reporter), guarded("plan", call, time.monotonic()):
        return call.plan


def fetch(
    target: str | None = None,
    *,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Result:
    """Download and verify the sources and the toolchain."""
    return _advance(_call("fetch", target, project, options), reporter)


def patch(
    target: str | None = None,
    *,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Result:
    """Unpack the sources, merge the pull requests, apply the patches."""
    return _advance(_call("patch", target, project, options), reporter)


def configure(
    target: str | None = None,
    *,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Result:
    """Configure, and check that this gave what was asked for."""
    return _advance(_call("configure", target, project, options), reporter)


def build(
    target: str | None = None,
    *,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Result:
    """Compile."""
    return _advance(_call("build", target, project, options), reporter)


def install(
    target: str | None = None,
    *,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Result:
    """Put a self-contained install in the prefix."""
    return _advance(_call("install", target, project, options), reporter)


def smoke(
    target: str | None = None,
    *,
    junit: Path | str | None = None,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> list[Check]:
    """Prove the install by running it. A failed check raises SmokeFailed, which holds all the checks."""
    return _checks(_call("smoke", target, project, options, Flags(junit=_path(junit))), reporter)


def test(
    target: str | None = None,
    *,
    filter: str | None = None,
    junit: Path | str | None = None,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> list[Check]:
    """Run the project's own test suite."""
    return _checks(_call("test", target, project, options, Flags(junit=_path(junit), filter=filter)), reporter)


def add(
    source: Path | str,
    *,
    recipe: str | None = None,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Added:
    """Look at a project, and append its recipe to kiln.toml."""
    flags = Flags(recipe=[recipe] if recipe else ())
    return _run(Added, _call("add", None, project, options, flags, str(source)), reporter)


def import_line(
    file: Path | str,
    *,
    recipe: str,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Imported:
    """The kiln.toml that means the same as the cmake line in a file. `-` is stdin."""
    return _run(Imported, _call("import", None, project, options, Flags(recipe=[recipe]), str(file)), reporter)


def verify(
    target: str | None = None,
    *,
    filter: str | None = None,
    junit: Path | str | None = None,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> list[Check]:
    """The same checks on the install or package at `prefix`, whoever made it."""
    return _checks(_call("verify", target, project, options, Flags(junit=_path(junit), filter=filter)), reporter)


def doctor(
    target: str | None = None,
    *,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Examined:
    """Check this machine for a target, without downloading anything."""
    return _run(Examined, _call("doctor", target, project, options), reporter)


def explain(
    log: Path | str, *, project: Path | str = ".", reporter: Reporter | None = None, **options: Unpack[Options]
) -> Explained:
    """The first real error in any build log, and its cause."""
    return _run(Explained, _call("explain", None, project, options, operand=str(log)), reporter)


def which(
    program: Path | str,
    target: str | None = None,
    *,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Copies:
    """The copies of our libraries in a program's reach; with `python`, those of a module."""
    return _run(Copies, _call("which", target, project, options, operand=str(program)), reporter)


def targets(*, project: Path | str = ".", reporter: Reporter | None = None, **options: Unpack[Options]) -> Targets:
    """What there is to build."""
    return _run(Targets, _call("targets", None, project, options), reporter)


def matrix(
    target: str | None = None,
    *,
    recipe: Sequence[str] = (),
    backend: Sequence[str] = (),
    platform: Sequence[str] = (),
    versions: Sequence[str] = (),
    cudas: Sequence[str] = (),
    cuda_archs: Sequence[str] = (),
    cross: bool = False,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[SharedOptions],
) -> Matrix:
    """The targets as the rows of a GitHub Actions matrix."""
    return _run(
        Matrix,
        _call(
            "matrix",
            target,
            project,
            cast(Options, options),
            Flags(
                recipe=recipe,
                backend=backend,
                platform=platform,
                versions=versions,
                cudas=cudas,
                cuda_archs=cuda_archs,
                cross=cross,
            ),
        ),
        reporter,
    )


def env(
    target: str | None = None,
    *,
    shell: str | None = None,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Environment:
    """The variables that a consumer needs."""
    return _run(Environment, _call("env", target, project, options, Flags(shell=shell)), reporter)


def completion(*, shell: str | None = None, project: Path | str = ".", reporter: Reporter | None = None) -> Completion:
    """The code with which a shell completes `kiln`."""
    return _run(Completion, _call("completion", None, project, {}, Flags(shell=shell)), reporter)


def shell(
    target: str | None = None,
    *,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Outcome:
    """Hand the terminal to a shell in the build environment."""
    return _run(Outcome, _call("shell", target, project, options), reporter)


def ide(
    target: str | None = None,
    *,
    output: Path | str | None = None,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> EditorFiles:
    """Write compile_commands.json for an editor, and a script for gdb."""
    return _run(EditorFiles, _call("ide", target, project, options, Flags(output=_path(output))), reporter)


def lock(
    target: str | None = None,
    *,
    update: bool = False,
    check: bool = False,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Locked:
    """Resolve moving names into kiln.lock."""
    return _run(Locked, _call("lock", target, project, options, Flags(update=update, check=check)), reporter)


def vendor(
    target: str | None = None,
    *,
    packages: bool = False,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Vendored:
    """Copy what a target needs into vendor/."""
    return _run(Vendored, _call("vendor", target, project, options, Flags(packages=packages)), reporter)


def edit(
    target: str | None = None,
    *,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Editing:
    """Copy the patched source to edits/TARGET, and build from there."""
    return _run(Editing, _call("edit", target, project, options), reporter)


def export(
    target: str | None = None,
    *,
    output: Path | str | None = None,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Exported:
    """Turn the edit into a patch, and end it."""
    return _run(Exported, _call("export", target, project, options, Flags(output=_path(output))), reporter)


def reproduce(
    target: str | None = None,
    *,
    against: Path | str | None = None,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Reproduced:
    """Build again elsewhere, without caches, and compare every file."""
    return _run(Reproduced, _call("reproduce", target, project, options, Flags(against=_path(against))), reporter)


def package(
    target: str | None = None,
    *,
    wheel: bool = False,
    smoke_only: bool = False,
    output: Path | str | None = None,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Packaged:
    """Write the install as an archive, or as wheels."""
    return _run(
        Packaged,
        _call("package", target, project, options, Flags(wheel=wheel, smoke_only=smoke_only, output=_path(output))),
        reporter,
    )


def worker(
    target: str | None = None,
    *,
    listen: str | None = None,
    allow: Sequence[str] = (),
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Outcome:
    """Compile for other machines, until an interrupt or the deadline."""
    return _run(Outcome, _call("worker", target, project, options, Flags(listen=listen, allow=allow)), reporter)


def relocate(
    target: str | None = None,
    *,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Relocated:
    """Put the path of a moved `prefix` into the files that hold it."""
    return _run(Relocated, _call("relocate", target, project, options), reporter)


def uninstall(
    target: str | None = None,
    *,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Uninstalled:
    """Remove an install's own files."""
    return _run(Uninstalled, _call("uninstall", target, project, options), reporter)


def clean(
    target: str | None = None,
    *,
    all: bool = False,
    limit: str | None = None,
    project: Path | str = ".",
    reporter: Reporter | None = None,
    **options: Unpack[Options],
) -> Cleaned:
    """Remove this project's work trees; with `all`, the caches too."""
    return _run(Cleaned, _call("clean", target, project, options, Flags(all=all, limit=limit)), reporter)
