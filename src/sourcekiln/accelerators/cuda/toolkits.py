"""The CUDA toolkits that a target can have, and the choice among them."""

import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from sourcekiln import process
from sourcekiln.accelerators.cuda import arm, driver, nvcc
from sourcekiln.accelerators.cuda.architectures import parse_architectures
from sourcekiln.accelerators.cuda.chooser import BuildWith, Chooser, Toolkits
from sourcekiln.accelerators.cuda.tables import tables
from sourcekiln.accelerators.protocol import Request
from sourcekiln.errors import KilnError, UsageError, WrongToolkit
from sourcekiln.model.cuda import Cuda, release
from sourcekiln.model.machine import Machine
from sourcekiln.model.options import Options
from sourcekiln.model.target import Target

WIDELY_USABLE = "7.5+PTX"


def locked_toolkits(allowed: Sequence[str] = (), asked: str | None = None) -> Toolkits:
    """Those that conda-forge has and a recipe allows. The ones with a shipped lock come first.

    The one that is `asked` for may be a later release than the tables know.
    """
    known = sorted(tables().newest_gcc.keys() - ({*tables().only_on_request} - {asked}), key=release, reverse=True)
    if asked and re.fullmatch(rf"{release(known[0])[0]}\.[1-9]\d?", asked):
        known.append(asked)
    others = [name for name in known if not allowed or name.partition(".")[0] in allowed]
    return {name: built for name in [*shipped_toolkits(allowed), *others] if (built := _builds_for(name))}


def shipped_toolkits(allowed: Sequence[str] = ()) -> list[str]:
    return [name for name in allowed or tables().locked if "." in name]


def _builds_for(toolkit: str) -> Sequence[int]:
    earlier = [name for name in tables().builds_for if release(name) <= release(toolkit)]
    return tables().builds_for[max(earlier, key=release)] if earlier else ()


@cache
def toolkit_of(program: Path) -> Toolkits:
    release = re.search(r"release (\d+\.\d+)", process.output([program, "--version"]))
    if not release:
        raise KilnError(f"{program} does not say which CUDA it is")
    listing = process.capture([program, "--list-gpu-arch"]).stdout or process.capture([program, "--help"]).stdout
    return {release[1]: sorted({int(number) for number in re.findall(rb"compute_(\d+)", listing)})}


def choose_cuda(
    target: Target,
    toolkits: Toolkits,
    toolkit: str | None,
    arch: str | None,
    machine: Machine,
    build_with: BuildWith | None = None,
) -> tuple[Cuda, list[str]]:
    """The choice, and notes on whatever was detected or assumed."""
    detects = not toolkit or not arch or "native" in arch.lower()
    found = machine.probe(driver.cuda_driver) if detects else None
    if (not arch or "native" in arch.lower()) and (fault := machine.probe(driver.fault)):
        raise UsageError(
            f"this machine's card is unknown, since {fault}", "mend that, or name the card with --cuda-arch"
        )
    chooser = Chooser(target, toolkits, shipped_toolkits(target.recipe.toolkits), found, build_with)
    cuda = chooser.choose(toolkit, arch or ("native" if found else WIDELY_USABLE))
    if not detects:
        return cuda, []
    if found:
        cards = ", ".join(dict.fromkeys(card.name for card in found.cards))
        said = f"found {cards}, with a driver for CUDA {found.version[0]}.{found.version[1]}"
    else:
        said = "no NVIDIA card was found"
        said += "" if arch else ", so this builds for compute capability 7.5, with PTX for newer cards"
    pin = f'cuda = "{cuda.toolkit}"\ncuda-arch = {json.dumps(cuda.architectures.spelled())}'
    return cuda, [f"{said}. To pin the choice, put this in kiln.toml:\n[recipes.{target.recipe.name}]\n{pin}"]


def choose_for(request: Request, build_with: BuildWith | None) -> tuple[Cuda, list[str]]:
    target, options, machine = request.target, request.options, request.machine
    if target.platform.startswith("osx-"):
        raise UsageError(f"{target.name} does not build on {target.platform}: there is no CUDA for macOS")
    if target.platform != machine.platform:
        return _choose_for_another_platform(target, options, machine, build_with)
    if request.locked and machine.probe(driver.is_jetson):
        raise UsageError(
            f"the locked CUDA is for servers, and {target.name} on a Jetson needs JetPack's", "pass --toolchain system"
        )
    own = None if request.locked else machine.programs({"nvcc": nvcc.machines_own()}).get("nvcc")
    if not (own or machine.has_locked_toolchain):
        raise UsageError(f"{target.name} needs a CUDA toolkit, which GitHub's {machine.platform} runners lack")
    toolkits = toolkit_of(own) if own else locked_toolkits(target.recipe.toolkits, options.get("cuda"))
    return choose_cuda(target, toolkits, options.get("cuda"), options.get("cuda_arch"), machine, build_with)


def _choose_for_another_platform(
    target: Target, options: Options, machine: Machine, build_with: BuildWith | None
) -> tuple[Cuda, list[str]]:
    if target.platform != "linux-aarch64":
        raise UsageError(
            f"{target.name} cannot be cross-built for {target.platform}: nvcc needs MSVC there, not MinGW",
            "build it on Windows, with Visual Studio and NVIDIA's toolkit",
        )
    allowed = locked_toolkits(target.recipe.toolkits)
    toolkits = {name: allowed[name] for name in arm.wheels() if name in allowed}
    toolkit, arch = options.get("cuda"), options.get("cuda_arch")
    if not toolkits or (toolkit and toolkit not in toolkits):
        raise WrongToolkit(
            f"{target.name} asks for CUDA {toolkit or ' or '.join(target.recipe.toolkits)}, "
            f"and a cross build for Arm has {' and '.join(arm.wheels())}",
            f"pass --cuda {next(iter(toolkits))}" if toolkits else "build it on the Arm machine",
        )
    if arch and "native" in arch.lower():
        raise UsageError("--cuda-arch native means this machine's card", "name the other machine's card or its number")
    if arch:
        arm.refuse_tegra(target.name, parse_architectures(arch, (), next(iter(toolkits.values()))).architectures)
    cuda, _ = choose_cuda(target, toolkits, toolkit, arch or WIDELY_USABLE, machine, build_with)
    assumed = f"this builds for {WIDELY_USABLE}, which newer cards compile when it starts; --cuda-arch names yours"
    return cuda, [] if arch else [assumed]
