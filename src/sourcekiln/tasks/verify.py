"""A target's checks on any install, also one that sourcekiln did not make."""

from pathlib import Path

from sourcekiln.build.runner import Runner
from sourcekiln.checks.device_code import check_architectures
from sourcekiln.checks.run_paths import check_run_paths
from sourcekiln.checks.smoke import SmokeRun
from sourcekiln.errors import UsageError
from sourcekiln.model.check import Check
from sourcekiln.model.cuda import Architectures
from sourcekiln.model.manifest import read_manifests
from sourcekiln.model.plan import Toolchain
from sourcekiln.model.recipe import CUDA_BACKENDS, PREFIX, Build, Variant
from sourcekiln.pipeline.proving import check_install, run_programs
from sourcekiln.pipeline.staging import compile_smoke_project
from sourcekiln.planning.variant import resolve_options
from sourcekiln.settings.schema import RecipeTable
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.tasks.installed import checks_outcome
from sourcekiln.toolchain import system
from sourcekiln.toolchain.architectures import parse_architectures
from sourcekiln.toolchain.environment import open_workspace


def verify(call: Call) -> Outcome:
    options = call.session.options
    prefix = Path(options["prefix"]) if "prefix" in options else call.session.prefix_of(*call.resolve())
    if prefix.is_file():
        from sourcekiln.store.archive import unpack

        with call.session.store.scratch() as scratch:
            return _verify(call, unpack(prefix, scratch))
    if not prefix.is_dir():
        raise UsageError(f"{prefix} does not exist", "name an install or a package with --prefix")
    return _verify(call, prefix)


def _verify(call: Call, prefix: Path) -> Outcome:
    required = call.session.options.get("require_device", False)
    # A manifest says all that is needed, so its recipe does not have to be known here.
    manifests = read_manifests(prefix)
    wanted = [m for m in manifests if m.target == call.named] if call.named else manifests
    wanted = [m for m in wanted if not any(m.recipe in other.depends for other in wanted)]
    if len(wanted) > 1:
        raise UsageError(f"{prefix} holds {' and '.join(m.target for m in wanted)}", "name the one to verify")
    if wanted:
        call.target = wanted[0].target
        python = Path(call.session.given["python"]) if "python" in call.session.given else None
        return checks_outcome(call.target, check_install(prefix, wanted[0], python, require_device=required))
    checks = _check_foreign_install(call, prefix, required)
    return checks_outcome(str(call.target), checks)


def _check_foreign_install(call: Call, prefix: Path, required: bool) -> list[Check]:
    session = call.session
    recipe, backend = call.resolve()
    options = resolve_options(recipe, session.settings.recipes.get(recipe.name, RecipeTable()), session.given)
    build = recipe.build(Variant(session.given.get("version", recipe.version), backend, options, locked=False))
    libraries = [path for folder in ("lib*", "lib/*-linux-gnu") for path in prefix.glob(f"{folder}/*.so*")]
    own = [path for path in libraries if recipe.name.removeprefix("lib") in path.name]
    checks = [check_run_paths(prefix, own, None)]
    if backend in CUDA_BACKENDS and build.device_code:
        arch = session.given.get("cuda_arch")
        asked = parse_architectures(arch).architectures if arch else Architectures()
        checks.append(check_architectures(own or prefix.glob("bin/*"), asked))

    run = SmokeRun(prefix, require_device=required)
    compiled = _compile_against(call, build, prefix) if build.smoke_project else prefix
    if not build.smoke:
        checks += run_programs(run, prefix, [], backend, require_device=required)
    for smoke in build.smoke:
        folder = compiled if (compiled / smoke.command[0]).exists() else prefix
        checks += run_programs(run, folder, [smoke], backend, require_device=required)
    return [*checks, run.check_libraries({path.name for path in own})]


def _compile_against(call: Call, build: Build, prefix: Path) -> Path:
    """With the machine's compiler, as the install's consumers would. Returns the prefix that the programs are in."""
    toolchain = Toolchain(programs=system.find_programs(cuda=False), variables=system.compiler_variables())
    work = call.session.work_root / f"{call.target}.verify"
    space = open_workspace(call.session.store, toolchain, work, verbose=call.session.options.get("verbose", False))
    finding = {"CMAKE_PREFIX_PATH": str(prefix), "CMAKE_INSTALL_RPATH_USE_LINK_PATH": "ON"}
    compile_smoke_project(Runner(space, str(call.target), "verify").start(), call.resolve()[0].name, build, finding, 2)
    return space.real(PREFIX)
