"""Turning a chosen toolchain into a place where commands run."""

import os
import shlex
import shutil
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from sourcekiln import files, report
from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.plan import Toolchain
from sourcekiln.model.recipe import DEPENDENCIES, ROOT, TOOLCHAIN
from sourcekiln.model.workspace import Workspace
from sourcekiln.store.blobs import Store
from sourcekiln.toolchain import conda, sandbox
from sourcekiln.toolchain.repair import discard_if_damaged

_NEEDED_BY_THE_SYSTEM = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "INCLUDE", "LIB", "SDKROOT", "DEVELOPER_DIR")


def _environments(store: Store, toolchain: Toolchain) -> list[Path]:
    wanted = ((toolchain.packages, toolchain.sandboxed), (toolchain.helpers if toolchain.sandboxed else (), False))
    return [conda.environment_folder(store, packages, sandboxed=inside) for packages, inside in wanted if packages]


def is_ready(store: Store, toolchain: Toolchain) -> bool:
    return all(map(conda.is_installed, _environments(store, toolchain)))


def prepare(store: Store, toolchain: Toolchain) -> Path | None:
    """Install what a build will need. Returns the locked toolchain's folder."""
    if toolchain.helpers and (toolchain.sandboxed or toolchain.locked):
        conda.install(store, toolchain.helpers, sandboxed=False)
    return conda.install(store, toolchain.packages, sandboxed=toolchain.sandboxed) if toolchain.locked else None


def discard_damaged(store: Store, toolchain: Toolchain) -> bool:
    """Returns whether there was damage. The next workspace then installs the toolchain again."""
    damaged = [name for folder in _environments(store, toolchain) for name in discard_if_damaged(folder)]
    if damaged:
        report.note(f"the toolchain is damaged ({first_few(damaged, 3)}); installing it again")
    return bool(damaged)


def helper(store: Store, toolchain: Toolchain, name: str) -> Path:
    """bwrap or patchelf: the locked one where it can be had."""
    if toolchain.helpers:
        return conda.install(store, toolchain.helpers, sandboxed=False) / "bin" / name
    if found := shutil.which(name):
        return Path(found)
    raise KilnError(f"{name} is needed, but it is not installed and the network is off")


def open_workspace(store: Store, toolchain: Toolchain, work: Path, *, verbose: bool) -> Workspace:
    folder = prepare(store, toolchain)
    ccache = store.home / "ccache"
    for needed in (ccache, work / "tmp", work / "build"):
        needed.mkdir(parents=True, exist_ok=True)
    space = Workspace(work, folder, cmake=str(toolchain.programs.get("cmake", "cmake")), verbose=verbose)
    if toolchain.sandboxed:
        space = replace(space, sandbox=sandbox.entry_command(helper(store, toolchain, "bwrap"), work, folder, ccache))

    scratch = space.seen(ROOT / "tmp")
    environment = {
        **dict.fromkeys(("HOME", "TMPDIR", "TEMP", "TMP"), scratch),
        "LC_ALL": "C",
        "TZ": "UTC",
        "SOURCE_DATE_EPOCH": str(files.EPOCH),
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "GIT_CEILING_DIRECTORIES": space.seen(ROOT),
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 refuses older projects without it
        "CUDAFLAGS": "--objdir-as-tempdir",  # or else the name of a temporary file gets into the object
        "CCACHE_DIR": str(sandbox.CCACHE if space.sandbox else ccache),
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_MAXSIZE": "20G",
        # Another toolchain's hard link changes a header's ctime. The others let precompiled headers be cached.
        "CCACHE_SLOPPINESS": "include_file_ctime,pch_defines,time_macros",
        "CCACHE_STATSLOG": space.seen(ROOT / "logs/ccache.log"),
    }
    environment |= _locked_variables(space) if folder else _system_variables(space, toolchain)
    if not space.sandbox:
        mapped = {work: ROOT} | ({folder: TOOLCHAIN} if folder else {})
        flags = shlex.join(f"-ffile-prefix-map={real}={fixed}" for real, fixed in mapped.items())
        environment |= {"CFLAGS": flags, "CXXFLAGS": flags, "CCACHE_BASEDIR": str(work)}
    return replace(space, environment=environment, defines=_defines(space, toolchain))


def _search_path(space: Workspace, *folders: PurePosixPath) -> str:
    return os.pathsep.join(map(space.seen, folders))


def _locked_variables(space: Workspace) -> dict[str, str]:
    assert space.toolchain
    programs = TOOLCHAIN / "bin"
    triple = next(space.toolchain.glob("*/sysroot")).parent.name
    cuda = [TOOLCHAIN / path.relative_to(space.toolchain) for path in space.toolchain.glob("targets/*")]
    libraries = [DEPENDENCIES / "lib", TOOLCHAIN / "lib"]
    return {
        "PATH": _search_path(space, programs, DEPENDENCIES / "bin"),
        "CC": space.seen(programs / f"{triple}-gcc"),
        "CXX": space.seen(programs / f"{triple}-g++"),
        "CUDAHOSTCXX": space.seen(programs / f"{triple}-g++"),
        # The other nvcc, under targets/, cannot find its own parts.
        **({"CUDACXX": space.seen(programs / "nvcc")} if cuda else {}),
        "C_INCLUDE_PATH": space.seen(TOOLCHAIN / "include"),
        "CPLUS_INCLUDE_PATH": space.seen(TOOLCHAIN / "include"),
        "LIBRARY_PATH": _search_path(space, *libraries),
        # Without -L, GCC finds its own libstdc++ first, which is older than the one that the packages need.
        "LDFLAGS": f"-L{space.seen(TOOLCHAIN / 'lib')} -Wl,-rpath-link,{_search_path(space, *libraries)}",
        "CMAKE_PREFIX_PATH": _search_path(space, DEPENDENCIES, TOOLCHAIN, *cuda),
        "PKG_CONFIG_LIBDIR": _search_path(
            space, *(library / "pkgconfig" for library in libraries), TOOLCHAIN / "share/pkgconfig"
        ),
    }


def _system_variables(space: Workspace, toolchain: Toolchain) -> dict[str, str]:
    programs = toolchain.programs
    # CMake searches beside everything on PATH, which is how an active conda environment gets into builds.
    conda_prefix = os.environ.get("CONDA_PREFIX")
    path = [entry for entry in os.get_exec_path() if not (conda_prefix and entry.startswith(conda_prefix))]
    return {
        **{name: os.environ[name] for name in _NEEDED_BY_THE_SYSTEM if name in os.environ},
        "PATH": os.pathsep.join([space.seen(DEPENDENCIES / "bin"), *path]),
        "CC": str(programs["cc"]),
        "CXX": str(programs["c++"]),
        **({"CUDACXX": str(programs["nvcc"]), "CUDAHOSTCXX": str(programs["c++"])} if "nvcc" in programs else {}),
        "CMAKE_PREFIX_PATH": space.seen(DEPENDENCIES),
        "PKG_CONFIG_PATH": space.seen(DEPENDENCIES / "lib/pkgconfig"),
    }


def _defines(space: Workspace, toolchain: Toolchain) -> dict[str, str]:
    defines = {"CMAKE_MAKE_PROGRAM": str(toolchain.programs["ninja"])} if toolchain.programs else {}
    if launcher := "ccache" if toolchain.locked else toolchain.programs.get("ccache"):
        defines |= {f"CMAKE_{language}_COMPILER_LAUNCHER": str(launcher) for language in ("C", "CXX", "CUDA")}
    if toolchain.locked and not space.sandbox:
        defines["CMAKE_IGNORE_PREFIX_PATH"] = "/;/usr;/usr/local;/opt"
    return defines
