"""Turning a chosen toolchain into a place where commands run."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from sourcekiln import files, process
from sourcekiln.model.plan import Toolchain
from sourcekiln.model.platforms import CROSS
from sourcekiln.model.recipe import DEPENDENCIES, ROOT, TOOLCHAIN
from sourcekiln.model.workspace import LOGS, SCRATCH, Workspace
from sourcekiln.store.blobs import Store
from sourcekiln.toolchain import conda, installing, sandbox, system, work_root
from sourcekiln.toolchain.hiding_paths import hide_paths

_NEEDED_BY_THE_SYSTEM = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "INCLUDE", "LIB", "SDKROOT", "DEVELOPER_DIR")


def open_workspace(store: Store, toolchain: Toolchain, work: Path, *, verbose: bool) -> Workspace:
    folder, root = installing.prepare(store, toolchain), toolchain.root or work
    if folder and toolchain.root:
        folder = work_root.place_toolchain(root, folder)
    ccache = store.home / "ccache"
    for needed in (ccache, work / "logs", root / "tmp", root / "build"):
        needed.mkdir(parents=True, exist_ok=True)
    space = Workspace(
        work, root, folder, programs=toolchain.programs, verbose=verbose, cross=CROSS.get(toolchain.cross)
    )
    if toolchain.sandboxed:
        bwrap = installing.helper(store, toolchain, "bwrap")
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
        "CUDAFLAGS": "--objdir-as-tempdir",  # or else the name of a temporary file gets into the object
        "CCACHE_DIR": str(sandbox.CCACHE if space.sandbox else ccache),
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_MAXSIZE": "20G",
        # Another toolchain's hard link changes a header's ctime. The others let precompiled headers be cached.
        "CCACHE_SLOPPINESS": "include_file_ctime,pch_defines,time_macros",
        "CCACHE_STATSLOG": space.seen(LOGS / "ccache.log"),
    }
    environment |= _locked_variables(space) if folder else _system_variables(space, toolchain)
    if space.cross:
        from sourcekiln.toolchain import cross

        environment |= cross.variables(space, environment)
    return hide_paths(replace(space, environment=environment))


def _search_path(space: Workspace, *folders: PurePosixPath) -> str:
    return os.pathsep.join(map(space.seen, folders))


def _locked_compilers(space: Workspace) -> dict[str, str]:
    assert space.toolchain
    programs = TOOLCHAIN / "bin"
    if sys.platform == "darwin":  # Apple's SDK and its shell tools cannot be locked
        return {
            "PATH": _search_path(space, programs, DEPENDENCIES / "bin") + ":/usr/bin:/bin",
            "CC": space.seen(programs / "clang"),
            "CXX": space.seen(programs / "clang++"),
            "SDKROOT": os.environ.get("SDKROOT") or process.output(["xcrun", "--show-sdk-path"]).strip(),
            "LDFLAGS": "-L{0} -Wl,-rpath,{0}".format(space.seen(TOOLCHAIN / "lib")),
        }
    triple = conda.own_triple()
    libraries = _search_path(space, DEPENDENCIES / "lib", TOOLCHAIN / "lib")
    fortran = programs / f"{triple}-gfortran"
    return {
        # The sysroot has the C library's own programs, such as ldd and getconf, which build scripts take for granted.
        "PATH": _search_path(space, programs, DEPENDENCIES / "bin", TOOLCHAIN / triple / "sysroot/usr/bin"),
        "CC": space.seen(programs / f"{triple}-gcc"),
        "CXX": space.seen(programs / f"{triple}-g++"),
        "CUDAHOSTCXX": space.seen(programs / f"{triple}-g++"),
        **({"FC": space.seen(fortran)} if space.real(fortran).exists() and not space.cross else {}),
        # Without -L, GCC finds its own libstdc++ first, which is older than the one that the packages need.
        "LDFLAGS": f"-L{space.seen(TOOLCHAIN / 'lib')} -Wl,-rpath-link,{libraries}",
    }


def _locked_variables(space: Workspace) -> dict[str, str]:
    assert space.toolchain
    cuda = [TOOLCHAIN / path.relative_to(space.toolchain) for path in space.toolchain.glob("targets/*")]
    libraries = [DEPENDENCIES / "lib", TOOLCHAIN / "lib"]
    return {
        **_locked_compilers(space),
        # The other nvcc, under targets/, cannot find its own parts.
        **({"CUDACXX": space.seen(TOOLCHAIN / "bin/nvcc")} if cuda else {}),
        "C_INCLUDE_PATH": space.seen(TOOLCHAIN / "include"),
        "CPLUS_INCLUDE_PATH": space.seen(TOOLCHAIN / "include"),
        "LIBRARY_PATH": _search_path(space, *libraries),
        "CMAKE_PREFIX_PATH": _search_path(space, DEPENDENCIES, TOOLCHAIN, *cuda),
        "PKG_CONFIG_LIBDIR": _search_path(
            space, *(library / "pkgconfig" for library in libraries), TOOLCHAIN / "share/pkgconfig"
        ),
    }


def _system_variables(space: Workspace, toolchain: Toolchain) -> dict[str, str]:
    programs = toolchain.programs
    # CMake searches beside everything on PATH, which is how an active conda environment gets into builds.
    conda_prefix = os.environ.get("CONDA_PREFIX")
    searched = os.get_exec_path({**os.environ, **toolchain.variables})
    path = [entry for entry in searched if not (conda_prefix and entry.startswith(conda_prefix))]
    homes = system.cuda_homes(programs)
    return {
        **{name: os.environ[name] for name in _NEEDED_BY_THE_SYSTEM if name in os.environ},
        **toolchain.variables,
        "PATH": os.pathsep.join([space.seen(DEPENDENCIES / "bin"), *path]),
        "CC": programs["cc"].as_posix(),
        "CXX": programs["c++"].as_posix(),
        **({"FC": fortran} if (fortran := shutil.which("gfortran", path=os.pathsep.join(path))) else {}),
        **({"CUDACXX": programs["nvcc"].as_posix(), "CUDAHOSTCXX": programs["c++"].as_posix()} if homes else {}),
        "CMAKE_PREFIX_PATH": os.pathsep.join([space.seen(DEPENDENCIES), *map(Path.as_posix, homes[1:])]),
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
        [f"-L{libraries}", *([] if space.is_for_windows else [f"-Wl,-rpath,{libraries}"])] if os.name != "nt" else []
    )
    added = {
        **dict.fromkeys(("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), headers),
        "PKG_CONFIG_PATH": _search_path(space, DEPENDENCIES / "lib/pkgconfig", DEPENDENCIES / "share/pkgconfig"),
        "ACLOCAL_PATH": space.seen(DEPENDENCIES / "share/aclocal"),
        **({} if space.cross else {"PATH": space.seen(DEPENDENCIES / "bin")}),  # a cross build cannot run them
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
