"""env: the variables that a consumer needs, in the words of its shell."""

import os
import re
import shlex
from collections.abc import Callable

from sourcekiln.errors import unknown_name
from sourcekiln.platforms import platform_of
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.tasks.installed import find_install


def _posix(name: str, folder: str) -> str:
    return f'export {name}={shlex.quote(folder)}"${{{name}:+:${name}}}"'


def _fish(name: str, folder: str) -> str:
    quoted = re.sub(r"[\\']", r"\\\g<0>", folder)
    return f"set -gx --path {name} '{quoted}' ${name};"


def _cmd(name: str, folder: str) -> str:
    return f'@set "{name}={folder.replace("%", "%%")};%{name}%"'


def _powershell(name: str, folder: str) -> str:
    """All in ASCII, since PowerShell takes typographic quotes for quotes and guesses at a program's encoding."""
    text = re.sub(
        r"[^ -~]", lambda found: f"' + [char]::ConvertFromUtf32({ord(found[0])}) + '", folder.replace("'", "''")
    )
    return f"$env:{name} = (@(('{text}'), $env:{name}) | Where-Object {{ $_ }}) -join [IO.Path]::PathSeparator;"


PREPENDING: dict[str, Callable[[str, str], str]] = {
    **dict.fromkeys(("bash", "sh", "zsh"), _posix),
    "fish": _fish,
    "cmd": _cmd,
    **dict.fromkeys(("powershell", "pwsh"), _powershell),
}


class Environment(Outcome, frozen=True):
    target: str
    version: str
    variables: dict[str, str]
    """What to put in front of each."""
    shell: str

    def lines(self) -> list[str]:
        lines = [PREPENDING[self.shell](name, folder) for name, folder in self.variables.items()]
        needs_utf8 = self.shell == "cmd" and not "".join(self.variables.values()).isascii()
        return ["@chcp 65001 >nul", *lines] if needs_utf8 else lines


def env(call: Call) -> Environment:
    shell = (call.flags.shell or ("powershell" if os.name == "nt" else "bash")).lower()
    if shell not in PREPENDING:
        raise unknown_name("shell", shell, PREPENDING)
    target, prefix, manifest = find_install(call, or_build=False)
    # No LD_LIBRARY_PATH: run paths do that job, and it would force our libraries on every other program.
    found_by_builds = {"CMAKE_PREFIX_PATH": [""], "PKG_CONFIG_PATH": ["lib/pkgconfig", "share/pkgconfig"]}
    folders = {**found_by_builds, **platform_of(manifest).consumer_paths}
    present = {
        variable: [str(prefix / n) for n in names if (prefix / n).is_dir()] for variable, names in folders.items()
    }
    variables = {variable: os.pathsep.join(found) for variable, found in present.items() if found}
    return Environment(target.name, manifest.version, variables, shell)
