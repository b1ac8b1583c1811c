"""From settings and a machine to what a target and its dependencies ask for. Nothing is downloaded or written."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from sourcekiln.accelerators import are_akin, device_for
from sourcekiln.accelerators.protocol import Device, Request
from sourcekiln.buildsystems import build_system_named
from sourcekiln.errors import UsageError, users_code
from sourcekiln.install import interpreter
from sourcekiln.model.compiler import read_compiler, read_sanitizers
from sourcekiln.model.graph import all_below, dependencies_first
from sourcekiln.model.lock import spec_name
from sourcekiln.model.machine import Machine
from sourcekiln.model.options import DEVICE_OPTIONS, Options, graph_options, is_a_version
from sourcekiln.model.recipe import TORCH, Build, Value, Variant
from sourcekiln.model.source import Part, Patch, Pull
from sourcekiln.model.target import Target
from sourcekiln.planning import compilers
from sourcekiln.planning import variant as asked
from sourcekiln.planning.definitions import translate_table
from sourcekiln.planning.dependency_advice import advising_for
from sourcekiln.planning.refusals import all_that_must_change
from sourcekiln.planning.session import Session
from sourcekiln.platforms import platform_for
from sourcekiln.platforms.protocol import Platform, Specs
from sourcekiln.settings.schema import RecipeTable
from sourcekiln.settings.toml_recipe import parts_of
from sourcekiln.sources.patch_files import select_patches
from sourcekiln.toolchain.packages import base_specs

DEEPEST = 100


class NoBindings(UsageError):
    pass


class Wanted(Struct, frozen=True, kw_only=True):
    """A target with all its settings resolved, and nothing pinned yet."""

    target: Target
    device: Device
    platform: Platform
    given: Options
    options: Options
    variant: Variant
    build: Build
    parts: list[Part]
    patches: list[Patch]
    pulls: list[Pull]
    defines: dict[str, Value]
    specs: Specs
    """Of the locked toolchain; none for the machine's."""
    programs: dict[str, Path]
    dependencies: tuple["Wanted", ...]
    notes: list[str]

    def stack(self) -> list["Wanted"]:
        return dependencies_first(self, lambda each: each.dependencies)


def resolve(session: Session, target: Target, given: Options, machine: Machine) -> Wanted:
    try:
        wanted = _Resolver(session, machine).resolve(target, session.table_of(target), given, ())
    except UsageError as error:
        attempt = partial(resolve_with, session, machine)
        raise all_that_must_change(target, session.written_table_of(target), given, attempt) or error from None
    seen: dict[str, Wanted] = {}
    for member in wanted.stack():
        if (other := seen.setdefault(member.target.recipe.name, member)) is not member:
            raise UsageError(f"{target.name} needs both {other.target.name} and {member.target.name} in one prefix")
    compilers.require_one_for_all([(member.target.name, member.variant) for member in wanted.stack()])
    return wanted


def resolve_with(session: Session, machine: Machine, target: Target, table: RecipeTable, given: Options) -> Wanted:
    """With other options and definitions than the project's table has."""
    return _Resolver(session, machine).resolve(target, translate_table(target, table)[0], given, ())


class _Resolver:
    def __init__(self, session: Session, machine: Machine) -> None:
        self._session = session
        self._machine = machine
        self._dependencies: dict[str, Wanted] = {}
        self._python_for_torch = ""

    def resolve(self, target: Target, table: RecipeTable, given: Options, above: tuple[str, ...]) -> Wanted:
        """`above` names the recipes that this one is a dependency of."""
        with advising_for(target.recipe.name if above else None):
            return self._resolve(target, table, given, above)

    def _resolve(self, target: Target, table: RecipeTable, given: Options, above: tuple[str, ...]) -> Wanted:
        _require_platform(target)
        given, typed = self._session.translated(target, table, given)
        asked.refuse_untaken(typed, translate_table(target, table)[1])
        options = self._session.settings.options(given, table)
        if above:
            options["python"] = given.get("python", "")
            options.pop("torch", None)
            options["version"] = target.recipe.version
        platform = platform_for(target.platform, self._machine.platform).chosen(options)
        unchosen = device_for(target.backend)
        locked = self._is_locked(unchosen, options)

        @cache
        def wanted_with(device: Device) -> Wanted:
            variant = _variant(target, device, platform, table, options, given, locked=locked)
            return self._wanted(target, device, platform, table, options, given, variant, above)

        # The recipe above may be trying one toolkit after another.
        is_given = above and not given.keys().isdisjoint(unchosen.option_names)
        build_with = None if is_given else lambda device: wanted_with(device).build
        machine = unchosen.seen_under(platform.builders_emulator, self._machine)
        device, notes = unchosen.chosen(Request(target, options, machine, locked, build_with))
        wanted = wanted_with(device)
        unused = () if above else _notes_on_unused(wanted)
        return replace(wanted, notes=[*notes, *unused, *asked.notes_on_taken(typed), *wanted.notes])

    def _wanted(
        self,
        target: Target,
        device: Device,
        platform: Platform,
        table: RecipeTable,
        options: Options,
        given: Options,
        variant: Variant,
        above: tuple[str, ...],
    ) -> Wanted:
        recipe, notes = target.recipe, []
        with users_code(f"the recipe {recipe.name}"):
            build = recipe.build(variant)
        if not isinstance(build, Build):
            raise UsageError(f"the recipe {recipe.name} must return a Build, not {type(build).__name__}")
        build = build_system_named(build.build_system).complete(recipe.name, variant, platform, build)
        if target.backend in recipe.unbuilt:
            notes.append(f"{target.name} is not yet built: {recipe.unbuilt[target.backend]}")
        if "python" in given and variant.python and not build.wheel:
            raise NoBindings(f"{recipe.name} has no Python bindings", "leave out --python")
        if "torch" in given and not build_system_named(build.build_system).takes_torch:
            raise UsageError(f"{recipe.name} is no Python project, so --torch does not apply", "leave it out")
        system, parts = build_system_named(build.build_system), parts_of(recipe.name, build)
        asked.check_layout(target.name, parts, build)
        asked.refuse_reserved(variant.defines, {**system.reserved, **build.reserved})
        system.check_settings(target.name, variant, build)
        compilers.require_usable(target.name, variant, build, device)
        if variant.compiler:
            device.require_host_compiler(variant.compiler)
            build = replace(build, packages=[*build.packages, *variant.compiler.specs(platform.builder)])
        shared = graph_options(options) | platform.options() | {"toolchain": "locked" if variant.locked else "system"}
        if system.takes_torch and build.wheel and not self._python_for_torch:
            self._python_for_torch = build.wheel.python if variant.locked else str(variant.interpreter)
        dependencies = self._below(build, device, platform, shared, (*above, recipe.name))
        below = all_below(dependencies, lambda each: each.dependencies)
        for torch in (each.build for each in below if each.build.wheel and each.build.wheel.is_torch):
            build = system.on_own_torch(target.name, variant, platform, build, torch)
        build = device.complete(variant, _with_their_c_library(_without_provided(build, below), below))
        tools = (*base_specs(platform.builder), *device.packages(platform.builder), *system.packages)
        defines = {**system.standard_defines(variant, device, platform), **build.defines, **variant.defines}
        return Wanted(
            target=target,
            device=device,
            platform=platform,
            given=given,
            options=options,
            variant=variant,
            build=build,
            parts=parts,
            patches=select_patches(build.patches, given.get("patches", []), variant),
            pulls=asked.pulls_for(table, given),
            defines={name: value for name, value in defines.items() if value is not None},
            specs=platform.specs(target.name, variant, build, tools) if variant.locked else ((), ()),
            programs={} if variant.locked else self._programs(device, build),
            dependencies=dependencies,
            notes=[*notes, *build.notes],
        )

    def _is_locked(self, device: Device, options: Options) -> bool:
        machine = self._machine
        can_lock = machine.has_locked_toolchain and not device.prefers_system_toolchain(machine)
        locked = options.get("toolchain", "locked" if can_lock else "system") == "locked"
        if locked and not machine.has_locked_toolchain:
            raise UsageError(f"there is no locked toolchain for {machine.platform}", "pass --toolchain system")
        return locked

    def _programs(self, device: Device, build: Build) -> dict[str, Path]:
        systems = [build.build_system, *(["cmake"] if build.smoke_project else [])]
        wanted = {role: role for name in systems for role in build_system_named(name).programs}
        return self._machine.programs({**wanted, **device.programs()})

    def _below(
        self, build: Build, device: Device, platform: Platform, options: Options, above: tuple[str, ...]
    ) -> tuple[Wanted, ...]:
        """One toolchain and one device for the whole stack. A dependency's own build type yields only to a flag's."""
        if len(above) > DEEPEST:
            raise UsageError(f"the dependencies of {above[0]} are past the limit of {DEEPEST} levels")
        shared = cast(
            Options, {"build_type": "Release"} | {n: v for n, v in options.items() if n not in DEVICE_OPTIONS}
        )
        found = []
        for dependency in build.depends:
            target = replace(self._session.registry.dependency(dependency, device.backend), platform=platform.name)
            if target.recipe.name in above:
                raise UsageError(f"recipes depend on each other: {' -> '.join([*above, target.recipe.name])}")
            own = device.options() if are_akin(device.backend, target.backend) else {}
            table = self._session.table_of(target)
            written = self._session.settings.options({}, table)
            if getattr(table, "build_type", None) and "build_type" not in self._session.given:
                own["build_type"] = written["build_type"]
            known = self._dependencies.get(target.name)
            if not known or any(known.options.get(name) != value for name, value in own.items()):
                self._dependencies[target.name] = self._as_dependency(target, table, shared | own, above)
                self._require_one_device(self._dependencies[target.name], table, above)
            found.append(self._dependencies[target.name])
        return tuple(found)

    def _as_dependency(self, target: Target, table: RecipeTable, given: Options, above: tuple[str, ...]) -> Wanted:
        wanted = self.resolve(target, table, given, above)
        if self._python_for_torch and TORCH in wanted.build.provides:
            return self.resolve(target, table, given | {"python": self._python_for_torch}, above)
        return wanted

    def _require_one_device(self, below: Wanted, table: RecipeTable, above: tuple[str, ...]) -> None:
        overruling = {*self._session.given, *self._session.settings.variables}
        if own := [n for n in below.device.option_names if getattr(table, n, None) and n not in overruling]:
            written = self._session.settings.options({}, table)
            mixed = cast(Options, {**below.given, **{name: dict(written)[name] for name in own}})
            if self.resolve(below.target, table, mixed, above).device != below.device:
                raise UsageError(
                    f"{below.target.name} has its own {own[0].replace('_', '-')}, and {above[-1]} asks for another",
                    "a stack has one; set it at the top of kiln.toml, or give both recipes the same",
                )


def _variant(
    target: Target,
    device: Device,
    platform: Platform,
    table: RecipeTable,
    options: Options,
    given: Options,
    *,
    locked: bool,
) -> Variant:
    named = options.get("python", "")
    python = Path(named) if named and not is_a_version(named) else None
    if named and not (python or locked):
        raise UsageError(
            f"--python {named} is a locked Python, and the toolchain is the machine's", "name an interpreter"
        )
    variant = Variant(
        version=options.get("version", target.recipe.version),
        backend=target.backend,
        options=asked.resolve_options(target.recipe, table, given),
        build_type=options.get("build_type", "Release"),
        locked=locked,
        python=interpreter.version_of(python, runs=platform.runs_on_builder) if python else named or None,
        interpreter=python,
        torch=options.get("torch") or None,
        compiler=read_compiler(options.get("compiler", "")),
        sanitize=read_sanitizers(options.get("sanitize", "")),
        defines=asked.user_defines(table, device, given),
    )
    return device.shown_in(platform.shown_in(variant))


def _notes_on_unused(wanted: Wanted) -> Iterator[str]:
    target, others = wanted.target.name, [each for each in DEVICE_OPTIONS.values() if each.name in wanted.given]
    for kind in sorted({each.about.device for each in others} - {wanted.device.name}):
        flags = " and ".join(f"--{each.flag}" for each in DEVICE_OPTIONS.values() if each.about.device == kind)
        yield f"{target} has no {kind} in it, so {flags} do not apply"
    if "glibc" in wanted.given and "glibc" not in wanted.platform.options():
        yield f"{target} is no cross build for Linux, so --glibc does not apply"


def _with_their_c_library(build: Build, below: Sequence[Wanted]) -> Build:
    """What was built on a newer one can be neither linked nor run on the usual one."""
    theirs = sorted(spec for each in below for spec in each.build.packages if spec.startswith("sysroot_"))
    return replace(build, packages=[theirs[-1], *build.packages]) if theirs else build


def _without_provided(build: Build, below: Sequence[Wanted]) -> Build:
    """A dependency takes the place of the package of its name."""
    provided = {name.lower() for each in below for name in (each.target.recipe.name, *each.build.provides)}
    if not provided:
        return build
    return replace(
        build,
        packages=[spec for spec in build.packages if spec_name(spec) not in provided],
        public_packages=[spec for spec in build.public_packages if spec_name(spec) not in provided],
    )


def _require_platform(target: Target) -> None:
    recipe = target.recipe
    if recipe.platforms and target.platform not in recipe.platforms:
        reason = recipe.lacks.get(target.platform, f"it is written for {', '.join(recipe.platforms)}")
        raise UsageError(f"{recipe.name} does not build on {target.platform}: {reason}")
