"""The environment of a build for another platform, and the files that tell CMake and Meson of it."""

import os
from collections.abc import Mapping
from pathlib import PurePosixPath

from sourcekiln import files
from sourcekiln.model.platforms import Cross, qemu_name
from sourcekiln.model.recipe import DEPENDENCIES, ROOT, TOOLCHAIN
from sourcekiln.model.workspace import Workspace

_CMAKE_FILE, _MESON_FILE = ROOT / "cross/toolchain.cmake", ROOT / "cross/meson.ini"
_PROGRAMS = {
    "CC": "gcc",
    "CXX": "g++",
    "CUDAHOSTCXX": "g++",
    **{name.upper(): name for name in ("ar", "nm", "objcopy", "objdump", "ranlib", "strip")},
}
_WINDOWS_PROGRAMS = {"RC": "windres", "WINDRES": "windres", "DLLTOOL": "dlltool"}


def _cross(space: Workspace) -> Cross:
    assert space.cross
    return space.cross


def _program(space: Workspace, name: str) -> str:
    return space.seen(TOOLCHAIN / "bin" / f"{_cross(space).triple}-{name}")


def _sysroot(space: Workspace) -> PurePosixPath:
    return TOOLCHAIN / _cross(space).triple / "sysroot"


def emulator(space: Workspace) -> list[str]:
    """What runs a program that the build has made. Empty for Windows, since Wine cannot be locked."""
    if _cross(space).system != "Linux":
        return []
    libraries = f"LD_LIBRARY_PATH={space.seen(DEPENDENCIES / 'lib')}:{space.seen(space.libraries / 'lib')}"
    return [
        space.seen(TOOLCHAIN / "bin" / qemu_name(_cross(space))),
        "-L",
        space.seen(_sysroot(space)),
        "-E",
        libraries,
    ]


def windows_own_dlls(space: Workspace) -> set[str]:
    """Those that MinGW has an import library for."""
    libraries = space.real(_sysroot(space) / "usr/lib").glob("lib*.a")
    return {f"{each.stem.removeprefix('lib').lower()}.dll" for each in libraries if not each.stem.endswith(".dll")}


def variables(space: Workspace, builders: dict[str, str]) -> dict[str, str]:
    """They take the place of the `builders` own, which stay under the usual names for a build's own tools."""
    cross, libraries = _cross(space), space.libraries
    programs = _PROGRAMS | (_WINDOWS_PROGRAMS if cross.system == "Windows" else {})
    programs |= {"FC": "gfortran"} if space.real(TOOLCHAIN / "bin" / f"{cross.triple}-gfortran").exists() else {}

    def path(*folders: PurePosixPath) -> str:
        return os.pathsep.join(map(space.seen, folders))

    linking = f"-L{space.seen(libraries / 'lib')}"
    if cross.system == "Linux":
        linking += f" -Wl,-rpath-link,{path(DEPENDENCIES / 'lib', libraries / 'lib')}"
    return {
        **{variable: _program(space, name) for variable, name in programs.items()},
        **{f"{name}_FOR_BUILD": builders[name] for name in ("CC", "CXX", "LDFLAGS", "PKG_CONFIG_LIBDIR")},
        "CHOST": cross.triple,
        "LDFLAGS": linking,
        **dict.fromkeys(("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), space.seen(libraries / "include")),
        "LIBRARY_PATH": space.seen(TOOLCHAIN / "lib"),  # a cross compiler does not read it
        "CMAKE_PREFIX_PATH": path(DEPENDENCIES, libraries, _sysroot(space) / "usr"),
        "PKG_CONFIG_LIBDIR": path(
            DEPENDENCIES / "lib/pkgconfig", libraries / "lib/pkgconfig", libraries / "share/pkgconfig"
        ),
        "CMAKE_TOOLCHAIN_FILE": _write_cmake_file(space),  # as a variable, it reaches nested projects too
    }


def _write_cmake_file(space: Workspace) -> str:
    cross = _cross(space)
    settings = {
        "CMAKE_SYSTEM_NAME": [cross.system],
        "CMAKE_SYSTEM_PROCESSOR": ["AMD64" if cross.system == "Windows" else cross.cpu],
        "CMAKE_FIND_ROOT_PATH": [space.seen(ROOT), space.seen(TOOLCHAIN)],
        "CMAKE_SYSTEM_IGNORE_PREFIX_PATH": [space.seen(TOOLCHAIN)],  # its libraries are the builder's
        "CMAKE_FIND_ROOT_PATH_MODE_PROGRAM": ["NEVER"],
        **{f"CMAKE_FIND_ROOT_PATH_MODE_{kind}": ["ONLY"] for kind in ("LIBRARY", "INCLUDE", "PACKAGE")},
        "CMAKE_CROSSCOMPILING_EMULATOR": emulator(space),
    }
    lines = [
        f"set({name} {' '.join(f'[=[{each}]=]' for each in values)})\n" for name, values in settings.items() if values
    ]
    return _write(space, _CMAKE_FILE, "".join(lines))


def meson_file(space: Workspace) -> str:
    """For a workspace that has the compilers under their usual names."""
    cross, environment = _cross(space), space.environment
    binaries = {"c": ["cc"], "cpp": ["c++"], "pkg-config": ["pkg-config"], "cmake": ["cmake"]}
    binaries |= {name.lower(): [environment[name]] for name in ("AR", "STRIP", "WINDRES") if name in environment}
    binaries |= {"exe_wrapper": emulator(space)} if emulator(space) else {}
    binaries |= {"cuda": ["nvcc"]} if "CUDACXX" in environment else {}
    machine = {"system": cross.system.lower(), "cpu_family": cross.cpu, "cpu": cross.cpu, "endian": "little"}
    sections: dict[str, Mapping[str, object]] = {"binaries": binaries, "host_machine": machine, "properties": {}}
    text = "".join(
        f"[{title}]\n" + "".join(f"{name} = {value!r}\n" for name, value in values.items())
        for title, values in sections.items()
    )
    return _write(space, _MESON_FILE, f"{text}needs_exe_wrapper = true\n")


def _write(space: Workspace, path: PurePosixPath, text: str) -> str:
    """A newer file would make the build configure again."""
    file, content = space.real(path), os.fsencode(text)
    if not (file.exists() and file.read_bytes() == content):
        files.write_atomically(file, content)
    return space.seen(path)
