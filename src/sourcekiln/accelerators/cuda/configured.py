"""The device code that a configured project is going to compile, read from the rules that it wrote for Ninja."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sourcekiln import report
from sourcekiln.accelerators.cuda.home import overrules
from sourcekiln.accelerators.gate import Configured
from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.cuda import Architectures

_CMAKES_COMPILE = re.compile(r"^build .*: CUDA_COMPILER.*\n(?:  .*\n)*?  FLAGS = (.*)|^build .*: CUDA_COMPILER", re.M)
_MESONS_COMPILE = re.compile(r"^build .*: cuda_COMPILER", re.M)
_OWN_COMMAND = re.compile(r"^ +(?:COMMAND|PRE_LINK|POST_BUILD) = (.*)", re.M)
_CMAKES_OWN = re.compile(r"cmake_install\.cmake|--regenerate-during-build")
_RUNS_NVCC = re.compile(r"\bnvcc\b|\.cu\b|--build\b|-stamp/|\b(g?make|ninja)\b(?![./-])")
_RUNS_A_SCRIPT = re.compile(r"\b(python[\d.]*|perl|(ba)?sh)\b(?![./-])|\.(sh|py)\b| -P ")
_CODES = re.compile(r"""code[= ;]+[\\"'\[]*((?:(?:sm|lto|compute)_\d+[af]?,?)+)""")
_SHORTHAND = re.compile(r"""(?:-arch|--gpu-architecture)[= ;]+["']?([\w-]+)""")


def check_device_code(configured: Configured, wanted: Architectures) -> None:
    """Where the rules do not tell, the check of the installed binaries decides."""
    build = configured.folder
    if not (build / "build.ninja").is_file():
        return
    rules = (build / "build.ninja").read_text(errors="replace")
    if _MESONS_COMPILE.search(rules):  # its nvcc is a wrapper that adds the architectures
        return
    compiles = {*_CMAKES_COMPILE.findall(rules), *_flags_of_find_cuda(build)}
    commands = [each for each in _OWN_COMMAND.findall(rules) if not _CMAKES_OWN.search(each)]
    commands = [each for each in commands if "_generated_" not in each]
    if any(map(_RUNS_NVCC.search, commands)) or configured.has_dependency_on_device:
        return
    if not compiles:
        switches = configured.switches_off("CUDA|GPU")
        if switches or not any(map(_RUNS_A_SCRIPT.search, commands)):
            raise configured.without("CUDA", "it would compile no kernel", switches)
    elif not overrules(configured.build) and (found := _architectures(compiles)):
        _compare(configured.target.name, wanted, found, configured.settings())


def _flags_of_find_cuda(build: Path) -> Iterator[str]:
    """The old FindCUDA writes a script for each file. Those in a try_compile's own build folder do not count."""
    trials = {rules.parent for rules in build.rglob("build.ninja")} - {build}
    for script in (each for each in build.rglob("*_generated_*.cmake") if trials.isdisjoint(each.parents)):
        yield " ".join(re.findall(r"(?im)^set\((?:CUDA_)?NVCC_FLAGS\w* (.*)\)", script.read_text(errors="replace")))


def _architectures(compiles: Iterable[str]) -> Architectures | None:
    """None where nvcc is left to work out a list."""
    codes: list[str] = []
    for flags in compiles:
        named = ",".join(_CODES.findall(flags)).split(",")
        for short in _SHORTHAND.findall(flags):
            if short in ("all", "all-major", "native"):
                return None
            named += [short, short.replace("sm_", "compute_")]
        codes += named
    numbers = [found for code in codes if (found := re.fullmatch(r"(sm|lto|compute)_(\d+)([af]?)", code))]
    return Architectures.of(
        (each[2] + each[3] for each in numbers if each[1] != "compute"),
        (int(each[2]) for each in numbers if each[1] == "compute"),
    )


def _compare(target: str, wanted: Architectures, found: Architectures, settings: dict[str, str]) -> None:
    asked, planned = ", ".join(wanted.spelled()), ", ".join(found.spelled()) or "nvcc's default architecture"
    if not found.cover(wanted):
        raise KilnError(
            f"{target} was asked for {asked}, but is configured to compile for {planned}",
            _how_to_choose(wanted, settings),
        )
    if set(found.machine_code()) != set(wanted.machine_code()) and wanted.native:
        report.note(f"{target} was asked for {asked}, but compiles for {planned}; that does cover those cards")


def _how_to_choose(wanted: Architectures, settings: dict[str, str]) -> str:
    own = [
        f"{name} (now {value!r})"
        for name, value in settings.items()
        if re.search(r"(CUDA|GPU|NVCC).*(ARCH|CAPABILIT|GENCODE|TARGETS)", name) and not name.startswith("CMAKE_")
    ]
    if own:
        return (
            f"the project has a setting of its own; put it in `defines`: {first_few(own)}\n"
            'the value "{cuda-arch:75,86}" or "{cuda-arch:7.5;8.6}" gives the requested list in that spelling'
        )
    if "CUDA_NVCC_FLAGS" in settings:
        return f'put this in `defines`: CUDA_NVCC_FLAGS = "{";".join(wanted.for_nvcc())}"'
    return "the project overrides CMAKE_CUDA_ARCHITECTURES; patch that out, or ask for its own list with --cuda-arch"
