"""CMake, with Ninja."""

import json
import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from types import MappingProxyType

from sourcekiln import files, report
from sourcekiln.accelerators.protocol import Device
from sourcekiln.buildsystems import cmake_downloads, cmake_leftovers, cmake_rules
from sourcekiln.buildsystems.protocol import BuildSystem
from sourcekiln.checks.selection import select
from sourcekiln.commands import ninja
from sourcekiln.commands.runner import CommandFailed, Runner
from sourcekiln.errors import KilnError, UsageError, nearest
from sourcekiln.model.check import Check
from sourcekiln.model.cmake_meanings import CMAKES_OWN
from sourcekiln.model.options import OPTIONS
from sourcekiln.model.recipe import BUILD, DEPENDENCIES, ROOT, SOURCE, Value, Variant, as_text
from sourcekiln.model.workspace import SCRATCH, STAGE, Workspace
from sourcekiln.plan import Plan
from sourcekiln.platforms.protocol import Platform
from sourcekiln.toolchain.environment import with_variables
from sourcekiln.toolchain.wrappers import words_of

_UNUSED_HEADING = "Manually-specified variables were not used by the project"
_FLAGS = {
    **dict.fromkeys(("CFLAGS", "CMAKE_C_FLAGS"), "C_COMPILER"),
    **dict.fromkeys(("CXXFLAGS", "CMAKE_CXX_FLAGS"), "CXX_COMPILER"),
    "CPPFLAGS": "C_COMPILER|CXX_COMPILER",
    "LDFLAGS": r"\w+?_(?:EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY)_LINKER",
}
"""Each with the rules that take it."""
_LANGUAGES = ("C", "CXX")


class CMake(BuildSystem):
    project_files = ("CMakeLists.txt",)
    programs = ("cmake", "ninja")
    quotes_paths = True
    takes_edits_in_place = True
    reserved = MappingProxyType({name: f"--{OPTIONS[each.option].flag}" for name, each in CMAKES_OWN.items()})

    def recognise(self, folder: Path) -> dict[str, object] | None:
        """A file without project() is part of a larger one. One that lists a lost file yields to a configure script."""
        top = folder / "CMakeLists.txt"
        text = top.read_text(errors="replace") if top.is_file() else ""
        listed = re.findall(r"(?m)^\s*([\w-]+)/[\w/-]+\.(?:c|cc|cpp|h|rc)\b", text)
        if (folder / "configure").is_file() and not all((folder / name).is_dir() for name in listed):
            return None
        return {} if re.search(r"(?im)^\s*(project|cmake_minimum_required)\s*\(", text) else None

    def standard_defines(self, variant: Variant, device: Device, platform: Platform) -> dict[str, Value]:
        usual = {"CMAKE_BUILD_TYPE": variant.build_type, "CMAKE_INSTALL_LIBDIR": "lib"}
        return {**usual, **platform.cmake_defines(locked=variant.locked), **device.cmake_defines()}

    def prepare(self, space: Workspace, plan: Plan) -> Workspace:
        """CMake itself passes over CPPFLAGS, and a Fortran compiler over C's folders."""
        added = dict.fromkeys(("CFLAGS", "CXXFLAGS"), space.environment.get("CPPFLAGS", ""))
        if "FC" in space.environment and space.real(DEPENDENCIES / "include").is_dir():
            added["FFLAGS"] = f"-I{space.seen(DEPENDENCIES / 'include')}"
        return with_variables(space, {name: flags for name, flags in added.items() if flags})

    def configure(self, runner: Runner, plan: Plan) -> None:
        cmake_leftovers.remove_built(runner.space.real(SOURCE / plan.build.folder))
        try:
            unread = configure_project(runner, SOURCE / plan.build.folder, BUILD, _defines(runner.space, plan))
        except CommandFailed as failure:
            raise _explained(failure, runner, plan) from None
        if typos := sorted(plan.user_defines.intersection(unread)):
            close = nearest(typos[0], _cached_names(runner.space.real(BUILD)))
            raise UsageError(
                f"{plan.name}'s CMake files never read {', '.join(typos)}",
                f"did you mean {close}?" if close else "leave it out, or check its name",
            )
        _require_flags(runner.space, plan)
        cmake_leftovers.renew_configured(runner.space.real(SOURCE / plan.build.folder), runner.space.real(BUILD))

    def build(self, runner: Runner, plan: Plan, jobs: int | None) -> None:
        try:
            build_project(runner, BUILD, jobs)
        except CommandFailed as failure:
            raise _explained(failure, runner, plan) from None

    def test(self, runner: Runner, plan: Plan, pattern: str | None, jobs: int) -> list[Check]:
        from sourcekiln.checks.junit import read_junit

        space, results = runner.space, SCRATCH / "results.xml"
        ctest = str(space.programs["cmake"].with_name("ctest")) if space.programs else "ctest"
        names = [
            test["name"] for test in json.loads(runner.output([ctest, "--show-only=json-v1"]) or "{}").get("tests", ())
        ]
        chosen = set(select(names, pattern))
        if not chosen:
            return []
        numbers = ",".join(str(number) for number, name in enumerate(names, 1) if name in chosen)
        space.real(results).unlink(missing_ok=True)
        command = [ctest, "--parallel", str(jobs), "--timeout", "1500", "--output-junit", space.seen(results)]
        with report.progress(runner.target, "test") as advance:
            status = runner.status_of(
                [*command, *(["-I", f"0,0,0,{numbers}"] if pattern else [])],
                on_line=lambda line: advance(1, len(chosen)) if re.match(r" *\d+/\d+ Test", line) else None,
            )
        if not space.real(results).exists():
            raise runner.failure(status)
        checks = read_junit(space.real(results))
        space.real(results).unlink()
        return checks

    def install(self, runner: Runner, plan: Plan) -> None:
        install_project(runner, BUILD)

    def planned_steps(self, space: Workspace) -> list[ninja.Step]:
        return ninja.planned_steps(space)

    def commands_run(self, space: Workspace) -> Iterable[str]:
        """With the files that configure read, but for CMake's own."""
        rules = files.text_of(space.real(BUILD / "build.ninja").read_bytes())
        read = "".join(re.findall(r"(?m)^build build.ninja.*: RERUN_CMAKE(.*)", rules))
        return [
            *super().commands_run(space),
            *(name for name in read.split() if not re.search("/Modules/|/Templates/", name)),
        ]

    def planned_files(self, space: Workspace) -> list[str]:
        return ninja.planned_files(space.real(BUILD))

    def rules_for_edits(self, space: Workspace, looked_at: Iterable[Path]) -> tuple[ninja.Rules, bool] | None:
        return cmake_rules.rules_of(space, looked_at)

    def only_copies(self, space: Workspace) -> bool:
        return not cmake_rules.installs_by_code(space)

    def installed_files(self, space: Workspace) -> list[str]:
        listed = files.text_of(space.real(BUILD / "install_manifest.txt").read_bytes()).splitlines()
        prefix = f"{space.install_prefix}/"
        return [posixpath.normpath(line.removeprefix(prefix)).lstrip("/") for line in listed]

    def compiler_flags(self, space: Workspace) -> Iterable[bytes]:
        return ninja.compiler_flags(space.real(BUILD))


def _require_flags(space: Workspace, plan: Plan) -> None:
    """A project that sets CMAKE_C_FLAGS outright drops the user's. One that drops a single flag means to."""
    taken_by = _FLAGS | {f"CMAKE_{each.language}_FLAGS": f"{each.language}_COMPILER" for each in space.device_compilers}
    asked = {name: str(value) for name, value in {**plan.build.env, **plan.defines}.items() if name in taken_by}
    asked = {name: text for name, text in asked.items() if name in plan.build.env or name in plan.user_defines}
    rules = files.text_of(space.real(BUILD / "build.ninja").read_bytes()) if asked else ""
    for name, text in asked.items():
        steps = " ".join(re.findall(rf"(?m)^build .*: (?:{taken_by[name]})_.*((?:\n  .*)*)", rules))
        words = re.findall(r"(?<!\S)[-/][\w+./-]+", " ".join(words_of(name, space.expand(text))))
        if steps and words and not any(word in steps for word in words):
            raise UsageError(
                f"{name} reaches no command of {plan.name}: its CMake files, or a definition, replace those flags",
                "use the project's own option for that, or patch the line that sets them",
            )


def _defines(space: Workspace, plan: Plan) -> dict[str, Value]:
    installing = {"CMAKE_INSTALL_PREFIX": space.install_prefix, "CMAKE_INSTALL_MESSAGE": "LAZY"}
    return {**installing, **cmake_downloads.defines_for(plan, space), **plan.defines}


def _explained(failure: CommandFailed, runner: Runner, plan: Plan) -> KilnError:
    command = _command(runner.space, SOURCE / plan.build.folder, BUILD, _defines(runner.space, plan))
    return cmake_downloads.explained(failure, runner, plan, command)


def _command(space: Workspace, source: PurePosixPath, build: PurePosixPath, defines: Mapping[str, Value]) -> list[str]:
    flags = [
        f"-D{_typed(name)}={space.seen(as_text(value))}"
        for name, value in {**workspace_defines(space), **defines}.items()
    ]
    return [space.program("cmake"), "-S", space.seen(source), "-B", space.seen(build), "-G", "Ninja", *flags]


def _typed(name: str) -> str:
    """A project that declares an untyped one as a path would get it made absolute, in the build folder."""
    return f"{name}:PATH" if re.fullmatch(r"CMAKE_INSTALL_[A-Z]+DIR", name) else name


def workspace_defines(space: Workspace) -> dict[str, str]:
    """What every project gets. They follow from the toolchain and the isolation, which are in the key."""
    defines = {"CMAKE_MAKE_PROGRAM": space.program("ninja")} if space.programs else {}
    if space.ccache:
        languages = (*_LANGUAGES, *(each.language for each in space.device_compilers if not each.command))
        defines |= {f"CMAKE_{language}_COMPILER_LAUNCHER": space.ccache for language in languages}
    if space.launcher:
        defines |= {f"CMAKE_{language}_COMPILER_LAUNCHER": space.launcher for language in _LANGUAGES}
    if space.toolchain and not space.sandbox:
        defines["CMAKE_IGNORE_PREFIX_PATH"] = "/;/usr;/usr/local;/opt"
        defines["CMAKE_INSTALL_SO_NO_EXE"] = "0"  # or libraries get another mode on Debian's kin
    if space.moved_paths():
        defines["CMAKE_BUILD_RPATH_USE_ORIGIN"] = "ON"
    return defines


def configure_project(
    runner: Runner, source: PurePosixPath, build: PurePosixPath, defines: Mapping[str, Value]
) -> list[str]:
    """Returns the definitions that the project never read."""
    space, ours = runner.space, workspace_defines(runner.space)
    tail: list[str] = []

    def watch(line: str) -> None:
        if tail or _UNUSED_HEADING in line:
            tail.append(line)

    # CMake's probes take the launcher only from the environment, and each has a folder with a random name.
    probing = {name: value for name, value in ours.items() if name.endswith("_COMPILER_LAUNCHER")}
    probing["CCACHE_BASEDIR"] = space.seen(ROOT)
    runner.run(_command(space, source, build, defines), probing, watch)
    return [line.strip() for line in tail[1:] if line.startswith("    ")]


def _cached_names(build: Path) -> list[str]:
    cache = (build / "CMakeCache.txt").read_text(encoding="utf-8", errors="replace")
    return re.findall(r"^([\w.-]+):(?:BOOL|STRING|PATH|FILEPATH)=", cache, re.MULTILINE)


def build_project(runner: Runner, build: PurePosixPath, jobs: int | None) -> None:
    parallel = ["--parallel", str(jobs)] if jobs else []
    ninja.build(runner, build, [runner.space.program("cmake"), "--build", build, *parallel], jobs)


def install_project(runner: Runner, build: PurePosixPath) -> None:
    runner.run([runner.space.program("cmake"), "--install", build], {"DESTDIR": runner.space.seen(STAGE)})


build_system = CMake()
