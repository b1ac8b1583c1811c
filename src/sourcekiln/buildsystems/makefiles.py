"""What the build systems that run Make have in common. They build in a copy of the source."""

import glob
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from sourcekiln import files, process, report
from sourcekiln.buildsystems.make_leftovers import remove_leftovers
from sourcekiln.buildsystems.protocol import BuildSystem
from sourcekiln.checks.selection import select
from sourcekiln.commands.runner import Runner
from sourcekiln.commands.user_paths import UserPaths
from sourcekiln.errors import UsageError
from sourcekiln.model.check import Check
from sourcekiln.model.recipe import BUILD, SOURCE
from sourcekiln.model.workspace import STAGE, Workspace
from sourcekiln.plan import Plan
from sourcekiln.sources import file_times
from sourcekiln.sources.remade import is_makefile
from sourcekiln.toolchain.wrappers import COMPILES_LOG, FLAG_VARIABLES, with_wrappers

OPTIMISATION = {"Release": "-O2", "Debug": "-Og -g", "RelWithDebInfo": "-O2 -g", "MinSizeRel": "-Os"}
_RESULT = re.compile(r"(PASS|XFAIL|SKIP|UNSUPPORTED|UNTESTED|FAIL|XPASS|ERROR|UNRESOLVED): +(\S.*)")
_NO_TEST = re.compile(
    r"make(\[\d+\])?: |\S*make +(-C|check-)|for \w+ in *;|Making \w+ in "
    r"|(cc|gcc|c\+\+|g\+\+|gfortran|ar|ranlib|rm|mkdir|cp|touch|ln|libtool:) "
    r"|  (CC|CXX|LD|AR|GEN)|\S+ \S*libtool |={10}|Testsuite summary|# [A-Z]+: +0$"
)
"""What Make prints while it only builds, or when a suite is empty."""
_LIST_TESTS = ("-s", "--eval=kiln-tests: ; @echo $(TESTS)", "kiln-tests")


def top_of(plan: Plan) -> PurePosixPath:
    return BUILD / plan.build.folder


class Makefiles(BuildSystem):
    packages: tuple[str, ...] = ("diffutils", "gzip", "tar", "which")
    programs = ("make",)

    def variables(self, space: Workspace, plan: Plan) -> list[str]:
        """For Make's command line."""
        return []

    def prepare(self, space: Workspace, plan: Plan) -> Workspace:
        flags = OPTIMISATION[plan.variant.build_type].split()
        # A static library must be fit to go into a dependent's shared one. A Release build keeps the project's level.
        first, last = (["-fPIC", *flags], []) if plan.variant.build_type == "Release" else (["-fPIC"], flags)
        asked = _passed_over(space.real(SOURCE), plan)
        return with_wrappers(space, first, last, asked)

    def user_paths(self, space: Workspace, plan: Plan) -> UserPaths:
        return UserPaths(space, plan, BUILD, [top_of(plan)])

    def lay_out(self, space: Workspace) -> None:
        space.real(COMPILES_LOG).with_suffix(".build").unlink(missing_ok=True)
        shutil.copytree(space.real(SOURCE), space.real(BUILD), symlinks=True, dirs_exist_ok=True)

    def begin(self, runner: Runner, plan: Plan) -> None:
        """Before it is configured."""
        remove_leftovers(runner, plan, top_of(plan))
        self._take_steps_changes(runner.space)

    def _take_steps_changes(self, space: Workspace) -> None:
        """What the recipe's steps wrote into the source belongs in the copy too."""
        source, build = space.real(SOURCE), space.real(BUILD)
        for name, status in files.statuses(source):
            if file_times.is_newly_written(status) and not (source / name).is_symlink():
                (build / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source / name, build / name)

    def _make(self, runner: Runner, plan: Plan, folder: PurePosixPath | None = None) -> list[str | PurePosixPath]:
        space = runner.space
        return [space.program("make"), "-C", folder or top_of(plan), *self.variables(space, plan)]

    def _goals(self, runner: Runner, plan: Plan) -> set[str]:
        """Those that the makefile itself has a rule for. A file or a built-in rule makes no goal."""
        asking = [*self._make(runner, plan), "-pqr", "kiln-none"]
        rules = re.findall(r"(?m)^(# Not a target:\n)?([\w.%-]+)::?(?!=)(.*)((?:\n[#\t].*)*)", runner.output(asking))
        return {goal for no_target, goal, needs, about in rules if not no_target and (needs.strip() or "\n\t" in about)}

    def _command_for(self, runner: Runner, plan: Plan, *goals: str) -> list[str | PurePosixPath] | None:
        """For the first of these that it has. That is run even where a file or a folder has its name."""
        known, top = self._goals(runner, plan), runner.space.real(top_of(plan))
        if goal := next((goal for goal in goals if goal in known), None):
            return [*self._make(runner, plan), *([f"--eval=.PHONY: {goal}"] if (top / goal).exists() else []), goal]
        for goal in goals if known & {"%", ".DEFAULT"} else ():  # it hands its goals on to another makefile
            if not (top / goal).exists() and not self._lacks(runner, plan, goal):
                return [*self._make(runner, plan), goal]
        return None

    def _lacks(self, runner: Runner, plan: Plan, goal: str) -> bool:
        space = runner.space
        asking = space.command([*self._make(runner, plan), "-nr", goal])
        said = process.capture(asking, cwd=space.root, env=space.environment).stderr
        return bool(re.search(rf"No rule to make target [`']{goal}'\.".encode(), said))

    def build(self, runner: Runner, plan: Plan, jobs: int | None) -> None:
        log = runner.space.real(COMPILES_LOG)
        log.write_bytes(b"")
        with log.open("rb") as compiles, report.progress(runner.target, "file") as advance:
            command = [*self._make(runner, plan), *([f"-j{jobs}"] if jobs else [])]
            runner.run(command, on_line=lambda _: advance(compiles.read().count(b"\n"), None))
        if not log.stat().st_size and (asked := _passed_over(runner.space.real(SOURCE), plan)):
            built = (
                name for name, status in files.statuses(runner.space.real(BUILD)) if file_times.is_newly_written(status)
            )
            if any(file_times.is_a_program(runner.space.real(BUILD) / name) for name in built):
                raise UsageError(
                    f"{plan.name}'s makefiles name their own compiler, and do not give it {' or '.join(asked)}",
                    'have them use $(CC), or set their variable: defines = { CC = "cc" }',
                )
        log.replace(log.with_suffix(".build"))

    def install(self, runner: Runner, plan: Plan) -> None:
        command = self._command_for(runner, plan, "install")
        if command or not plan.build.after_install:
            staging = (
                [] if _has_its_own_destdir(runner.space.real(top_of(plan))) else [f"DESTDIR={runner.space.seen(STAGE)}"]
            )
            runner.run([*(command or [*self._make(runner, plan), "install"]), *staging])

    def compiler_flags(self, space: Workspace) -> Iterator[bytes]:
        log = space.real(COMPILES_LOG).with_suffix(".build")
        yield from (line for line in log.read_bytes().splitlines() if b"/dev/null" not in line) if log.exists() else ()

    def test(self, runner: Runner, plan: Plan, pattern: str | None, jobs: int) -> list[Check]:
        if pattern:
            commands = list(self._chosen_tests(runner, plan, pattern))
        else:
            commands = [*filter(None, [self._command_for(runner, plan, "check", "test", "tests")])]
        return [check for command in commands for check in _run_tests(runner, [*command, "-k", f"-j{jobs}"])]

    def _chosen_tests(self, runner: Runner, plan: Plan, pattern: str) -> Iterator[list[str | PurePosixPath]]:
        top = runner.space.real(top_of(plan))
        listing = [
            file for file in sorted(top.rglob("Makefile")) if re.search(rb"(?m)^TESTS *[:+?]?=", file.read_bytes())
        ]
        if not listing:
            raise UsageError(f"the makefiles of {plan.name} have no list TESTS to choose from", "leave out --filter")
        for file in listing:
            make = self._make(runner, plan, top_of(plan) / file.parent.relative_to(top).as_posix())
            if chosen := select(runner.output([*make, *_LIST_TESTS]).split(), pattern):
                yield [
                    *make,
                    "check-am" if b"\ncheck-am:" in file.read_bytes() else "check",
                    f"TESTS={' '.join(chosen)}",
                ]


def _has_its_own_destdir(top: Path) -> bool:
    """Some mean a folder in the prefix by it. The prefix itself leads to the staged install."""
    texts = (file.read_bytes() for file in top.glob("*[Mm]akefile"))
    return any(re.search(rb"(?m)^DESTDIR *[:?]?= *\$[({](PREFIX|prefix)", text) for text in texts)


def _passed_over(top: Path, plan: Plan) -> dict[str, str]:
    """The user's flags that the project would never use. Where it does use them, it may leave them out on purpose."""
    defined = {name: str(value) for name, value in plan.defines.items() if "$" not in str(value)}
    asked = {name: text for name, text in {**plan.build.env, **defined}.items() if name in FLAG_VARIABLES}
    paths = [top / name for name in files.names_in(top)] if asked and top.is_dir() else []
    makefiles, scripts = (
        "\n".join(path.read_text(errors="replace") for path in paths if wanted(path.name) and path.is_file())
        for wanted in (is_makefile, lambda name: name.lower().startswith("configure"))
    )
    return {
        name: text
        for name, text in asked.items()
        if not (name in scripts or "AC_PROG_C" in scripts)
        and (
            not re.search(rf"\$[({{]{name}\b", makefiles) or (name not in defined and is_set_outright(name, makefiles))
        )
    }


def is_set_outright(name: str, text: str) -> bool:
    """Whether makefiles assign it, and never in a way that keeps the environment's value."""
    word = re.escape(name)
    keeps = rf"(?m)^\s*(export +)?{word}\s*(\?=|:?=.*\$[({{]{word}\b)|^\s*ifn?(def|eq)\b.*\b{word}\b"
    return bool(re.search(rf"(?m)^(export +)?{word}\s*:?=", text)) and not re.search(keeps, text)


def _run_tests(runner: Runner, command: process.Arguments) -> list[Check]:
    """Automake's and DejaGnu's results are told apart. Any other suite is one check."""
    results: dict[str, str] = {}
    said: list[str] = []

    def read(line: str) -> None:
        if found := _RESULT.fullmatch(line):
            results.setdefault(found[2], found[1])
        elif line and not _NO_TEST.match(line):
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
