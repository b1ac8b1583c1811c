"""The user's Python, which bindings are compiled against when the toolchain is the machine's."""

import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

import msgspec

from sourcekiln import UsageError, Variant

_DESCRIBE = """
import importlib.util, json, os, sys, sysconfig
missing = [name for name in sys.argv[1:] if not importlib.util.find_spec(name)]
numpy = None if "numpy" in missing else importlib.import_module("numpy")
print(json.dumps({
    "program": sys.executable,
    "headers": sysconfig.get_path("include"),
    "library": os.path.join(*(sysconfig.get_config_var(name) or "" for name in ("LIBDIR", "LDLIBRARY"))),
    "numpy": numpy.__version__ if numpy else "",
    "numpy_headers": numpy.get_include() if numpy else "",
    "missing": missing,
}))
"""
_MODULES = {"pyyaml": "yaml"}
ANY_NUMPY = "numpy>=1.23"
"""What bindings that were compiled against NumPy 2 run with."""


class Interpreter(msgspec.Struct, frozen=True):
    program: str
    headers: str
    library: str
    numpy: str
    numpy_headers: str
    missing: list[str]

    @property
    def numpy_requirement(self) -> str:
        """Bindings compiled against NumPy 1 load neither in an older one nor in NumPy 2."""
        major, minor, *_ = self.numpy.split(".")
        return f"numpy>=1.{minor},<2" if major == "1" else ANY_NUMPY

    @property
    def numpy_in_the_key(self) -> dict[str, str]:
        """A definition that no project reads. NumPy's headers change with its version, at the same path."""
        return {"KILN_NUMPY_VERSION": self.numpy}


def users_interpreter(variant: Variant, requirements: Sequence[str] = ("numpy",)) -> Interpreter | None:
    """None where the lock gives the Python to compile against, or no bindings are wanted.

    A requirement may have a version range.
    """
    if variant.locked or not variant.interpreter:
        return None
    python = variant.interpreter
    modules = {_MODULES.get(each, each.partition("<")[0]): each for each in requirements}
    done = subprocess.run([python, "-I", "-c", _DESCRIBE, *modules], capture_output=True, text=True, check=False)
    instead = "or leave out --toolchain system: the locked toolchain brings its own"
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise UsageError(f"{python} cannot import NumPy: {reason}", f"install NumPy for it again, {instead}")
    found = msgspec.json.decode(done.stdout.splitlines()[-1], type=Interpreter)
    if not Path(found.headers, "Python.h").is_file():
        raise UsageError(
            f"the bindings are compiled against the headers of {python}, and {found.headers} has no Python.h",
            f"install them (python{variant.python}-dev on Debian and Ubuntu), {instead}",
        )
    if found.missing:
        command = shlex.join([str(python), "-m", "pip", "install", *(modules[name] for name in found.missing)])
        raise UsageError(
            f"the bindings are built with {python}, which lacks {', '.join(found.missing)}",
            f"run `{command}`, {instead}",
        )
    return found
