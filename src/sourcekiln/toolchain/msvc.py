"""Finding Visual Studio's compiler and its environment, with no developer prompt."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from sourcekiln import process
from sourcekiln.errors import KilnError

_QUERY = ("-latest", "-products", "*", "-requires", "Microsoft.VisualStudio.Component.VC.Tools.x86.x64")
_KEPT = (
    "PATH",
    "INCLUDE",
    "EXTERNAL_INCLUDE",
    "LIB",
    "LIBPATH",
    "VCTOOLSINSTALLDIR",
    "WINDOWSSDKDIR",
    "WINDOWSSDKVERSION",
)
# The script's path comes in a variable, so that cmd never parses it.
_SHOW_ENVIRONMENT = b'@call "%KILN_VCVARS%" x64 1>&2 && set\r\n'


class _Installation(msgspec.Struct, rename="camel"):
    installation_path: str


def installation_in(vswhere_output: bytes) -> str | None:
    found = msgspec.json.decode(vswhere_output, type=list[_Installation])
    return found[0].installation_path if found else None


def variables_in(set_output: bytes) -> dict[str, str]:
    """From what `cmd /u` prints for `set`."""
    pairs = (line.partition("=") for line in set_output.decode("utf-16-le").splitlines())
    return {name.upper(): value for name, _, value in pairs if name.upper() in _KEPT}


def environment() -> Mapping[str, str]:
    """Empty on a machine without Visual Studio's C++ tools."""
    vswhere = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio/Installer/vswhere.exe")
    if not vswhere.is_file():
        return {}
    studio = installation_in(process.capture([vswhere, *_QUERY, "-format", "json", "-utf8"]).stdout or b"[]")
    if not studio:
        return {}
    script = Path(studio, "VC/Auxiliary/Build/vcvarsall.bat")
    with TemporaryDirectory() as folder:
        Path(folder, "show.bat").write_bytes(_SHOW_ENVIRONMENT)
        command = [os.environ.get("COMSPEC", "cmd"), "/d", "/u", "/c", ".\\show.bat"]
        result = process.capture(command, cwd=Path(folder), env={**os.environ, "KILN_VCVARS": str(script)})
    variables = variables_in(result.stdout)
    if "INCLUDE" not in variables:
        raise KilnError(f"{script} did not set up the compiler", "repair Visual Studio's C++ tools, or set CC and CXX")
    return variables
