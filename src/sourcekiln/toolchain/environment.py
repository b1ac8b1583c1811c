"""Turning a chosen toolchain into a place where commands run."""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.model.recipe import DEPENDENCIES, ROOT, TOOLCHAIN
from sourcekiln.model.toolchain import Toolchain
from sourcekiln.model.workspace import LOGS, SCRATCH, Workspace
from sourcekiln.store.blobs import Store
from sourcekiln.toolchain import provision, sandbox, work_root

_NEEDED_BY_THE_SYSTEM = (
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "INCLUDE", "LIB", "SDKROOT", "DEVELOPER_DIR"),
    *("PROCESSOR_ARCHITECTURE", "PROCESSOR_ARCHITEW6432"),  # CMake knows the processor from these alone
)
_HOMES = ("USERPROFILE", "APPDATA", "LOCALAPPDATA")


def bare_workspace(store: Store, toolchain: Toolchain, work: Path, *, verbose: bool) -> Workspace:
    """The platform and the device have yet to add their compilers."""
    folder, root = provision.prepare(store, toolchain), toolchain.root or work
    if folder and toolchain.root:
        folder = work_root.place_toolchain(root, folder)
    ccache = store.home / "ccache"
    for needed in (ccache, work / "logs", root / "tmp", root / "build"):
        needed.mkdir(parents=True, exist_ok=True)
    space = Workspace(work, root, folder, programs=toolchain.programs, verbose=verbose)
    if toolchain.sandboxed:
        bwrap = provision.helper(store, toolchain, "bwrap")
        space = replace(space, sandbox=sandbox.entry_command(bwrap, work, folder, ccache))

    environment = {
        **dict.fromkeys(("HOME", "TMPDIR", "TEMP", "TMP"), space.seen(SCRATCH)),
        "LC_ALL": "C",
        "TZ": "UTC",
        "SOURCE_DATE_EPOCH": str(files.EPOCH),
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "GIT_CEILING_DIRECTORIES": space.seen(ROOT),
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 refuses older projects without it
        "CCACHE_DIR": str(sandbox.CCACHE if space.sandbox else ccache),
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_MAXSIZE": "20G",
        # Another toolchain's hard link changes a header's ctime. The other lets a precompiled header's users be cached.
        "CCACHE_SLOPPINESS": "include_file_ctime,time_macros",
        "CCACHE_STATSLOG": space.seen(LOGS / "ccache.log"),
    }
    environment |= _locked_variables(space) if folder else _system_variables(space, toolchain)
    return replace(space, environment=environment)


def _locked_variables(space: Workspace) -> dict[str, str]:
    libraries = [DEPENDENCIES / "lib", TOOLCHAIN / "lib"]
    return {
        "C_INCLUDE_PATH": space.seen(TOOLCHAIN / "include"),
        "CPLUS_INCLUDE_PATH": space.seen(TOOLCHAIN / "include"),
        "LIBRARY_PATH": space.search_path(*libraries),
        "CMAKE_PREFIX_PATH": space.search_path(DEPENDENCIES, TOOLCHAIN),
        "PKG_CONFIG_LIBDIR": space.search_path(
            *(library / "pkgconfig" for library in libraries), TOOLCHAIN / "share/pkgconfig"
        ),
    }


def _system_variables(space: Workspace, toolchain: Toolchain) -> dict[str, str]:
    programs = toolchain.programs
    # CMake searches beside everything on PATH, which is how an active conda environment gets into builds.
    conda_prefix = os.environ.get("CONDA_PREFIX")
    searched = os.get_exec_path({**os.environ, **toolchain.variables})
    path = [entry for entry in searched if not (conda_prefix and entry.startswith(conda_prefix))]
    return {
        **{name: os.environ[name] for name in _NEEDED_BY_THE_SYSTEM if name in os.environ},
        **{name: space.seen(SCRATCH) for name in _HOMES if name in os.environ},
        **toolchain.variables,
        "PATH": os.pathsep.join([space.seen(DEPENDENCIES / "bin"), *path]),
        "CC": programs["cc"].as_posix(),
        "CXX": programs["c++"].as_posix(),
        **({"FC": fortran} if (fortran := shutil.which("gfortran", path=os.pathsep.join(path))) else {}),
        "CMAKE_PREFIX_PATH": space.seen(DEPENDENCIES),
        "PKG_CONFIG_PATH": space.seen(DEPENDENCIES / "lib/pkgconfig"),
    }


def with_header_layout(space: Workspace, layout: str) -> Workspace:
    """ccache's quick look-up checks the headers that a compile found, and misses a new one that it would find first.

    It hashes these variables for that look-up alone, so another layout costs a run of the preprocessor and no compile.
    Clang would write the second into its precompiled headers, and a machine's ccache may be too old for the first.
    """
    has_clang = space.toolchain and (space.toolchain / "bin/clang").exists()
    variable = "CLANG_CONFIG_FILE_USER_DIR" if has_clang else "OBJCPLUS_INCLUDE_PATH"
    return space.extended({variable: f"{ROOT}/layout-{layout}"})


def with_dependencies(space: Workspace) -> Workspace:
    """Their headers and libraries come before the toolchain's, when compiling, linking and running."""
    libraries, headers = space.seen(DEPENDENCIES / "lib"), space.seen(DEPENDENCIES / "include")
    flags = (
        [f"-L{libraries}", *([f"-Wl,-rpath,{libraries}"] if space.layout.has_run_paths else [])]
        if os.name != "nt"
        else []
    )
    added = {
        **dict.fromkeys(("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), headers),
        "PKG_CONFIG_PATH": space.search_path(DEPENDENCIES / "lib/pkgconfig", DEPENDENCIES / "share/pkgconfig"),
        "ACLOCAL_PATH": space.seen(DEPENDENCIES / "share/aclocal"),
        **({"PATH": space.seen(DEPENDENCIES / "bin")} if space.layout.runs_on_builder else {}),
    }
    linking = " ".join(filter(None, [shlex.join(flags), space.environment.get("LDFLAGS")]))
    return with_variables(space, added).extended({"LDFLAGS": linking})


def with_variables(space: Workspace, variables: Mapping[str, str]) -> Workspace:
    """A search path goes in front of ours, and flags go after ours."""
    merged = {}
    for name, value in variables.items():
        ours = space.environment.get(name)
        if ours and name.endswith(("PATH", "_LIBDIR")):
            value = f"{value}{os.pathsep}{ours}"
        elif ours and name.endswith("FLAGS"):
            value = f"{ours} {value}"
        merged[name] = value
    return space.extended(merged)


def without_downloads(space: Workspace) -> Workspace:
    """Where no sandbox takes the network away, the usual clients are given a proxy that they cannot use."""
    proxies = dict.fromkeys(("http_proxy", "https_proxy", "ftp_proxy", "ALL_PROXY"), "unpinned://downloads")
    return space.extended({"GIT_ALLOW_PROTOCOL": "none", **({} if space.sandbox else proxies)})
