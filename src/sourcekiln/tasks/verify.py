"""A target's checks on any install, also one that sourcekiln did not make."""

from pathlib import Path

from sourcekiln.accelerators import device_for
from sourcekiln.accelerators.protocol import Device
from sourcekiln.buildsystems import build_system_named
from sourcekiln.checks.launching import Launcher
from sourcekiln.checks.run_paths import check_run_paths
from sourcekiln.checks.smoke import SmokeRun
from sourcekiln.commands.runner import Runner
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.install.moved import relocate_in_place
from sourcekiln.install.prefix import make_folders
from sourcekiln.model.check import Check
from sourcekiln.model.manifest import Manifest, read_manifests
from sourcekiln.model.recipe import PREFIX, Build, Variant
from sourcekiln.model.toolchain import Toolchain
from sourcekiln.pipeline.staging import compile_smoke_project
from sourcekiln.pipeline.workspaces import with_compilers
from sourcekiln.planning.variant import resolve_options
from sourcekiln.platforms import platform_for
from sourcekiln.proof.install_checks import check_install, device_variables, run_programs, run_suites
from sourcekiln.proof.trust import require_vouched
from sourcekiln.store.archive import unpack
from sourcekiln.store.signatures import ENDING, TrustedKeys
from sourcekiln.tasks.call import Call, Checked
from sourcekiln.toolchain import system


def verify(call: Call) -> Checked:
    options = call.session.options
    prefix = Path(options["prefix"]) if "prefix" in options else call.session.prefix_for(call.target)
    if (trusted := options.get("trusted_keys")) and prefix.exists():
        if prefix.is_dir() and (manifests := read_manifests(prefix)):
            require_vouched(call.session.settings.home, prefix, manifests)
        else:
            _require_signed(prefix, TrustedKeys(trusted))
    if prefix.is_file():
        with call.session.store.scratch() as scratch:
            unpacked = unpack(prefix, scratch)
            for manifest in read_manifests(unpacked):
                make_folders(unpacked, manifest)
                relocate_in_place(unpacked, manifest)
            return _verify(call, unpacked)
    if not prefix.is_dir():
        raise UsageError(f"{prefix} does not exist", "name an install or a package with --prefix")
    return _verify(call, prefix)


def _require_signed(package: Path, trusted: TrustedKeys) -> None:
    try:
        trusted.require_signed(package)
    except UsageError:
        raise
    except KilnError as error:
        raise KilnError(
            f"{package} is refused: {error.message}",
            f"name a package that has its signature beside it, as NAME{ENDING}; --trusted-keys '' runs it unchecked",
        ) from None


def _plain_name(call: Call, manifests: list[Manifest]) -> str | None:
    return call.named if any(each.target == call.named for each in manifests) else call.target.plain_name


def _verify(call: Call, prefix: Path) -> Checked:
    required = call.session.options.get("require_device", False)
    # A manifest says all that is needed, so its recipe does not have to be known here.
    manifests = read_manifests(prefix)
    wanted = [m for m in manifests if m.target == _plain_name(call, manifests)] if call.named else manifests
    wanted = [m for m in wanted if not any(m.recipe in other.depends for other in wanted)]
    if len(wanted) > 1:
        raise UsageError(f"{prefix} holds {' and '.join(m.target for m in wanted)}", "name the one to verify")
    if wanted:
        python = call.session.given.get("python")
        checks = check_install(prefix, wanted[0], python, require_device=required, session=call.session)
        checks += run_suites(prefix, wanted[0], call.flags.filter, require_device=required, session=call.session)
        return Checked(wanted[0].target, checks)
    if call.target.platform != call.session.machine.platform:
        raise UsageError(f"{prefix} has no manifest, so only {call.target.platform} itself can verify it")
    return Checked(call.target.name, _check_foreign_install(call, prefix, required))


def _check_foreign_install(call: Call, prefix: Path, required: bool) -> list[Check]:
    session = call.session
    recipe, backend = call.target.recipe, call.target.backend
    options = resolve_options(recipe, session.table_of(call.target), session.given)
    build = recipe.build(Variant(session.given.get("version", recipe.version), backend, options, locked=False))
    libraries = [path for folder in ("lib*", "lib/*-linux-gnu") for path in prefix.glob(f"{folder}/*.so*")]
    own = [path for path in libraries if recipe.name.removeprefix("lib") in path.name]
    checks = [check_run_paths(prefix, own, None)]
    device = device_for(backend).as_asked(session.given, session.machine)
    if build.device_code and (held := device.check_binaries(own or prefix.glob("bin/*"))):
        checks.append(held)

    run = SmokeRun(prefix, Launcher(), device_variables(device, Launcher()), require_device=required)
    compiled = _compile_against(call, device, build, prefix) if build.smoke_project else prefix
    if not build.smoke:
        checks += run_programs(run, prefix, [], device, require_device=required)
    for smoke in build.smoke:
        folder = compiled if (compiled / smoke.command[0]).exists() else prefix
        checks += run_programs(run, folder, [smoke], device, require_device=required)
    checks.append(run.check_libraries({path.name for path in own}))
    has_program = any((prefix / smoke.command[0]).exists() for smoke in build.smoke)
    if all(check.status == "not-run" for check in checks) and not has_program:
        checks.append(Check("install", "failed", f"{prefix} has no manifest, library or program of {recipe.name}"))
    return checks


def _compile_against(call: Call, device: Device, build: Build, prefix: Path) -> Path:
    """With the machine's compiler, as the install's consumers would. Returns the prefix that the programs are in."""
    toolchain = Toolchain(
        programs=call.session.machine.programs({role: role for role in build_system_named("cmake").programs}),
        variables=system.compiler_variables(),
    )
    work = call.session.work_trees / f"{call.target.name}.verify"
    here = call.session.machine.platform
    space = with_compilers(call.session, toolchain, work, device, platform_for(here, here))
    finding = {"CMAKE_PREFIX_PATH": str(prefix), "CMAKE_INSTALL_RPATH_USE_LINK_PATH": "ON"}
    compile_smoke_project(Runner(space, call.target.name, "verify").start(), call.target.recipe.name, build, finding, 2)
    return space.real(PREFIX)
