"""Packages that do not go together: one for another torch, two that own one file, two libraries of one name."""

import os
import re
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from sourcekiln.binaries import elf, vendors
from sourcekiln.errors import first_few
from sourcekiln.examining.environment import Environment
from sourcekiln.examining.loading import Loading
from sourcekiln.model.check import Finding
from sourcekiln.model.native_package import NativePackage

_KEEPS_ITS_INTERFACE = re.compile(
    r"lib(gomp|i?omp5?|stdc\+\+|gcc_s|tbb\w*|gfortran|quadmath|z)\.so.*|.*-[0-9a-f]{8}\b.*"
)
"""Or is named after its content."""


def with_torch(package: NativePackage) -> Iterator[Finding]:
    """PyTorch's C++ interface changes with every minor release."""
    if not (torch := package.torch):
        return
    release = ".".join(torch.version.split(".")[:2])
    label = re.search(r"\+.*(?:torch|pt)(\d)\.?(\d+)", package.version)
    wanted = [f"{label[1]}.{label[2]}"] if label and not f"{label[1]}.{label[2]}".startswith(release) else []
    for text in package.requires:
        try:
            asked = Requirement(text)
        except InvalidRequirement:
            continue
        if asked.name == "torch" and not asked.marker and not asked.specifier.contains(torch.version, prereleases=True):
            wanted.append(str(asked.specifier).removeprefix("=="))
    if wanted:
        yield Finding(package.name, "failed", f"it is for torch {wanted[-1]}, and {torch.version} is installed")


def over_files(environment: Environment, pip: str) -> Iterator[Finding]:
    owners: dict[Path, dict[str, str]] = {}
    for package in environment.packages.values():
        again = f"{pip} install --force-reinstall --no-deps {package.name}=={package.version}"
        if package.other_platform:
            yield Finding(package.name, "failed", f"its wheel is for {package.other_platform}", again)
        elif package.lost:
            gone = first_few([path.name for path in package.lost], 3)
            why = "as after a full disk, or after uninstalling a package that shared them"
            yield Finding(package.name, "failed", f"files are gone or cut short, {why}: {gone}", again)
        for path, recorded in package.binaries.items():
            owners.setdefault(path, {})[package.name] = recorded
    shared = {tuple(each): path for path, each in owners.items() if len({*each.values()} - {""}) > 1}
    for names, path in shared.items():
        yield Finding(
            names[0],
            "failed",
            f"{' and '.join(names)} each own {path.name}, so one has overwritten the other's",
            f"{pip} uninstall {' '.join(names)}; then install only one of them",
        )


def over_names(environment: Environment, loading: Loading) -> Iterator[Finding]:
    """A process loads one library of a name, whichever is asked for first."""
    holders: dict[str, dict[Path, NativePackage]] = {}
    for package in environment.packages.values():
        for path in package.binaries:
            if path.name.startswith("lib") and (dynamic := elf.read_dynamic(path)) and dynamic.soname:
                holders.setdefault(dynamic.soname, {})[path] = package
    told: set[tuple[str, str]] = set()
    for name, copies in holders.items():
        for (own, package), (theirs, other) in permutations(copies.items(), 2):
            is_same = package is other or package.binaries[own] == other.binaries[theirs] != ""
            if is_same or name not in package.needed or name not in other.needed or (package.name, other.name) in told:
                continue
            used = frozenset().union(*(loading.symbols(path).wanted for path in package.binaries))
            if lacking := (used & loading.symbols(own).supplied) - loading.symbols(theirs).supplied:
                told.add((package.name, other.name))
                detail = (
                    f"imported after {other.name}, it gets that one's {name}, which lacks {os.fsdecode(min(lacking))}"
                )
                yield Finding(package.name, "failed", detail)
            elif _may_differ(name) and elf.hash_of_code(own) != elf.hash_of_code(theirs):
                told.add((package.name, other.name))
                detail = f"imported after {other.name}, it runs on that one's {name}, which is another build"
                yield Finding(package.name, "failed", detail)


def _may_differ(library: str) -> bool:
    return not (_KEEPS_ITS_INTERFACE.fullmatch(library) or vendors.is_a_toolkits(library))
