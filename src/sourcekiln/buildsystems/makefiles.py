"""What the build systems that run Make have in common. They build in a copy of the source."""

import glob
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from sourcekiln import files, process, report
from sourcekiln.build.runner import Runner
from sourcekiln.build.user_paths import UserPaths
from sourcekiln.buildsystems.protocol import BuildSystem
from sourcekiln.checks.selection import select
from sourcekiln.errors import UsageError
from sourcekiln.model.check import Check
from sourcekiln.model.plan import Plan
from sourcekiln.model.recipe import BUILD, SOURCE
from sourcekiln.model.workspace import STAGE, Workspace
from sourcekiln.sources import file_times
from sourcekiln.toolchain.wrappers import COMPILES_LOG, with_wrappers

OPTIMISATION = {"Release": "-O2", "Debug": "-Og -g", "RelWithDebInfo": "-O2 -g", "MinSizeRel": "-Os"}
_RESULT = re.compile(r"(PASS|XFAIL|SKIP|UNSUPPORTED|UNTESTED|FAIL|XPASS|ERROR|UNRESOLVED): +(\S.*)")
_LIST_TESTS = ("-s", "--eval=kiln-tests: ; @echo $(TESTS)", "kiln-tests")


def top_of(plan: Plan) -> PurePosixPath:
    return BUILD / plan.build.project_folder


class Makefiles(BuildSystem):
    packages: tuple[str, ...] = ("diffutils", "gzip", "tar", "which")
    programs = ("make",)

    def variables(self, space: Workspace, plan: Plan) -> list[str]:
        """For Make's command line."""
        return []

    def prepare(self, space: Workspace, plan: Plan) -> Workspace:
        flags, cuda = OPTIMISATION[plan.variant.build_type].split(), plan.variant.cuda
        # A static library must be fit to go into a dependent's shared one. A Release build keeps the project's level.
        first, last = (["-fPIC", *flags], []) if plan.variant.build_type == "Release" else (["-fPIC"], flags)
        return with_wrappers(space, first, last, cuda.architectures.for_nvcc() if cuda else ())

    def user_paths(self, space: Workspace, plan: Plan) -> UserPaths:
        return UserPaths(space, plan, BUILD, [top_of(plan)])

    def lay_out(self, space: Workspace) -> None:
        space.real(COMPILES_LOG).with_suffix(".build").unlink(missing_ok=True)
        shutil.copytree(space.real(SOURCE), space.real(BUILD), symlinks=True, dirs_exist_ok=True)

    def take_steps_changes(self, space: Workspace) -> None:
        """What the recipe's steps wrote into the source belongs in the copy too."""
        source, build = space.real(SOURCE), space.real(BUILD)
        for name, status in files.statuses(source):
            if file_times.is_newly_written(status) and not (source / name).is_symlink():
                (build / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source / name, build / name)

    def _make(self, runner: Runner, plan: Plan, folder: PurePosixPath | None = None) -> list[str | PurePosixPath]:
        space = runner.space
        return [space.program("make"), "-C", folder or top_of(plan), *self.variables(space, plan)]

    def _has_goal(self, runner: Runner, plan: Plan, goal: str) -> bool:
        space = runner.space
        asked = process.capture(
            space.command([*self._make(runner, plan), "-q", goal]), cwd=space.root, env=space.environment
        )
        return not re.search(rf"No rule to make target [`']{goal}'\.".encode(), asked.stderr)

    def build(self, runner: Runner, plan: Plan, jobs: int | None) -> None:
        log = runner.space.real(COMPILES_LOG)
        log.write_bytes(b"")
        with log.open("rb") as compiles, report.progress(runner.target, "file") as advance:
            command = [*self._make(runner, plan), *([f"-j{jobs}"] if jobs else [])]
            runner.run(command, on_line=lambda _: advance(compiles.read().count(b"\n"), None))
        log.replace(log.with_suffix(".build"))

    def install(self, runner: Runner, plan: Plan) -> None:
        if not plan.build.after_install or self._has_goal(runner, plan, "install"):
            runner.run([*self._make(runner, plan), "install", f"DESTDIR={runner.space.seen(STAGE)}"])

    def compiler_flags(self, space: Workspace) -> Iterator[bytes]:
        log = space.real(COMPILES_LOG).with_suffix(".build")
        yield from (line for line in log.read_bytes().splitlines() if b"/dev/null" not in line) if log.exists() else ()

    def test(self, runner: Runner, plan: Plan, pattern: str | None, jobs: int) -> list[Check]:
        if pattern:
            commands = list(self._chosen_tests(runner, plan, pattern))
        else:
            goal = next((goal for goal in ("check", "test", "tests") if self._has_goal(runner, plan, goal)), None)
            commands = [[*self._make(runner, plan), goal]] if goal else []
        return [check for command in commands for check in _run_tests(runner, [*command, "-k", f"-j{jobs}"])]

    def _chosen_tests(self, runner: Runner, plan: Plan, pattern: str) -> Iterator[list[str | PurePosixPath]]:
        top = runner.space.real(top_of(plan))
        listing = [
            file for file in sorted(top.rglob("Makefile")) if re.search(rb"(?m)^TESTS *[:+?]?=", file.read_bytes())
        ]
        if not listing:
            raise UsageError(f"the makefiles of {plan.target} have no list TESTS to choose from", "leave out --filter")
        for file in listing:
            make = self._make(runner, plan, top_of(plan) / file.parent.relative_to(top).as_posix())
            if chosen := select(runner.output([*make, *_LIST_TESTS]).split(), pattern):
                yield [
                    *make,
                    "check-am" if b"\ncheck-am:" in file.read_bytes() else "check",
                    f"TESTS={' '.join(chosen)}",
                ]


def _run_tests(runner: Runner, command: process.Arguments) -> list[Check]:
    """Automake's and DejaGnu's results are told apart. Any other suite is one check."""
    results: dict[str, str] = {}
    said: list[str] = []

    def read(line: str) -> None:
        if found := _RESULT.fullmatch(line):
            results.setdefault(found[2], found[1])
        elif line and not re.match(r"make(\[\d+\])?: (Entering|Leaving|Nothing to be done)|Making \w+ in ", line):
            said[:] = [*said[-3:], line]

    start = runner.log.stat().st_size
    status = runner.status_of(command, on_line=read)
    for summary in runner.space.real(BUILD).glob("**/testsuite/*.sum"):
        for line in filter(_RESULT.fullmatch, summary.read_text(errors="replace").splitlines()):
            read(line)
    checks = [_check(name, result, runner.space.real(BUILD)) for name, result in results.items()]
    if status and not any(check.status == "failed" for check in checks):
        checks.append(Check("make check", "failed", runner.failure(status, start).message))
    if checks or not said:
        return checks
    if re.search(rb"could not find .runtest", runner.log.read_bytes()):
        return [Check("make check", "not-run", "the suite needs DejaGnu's runtest, which the toolchain lacks")]
    return [Check("make check", "passed", said[-1][:200])]


def _check(name: str, result: str, build: Path) -> Check:
    if result in ("PASS", "XFAIL"):
        return Check(name, "passed")
    if result in ("SKIP", "UNSUPPORTED", "UNTESTED"):
        return Check(name, "not-run", result)
    test = PurePosixPath(name.split()[0])  # Automake keeps a test's output beside its result, less a known suffix
    results = (file for stem in (test.name, test.stem) for file in build.rglob(f"{glob.escape(stem)}.trs"))
    logs = (file.with_suffix(".log") for file in results)
    said = next((log.read_text(errors="replace") for log in logs if log.is_file()), "")
    return Check(name, "failed", "\n".join(line[:400] for line in said.strip().splitlines()[-4:]) or result)
