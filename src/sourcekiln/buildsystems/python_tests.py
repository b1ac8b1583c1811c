"""Run a Python project's tests against its built wheel."""

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.buildsystems.python_backend import COPY, PIP_INSTALL, WHEEL, is_pinned
from sourcekiln.buildsystems.python_wheel import built_wheel
from sourcekiln.checks.junit import read_junit
from sourcekiln.checks.selection import select
from sourcekiln.commands.runner import Runner
from sourcekiln.errors import UsageError
from sourcekiln.model.check import Check
from sourcekiln.model.workspace import SCRATCH
from sourcekiln.plan import Plan
from sourcekiln.toolchain.environment import with_variables


def run_pytest(runner: Runner, plan: Plan, pattern: str | None) -> list[Check]:
    space, tested, results = runner.space, SCRATCH / "tested", SCRATCH / "results.xml"
    if not is_pinned(plan, "pytest"):
        raise UsageError(
            f"the tests of {plan.name} are run with pytest, which is not pinned",
            'add it and what the tests import to the recipe, as in build-requires = ["pytest", "numpy"]',
        )
    files.remove_tree(space.real(tested))
    space.real(results).unlink(missing_ok=True)
    runner.run([*PIP_INSTALL, "--no-compile", "--no-deps", "--target", tested, WHEEL / built_wheel(space).name])
    top = space.seen(COPY / plan.build.folder)
    runner = replace(runner, space=with_variables(space, {"PYTHONPATH": space.seen(tested)}))
    # Appending keeps the source's package, which lacks the native code, behind the built one.
    pytest = ["env", "-C", top, "pytest", "-p", "no:cacheprovider", "--import-mode=append"]
    chosen = []
    if pattern:
        listed = runner.output([*pytest, "--collect-only", "--verbosity=-1"]).splitlines()
        if not (chosen := select((line for line in listed if "::" in line), pattern)):
            return []
    status = runner.status_of([*pytest, f"--junit-xml={space.seen(results)}", *chosen])
    if not space.real(results).exists():
        raise runner.failure(status)
    return read_junit(space.real(results))
