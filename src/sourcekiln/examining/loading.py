"""Whether a package's binaries would load. The loader finds their libraries, and their symbol tables are compared."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from sourcekiln.binaries import elf
from sourcekiln.binaries.vendors import OF_TORCH
from sourcekiln.checks import loader
from sourcekiln.errors import first_few
from sourcekiln.examining.environment import Environment
from sourcekiln.model.check import Finding
from sourcekiln.model.native_package import NativePackage

_TORCHS_SYMBOL = re.compile(rb"_Z.*(3c10|2at|5torch|6caffe2)|aoti_torch|THP")
_FIRST_GLIBC_WITHOUT_EXECUTABLE_STACKS = (2, 41)
_FOR_NUMPY = "upgrade it, since its old releases build only for NumPy 1; or install 'numpy<2'"


class _Fault(NamedTuple):
    cause: str
    is_certain: bool
    """Otherwise the binary may be a part that its package can do without."""
    remedy: str = ""


class Loading:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._read = cache(elf.symbols)
        self._real = cache(Path.resolve)
        self._sound: set[tuple[Path, ...]] = set()
        everything = (path for package in environment.packages.values() for path in package.binaries)
        self._own = {path.name: path for path in sorted(everything, key=lambda path: "torch/lib/" in path.as_posix())}
        program = environment.program
        self._python = [program, *(each.path for each in loader.trace(program, os.environ).libraries if each.path)]

    def symbols(self, path: Path) -> elf.Symbols:
        return self._read(self._real(path))

    def findings(self, package: NativePackage) -> Iterator[Finding]:
        compiled = [path for path in package.binaries if elf.is_python_module(path)]
        endings = self._environment.endings
        modules = [path for path in compiled if f".{path.name.partition('.')[2]}" in endings]
        if compiled and not modules:
            yield Finding(package.name, "failed", f"{compiled[0].name} is for another Python, this takes *{endings[0]}")
            return
        opened = [path for path in package.binaries if path not in compiled and path.name not in package.needed]
        faults = {
            path: fault
            for path in (*modules, *opened)
            if (fault := self._fault(package, path, is_module=path in modules))
        }
        is_useless = set(modules or opened) <= set(faults) and not package.name.startswith("nvidia-")
        needed = [
            path
            for path, fault in faults.items()
            if fault.is_certain or (is_useless and path in (modules or opened)) or _is_imported_first(path)
        ]
        for path in needed[:1]:
            yield Finding(package.name, "failed", f"{path.name} cannot load: {faults[path].cause}", faults[path].remedy)
        for path in [] if needed else [path for path in modules if path in faults][:1]:
            yield Finding(package.name, "info", f"one part of it, {path.name}, cannot load: {faults[path].cause}")

    def _trace(self, binary: Path) -> loader.Trace:
        """A library that the environment has elsewhere counts as found: a package may load it first, as torch does."""
        folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        while True:
            trace = loader.trace(
                binary, {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, folders))}, with_reasons=False
            )
            lacking = (each.name for each in trace.libraries if not each.path)
            more = {str(self._own[name].parent) for name in lacking if name in self._own} - {*folders}
            if not more:
                return trace
            folders += sorted(more)

    def _fault(self, package: NativePackage, binary: Path, is_module: bool) -> _Fault | None:
        trace = self._trace(binary)
        loaded = [binary, *(each.path for each in trace.libraries if each.path)]
        is_sure = is_module or any(OF_TORCH.match(each.name) for each in trace.libraries)
        if missing := [each.name for each in trace.libraries if not each.path]:
            return self._lacking(missing)
        if trace.too_old:
            library, version = trace.too_old[0]
            return self._shadowed(trace, f"it needs {version}, which {library} is too old for", is_sure=is_sure)
        if stack := _refused_stack(loaded):
            return _Fault(f"{stack.name} asks for an executable stack, which this glibc refuses", is_sure)
        if is_module and self._is_for_old_numpy(binary):
            return _Fault(
                f"it is built for NumPy 1, and {self._environment.versions['numpy']} is installed", True, _FOR_NUMPY
            )
        names, suppliers = {each.name for each in loaded}, [*map(self.symbols, (*loaded, *self._python))]
        for user in loaded:
            if (situation := (user, *loaded[1:])) in self._sound:
                continue
            # A package may open its own libraries for all to see, or those of one that it requires.
            others = (self.symbols(path) for path in self._within_reach(package) if path.name not in names)
            if wanted := _unsupplied(self.symbols(user).wanted, chain(suppliers, others)):
                return self._shadowed(trace, self._undefined(package, user, min(wanted)), is_sure=is_sure)
            self._sound.add(situation)
        return None

    def _within_reach(self, package: NativePackage) -> Iterator[Path]:
        named = {re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", each)[0]).lower() for each in package.requires}
        for other in self._environment.packages.values():
            if other is package or (other.name in named and not other.name.startswith("nvidia-")):
                yield from (path for path in other.binaries if path.name.startswith("lib") or not package.torch)

    def _lacking(self, missing: list[str]) -> _Fault:
        torch = self._environment.versions.get("torch")
        if of_torch := next(filter(OF_TORCH.match, missing), None):
            has = f"torch {torch} has none, so it is built for another torch" if torch else "torch is not installed"
            return _Fault(f"it needs {of_torch}, and {has}", True, "" if torch else "install torch")
        if all(map(elf.is_base_system, missing)):
            return _Fault(f"it needs {missing[0]}, which comes with a device's driver", False, "install the driver")
        return _Fault(f"it needs {first_few(missing)}, which neither the environment nor this machine has", False)

    def _shadowed(self, trace: loader.Trace, cause: str, is_sure: bool) -> _Fault:
        listed = {Path(each).resolve() for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each}
        for each in trace.libraries:
            own = self._own.get(each.name)
            is_stray = each.path and own and self._real(own) != self._real(each.path)
            if each.path and is_stray and each.path.parent.resolve() in listed:
                remedy = f"take {each.path.parent} out of LD_LIBRARY_PATH"
                return _Fault(f"{each.path} shadows the environment's {own}, and {cause}", is_sure, remedy)
        return _Fault(cause, is_sure)

    def _undefined(self, package: NativePackage, user: Path, symbol: bytes) -> str:
        said = f"nothing supplies {os.fsdecode(symbol)}" + ("" if user in package.binaries else f" for {user.name}")
        if re.match(rb"_?Py", symbol):
            return f"it is built for another Python: {said}"
        if not (package.torch and _TORCHS_SYMBOL.match(symbol)):
            return said
        names = (name for path in package.torch.binaries if path.name == "libc10.so" for name in self.symbols(path)[0])
        has_new_abi = any(b"__cxx11" in name for name in names)
        wanted = b" ".join(filter(_TORCHS_SYMBOL.match, self.symbols(user).wanted))
        if (b"__cxx11" in wanted) != has_new_abi and re.search(rb"__cxx11|K?Ss", wanted):
            return f"it is built for the other C++ ABI than torch {package.torch.version}: {said}"
        return f"it is built for another torch than {package.torch.version}: {said}"

    def _is_for_old_numpy(self, module: Path) -> bool:
        if self._environment.versions.get("numpy", "1").startswith("1"):
            return False
        text = elf.constants(module)
        return b"module compiled against ABI version" in text and b"numpy._core" not in text


def _unsupplied(wanted: frozenset[bytes], suppliers: Iterable[elf.Symbols]) -> frozenset[bytes]:
    for supplier in suppliers:
        if not (wanted := wanted - supplier.supplied):
            break
    return wanted


def _is_imported_first(module: Path) -> bool:
    """By the top of its package, and under no `try`."""
    start, name = module.with_name("__init__.py"), re.escape(module.name.partition(".")[0])
    if not start.is_file() or (module.parent.parent / "__init__.py").exists():
        return False
    return bool(re.search(rf"(?m)^(from|import) [^#\n]*\b{name}\b", start.read_text(errors="replace")))


def _refused_stack(loaded: Iterable[Path]) -> Path | None:
    glibc = tuple(map(int, re.findall(r"\d+", os.confstr("CS_GNU_LIBC_VERSION") or "")))
    asking = (path for path in loaded if elf.stack_flags_at(path) is not None)
    return next(asking, None) if glibc >= _FIRST_GLIBC_WITHOUT_EXECUTABLE_STACKS else None
