"""The settings `compiler` and `sanitize`."""

import re
from typing import NamedTuple

from sourcekiln.errors import UsageError, unknown_name

SANITIZERS = ("address", "leak", "thread", "undefined")
_OLDEST = {"gcc": 9, "clang": 15}


class Compiler(NamedTuple):
    family: str
    """`gcc` or `clang`."""
    version: str

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    def __str__(self) -> str:
        return f"{self.family}={self.version}"

    def specs(self, platform: str) -> tuple[str, ...]:
        """Clang takes its C++ library from the usual GCC. Without LLVM's OpenMP, projects would drop theirs."""
        if self.family == "gcc":
            return tuple(f"{name}_impl_{platform}={self.version}" for name in ("gcc", "gxx"))
        # CMake scans C++20 with clang-tools, and link-time optimisation needs LLVM's linker and archiver.
        kin = (f"{name}={self.version}" for name in ("compiler-rt", "clang-tools", "lld", "llvm-tools"))
        return f"clangxx {self.version}.* default*", *kin, "llvm-openmp"


def read_compiler(text: str) -> Compiler | None:
    if text.strip() in ("", "default"):
        return None
    found = re.fullmatch(r"\s*(gcc|clang)\s*(?:==?|-|@)?\s*(\d{1,3}(?:\.\d{1,3}){0,2})\s*", text.lower(), re.ASCII)
    if not found:
        raise UsageError(f"cannot read the compiler {text!r}", "write clang=19 or gcc=14, with its version")
    compiler = Compiler(found[1], found[2])
    if compiler.major < _OLDEST[compiler.family]:
        raise UsageError(f"{compiler} is too old: the oldest is {compiler.family}={_OLDEST[compiler.family]}")
    return compiler


def read_sanitizers(text: str) -> tuple[str, ...]:
    names = set(text.lower().replace(",", " ").split()) - {"none"}
    for name in sorted(names - {*SANITIZERS}):
        raise unknown_name("sanitizer", name, SANITIZERS)
    if "thread" in names and (other := sorted(names & {"address", "leak"})):
        raise UsageError(f"the sanitizers thread and {other[0]} cannot be in one program", "build one after the other")
    return tuple(sorted(names))
