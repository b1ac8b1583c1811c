"""What each stage depends on. A stage's key is the hash of these words, so `plan` can say what changed.

Every field of a plan is in a key unless HARMLESS gives the reason why not. One that has no wording here goes in by
its hash, so a new field cannot be forgotten.
"""

from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct

from sourcekiln import files
from sourcekiln.errors import first_few
from sourcekiln.model.machine import Machine
from sourcekiln.model.pinned import LiveFolder
from sourcekiln.model.recipe import SHOWN_TO_RECIPES, Build, Recipe, Suite, Variant, Wheel
from sourcekiln.model.target import Target
from sourcekiln.model.toolchain import Toolchain
from sourcekiln.plan import CONTENTS, Inputs, Plan, Stage
from sourcekiln.planning.users_text import UsersText
from sourcekiln.sources.identity import source_identity
from sourcekiln.store.tree import tree_hash
from sourcekiln.withheld import marked

ENGINE_REVISION = "5"
"""Raise it when a change to sourcekiln alters what the same inputs produce."""
INSTALL_LAYOUT = "6"
"""The same, for a change that only the install stage sees."""
UNSANDBOXED_REVISION = "2"
"""The same, for one that only builds without the sandbox see."""

_SHOWN = "it is only shown to people"
_CHOOSES = "it only decides what may be asked for; what was chosen is in the variant"
_PLACE = "the bytes do not depend on where they are made or put"
HARMLESS: dict[type, dict[str, str]] = {
    Plan: {
        "request": "it is how the user spelled what the other fields hold",
        "edited": "its files are in `folders`",
        "unhashed": "it has shaped `folders`",
        "step_files": "their contents are in the words of the steps",
        "user_defines": "their values are in `defines`",
        "python": "it is the variant's interpreter",
        "inputs": "they are the key",
        **dict.fromkeys(("secrets", "private_files"), "they are found in the other fields, and the key names them"),
        "notes": _SHOWN,
        **dict.fromkeys(("project", "home", "prefix", "work"), _PLACE),
    },
    Target: {"name": "two names for one build give the same bytes", "platform": "it names the plan's"},
    Recipe: {
        "build": "what it returns is in the key",
        **dict.fromkeys(("meanings", "adapt_import"), _CHOOSES),
        "locks": "the packages that they give are in the toolchain",
        **dict.fromkeys(("version", "backends", "platforms", "options", "test_options", "toolkits"), _CHOOSES),
        **dict.fromkeys(("description", "lacks", "unbuilt", "cmake_package"), _SHOWN),
    },
    Variant: {
        "backend": "it is the target's",
        "locked": "the toolchain says so",
        "defines": "they are among the plan's",
        "torch": "the plan has it among its tools",
        **dict.fromkeys(SHOWN_TO_RECIPES, "the plan's device and platform give their own inputs"),
    },
    Build: {
        **dict.fromkeys(("source", "patches", "packages", "depends", "defines"), "the plan has it resolved and pinned"),
        **dict.fromkeys(("build_packages", "linked_packages"), "the plan has them resolved and pinned"),
        "prebuilt": "the plan has them pinned",
        "build_requires": "the plan has them among its tools",
        "reserved": _CHOOSES,
        "provides": "it changes the packages of other recipes, whose keys have them",
        **dict.fromkeys(("summary", "notes"), _SHOWN),
        **dict.fromkeys(("gigabytes_per_job", "gigabytes_of_disk"), "it sets the job count, or refuses a full disk"),
    },
    Toolchain: {"sandbox_obstacle": _SHOWN},
}
_WORDED: dict[type, str] = {
    Plan: """target device platform variant build parts pinned_patches folders toolchain defines dependencies tools
        prebuilt""",
    Target: "recipe backend",
    Recipe: "name",
    Variant: "version options build_type python interpreter compiler sanitize",
    Build: """folder before_configure after_install reads expect records_paths device_code public_packages
        license cpe opened_libraries smoke_project smoke_scripts smoke_defines smoke suites wheel
        native_cpu env configure_args""",
    Toolchain: "packages programs helpers sandboxed root linked",
}
_OF_A_GATE = ("file", "contains", "lacks", "feature")


def short(value: object) -> str:
    return files.digest(msgspec.to_builtins(value, enc_hook=str))[:16]


def _unworded(plan: Plan) -> Iterator[tuple[str, str]]:
    holders: list[Struct] = [plan, plan.target, plan.recipe, plan.variant, plan.build, plan.toolchain]
    for holder in holders:
        kind = next(each for each in HARMLESS if isinstance(holder, each))
        for field in holder.__struct_fields__:
            if field not in HARMLESS[kind] and field not in _WORDED[kind].split() and (value := getattr(holder, field)):
                yield field.replace("_", " "), value if isinstance(value, str) else short(value)


def folder_inputs(folders: Mapping[str, LiveFolder]) -> Inputs:
    inputs: Inputs = {}
    for label, folder in folders.items():
        kinds = sorted((name, kind if kind != "link" else content) for name, (kind, content) in folder.listing.items())
        inputs[f"layout of {label}"] = files.digest([*kinds, *folder.empty_folders])[:16]
        inputs[f"{CONTENTS} {label}"] = tree_hash(folder.listing)
        if folder.generations:
            inputs[f"files to make again in {label}"] = files.digest(folder.generations)[:16]
    return inputs


def _toolchain(plan: Plan, machine: Machine) -> Inputs:
    variant, toolchain = plan.variant, plan.toolchain
    if toolchain.locked:
        pins = [package.sha256 for package in (*toolchain.packages, *toolchain.helpers)]
        inputs = {"toolchain": f"locked, {len(toolchain.packages)} packages, {short(pins)}"}
    else:
        inputs = {"toolchain": "system"} | machine.identify(toolchain.programs) | dict(plan.device.machine_inputs())
        inputs |= {"python": f"{variant.interpreter} ({variant.python})"} if plan.python else {}
    inputs |= plan.platform.inputs() | {"sandbox": "on" if toolchain.sandboxed else "off"}
    if toolchain.linked:
        inputs["linked packages"] = f"{len(toolchain.linked)}, {short([each.sha256 for each in toolchain.linked])}"
    if not toolchain.sandboxed:
        inputs["sandbox stand-in"] = UNSANDBOXED_REVISION
    if toolchain.root:
        inputs["work root"] = toolchain.root.as_posix()
    return inputs | ({"cpu": short(machine.cpu())} if plan.native_cpu else {})


def _configuration(plan: Plan, text: UsersText, machine: Machine) -> Inputs:
    variant, build = plan.variant, plan.build
    return {
        "engine": ENGINE_REVISION,
        "target": plan.target.plain_name,
        "version": variant.version,
        "build type": variant.build_type,
        **({"compiler": str(variant.compiler)} if variant.compiler else {}),
        **({"sanitize": " ".join(variant.sanitize)} if variant.sanitize else {}),
        **{name.replace("_", "-"): str(value) for name, value in plan.device.options().items()},
        **_toolchain(plan, machine),
        **{f"tool {tool.part.name}": f"sha256 {tool.sha256}" for tool in plan.tools},
        **{f"prebuilt {name}": words for name, words in source_identity(plan.prebuilt, ()).items()},
        "cmake folder": build.folder,
        **{f"depends on {each.target.plain_name}": each.key("install") for each in plan.dependencies},
        **text.recorded_settings(),
        "feature gate": short([{name: getattr(each, name) for name in _OF_A_GATE} for each in build.expect]),
        **({"paths taken out of": " ".join(build.records_paths)} if build.records_paths else {}),
        **dict(_unworded(plan)),
    }


def _as_planned(wheel: Wheel) -> dict[str, object]:
    """Its torch is known only once it is built, and follows from the tools."""
    return {name: value for name, value in msgspec.structs.asdict(wheel).items() if name != "torch"}


def _of_a_suite(suite: Suite) -> dict[str, object]:
    """Stored manifests have keys without `requires`."""
    return {name: value for name, value in msgspec.to_builtins(suite).items() if value or name != "requires"}


def _installation(plan: Plan, smoke_sources: str | None) -> Inputs:
    build = plan.build
    smoke_defines = {name: marked((name, str(value)), plan.secrets)[1] for name, value in build.smoke_defines.items()}
    confidential = sorted(
        {*(secret.setting for secret in plan.secrets.values()), *(path.name for path in plan.private_files.values())}
    )
    return {
        "install layout": INSTALL_LAYOUT,
        "bundled": short([build.public_packages, build.opened_libraries]),
        "smoke": short([plan.recorded_smoke, smoke_sources, smoke_defines, build.device_code]),
        **({"test suites": short(list(map(_of_a_suite, plan.recorded_suites)))} if build.suites else {}),
        **({"known as": f"{build.license}; {build.cpe}"} if build.license or build.cpe else {}),
        **({"wheel": short(_as_planned(build.wheel))} if build.wheel else {}),
        **({"confidential": f"{first_few(confidential)} ({short(confidential)})"} if confidential else {}),
    }


class Read(Struct, frozen=True):
    """What had to be read from files for a plan's keys."""

    before_configure: list[str]
    after_install: list[str]
    outside: Inputs
    smoke_sources: str | None


def _steps(kind: str, steps: list[str], text: UsersText) -> Inputs:
    return {f"{kind} {order}": text.recorded(kind, step) for order, step in enumerate(steps, 1)}


def stage_inputs(plan: Plan, read: Read, text: UsersText, machine: Machine) -> dict[Stage, Inputs]:
    source = source_identity(plan.parts, plan.pinned_patches) | folder_inputs(plan.folders)
    build = source | _configuration(plan, text, machine) | read.outside
    build |= _steps("before configure", read.before_configure, text)
    install = build | _installation(plan, read.smoke_sources)
    install |= _steps("after install", read.after_install, text)
    return {"patch": source, "configure": build, "build": build, "install": install}
