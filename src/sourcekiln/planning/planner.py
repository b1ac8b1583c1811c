"""Pinning what a target asks for, which gives its plan. Whatever can be refused has been refused before."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.buildsystems import build_system_named
from sourcekiln.errors import UsageError
from sourcekiln.hashes import KnownHashes
from sourcekiln.model.options import BuildOptions, Options, build_options
from sourcekiln.model.pinned import LiveFolder, PinnedPart
from sourcekiln.model.recipe import TORCH, Build
from sourcekiln.model.target import Target
from sourcekiln.model.toolchain import Toolchain
from sourcekiln.plan import EDIT, Inputs, Plan
from sourcekiln.planning.definitions import untyped
from sourcekiln.planning.inputs import Read, stage_inputs
from sourcekiln.planning.outside_files import outside_inputs
from sourcekiln.planning.resolve import Wanted, resolve
from sourcekiln.planning.session import Session
from sourcekiln.planning.step_inputs import describe_step
from sourcekiln.planning.users_text import UsersText, private_files
from sourcekiln.redaction import public_url
from sourcekiln.settings.toml_recipe import UNVERSIONED
from sourcekiln.sources.debian_index import is_version_of, split_version
from sourcekiln.sources.folders import read_folder
from sourcekiln.sources.identity import source_identity
from sourcekiln.sources.patch_files import pin_patches
from sourcekiln.sources.pinning import pin_source
from sourcekiln.store.tree import list_source_folder, tree_hash
from sourcekiln.toolchain.isolation import isolated_toolchain
from sourcekiln.toolchain.packages import merged_specs


def make_plan(session: Session, target: Target, given: Options) -> Plan:
    top = resolve(session, target, given, session.machine)
    system = build_system_named(top.build.build_system)
    chooses_torch = system.takes_torch and not any(TORCH in each.build.provides for each in top.stack())
    if chooses_torch and (demands := system.demands(_with_sources(session, top, Toolchain(), ()), top.options)):
        top = replace(resolve(session, target, given | demands, session.machine), given=top.given)
    plans: dict[str, Plan] = {}
    prefix = session.compiled_for or str(session.prefix_for(target))
    for wanted in top.stack():
        below = tuple(plans[each.target.name] for each in wanted.dependencies)
        plan = _with_sources(session, wanted, _toolchain(session, wanted), below)
        notes = tuple(dict.fromkeys([*plan.notes, *(note for each in below for note in each.notes)]))
        plan = replace(plan, notes=notes, compiled_for=prefix if plan.build.fixed_prefix else "")
        plans[wanted.target.name] = with_inputs(session, plan)
    return plans[target.name]


def _toolchain(session: Session, wanted: Wanted) -> Toolchain:
    store, pins = session.store, session.pins
    pin = partial(wanted.platform.pin_packages, store, pins, locks=wanted.target.recipe.locks)
    packages, linked = pin(wanted.specs)
    if narrower := wanted.device.in_place_of_unfit(packages):
        packages, linked = pin((merged_specs(wanted.specs[0], narrower), wanted.specs[1]))
    toolchain = isolated_toolchain(
        store,
        pins,
        session.machine,
        wanted.options,
        packages,
        wanted.programs,
        builds=session.builds and not session.only_looks,
        quotes_paths=build_system_named(wanted.build.build_system).quotes_paths,
    )
    return replace(toolchain, linked=linked)


def _with_sources(session: Session, wanted: Wanted, toolchain: Toolchain, below: tuple[Plan, ...]) -> Plan:
    """It has no keys yet."""
    store, pins, target, platform = session.store, session.pins, wanted.target, wanted.platform
    text = UsersText(session, target.recipe, wanted.variant, wanted.build, wanted.defines)
    parts = pin_source(store, pins, wanted.parts, wanted.pulls)
    _require_its_version(wanted, parts[0])
    patches = pin_patches(store, pins, wanted.patches)

    prefix = session.prefix_for(target)
    unhashed = session.never_source | {prefix}
    notes = [*wanted.notes]
    folders = {
        each.part.name: _read_folder(session, each.folder, unhashed, getattr(each.part.origins[0], "exclude", ()))
        for each in parts
        if each.folder
    }
    edited = session.edit_folder(target.name) if session.edit_folder(target.name).is_dir() else None
    if edited:
        _require_same_base(edited, source_identity(parts, patches))
        folders = {EDIT: _read_folder(session, edited)}
        notes.append(f"{target.name} is built from the edited source in {edited}")
    if toolchain.sandbox_obstacle:
        notes.append(f"building with a clean environment but no sandbox: {toolchain.sandbox_obstacle}")
    plan = Plan(
        target=target,
        device=wanted.device,
        platform=platform,
        variant=wanted.variant,
        build=wanted.build,
        request=_portable(build_options(wanted.given), session.settings.project, text),
        parts=parts,
        pinned_patches=patches,
        edited=edited,
        folders=folders,
        project=session.settings.project,
        home=session.settings.home,
        step_files=frozenset(),
        unhashed=unhashed,
        toolchain=toolchain,
        defines=wanted.defines,
        user_defines=frozenset(wanted.variant.defines),
        dependencies=below,
        python=wanted.variant.interpreter if wanted.build.wheel and platform.runs_on_builder else None,
        prefix=prefix,
        work=session.work_for(target),
        inputs={},
        notes=tuple(notes),
    )
    tools = build_system_named(plan.build.build_system).pin_tools(store, pins, plan)
    return replace(plan, tools=tools, prebuilt=pin_source(store, pins, plan.build.prebuilt, ()))


def _require_its_version(wanted: Wanted, main: PinnedPart) -> None:
    """A suite has one version of a package, whatever the recipe calls it."""
    stated = wanted.variant.version
    if main.debian and stated != UNVERSIONED and not is_version_of(stated, main.debian.version):
        raise UsageError(
            f"{wanted.target.name} is said to be version {stated}, but its Debian source is {main.debian.version}",
            f'write version = "{split_version(main.debian.version)[1]}", or choose another `suite`',
        )


def with_inputs(session: Session, plan: Plan) -> Plan:
    build = plan.build
    before, after = (
        [describe_step(step, plan.project, plan.unhashed) for step in steps]
        for steps in (build.before_configure, build.after_install)
    )
    read = Read(
        [words for words, _ in before],
        [words for words, _ in after],
        outside_inputs(plan, lambda folder: dict(_read_folder(session, folder, plan.unhashed).listing)),
        _smoke_sources(build),
    )
    step_files = frozenset(file for _, covered in (*before, *after) for file in covered)
    private = private_files(plan)
    text = UsersText(session, plan.recipe, plan.variant, build, plan.defines, private.values())
    plan = replace(plan, step_files=step_files, secrets=text.secrets, private_files=private)
    return replace(plan, inputs=stage_inputs(plan, read, text, session.machine))


def _smoke_sources(build: Build) -> str | None:
    project = [tree_hash(list_source_folder(build.smoke_project, ()))] if build.smoke_project else []
    return " ".join([*project, *map(files.sha256_of, build.smoke_scripts)]) or None


def _read_folder(
    session: Session, folder: Path, left_out: Collection[Path] = (), exclude: Sequence[str] | None = None
) -> LiveFolder:
    hashes = KnownHashes(session.settings.home, folder)
    read = read_folder(folder, hashes, left_out, exclude)
    if not session.only_looks:
        hashes.save()
    return read


def edit_base_file(edited: Path) -> Path:
    """Holds the key of the source that an edit began from."""
    return edited.with_name(f"{edited.name}.base")


def _require_same_base(edited: Path, source: Inputs) -> None:
    base = edit_base_file(edited)
    if not base.is_file() or base.read_text() != files.digest(source):
        raise UsageError(
            f"{edited} was not made from this version, these patches and these pull requests",
            "go back to the options that `kiln edit` had and run `kiln export`, or move that folder away",
        )


def _portable(request: BuildOptions, project: Path, text: UsersText) -> BuildOptions:
    """A manifest names the project's files as the project does, wherever it is checked out."""

    def portable(path: str) -> str:
        if "://" in path:
            return public_url(path)
        return f"./{Path(path).relative_to(project).as_posix()}" if Path(path).is_relative_to(project) else path

    if "patches" in request:
        request["patches"] = [portable(patch) for patch in request["patches"]]
    if "defines" in request:
        request["defines"] = {
            name: value if isinstance(value, bool) else text.recorded(f"define {untyped(name)}", value)
            for name, value in request["defines"].items()
        }
    if "options" in request:
        request["options"] = {
            name: value if isinstance(value, bool) else text.recorded(f"option {name}", value)
            for name, value in request["options"].items()
        }
    if request.get("python"):
        request["python"] = portable(request["python"])
    return request
