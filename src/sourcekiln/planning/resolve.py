"""From settings and a machine to what a target and its dependencies ask for. Nothing is downloaded or written."""

from functools import cache, partial
from pathlib import Path
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from sourcekiln.accelerators import accelerator_of
from sourcekiln.artifacts import interpreter
from sourcekiln.buildsystems import build_system_named
from sourcekiln.errors import UsageError, users_code
from sourcekiln.model.cuda import Cuda
from sourcekiln.model.graph import all_below, dependencies_first
from sourcekiln.model.machine import Machine
from sourcekiln.model.options import Options, graph_options
from sourcekiln.model.recipe import Build, Value, Variant
from sourcekiln.model.source import Part, Patch, Pull
from sourcekiln.model.target import Target
from sourcekiln.planning import variant as asked
from sourcekiln.planning.definitions import translate_table
from sourcekiln.planning.session import Session
from sourcekiln.settings.schema import RecipeTable
from sourcekiln.settings.toml_recipe import parts_of
from sourcekiln.sources.patch_files import select_patches
from sourcekiln.toolchain.packages import base_specs, merged_specs, spec_name

DEEPEST = 100


class Wanted(Struct, frozen=True, kw_only=True):
    """A target with all its settings resolved, and nothing pinned yet."""

    target: Target
    given: Options
    options: Options
    variant: Variant
    build: Build
    parts: list[Part]
    patches: list[Patch]
    pulls: list[Pull]
    defines: dict[str, Value]
    specs: tuple[str, ...]
    """Of the locked toolchain; none for the machine's."""
    linked_specs: tuple[str, ...] = ()
    """In a cross build, those for the platform that is built for."""
    programs: dict[str, Path]
    dependencies: tuple["Wanted", ...]
    notes: list[str]

    def stack(self) -> list["Wanted"]:
        return dependencies_first(self, lambda each: each.dependencies)


def resolve(session: Session, target: Target, given: Options, machine: Machine) -> Wanted:
    try:
        wanted = _Resolver(session, machine).resolve(target, session.table_of(target), given, ())
    except UsageError as error:
        from sourcekiln.planning.refusals import all_that_must_change

        attempt = partial(resolve_with, session, machine)
        raise all_that_must_change(target, session.written_table_of(target), given, attempt) or error from None
    seen: dict[str, Wanted] = {}
    for member in wanted.stack():
        if (other := seen.setdefault(member.target.recipe.name, member)) is not member:
            raise UsageError(f"{target.name} needs both {other.target.name} and {member.target.name} in one prefix")
    return wanted


def resolve_with(session: Session, machine: Machine, target: Target, table: RecipeTable, given: Options) -> Wanted:
    """With other options and definitions than the project's table has."""
    return _Resolver(session, machine).resolve(target, translate_table(target, table)[0], given, ())


class _Resolver:
    def __init__(self, session: Session, machine: Machine) -> None:
        self._session = session
        self._machine = machine
        self._dependencies: dict[str, Wanted] = {}

    def resolve(self, target: Target, table: RecipeTable, given: Options, above: tuple[str, ...]) -> Wanted:
        """`above` names the recipes that this one is a dependency of."""
        _require_platform(target)
        given, typed = self._session.translated(target, table, given)
        asked.refuse_untaken(typed, translate_table(target, table)[1])
        options = self._session.settings.options(given, table)
        if above:
            options.pop("python", None)
            options["version"] = target.recipe.version
        if is_cross := self._is_cross(target):
            from sourcekiln.planning import crossing

            crossing.require_possible(target, options, self._machine)
        accelerator, locked = accelerator_of(target.backend), self._is_locked(target, options)

        @cache
        def wanted_with(cuda: Cuda | None) -> Wanted:
            variant = self._variant(target, table, options, given, cuda, locked=locked)
            return self._wanted(target, table, options, given, variant, above)

        is_given = above and "cuda" in given  # by the recipe above, which is trying one toolkit after another
        build_with = None if is_given else lambda cuda: wanted_with(cuda).build
        machine = Machine(self._machine.platform) if is_cross else self._machine  # the builder's cards say nothing
        cuda, notes = accelerator.choose(target, options, given, machine, locked=locked, build_with=build_with)
        if "glibc" in given and not above and not wanted_with(cuda).variant.glibc:
            notes.append(f"{target.name} is no cross build for Linux, so --glibc does not apply")
        wanted = wanted_with(cuda)
        return replace(wanted, notes=[*notes, *asked.notes_on_taken(typed), *wanted.notes])

    def _wanted(
        self,
        target: Target,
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
        build = build_system_named(build.build_system).complete(recipe.name, variant, build)
        if target.backend in recipe.unbuilt:
            notes.append(f"{target.name} is not yet built: {recipe.unbuilt[target.backend]}")
        if "python" in given and variant.python and not build.wheel:
            raise UsageError(f"{recipe.name} has no Python bindings", "leave out --python")
        system, parts = build_system_named(build.build_system), parts_of(recipe.name, build)
        asked.check_layout(target.name, parts, build)
        asked.refuse_reserved(variant.defines, {**system.reserved, **build.reserved})
        system.check_settings(target.name, variant, build)
        dependencies = self._below(build, variant, options, (*above, recipe.name))
        build = accelerator_of(variant.backend).complete(variant, _without_provided(build, dependencies))
        specs, linked_specs = self._specs(target, variant, build) if variant.locked else ((), ())
        defines = {**system.standard_defines(variant), **build.defines, **variant.defines}
        return Wanted(
            target=target,
            given=given,
            options=options,
            variant=variant,
            build=build,
            parts=parts,
            patches=select_patches(build.patches, given.get("patches", []), variant),
            pulls=asked.pulls_for(table, given),
            defines={name: value for name, value in defines.items() if value is not None},
            specs=specs,
            linked_specs=linked_specs,
            programs={} if variant.locked else self._programs(variant, build),
            dependencies=dependencies,
            notes=[*notes, *build.notes],
        )

    def _is_cross(self, target: Target) -> bool:
        return target.platform != self._machine.platform

    def _is_locked(self, target: Target, options: Options) -> bool:
        machine, accelerator = self._machine, accelerator_of(target.backend)
        can_lock = machine.has_locked_toolchain and not accelerator.prefers_system_toolchain(machine)
        locked = options.get("toolchain", "locked" if can_lock else "system") == "locked"
        if locked and not machine.has_locked_toolchain:
            raise UsageError(f"there is no locked toolchain for {machine.platform}", "pass --toolchain system")
        return locked

    def _variant(
        self, target: Target, table: RecipeTable, options: Options, given: Options, cuda: Cuda | None, *, locked: bool
    ) -> Variant:
        python = Path(options["python"]) if options.get("python") else None
        is_cross, glibc = self._is_cross(target), ""
        if is_cross:
            from sourcekiln.planning.crossing import glibc_for

            glibc = glibc_for(target, options)
        return Variant(
            version=options.get("version", target.recipe.version),
            backend=target.backend,
            options=asked.resolve_options(target.recipe, table, given),
            build_type=options.get("build_type", "Release"),
            locked=locked,
            cuda=cuda,
            python=interpreter.version_of(python, runs=not is_cross) if python else None,
            platform=target.platform,
            interpreter=python,
            defines=asked.user_defines(table, target.backend, given, cuda),
            cross=is_cross,
            glibc=glibc,
        )

    def _specs(self, target: Target, variant: Variant, build: Build) -> tuple[tuple[str, ...], tuple[str, ...]]:
        tools = (
            base_specs(self._machine.platform),
            accelerator_of(variant.backend).packages(variant, self._machine),
            build_system_named(build.build_system).packages,
        )
        if not variant.cross:
            return merged_specs(*tools, build.packages, build.build_packages, build.linked_packages), ()
        from sourcekiln.planning import crossing

        crossing.refuse_native_code(target.name, variant, build)
        return crossing.split_specs(variant, build, *tools)

    def _programs(self, variant: Variant, build: Build) -> dict[str, Path]:
        systems = [build.build_system, *(["cmake"] if build.smoke_project else [])]
        roles = [role for name in systems for role in build_system_named(name).programs]
        return self._machine.programs([*roles, *accelerator_of(variant.backend).programs])

    def _below(self, build: Build, variant: Variant, options: Options, above: tuple[str, ...]) -> tuple[Wanted, ...]:
        """One toolchain and one CUDA for the whole stack. A dependency's own build type yields only to a flag's."""
        if len(above) > DEEPEST:
            raise UsageError(f"the dependencies of {above[0]} are past the limit of {DEEPEST} levels")
        shared = graph_options(options)
        shared.pop("cuda", None)
        shared.pop("cuda_arch", None)
        shared |= {"toolchain": "locked" if variant.locked else "system"}
        shared |= {"glibc": variant.glibc} if variant.glibc else {}
        shared |= {"build_type": options.get("build_type", "Release")}
        found = []
        for dependency in build.depends:
            target = replace(self._session.registry.dependency(dependency, variant.backend), platform=variant.platform)
            if target.recipe.name in above:
                raise UsageError(f"recipes depend on each other: {' -> '.join([*above, target.recipe.name])}")
            accelerator = accelerator_of(variant.backend)
            own = accelerator.shared_options(variant) if accelerator is accelerator_of(target.backend) else {}
            table = self._session.table_of(target)
            written = self._session.settings.options({}, table)
            if getattr(table, "build_type", None) and "build_type" not in self._session.given:
                own["build_type"] = written["build_type"]
            known = self._dependencies.get(target.name)
            if not known or any(known.options.get(name) != value for name, value in own.items()):
                self._dependencies[target.name] = self.resolve(target, table, shared | own, above)
                self._require_one_cuda(self._dependencies[target.name], table, above)
            found.append(self._dependencies[target.name])
        return tuple(found)

    def _require_one_cuda(self, below: Wanted, table: RecipeTable, above: tuple[str, ...]) -> None:
        overruling = {*self._session.given, *self._session.settings.variables}
        own = [name for name in ("cuda", "cuda_arch") if getattr(table, name, None) and name not in overruling]
        if own and below.variant.cuda:
            written = self._session.settings.options({}, table)
            mixed = cast(Options, {**below.given, **{name: dict(written)[name] for name in own}})
            if self.resolve(below.target, table, mixed, above).variant.cuda != below.variant.cuda:
                raise UsageError(
                    f"{below.target.name} has its own {own[0].replace('_', '-')}, and {above[-1]} asks for another",
                    "a stack has one; set it at the top of kiln.toml, or give both recipes the same",
                )


def _without_provided(build: Build, dependencies: tuple[Wanted, ...]) -> Build:
    """A dependency takes the place of the package of its name."""
    below = all_below(dependencies, lambda each: each.dependencies)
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
