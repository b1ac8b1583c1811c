"""Compilers under their usual names, for build systems that have no launcher and may ignore CC and CFLAGS."""

import os
import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.model.recipe import ROOT
from sourcekiln.model.workspace import LOGS, Workspace

COMPILES_LOG = LOGS / "compiles.log"
"""One line for each run of a compiler, with its arguments."""
_FOLDER = ROOT / "compilers"
_NAMES = {"CC": ("cc", "gcc"), "CXX": ("c++", "g++")}
_COMPILER = """\
#!/bin/sh
printf '%s\\n' "$*" >>{log}
case " $* " in
  *" -c "* | *" -E "* | *" -S "* | *" -M "* | *" -MM "*) ;;
  *" "?*" "?*" "* | *.[cCo]" "* | *.c[cpx]*" "*) set -- "$@" {linking} ;;
esac
exec {compiler} {first} "$@" {last}
"""
_NVCC = """\
#!/bin/sh
case " $* " in
  *" -arch"* | *" -gencode"* | *" --gpu-architecture"* | *" --generate-code"*) ;;
  *) set -- "$@" {architectures} ;;
esac
exec {compiler} "$@"
"""


def with_wrappers(
    space: Workspace, first: Sequence[str] = (), last: Sequence[str] = (), architectures: Sequence[str] = ()
) -> Workspace:
    """The project's own flags overrule those that come `first`, and not those that come `last`."""
    environment = dict(space.environment)
    # Linker flags stay out of the environment, or projects would copy them into what they install.
    words = {"linking": environment.pop("LDFLAGS", ""), "first": shlex.join(first), "last": shlex.join(last)}
    launcher = shlex.quote(space.launcher or space.ccache or "env")
    folder = space.real(_FOLDER)
    real_path = f"PATH={shlex.quote(environment['PATH'])}"  # or a compiler named `gcc` would be the wrapper again
    scripts: dict[str, str] = {}
    for variable, names in _NAMES.items():
        compiler = environment[variable]
        compiler = f"env {real_path} {launcher} {shlex.quote(compiler) if os.path.isabs(compiler) else compiler}"  # noqa: PTH117
        script = _COMPILER.format(log=shlex.quote(space.seen(COMPILES_LOG)), compiler=compiler, **words)
        scripts |= dict.fromkeys([*names, *([f"{space.cross.triple}-{names[1]}"] if space.cross else [])], script)
        environment[variable] = names[0]
    for name in ("AR", "RANLIB", "STRIP", "WINDRES") if space.cross else ():
        if name in environment:
            scripts[name.lower()] = f'#!/bin/sh\nexec {shlex.quote(environment[name])} "$@"\n'
    if nvcc := environment.get("CUDACXX"):
        command = [*filter(None, [space.ccache]), nvcc, "-ccbin", environment["CUDAHOSTCXX"]]
        scripts["nvcc"] = _NVCC.format(compiler=shlex.join(command), architectures=shlex.join(architectures))
        environment["CUDACXX"] = "nvcc"
    for name, script in scripts.items():
        files.write_atomically(folder / name, os.fsencode(script))
        (folder / name).chmod(0o755)
    environment["PATH"] = f"{space.seen(_FOLDER)}{os.pathsep}{environment['PATH']}"
    return replace(space, environment=environment)
