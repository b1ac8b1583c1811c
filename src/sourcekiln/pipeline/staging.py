"""The first half of the install stage: a complete, self-contained prefix inside the work tree."""

import shutil
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.buildsystems import build_system_named, cmake
from sourcekiln.checks.run_paths import check_run_paths
from sourcekiln.commands.runner import Runner
from sourcekiln.errors import KilnError, first_few
from sourcekiln.install import stand_in_prefix
from sourcekiln.install.bundling import Bundler
from sourcekiln.install.public_packages import add_public_packages
from sourcekiln.install.relocate import relocate, require_inside_prefix
from sourcekiln.install.spoilt_prefix import require_whole_prefix
from sourcekiln.install.static_libraries import is_thin, neutralise_stamps
from sourcekiln.install.stripping import strip_bundled
from sourcekiln.model.manifest import manifest_path
from sourcekiln.model.recipe import BUILD, DEPENDENCIES, PREFIX, ROOT, Build, Value
from sourcekiln.model.workspace import LOGS, Workspace
from sourcekiln.pipeline import recording, settled_files
from sourcekiln.pipeline.components import record_components
from sourcekiln.pipeline.steps import run_steps
from sourcekiln.plan import Plan
from sourcekiln.sources.assemble import copy_source_folder
from sourcekiln.sources.lfs import pointers_in
from sourcekiln.store.blobs import Store
from sourcekiln.toolchain.chosen_compiler import require_its_marks
from sourcekiln.toolchain.provision import helper

_WHOLE = ROOT / "whole"


def stage_install(store: Store, plan: Plan, space: Workspace, jobs: int) -> None:
    runner, builder = Runner(space, plan.name, "install").start(), build_system_named(plan.build.build_system)
    settled, prefix = settled_files.take(plan, space), space.real(PREFIX)
    with stand_in_prefix.installing(space, settled):
        own = replace(runner, space=builder.prepare(space, plan), paths=builder.user_paths(space, plan))
        builder.install(own, plan)
        settled = settled_files.only_listed(prefix, settled, builder.installed_files(space)) if settled else {}
        before = settled_files.change_times(prefix) if settled and plan.build.after_install else {}
        run_steps(own, plan, plan.build.after_install)
        settled = settled_files.still(prefix, settled, before) if before else settled
        _fill_thin_archives(own)
    require_inside_prefix(space, plan.name)
    if pointers := pointers_in(space.real(PREFIX)):
        raise KilnError(
            f"{plan.name} would install Git LFS pointers in place of {first_few(sorted(pointers))}",
            "take a `git` source and run `kiln lock --update`; in a folder, run `git lfs pull`",
        )

    bundler = Bundler(
        space,
        partial(helper, store, plan.toolchain, "patchelf"),
        builder.lent_libraries(plan),
        shares=bool(plan.variant.torch),
    )
    bundler.settled = {f"{prefix}/{name}" for name in settled}
    modes = recording.modes_in(plan.name, bundler.prefix)
    _require_device_code(plan, bundler.prefix)
    require_its_marks(plan.name, plan.variant, bundler.prefix)
    plan.platform.require_own_code(plan.name, bundler.prefix)  # before the bundler looks for a wrong file's libraries
    for path in bundler.unsettled():
        # A step may have linked in a file of the toolchain, which must not change.
        if path.suffix == ".a" and not path.is_symlink() and path.stat().st_nlink == 1:
            neutralise_stamps(path)
    for script in plan.build.smoke_scripts:
        files.write_atomically(
            bundler.prefix / f"libexec/kiln/{plan.recipe.name}/scripts/{script.name}", script.read_bytes()
        )
    bundler.add_soname_links()
    bundler.make_self_contained()
    bundler.add_opened(plan.build.opened_libraries)
    add_public_packages(space, bundler, plan.build.public_packages)
    unrelocated = relocate(space, bundler)
    if plan.build.smoke_project:
        relocated = set(bundler.unsettled())
        finding = {"CMAKE_PREFIX_PATH": _whole_prefix(space), **plan.platform.smoke_defines(plan.variant)}
        compile_smoke_project(runner, plan.recipe.name, plan.build, finding, jobs)
        bundler.make_self_contained()
        unrelocated |= relocate(space, bundler, relocated)
    if not space.toolchain:  # with the locked one, the bundler has refused whatever it could not find
        _require_libraries(plan, space, bundler.borrowed)
    files.remove_tree(space.real(_WHOLE))
    plan.platform.bundle(plan.name, space, bundler, plan.device.dll_folders(space))
    plan.platform.require_own_code(plan.name, bundler.prefix)
    unstripped, components = strip_bundled(space, bundler), record_components(store, plan, space, bundler)
    wheel = builder.wheel_of(space, plan)
    manifest = recording.manifest_of(plan, bundler, components, modes, unrelocated, wheel, unstripped, settled)
    require_whole_prefix(
        bundler.prefix, manifest, plan.build, space.real(LOGS / "build.log").read_text(errors="replace"), settled
    )
    files.write_atomically(manifest_path(bundler.prefix, plan.recipe.name), manifest.encode())
    settled_files.note_install(plan)


def _fill_thin_archives(runner: Runner) -> None:
    """A thin archive only names its objects, by their way from where it was made."""
    space, ar = runner.space, runner.space.environment.get("AR", "ar")
    prefix, build = space.real(PREFIX), space.real(BUILD)
    for library in filter(is_thin, sorted(prefix.rglob("*.a"))):
        name = library.relative_to(prefix).as_posix()
        made = (
            each for each in sorted(build.rglob("*.a")) if is_thin(each) and each.read_bytes() == library.read_bytes()
        )
        original = next((BUILD / each.relative_to(build).as_posix() for each in made), PREFIX / name)
        if not (members := runner.output([ar, "t", original]).splitlines()):
            raise KilnError(
                f"{runner.target} installs {name}, a thin archive whose objects cannot be found",
                "have the project run `ar` without T or --thin",
            )
        library.unlink()
        runner.run([ar, "qcsD", PREFIX / name, *members])


def _require_device_code(plan: Plan, prefix: Path) -> None:
    check = plan.device.check_binaries(files.walk_files(prefix)) if plan.build.device_code else None
    if check and check.status == "failed":
        raise KilnError(
            f"{plan.name} {check.detail}",
            f"{plan.device.how_to_get_its_code()}; if it has no kernels of its own, set device-code = false",
        )


def _whole_prefix(space: Workspace) -> PurePosixPath:
    """The staged install together with its dependencies, as a consumer will find them."""
    files.fresh_folder(space.real(_WHOLE))
    for folder in (DEPENDENCIES, PREFIX):
        files.link_tree(space.real(folder), space.real(_WHOLE))
    return _WHOLE


def _require_libraries(plan: Plan, space: Workspace, borrowed: Collection[str]) -> None:
    together = space.real(_whole_prefix(space))
    check = check_run_paths(together, files.walk_files(together), None, borrowed)
    if check.status == "failed":
        raise KilnError(f"{plan.name} would not load: {check.detail}", "have the project install that library")


def compile_smoke_project(runner: Runner, recipe: str, build: Build, finding: Mapping[str, Value], jobs: int) -> None:
    """Build it as a consumer would, and stage its programs. `finding` tells CMake where the install is."""
    assert build.smoke_project
    folder = ROOT / "smoke"
    source = files.fresh_folder(runner.space.real(folder)) / "src"
    copy_source_folder(build.smoke_project, source, ())
    shutil.copy(Path(__file__).with_name("kiln_check.h"), source)
    defines: dict[str, Value] = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_PREFIX": f"{PREFIX}/libexec/kiln/{recipe}",
        "CMAKE_BUILD_WITH_INSTALL_RPATH": True,  # or the length of the work tree's path would show in the programs
    }
    cmake.configure_project(runner, folder / "src", folder / "build", {**defines, **finding, **build.smoke_defines})
    cmake.build_project(runner, folder / "build", jobs)
    cmake.install_project(runner, folder / "build")
