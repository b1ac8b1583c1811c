"""What all builds for another platform share: two sets of packages, a compiler, and the files that tell of it."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import ClassVar

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.errors import UsageError
from sourcekiln.model.lock import spec_name
from sourcekiln.model.options import Options
from sourcekiln.model.recipe import DEPENDENCIES, ROOT, TOOLCHAIN, Build, Variant
from sourcekiln.model.toolchain import Toolchain
from sourcekiln.model.workspace import Layout, Workspace
from sourcekiln.platforms.cross_gate import require_platform
from sourcekiln.platforms.linux import gcc_variables
from sourcekiln.platforms.protocol import Packages, Platform, Specs
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins
from sourcekiln.toolchain.conda import CannotSolve, own_triple
from sourcekiln.toolchain.packages import base_specs, merged_specs, select_for

REVISION = "1"
"""Raise it when a change alters what the same inputs of a cross build produce."""
_GCC = "14.3"
"""conda-forge has no 13 for Arm, and CUDA 12 accepts no 15."""
_CMAKE_FILE, _MESON_FILE = ROOT / "cross/toolchain.cmake", ROOT / "cross/meson.ini"
_COMPILERS = {"CC": "gcc", "CXX": "g++", "FC": "gfortran"}
_BINUTILS = {name.upper(): name for name in ("ar", "nm", "objcopy", "objdump", "ranlib", "strip")}
_TOOLS = re.compile(
    r"""autoconf.*|automake|bash|bc|bison|ccache|cmake|coreutils|cython|diffutils|docutils|doxygen|file|findutils|flex
    |gawk|gettext-tools|git|gperf|grep|gzip|help2man|jinja2|libtool|m4|make|mako|meson|nasm|ninja|patch|perl|pkg-?conf(ig)?
    |python|pyyaml|ragel|re2c|sed|setuptools|swig|tar|texinfo|unzip|which|yasm|zip""",
    re.VERBOSE,
)
"""The packages that are only ever run. Among a recipe's `packages`, they are the builder's."""


class Cross(Platform, ABC):
    triple: ClassVar[str]
    cpu: ClassVar[str]
    system: ClassVar[str]
    """As CMake names it."""
    cmake_cpu: ClassVar[str]
    ffmpeg_system: ClassVar[str]
    libraries: ClassVar[str]
    """The folder of the locked toolchain that has the `include` and `lib` of its packages."""
    runtime_folders: ClassVar[tuple[str, ...]]
    more_tools: ClassVar[tuple[str, ...]] = ()
    """Packages for the builder, besides the compiler."""
    linked_base: ClassVar[tuple[str, ...]]
    """The run-time libraries that the compiler does not bring."""
    more_programs: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Each with its variable first."""
    has_run_paths: ClassVar[bool] = True
    consumer_paths: ClassVar[
        Mapping[str, Sequence[str]]
    ] = {}  # neither the builder's shell nor its compiler can use it

    @property
    def sysroot(self) -> PurePosixPath:
        return TOOLCHAIN / self.triple / "sysroot"

    @property
    def tools(self) -> tuple[str, ...]:
        """What the builder adds to its own."""
        return (f"gcc_impl_{self.name}={_GCC}", f"gxx_impl_{self.name}={_GCC}", *self.more_tools)

    @abstractmethod
    def runs_on(self) -> str:
        """What the other machine must have."""

    def emulating(self, space: Workspace) -> list[str]:
        """What runs a program that the build has made. Empty where the emulator cannot be locked."""
        return []

    def chosen(self, options: Options) -> Platform:
        if options.get("toolchain") == "system":
            raise UsageError(f"the machine's own toolchain does not build for {self.name}", "pass --toolchain locked")
        return self

    def specs(self, target: str, variant: Variant, build: Build, tools: Sequence[str]) -> Specs:
        values = (*map(str, variant.defines.values()), *build.configure_args, *build.env.values())
        if build.native_cpu or any(re.search(r"-m(arch|cpu|tune)=native|^NATIVE$", value) for value in values):
            raise UsageError(
                f"{target} asks for code for this machine's CPU, and is built for {self.name}",
                "leave that out, or name the other machine's CPU",
            )
        if sysroot := next((spec for spec in build.packages if spec_name(spec).startswith("sysroot_")), None):
            raise UsageError(f"{sysroot} is no package for a cross build", "choose the oldest glibc with --glibc")
        run = [spec for spec in build.packages if _TOOLS.fullmatch(spec_name(spec))]
        linked = [spec for spec in build.packages if spec not in run]
        return (
            merged_specs(tools, self.tools, run, build.build_packages),
            merged_specs(self.linked_base, linked, build.linked_packages),
        )

    def pin_packages(self, store: Store, pins: Pins, specs: Specs, locks: Path | None) -> Packages:
        """The shipped linked packages suit every glibc."""
        (run, linked), usual = specs, (*base_specs(self.builder), *self.tools)
        name = f"{self.builder} for {self.name}: {', '.join(spec for spec in run if spec not in usual)}"
        tools = select_for(store, pins, self.name, name, run, locks, usual, self.builder)
        glibc = f", glibc {self.glibc}" if self.glibc else ""
        name = f"{self.name}, linked{glibc}: {', '.join(spec for spec in linked if spec not in self.linked_base)}"
        try:
            return tools, select_for(
                store, pins, self.name, name, linked, locks, self.linked_base, self.name, self.glibc
            )
        except CannotSolve as error:
            error.remedy = "a package that runs during the build belongs in `build-packages`; one that conda-forge"
            error.remedy += f" lacks for {self.name} can be a recipe of yours, in `depends`"
            raise

    def inputs(self) -> dict[str, str]:
        inputs = {"cross build": f"from {self.builder} for {self.name}, revision {REVISION}"}
        return super().inputs() | inputs | ({"glibc": self.glibc} if self.glibc else {})

    def describe(self, toolchain: Toolchain) -> list[str]:
        return [f"for {self.name}, {self.runs_on()}, with {len(toolchain.linked)} more"]

    def prepare(self, space: Workspace) -> Workspace:
        """The builder's own compiler stays under the usual names for a build's own tools."""
        libraries = TOOLCHAIN / self.libraries
        other_names = {variable: f"{self.triple}-{name}" for variable, name in _COMPILERS.items()}
        other_names |= {variable: variable.lower() for variable in ("AR", "RANLIB", "STRIP", "WINDRES")}
        layout = Layout(self.triple, libraries, self.runtime_folders, (), other_names, self.has_run_paths, False)
        space = replace(space.extended(gcc_variables(space)), layout=layout)
        programs = {
            variable: TOOLCHAIN / "bin" / f"{self.triple}-{name}"
            for variable, name in (_COMPILERS | _BINUTILS | dict(self.more_programs)).items()
        }
        linking = f"-L{space.seen(libraries / 'lib')}"
        if self.has_run_paths:
            linking += f" -Wl,-rpath-link,{space.search_path(DEPENDENCIES / 'lib', libraries / 'lib')}"
        descriptions = (DEPENDENCIES / "lib/pkgconfig", libraries / "lib/pkgconfig", libraries / "share/pkgconfig")
        variables = {
            **{name: space.seen(path) for name, path in programs.items() if name != "FC" or space.real(path).exists()},
            **{f"{name}_FOR_BUILD": space.environment[name] for name in ("CC", "CXX", "LDFLAGS", "PKG_CONFIG_LIBDIR")},
            "CHOST": self.triple,
            "LDFLAGS": linking,
            **dict.fromkeys(("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), space.seen(libraries / "include")),
            "LIBRARY_PATH": space.seen(TOOLCHAIN / "lib"),  # a cross compiler does not read it
            "CMAKE_PREFIX_PATH": space.search_path(DEPENDENCIES, libraries, self.sysroot / "usr"),
            "PKG_CONFIG_LIBDIR": space.search_path(*descriptions),
            "CMAKE_TOOLCHAIN_FILE": self._cmake_file(space),  # as a variable, it reaches nested projects too
        }
        return space.extended(variables)

    def _cmake_file(self, space: Workspace) -> str:
        settings = {
            "CMAKE_SYSTEM_NAME": [self.system],
            "CMAKE_SYSTEM_PROCESSOR": [self.cmake_cpu],
            "CMAKE_FIND_ROOT_PATH": [space.seen(ROOT), space.seen(TOOLCHAIN)],
            "CMAKE_SYSTEM_IGNORE_PREFIX_PATH": [space.seen(TOOLCHAIN)],  # its libraries are the builder's
            "CMAKE_FIND_ROOT_PATH_MODE_PROGRAM": ["NEVER"],
            **{f"CMAKE_FIND_ROOT_PATH_MODE_{kind}": ["ONLY"] for kind in ("LIBRARY", "INCLUDE", "PACKAGE")},
            "CMAKE_CROSSCOMPILING_EMULATOR": self.emulating(space),
        }
        quoted = {name: " ".join(f"[=[{each}]=]" for each in values) for name, values in settings.items() if values}
        return _write(space, _CMAKE_FILE, "".join(f"set({name} {values})\n" for name, values in quoted.items()))

    def meson_arguments(self, space: Workspace) -> list[str]:
        """For a workspace that has the compilers under their usual names."""
        environment, emulating = space.environment, self.emulating(space)
        binaries = {"c": ["cc"], "cpp": ["c++"], "pkg-config": ["pkg-config"], "cmake": ["cmake"]}
        binaries |= {name.lower(): [environment[name]] for name in ("AR", "STRIP", "WINDRES") if name in environment}
        binaries |= {"exe_wrapper": emulating} if emulating else {}
        binaries |= {each.language.lower(): [each.command] for each in space.device_compilers if each.command}
        machine = {"system": self.system.lower(), "cpu_family": self.cpu, "cpu": self.cpu, "endian": "little"}
        sections: dict[str, Mapping[str, object]] = {"binaries": binaries, "host_machine": machine, "properties": {}}
        text = "".join(
            f"[{title}]\n" + "".join(f"{name} = {value!r}\n" for name, value in values.items())
            for title, values in sections.items()
        )
        return ["--cross-file", _write(space, _MESON_FILE, f"{text}needs_exe_wrapper = true\n")]

    def configure_arguments(self, space: Workspace, script: bytes, *, is_autoconfs: bool) -> list[str]:
        """A hand-written script gets those of the usual ones that it mentions. zlib's reads CHOST."""
        if is_autoconfs:
            return [f"--build={own_triple()}", f"--host={self.triple}"]
        usual = [f"--host={self.triple}", f"--cross-prefix={self.triple}-"]
        if b"--enable-cross-compile" in script:  # FFmpeg and its kin
            usual += ["--enable-cross-compile", f"--arch={self.cpu}", "--pkg-config=pkg-config"]
            usual += [f"--target-os={self.ffmpeg_system}", f"--host-cc={space.environment['CC_FOR_BUILD']}"]
        return [each for each in usual if "".join(each.partition("=")[:2]).encode() in script]

    def require_own_code(self, target: str, prefix: Path) -> None:
        require_platform(target, prefix, files.walk_files(prefix), self.name, self.glibc)


def _write(space: Workspace, path: PurePosixPath, text: str) -> str:
    """A newer file would make the build configure again."""
    file, content = space.real(path), os.fsencode(text)
    if not (file.exists() and file.read_bytes() == content):
        files.write_atomically(file, content)
    return space.seen(path)
