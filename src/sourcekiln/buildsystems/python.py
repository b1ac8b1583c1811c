"""A Python project. Its own back end makes a wheel, which is installed unpacked in the prefix's `python` folder."""

import os
import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from types import MappingProxyType

from msgspec.structs import replace

from sourcekiln import files, report
from sourcekiln.binaries import elf, vendors
from sourcekiln.buildsystems import cmake, meson, python_environment, python_torch
from sourcekiln.buildsystems.protocol import BuildSystem
from sourcekiln.buildsystems.python_backend import (
    BACKENDS_BUILD,
    COPY,
    ENVIRONMENT,
    ONLY_CONFIGURE,
    PIP_INSTALL,
    PYTHON,
    WHEEL,
    backend_settings,
    call_hook,
    declared_in,
    is_pinned,
    not_pinned,
    read_pyproject,
    text_of,
)
from sourcekiln.buildsystems.python_tests import run_pytest
from sourcekiln.buildsystems.python_wheel import (
    SITE,
    built_wheel,
    has_native_code,
    modules_in,
    smoke_script,
    write_smoke,
)
from sourcekiln.commands.runner import Runner
from sourcekiln.commands.user_paths import UserPaths
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.model.check import Check
from sourcekiln.model.lock import spec_name
from sourcekiln.model.options import Options
from sourcekiln.model.pinned import PinnedPart
from sourcekiln.model.recipe import DEPENDENCIES, PREFIX, SOURCE, TOOLCHAIN, Build, Variant, Wheel
from sourcekiln.model.source import is_a_wheel_file
from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan
from sourcekiln.platforms.protocol import Platform
from sourcekiln.sources.assemble import assemble
from sourcekiln.sources.identity import source_identity
from sourcekiln.sources.wheels import pin_wheels
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins
from sourcekiln.toolchain.environment import with_variables
from sourcekiln.toolchain.wrappers import COMPILES_LOG, with_wrappers

_DEFAULT_PYTHON = "3.11"
_FLAGS = {"Release": "-O2", "Debug": "-O0 -g", "RelWithDebInfo": "-O2 -g", "MinSizeRel": "-Os"}
_USUALLY_UNDECLARED = {name: name.lower() for name in ("Cython", "numpy", "pybind11", "torch", "cffi", "psutil")}
_USUALLY_UNDECLARED |= {"pkg_resources": "setuptools<81"}
_IN_THE_SANDBOX = "/kiln-requirements"


class Python(BuildSystem):
    project_files = ("pyproject.toml", "setup.py")
    packages = ("patchelf",)
    programs = ()
    takes_torch = True
    reserved = MappingProxyType({**cmake.build_system.reserved, **meson.build_system.reserved})

    def recognise(self, folder: Path) -> dict[str, object] | None:
        """A pyproject.toml may hold nothing but a formatter's settings."""
        script = text_of(folder / "setup.py")
        if not (script or re.search(r"(?m)^\s*\[(build-system|project)\]", text_of(folder / "pyproject.toml"))):
            return None
        asked = " ".join(re.findall(r"setup_requires\s*=\s*\[(.*?)\]", script, re.DOTALL))
        imported = re.findall(r"(?m)^\s*(?:from|import) (\w+)", script)
        requires = [found[1] for found in re.findall(r"""(["'])(.+?)\1""", asked)]
        requires += [name for module, name in _USUALLY_UNDECLARED.items() if module in imported and name not in asked]
        through_cmake = not script or re.search(r"(?i)cmake|skbuild", script)
        keys = python_torch.guess_extension(
            folder, script + (text_of(folder / "CMakeLists.txt") if through_cmake else "")
        )
        declared = " ".join(declared_in(folder).requires)
        if "build-system" in read_pyproject(folder) and not keys:
            return {}
        wanted = dict.fromkeys([*requires, *(["torch"] if keys else [])])
        return keys | {
            "build-requires": [
                each
                for each in wanted
                if each == "torch" or not re.search(rf"(?<!\S){re.escape(each)}\b(?!-)", declared)
            ]
        }

    def claims(self, folder: Path) -> bool:
        """An sdist, or a project whose CMake or Meson files themselves build for Python."""
        if self.recognise(folder) is None:
            return False
        native = text_of(folder / "CMakeLists.txt") + text_of(folder / "meson.build")
        is_driven = declared_in(folder).build_backend.startswith(("scikit_build_core", "mesonpy"))
        has_module = re.search(r"(?i)(pybind11|nanobind)_add_module|python3?_add_library|extension_module", native)
        return (folder / "PKG-INFO").is_file() or bool(is_driven and has_module)

    def complete(self, name: str, variant: Variant, platform: Platform, build: Build) -> Build:
        if not platform.runs_on_builder:
            raise UsageError(
                f"{name} is a Python project, whose build runs in the Python that it is for",
                f"build it on {platform.name} itself",
            )
        if not platform.has_wheels:
            raise UsageError(f"{name} does not build on {platform.name}: only a Linux wheel can carry its libraries")
        if not (variant.locked or variant.python):
            raise UsageError(f"with the machine's toolchain, {name} needs a Python to build with", "pass --python EXE")
        named = [spec for spec in build.packages if spec_name(spec) == "python"]
        stated = re.search(r"=\s*(3\.\d+)", " ".join(named))
        python = variant.python or (stated[1] if stated else _DEFAULT_PYTHON)
        others = [spec for spec in build.packages if spec not in named]
        # With no version: the rest is known only once it is built.
        build = replace(build, packages=[*others, f"python={python}"], wheel=Wheel(name, "", f"{SITE}/{name}", python))
        return python_torch.as_extension(variant, platform, build) if variant.torch else build

    def on_own_torch(self, target: str, variant: Variant, platform: Platform, build: Build, torch: Build) -> Build:
        if variant.torch:
            raise UsageError(
                f"{target} builds on the torch that it depends on, and is also asked for torch {variant.torch}",
                "leave out --torch, or `torch` in its recipe; the `version` of libtorch's recipe chooses the release",
            )
        headers = [spec for spec in torch.packages if spec_name(spec).endswith("-dev")]  # torch's own include them
        return python_torch.as_extension(variant, platform, replace(build, packages=[*headers, *build.packages]))

    def check_settings(self, target: str, variant: Variant, build: Build) -> None:
        for argument in build.configure_args:
            if not re.match(r"[^=]+=", argument):
                raise UsageError(
                    f"{argument!r} in the `configure-args` of {target} is not a setting for a Python back end",
                    "write KEY=VALUE, as for pip's --config-settings",
                )

    def pin_tools(self, store: Store, pins: Pins, plan: Plan) -> tuple[PinnedPart, ...]:
        build, first = plan.build, plan.parts[0]
        patches = [each for each in plan.pinned_patches if each.url or b"pyproject.toml" in each.file.read_bytes()]
        live = plan.edited or (first.folder / first.part.subfolder if first.folder else None)
        today = declared_in(live / build.folder).requires if live else None

        own = python_torch.own_torch(plan)
        built = own.build.wheel if own else None
        more = [*build.build_requires, *(built.requires if built else ()), "pip"]

        def read() -> list[str]:
            if today is not None and (plan.edited or not patches):
                return [*today, *more]
            with store.scratch() as tree:
                assemble(store, plan.parts, plan.pinned_patches, tree, {} if plan.edited else plan.folders)
                return [*declared_in(tree / build.folder).requires, *more]

        assert build.wheel
        paths = (plan.project / files.expanded(each) for each in build.build_requires if is_a_wheel_file(each))
        named = [files.sha256_of(path) for path in paths if path.is_file()]
        named += [built.version, *built.requires] if built else []
        inputs = files.digest([source_identity(plan.parts, patches), build.folder, today, build.build_requires, *named])
        subject = f"{plan.recipe.name} {plan.variant.version}"
        pin = partial(pin_wheels, store, pins, subject, build.wheel.python, plan.platform.name, inputs, read)
        return pin(own_torch=built.version) if built else pin(python_torch.allowed_versions(plan))

    def demands(self, plan: Plan, options: Options) -> Options:
        if plan.variant.torch and not python_torch.pinned_torch(plan):
            raise UsageError(f"{plan.name} does not require torch to build", 'add build-requires = ["torch"]')
        return python_torch.demands(plan, options)

    def with_tools(self, store: Store, plan: Plan, space: Workspace) -> Workspace:
        """A manylinux wheel takes the C++ runtime for granted, and the sandbox has it only in the toolchain."""
        options = ["--ro-bind", str(python_environment.installed(store, plan.tools)), _IN_THE_SANDBOX]
        return space.extended(
            {}, [*options, *(["--symlink", str(TOOLCHAIN / "lib"), "/usr/lib64"] if space.toolchain else [])]
        )

    def prepare(self, space: Workspace, plan: Plan) -> Workspace:
        flags = _FLAGS[plan.variant.build_type].split()
        first, last = (flags, []) if plan.variant.build_type == "Release" else ([], flags)
        if python_torch.own_torch(plan):
            space = with_variables(space, {"PYTHONPATH": space.seen(DEPENDENCIES / SITE)})
            space = python_torch.with_compilers_own_runtime(space)
            space = python_torch.with_its_standard(space, space.real(DEPENDENCIES / SITE))
        elif python_torch.pinned_torch(plan):
            site = python_environment.folder_of(plan.home, plan.tools) / python_environment.SITE
            space = python_torch.with_its_standard(python_torch.with_compilers_own_runtime(space), site)
            space = plan.device.with_python_packages(space, site, space.seen(_site_of(plan)))
        space = with_wrappers(space, first, last, plan.build.env)
        variables = {"PIP_NO_INDEX": "1", "PYTHONNOUSERSITE": "1", "PYTHONUNBUFFERED": "1"}
        environment = {**variables, **plan.device.python_variables(), **space.environment}
        environment["PATH"] = f"{space.seen(PYTHON.parent)}:{environment['PATH']}"
        # setuptools takes these in place of Python's own flags, and the compilers' launcher has what they say.
        for name in {"CFLAGS", "CXXFLAGS"} - plan.build.env.keys():
            environment.pop(name, None)
        return replace(space, environment=environment)

    def user_paths(self, space: Workspace, plan: Plan) -> UserPaths:
        return UserPaths(space, plan, COPY, [COPY / plan.build.folder, BACKENDS_BUILD])

    def configure(self, runner: Runner, plan: Plan) -> None:
        space = runner.space
        space.real(COMPILES_LOG).write_bytes(b"")
        python = "python" if plan.variant.locked else str(plan.variant.interpreter)
        runner.run([python, "-m", "venv", "--without-pip", ENVIRONMENT])
        _add_requirements(space, plan)
        if is_pinned(plan, "meson_python"):
            meson.place_downloads(runner, plan)
        _copy_source(space, plan)
        asked = call_hook(runner, plan, "get_requires_for_build_wheel", [backend_settings(space, plan, None)], {})
        if asked and runner.status_of([*PIP_INSTALL, "--dry-run", "--", *asked]):
            raise not_pinned(plan, asked, runner.log)
        if _drives_another_build_system(space, plan):
            arguments: list[object] = [space.seen(WHEEL), backend_settings(space, plan, None)]
            call_hook(runner, plan, "build_wheel", arguments, {ONLY_CONFIGURE: "1"})
            unread = re.search(r"variables were not used by the project:\s*\n((?:    \S+\n)+)", text_of(runner.log))
            if typos := sorted(plan.user_defines.intersection(unread[1].split() if unread else ())):
                raise UsageError(f"{plan.name}'s CMake files never read {', '.join(typos)}", "check its name")

    def build(self, runner: Runner, plan: Plan, jobs: int | None) -> None:
        space, counts = runner.space, ("CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS", "NPY_NUM_BUILD_JOBS")
        if _drives_another_build_system(space, plan):  # a second configure may decide otherwise than a first
            files.remove_tree(space.real(BACKENDS_BUILD))
            _copy_source(space, plan)
        files.fresh_folder(space.real(WHEEL))
        variables = {name: str(jobs) for name in counts if jobs and name not in plan.build.env}
        call_hook(runner, plan, "build_wheel", [space.seen(WHEEL), backend_settings(space, plan, jobs)], variables)
        log = text_of(runner.log)
        if found := re.search(r"(\S+): requires executable stack \(because the .note.GNU-stack section is exec", log):
            raise KilnError(
                f"{plan.name} needs an executable stack for {Path(found[1]).name}, which glibc 2.41 refuses",
                "a nested function whose address is taken causes that; patch it out",
            )
        is_native = has_native_code(built_wheel(space))
        dropped = (
            r'building extension "\S+" failed'
            if is_native
            else r"(?m)^\S+:\d+:\d+: (fatal )?error: |ld returned \d+ exit"
        )
        if re.search(dropped, log):
            failure = runner.failure(0)
            cause = failure.message.partition("\n")[2]
            raise KilnError(f"{plan.name} has left out its native code, which failed:\n{cause}", failure.remedy)
        if not is_native:
            report.note(f"the wheel of {plan.name} holds no native code")

    def install(self, runner: Runner, plan: Plan) -> None:
        from sourcekiln.outputs.wheel_archive import unpack_wheel

        site = runner.space.real(PREFIX) / SITE
        unpack_wheel(built_wheel(runner.space), site)
        write_smoke(runner.space.real(PREFIX), plan, ["torch"] if _links_torch(site) else [])

    def wheel_of(self, space: Workspace, plan: Plan) -> Wheel:
        from sourcekiln.outputs.wheel_metadata import read_headers

        site = space.real(PREFIX) / SITE
        (info,), modules = site.glob("*.dist-info"), modules_in(site)
        if not modules:
            raise KilnError(f"the wheel of {plan.name} holds no Python module")
        metadata = read_headers(info / "METADATA")
        assert plan.build.wheel
        torch = python_torch.exact_torch(plan, space) if _links_torch(site) else ""
        requires = [each for each in metadata.get_all("Requires-Dist", []) if not re.search(r";.*\bextra\b", each)]
        return Wheel(
            name=metadata["Name"],
            version=info.stem.partition("-")[2],
            package=f"{SITE}/{modules[0].relative_to(site)}",
            python=plan.build.wheel.python,
            requires=(*requires, *([f"torch=={torch}"] if torch else [])),
            torch=torch,
            smoke=smoke_script(plan),
        )

    def lent_libraries(self, plan: Plan) -> dict[str, str]:
        """An extension of PyTorch is linked with the libraries in its wheel, and must share them with it."""
        site = python_environment.folder_of(plan.home, plan.tools) / python_environment.SITE
        names = sorted(files.names_in(site), key=lambda name: name.startswith(("torch/", "nvidia/")))
        return {
            name: folder for folder, _, name in (each.rpartition("/") for each in names) if re.match(r"lib.*\.so", name)
        }

    def test(self, runner: Runner, plan: Plan, pattern: str | None, jobs: int) -> list[Check]:
        return run_pytest(runner, plan, pattern)

    def compiler_flags(self, space: Workspace) -> Iterator[bytes]:
        """Less the trial compiles of CMake and Meson."""
        for line in space.real(COMPILES_LOG).read_bytes().splitlines():
            if not re.search(rb"cmTC_|meson-private|/dev/null", line):
                yield line


def _site_of(plan: Plan) -> PurePosixPath:
    assert plan.build.wheel
    return ENVIRONMENT / f"lib/python{plan.build.wheel.python}/site-packages"


def _add_requirements(space: Workspace, plan: Plan) -> None:
    """Their packages stay where they are. Only their scripts and data are copied."""
    shared, own = python_environment.folder_of(plan.home, plan.tools), space.real(ENVIRONMENT)
    files.remove_tree(site := space.real(_site_of(plan)))
    site.symlink_to(Path(_IN_THE_SANDBOX if space.sandbox else shared, python_environment.SITE))
    for data in shared.glob(python_environment.DATA):
        shutil.copytree(data, own, dirs_exist_ok=True)
    first_line = f"#!{python_environment.INTERPRETER}".encode()
    for script in shared.glob(f"{python_environment.SCRIPTS}/*"):
        content = script.read_bytes()
        if content.startswith(first_line):
            content = os.fsencode(f"#!{space.seen(PYTHON)}") + content.removeprefix(first_line)
        (own / "bin" / script.name).write_bytes(content)
        (own / "bin" / script.name).chmod(0o755)


def _links_torch(site: Path) -> bool:
    dynamics = (elf.read_dynamic(path) for path in site.rglob("*.so*") if path.is_file())
    return any(vendors.OF_TORCH.match(name) for each in dynamics if each for name in each.needed)


def _copy_source(space: Workspace, plan: Plan) -> None:
    """Less what setuptools left of an earlier build: it packs whatever it finds there."""
    files.remove_tree(space.real(COPY))
    shutil.copytree(space.real(SOURCE), space.real(COPY), symlinks=True)
    top = space.real(COPY / plan.build.folder)
    patterns = ["build/lib", "build/lib.*", "build/temp.*", "build/bdist.*", "build/scripts-3*", "_skbuild", ".eggs"]
    patterns += [] if (top / "PKG-INFO").is_file() else ["*.egg-info", "*/*.egg-info"]
    for leftover in (path for pattern in patterns for path in top.glob(pattern) if not path.is_symlink()):
        files.remove_tree(leftover)


def _drives_another_build_system(space: Workspace, plan: Plan) -> bool:
    top = space.real(SOURCE / plan.build.folder)
    by_script = (top / "CMakeLists.txt").is_file() and re.search(r"(?i)cmake|skbuild", text_of(top / "setup.py"))
    return bool(by_script) or is_pinned(plan, "scikit_build_core") or is_pinned(plan, "meson_python")


build_system = Python()
