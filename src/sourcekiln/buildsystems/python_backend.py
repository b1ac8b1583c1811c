"""What a Python project declares about its back end, and the calls to that back end."""

import json
import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from sourcekiln import files
from sourcekiln.accelerators import every_kind
from sourcekiln.buildsystems import cmake_downloads, meson
from sourcekiln.buildsystems.python_torch import builds_on_torch
from sourcekiln.commands import ninja
from sourcekiln.commands.runner import CommandFailed, Runner
from sourcekiln.errors import KilnError, UsageError, first_few
from sourcekiln.model.recipe import BUILD, as_text
from sourcekiln.model.validation import convert
from sourcekiln.model.workspace import SCRATCH, Workspace
from sourcekiln.plan import Plan

# Back ends write into the source, so they get a copy. Meson refuses headers of an environment that lies inside it.
COPY, ENVIRONMENT, BACKENDS_BUILD, WHEEL = (BUILD / name for name in ("source", "venv", "backend", "wheel"))
PYTHON = ENVIRONMENT / "bin/python"
_PROVIDERS = {"pkg_resources": "setuptools<81", "yaml": "pyyaml", "skbuild": "scikit-build"}
ONLY_CONFIGURE = "KILN_ONLY_CONFIGURE"
"""No back end has a hook for that, so with this variable it is ended where it would start to compile."""
_CALLER = """\
import functools, importlib, json, os, sys
top, backend, folders, hook, arguments, answer = json.loads(sys.argv[1])
@PREAMBLE@
os.chdir(top)
def stop_at_the_build(event, details):
    words = details[1] if event == "subprocess.Popen" else ()
    words = words.split() if isinstance(words, str) else list(map(os.fsdecode, words))
    program = os.path.basename(words[0]) if words else ""
    builds = program in ("ninja", "make") or (program in ("cmake", "meson") and {"--build", "compile"} & {*words})
    if builds and "--version" not in words:
        with open(answer, "w") as file:
            json.dump(None, file)
        os._exit(0)
if os.environ.pop("KILN_ONLY_CONFIGURE", ""):
    os.makedirs(arguments[0], exist_ok=True)
    sys.addaudithook(stop_at_the_build)
sys.path[:1], sys.argv[1:] = map(os.path.abspath, folders), []
module, _, inside = backend.partition(":")
backend = functools.reduce(getattr, filter(None, inside.split(".")), importlib.import_module(module))
result = getattr(backend, hook)(*arguments) if hook == "build_wheel" or hasattr(backend, hook) else []
with open(answer, "w") as file:
    json.dump(result, file)
"""


class Declared(Struct, frozen=True, rename="kebab"):
    """The table `build-system` of pyproject.toml, with the defaults that pip has."""

    requires: tuple[str, ...] = ("setuptools>=40.8.0", "wheel")
    build_backend: str = "setuptools.build_meta:__legacy__"
    backend_path: tuple[str, ...] = ()


def read_pyproject(top: Path) -> dict[str, object]:
    return files.read_toml(top / "pyproject.toml") if (top / "pyproject.toml").is_file() else {}


def declared_in(top: Path) -> Declared:
    return convert(read_pyproject(top).get("build-system", {}), Declared, "[build-system] of pyproject.toml")


def text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""


def is_pinned(plan: Plan, name: str) -> bool:
    return any(tool.part.name.lower().startswith(f"{name}-") for tool in plan.tools)


PIP_INSTALL = (
    PYTHON,
    "-m",
    "pip",
    "--isolated",
    "--disable-pip-version-check",
    "--no-cache-dir",
    "install",
    "--no-index",
)


def backend_settings(space: Workspace, plan: Plan, jobs: int | None) -> dict[str, str | list[str]]:
    """For the back end. Its build folder is a fixed one, or ccache would miss and a random name get into the wheel."""
    backend, kind = declared_in(space.real(COPY / plan.build.folder)).build_backend, plan.variant.build_type
    pairs = [("build-dir", space.seen(BACKENDS_BUILD))]
    if is_pinned(plan, "scikit_build_core") and "setuptools" not in backend:
        defines = {**cmake_downloads.defines_for(plan, space), **plan.defines}
        pairs += [("cmake.build-type", kind), *([("install.strip", "false")] if "Deb" in kind else [])]
        pairs += [(f"cmake.define.{name}", space.expand(space.seen(as_text(each)))) for name, each in defines.items()]
    elif is_pinned(plan, "meson_python"):
        defines = {**meson.build_system.standard_defines(plan.variant, plan.device, plan.platform), **plan.defines}
        pairs += [("setup-args", flag) for flag in meson.as_flags(space, defines)]
        pairs += [("compile-args", f"-j{jobs}")] if jobs else []
    elif plan.defines:
        raise UsageError(
            f"{plan.name} is built by {backend}, which takes no definitions",
            "set the variables that the project reads in `env`, such as CMAKE_ARGS",
        )
    else:
        pairs = []
    pairs += [
        (key, space.expand(value)) for key, _, value in (each.partition("=") for each in plan.build.configure_args)
    ]
    settings = {key: [value for other, value in pairs if other == key] for key, _ in pairs}
    return {key: values if len(values) > 1 else values[0] for key, values in settings.items()}


def call_hook(runner: Runner, plan: Plan, hook: str, arguments: list[object], variables: dict[str, str]) -> Any:
    """One of the hooks that PEP 517 gives a back end."""
    space, top, script, answer = (
        runner.space,
        COPY / plan.build.folder,
        SCRATCH / "hook.py",
        SCRATCH / "answer",
    )
    declared = declared_in(space.real(top))
    preamble = "".join(each.torch_preamble() for each in every_kind(plan.device)) if builds_on_torch(plan) else ""
    request = [space.seen(top), declared.build_backend, declared.backend_path, hook, arguments, space.seen(answer)]
    space.real(script).write_text(_CALLER.replace("@PREAMBLE@", preamble))
    try:
        ninja.run_with_progress(runner, [PYTHON, script, json.dumps(request)], variables)
    except CommandFailed as failure:
        raise _explained(failure, runner, plan) from None
    return json.loads(space.real(answer).read_bytes())


def _explained(failure: CommandFailed, runner: Runner, plan: Plan) -> KilnError:
    ending = "\n".join(text_of(runner.log).splitlines()[-40:])
    if missing := re.findall(r"ModuleNotFoundError: No module named '(\w+)'", ending):
        return not_pinned(plan, [_PROVIDERS.get(missing[-1], missing[-1])], runner.log)
    if (runner.space.real(BACKENDS_BUILD) / "CMakeCache.txt").exists():
        return cmake_downloads.explained(failure, runner, plan, ["cmake", runner.space.seen(BACKENDS_BUILD)])
    return meson.explained(failure, runner, plan) if is_pinned(plan, "meson_python") else failure


def not_pinned(plan: Plan, requirements: list[str], log: Path) -> KilnError:
    return KilnError(
        f"the build of {plan.name} needs {first_few(requirements)}, which is not among its pinned requirements",
        f"add to its recipe: build-requires = {json.dumps([*plan.build.build_requires, *requirements])}\n"
        f"the whole log is {log}",
    )
