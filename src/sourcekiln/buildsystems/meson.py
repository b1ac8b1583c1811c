"""Meson, with Ninja."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from configparser import ConfigParser, Error, SectionProxy
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType

from sourcekiln.accelerators.protocol import Device
from sourcekiln.buildsystems.downloads import Origins, unpinned
from sourcekiln.buildsystems.protocol import BuildSystem
from sourcekiln.checks.selection import select
from sourcekiln.commands import ninja
from sourcekiln.commands.runner import CommandFailed, Runner
from sourcekiln.errors import KilnError, UsageError, nearest
from sourcekiln.model.check import Check
from sourcekiln.model.recipe import BUILD, SOURCE, Value, Variant
from sourcekiln.model.workspace import STAGE, Workspace
from sourcekiln.plan import Plan
from sourcekiln.platforms.protocol import Platform
from sourcekiln.sources.patches import apply_patch
from sourcekiln.toolchain.wrappers import with_wrappers

_BUILD_TYPES = {"Release": "release", "Debug": "debug", "RelWithDebInfo": "debugoptimized", "MinSizeRel": "minsize"}
_RESULTS = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "not-run", "IGNORED": "not-run"}


class Meson(BuildSystem):
    project_files = ("meson.build",)
    packages = ("meson",)
    programs = ("meson", "ninja")
    reserved = MappingProxyType({"prefix": "--prefix", "buildtype": "--build-type", "wrap_mode": "`downloads`"})

    def recognise(self, folder: Path) -> dict[str, object] | None:
        top = folder / "meson.build"
        return {} if top.is_file() and re.search(rb"(?m)^\s*project\s*\(", top.read_bytes()) else None

    def standard_defines(self, variant: Variant, device: Device, platform: Platform) -> dict[str, Value]:
        return {"buildtype": _BUILD_TYPES[variant.build_type], "libdir": "lib", "wrap_mode": "nodownload"}

    def prepare(self, space: Workspace, plan: Plan) -> Workspace:
        return with_wrappers(space, asked=plan.build.env).extended({"NINJA": space.program("ninja")})

    def configure(self, runner: Runner, plan: Plan) -> None:
        space, top = runner.space, SOURCE / plan.build.folder
        place_downloads(runner, plan)
        flags = [*as_flags(space, plan.defines), *plan.platform.meson_arguments(space)]
        try:
            runner.run([space.program("meson"), "setup", "--prefix", space.install_prefix, *flags, BUILD, top])
        except CommandFailed as failure:
            raise explained(failure, runner, plan) from None

    def build(self, runner: Runner, plan: Plan, jobs: int | None) -> None:
        ninja.build(runner, BUILD, [runner.space.program("ninja"), *([f"-j{jobs}"] if jobs else [])], jobs)

    def install(self, runner: Runner, plan: Plan) -> None:
        runner.run([runner.space.program("meson"), "install", "--no-rebuild"], {"DESTDIR": runner.space.seen(STAGE)})

    def test(self, runner: Runner, plan: Plan, pattern: str | None, jobs: int) -> list[Check]:
        build = runner.space.real(BUILD)
        names = [test["name"] for test in json.loads((build / "meson-info/intro-tests.json").read_bytes())]
        if not (chosen := select(names, pattern)):
            return []
        results = build / "meson-logs/testlog.json"
        results.unlink(missing_ok=True)
        runner.run([runner.space.program("ninja"), f"-j{jobs}", "meson-test-prereq"])
        named = [f":{name}" for name in dict.fromkeys(chosen)] if pattern else []
        status = runner.status_of(
            [runner.space.program("meson"), "test", "--no-rebuild", "--num-processes", str(jobs), *named]
        )
        if not results.exists():
            raise runner.failure(status)
        with results.open("rb") as lines:
            return [_check(json.loads(line), names) for line in lines]

    def compiler_flags(self, space: Workspace) -> Iterable[bytes]:
        return ninja.compiler_flags(space.real(BUILD))

    def planned_steps(self, space: Workspace) -> list[ninja.Step]:
        return ninja.planned_steps(space)

    def planned_files(self, space: Workspace) -> list[str]:
        return ninja.planned_files(space.real(BUILD))


def as_flags(space: Workspace, defines: Mapping[str, Value]) -> list[str]:
    return [f"-D{name}={_text(space, value)}" for name, value in defines.items()]


def _text(space: Workspace, value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else space.expand(str(value))


def _check(result: dict[str, str], names: list[str]) -> Check:
    """Meson puts the project and the suite in front of a test's name."""
    name = max((name for name in names if result["name"].endswith(name)), key=len, default=result["name"])
    said = "\n".join(f"{result.get('stdout') or ''}{result.get('stderr') or ''}".strip().splitlines()[-4:])
    if _RESULTS.get(result["result"]) == "passed":
        return Check(name, "passed")
    return Check(name, "not-run" if result["result"] in _RESULTS else "failed", said or result["result"])


def _wraps(top: Path) -> Iterator[tuple[str, SectionProxy]]:
    for file in sorted(top.glob("subprojects/*.wrap")):
        parser = ConfigParser(interpolation=None, strict=False)
        with suppress(Error):  # Meson will say what is wrong with it
            parser.read(file, encoding="utf-8")
            yield from ((file.stem, parser[name]) for name in parser.sections() if name.startswith("wrap-"))


def place_downloads(runner: Runner, plan: Plan) -> None:
    """Where Meson would have unpacked them, with the project's own files and patches for them."""
    space, top = runner.space, SOURCE / plan.build.folder
    wraps = dict(_wraps(space.real(top)))
    for name, folder in plan.downloads.items():
        wrap = wraps.get(name)
        destination = space.real(top) / "subprojects" / Path(wrap.get("directory", name) if wrap else name).name
        shutil.copytree(space.real(folder), destination, symlinks=True, dirs_exist_ok=True)
        if wrap and not wrap.get("patch_url") and {"patch_directory", "patch_filename"} & wrap.keys():
            runner.run([space.program("meson"), "subprojects", "packagefiles", "--apply", "--sourcedir", top, name])
        for diff in filter(None, map(str.strip, wrap.get("diff_files", "").split(","))) if wrap else ():
            apply_patch(space.real(top) / "subprojects/packagefiles" / diff, destination, strip=1, label=diff)


def _origins(wrap: SectionProxy) -> Origins:
    if "url" in wrap:
        return [{"git": wrap["url"], "rev": re.sub("^head$", "HEAD", wrap.get("revision", "HEAD"))}]
    kinds = [kind for kind in ("source", "patch") if f"{kind}_url" in wrap]
    return [{"url": wrap[f"{kind}_url"], "sha256": wrap.get(f"{kind}_hash", "")} for kind in kinds]


def explained(failure: CommandFailed, runner: Runner, plan: Plan) -> KilnError:
    log, top = runner.log.read_text(errors="replace"), runner.space.real(SOURCE / plan.build.folder)
    if unknown := re.search(r'ERROR: Unknown options?:? "?([^"\n]+)', log):
        listings = [
            file.read_text(errors="replace") for file in (*top.glob("meson.options"), *top.glob("meson_options.txt"))
        ]
        known = re.findall(r"option\(\s*'([^']+)'", "".join(listings))
        close = nearest(unknown[1].split(",")[0], known)
        return UsageError(
            f"{plan.name}'s Meson files have no option {unknown[1].rstrip('.')}",
            f"did you mean {close}?" if close else "leave it out, or check its name",
        )
    if "wrap-based subproject downloading is disabled" not in log:
        return failure
    ending = "\n".join(log.splitlines()[-25:])
    missing = {name: _origins(wrap) for name, wrap in _wraps(top) if name not in plan.downloads and _origins(wrap)}
    blamed = {name: origins for name, origins in missing.items() if re.search(rf"\b{re.escape(name)}\b", ending)}
    return unpinned(plan, blamed or missing, runner.log) if missing else failure


build_system = Meson()
