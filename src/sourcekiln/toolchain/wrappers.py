"""Compilers under their usual names, for build systems that have no launcher and may ignore CC and CFLAGS."""

import os
import shlex
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.errors import UsageError
from sourcekiln.model.recipe import DEPENDENCIES, ROOT, TOOLCHAIN
from sourcekiln.model.workspace import LOGS, Workspace
from sourcekiln.toolchain.conda import own_triple

COMPILES_LOG = LOGS / "compiles.log"
"""One line for each run of a compiler, with its arguments."""
WRAPPERS = ROOT / "compilers"
_NAMES = {"CC": ("cc", "gcc"), "CXX": ("c++", "g++"), "FC": ("gfortran", "f95", "f77")}
_FLAGS = {"CC": ("CPPFLAGS", "CFLAGS"), "CXX": ("CPPFLAGS", "CXXFLAGS"), "FC": ("FFLAGS", "FCFLAGS")}
FLAG_VARIABLES = ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "FFLAGS", "FCFLAGS", "LDFLAGS")
_COMPILER = """\
#!/bin/sh
case " $* " in
  *" -c "* | *" -E "* | *" -S "* | *" -M "* | *" -MM "*) ;;
  *" "?*" "?*" "* | *.[cCo]" "* | *.c[cpx]*" "* | *.[fF]*" "*) set -- "$@" {linking} ;;
esac
{asked}
printf '%s\\n' "$*" >>{log}
exec {compiler} {first} "$@" {last}
"""
LEAST_STANDARD = "KILN_LEAST_CXX"
"""A variable such as `20`. Where a project names an older C++, its compilers take this one."""
_RAISING = """\
for word; do case $word in -std=*++[12][0-9]) standard=${word##*+} ;; esac; done
[ "${standard:-99}" -ge "$KILN_LEAST_CXX" ] || set -- "$@" "-std=gnu++$KILN_LEAST_CXX\""""
_UNLESS_GIVEN = 'case " $* " in *{text}*) ;; *) set -- "$@" {words} ;; esac'
_LDCONFIG = """\
#!/bin/sh
# The machine's list of libraries is not the build's to change. The install gets its links later.
case " $* " in *" -n "* | *" -l "* | *" -p "*) exec {real} "$@" ;; esac
"""


def words_of(name: str, flags: str) -> list[str]:
    try:
        return shlex.split(flags)
    except ValueError as error:
        raise UsageError(f"cannot read {name}: {error}", "write it as for a shell") from None


def with_wrappers(
    space: Workspace,
    first: Sequence[str] = (),
    last: Sequence[str] = (),
    asked: Mapping[str, str] | None = None,
) -> Workspace:
    """The project's own flags overrule those that come `first`, and not those that come `last`.

    `asked` has the user's CFLAGS and their kin, which are added wherever the project has left them out.
    """
    environment = dict(space.environment)
    flags = {name: words_of(name, space.expand(text)) for name, text in (asked or {}).items() if name in FLAG_VARIABLES}
    # Linker flags stay out of the environment, or projects would copy them into what they install.
    linking = environment.pop("LDFLAGS", "")
    if "LDFLAGS" in flags and space.expand((asked or {})["LDFLAGS"]) not in linking:
        linking += f" {shlex.join(flags['LDFLAGS'])}"
    words = {"linking": linking, "first": shlex.join(first), "last": shlex.join(last)}
    real_path = f"PATH={shlex.quote(environment['PATH'])}"  # or a compiler named `gcc` would be the wrapper again
    scripts = {"ldconfig": _LDCONFIG.format(real=shlex.quote(_real_ldconfig(space)))}
    scripts |= {name: f'#!/bin/sh\nexec cc -std={name} "$@"\n' for name in ("c89", "c99")}
    for variable in _NAMES.keys() & environment.keys():
        names, compiler = _NAMES[variable], environment[variable]
        compiler = shlex.quote(compiler) if os.path.isabs(compiler) else compiler  # noqa: PTH117
        if variable == "FC":  # ccache does not know its modules, and it does not search C's folders
            if space.real(modules := DEPENDENCIES / "include").is_dir():
                compiler += f" -I{shlex.quote(space.seen(modules))}"
            if "gfortran" in compiler:
                compiler += " -ffree-line-length-none"  # for the long stand-in for the prefix
            environment |= dict.fromkeys(("F77", "F90"), names[0])
        else:
            compiler = f"{shlex.quote(space.launcher or space.ccache or 'env')} {compiler}"
        added = _adding(flags, _FLAGS[variable]) + ([_RAISING] if LEAST_STANDARD in environment else [])
        if variable == "CC" and flags.get("CXXFLAGS"):
            added.append(f'case " $* " in *.cc" "* | *.c[px][px]" "*) {_adding(flags, ["CXXFLAGS"])[0]} ;; esac')
        log = shlex.quote(space.seen(COMPILES_LOG))
        script = _COMPILER.format(log=log, compiler=f"env {real_path} {compiler}", asked="\n".join(added), **words)
        scripts |= dict.fromkeys([*names, space.layout.other_names.get(variable, names[0])], script)
        environment[variable] = names[0]
    for variable in (space.layout.other_names.keys() & environment.keys()) - _NAMES.keys():
        scripts[space.layout.other_names[variable]] = f'#!/bin/sh\nexec {shlex.quote(environment[variable])} "$@"\n'
    for name, script in scripts.items():
        files.write_script(space.real(WRAPPERS) / name, script)
    environment["PATH"] = f"{space.seen(WRAPPERS)}{os.pathsep}{environment['PATH']}"
    return replace(space, environment=environment)


def _adding(flags: Mapping[str, list[str]], names: Sequence[str]) -> list[str]:
    given = filter(None, map(flags.get, names))
    return [_UNLESS_GIVEN.format(text=shlex.quote(f" {' '.join(each)} "), words=shlex.join(each)) for each in given]


def _real_ldconfig(space: Workspace) -> str:
    if not space.toolchain:
        return "/sbin/ldconfig"
    return space.seen(TOOLCHAIN / own_triple() / "sysroot/sbin/ldconfig")
