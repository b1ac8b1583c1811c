"""Giving a build the compiler and the sanitizers that the user chose.

They get a script in the compiler's place, so that no project's own flags can push them out.
"""

import re
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from sourcekiln import files
from sourcekiln.binaries.searching import binary_has
from sourcekiln.errors import KilnError
from sourcekiln.model.recipe import TOOLCHAIN, Variant
from sourcekiln.model.workspace import Workspace
from sourcekiln.toolchain.environment import with_variables
from sourcekiln.toolchain.wrappers import WRAPPERS

_CLANG = {"CC": "clang", "CXX": "clang++"}
_MARKS = {"address": b"__asan_", "thread": b"__tsan_"}
_FIRST_WITH_OTHER_MANGLING = 18
_FOR_LLVMS_BITCODE = 'case " $* " in *" -c "* | *" -E "*) ;; *" -flto"*) set -- -fuse-ld=lld "$@" ;; esac\n'
_SPECS = WRAPPERS / "sanitizers.specs"


def _flags(space: Workspace, variant: Variant, family: str) -> list[str]:
    flags = [f"-fsanitize={','.join(variant.sanitize)}", "-fno-omit-frame-pointer", "-g1"] if variant.sanitize else []
    if family == "gcc":
        if "undefined" in variant.sanitize and len(variant.sanitize) > 1:
            # Its library would hand the place for its reports to the other sanitizer's, unless it is kept private.
            files.write_script(space.real(_SPECS), "*link:\n+ --exclude-libs libubsan.a\n\n")
            flags += ["-static-libubsan", f"-specs={space.seen(_SPECS)}"]
        return flags
    # As GCC has it: a library may then be linked with --no-undefined. Clang has no shared library for `leak` alone.
    flags += ["-shared-libsan", "-frtlib-add-rpath"] if {*variant.sanitize} - {"leak"} else []
    if variant.sanitize and space.toolchain:  # conda-forge's lie where that flag does not look
        runtimes = sorted(space.toolchain.glob("lib/clang/*/lib/linux"))
        flags += [f"-Wl,-rpath,{space.seen(TOOLCHAIN / each.relative_to(space.toolchain))}" for each in runtimes]
    flags += ["-Xclang", "-fno-pch-timestamp"]  # or ccache could not keep a precompiled header
    if variant.compiler and variant.compiler.major >= _FIRST_WITH_OTHER_MANGLING:
        flags.append("-fclang-abi-compat=17")  # a consumer's g++ would not find some templates
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"]


def with_chosen_compiler(space: Workspace, variant: Variant, followers: Iterable[str]) -> Workspace:
    """The `followers` are other variables that name the C++ compiler, if they are set."""
    is_locked_clang = variant.compiler and variant.compiler.family == "clang"
    if not (is_locked_clang or variant.sanitize):
        return space
    variables = {}
    for variable in ("CC", "CXX"):
        real = space.seen(TOOLCHAIN / "bin" / _CLANG[variable]) if is_locked_clang else space.environment[variable]
        program = space.on_this_machine(real) if space.toolchain else Path(shutil.which(real) or real)
        family = "clang" if "clang" in program.resolve().name else "gcc"
        script = WRAPPERS / "chosen" / Path(real).name  # CMake finds the archiver and the scanner by this name
        # ccache knows a compiler by its bytes, so the script holds the hash of the real one.
        line = f'exec {shlex.join([real, *_flags(space, variant, family)])} "$@"'
        text = f"#!/bin/sh\n# {files.sha256_of(program)}\n{_FOR_LLVMS_BITCODE if is_locked_clang else ''}{line}\n"
        files.write_script(space.real(script), text)
        if space.toolchain:  # a makefile may name the locked GCC for some of its files
            files.write_script(space.real(WRAPPERS / Path(space.environment[variable]).name), text)
        variables[variable] = space.seen(script)
    variables |= {name: variables["CXX"] for name in followers if name in space.environment}
    variables |= {"LSAN_OPTIONS": "detect_leaks=0"} if variant.sanitize else {}  # probes and generators may leak
    run_path = {"LDFLAGS": f"-Wl,-rpath,{space.seen(TOOLCHAIN / 'lib')}"}  # the locked GCC adds it by itself
    return with_variables(space.extended(variables), run_path if is_locked_clang else {})


def require_its_marks(target: str, variant: Variant, prefix: Path) -> None:
    """A project may name a compiler of its own."""
    marks = {f"the sanitizer {name}": _MARKS[name] for name in variant.sanitize if name in _MARKS}
    if variant.compiler and variant.compiler.family == "clang":
        marks[str(variant.compiler)] = f"clang version {variant.compiler.major}.".encode()
    binaries = [path for path in files.walk_files(prefix) if binary_has(path, len)] if marks else []
    for asked, mark in marks.items() if binaries else ():
        if not any(binary_has(path, re.compile(re.escape(mark)).search) for path in binaries):
            raise KilnError(
                f"{target} is asked for {asked}, and nothing that it installs was compiled with that",
                "the project names its own compiler; have it take CC and CXX",
            )
