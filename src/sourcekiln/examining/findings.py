"""All findings on an environment, each fault with the command that mends it."""

import shlex
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec.structs import replace

from sourcekiln.accelerators import every_kind
from sourcekiln.examining import clashes
from sourcekiln.examining.environment import read_environment
from sourcekiln.examining.loading import Loading
from sourcekiln.model.check import Finding
from sourcekiln.model.machine import Machine
from sourcekiln.model.native_package import NativePackage
from sourcekiln.model.options import DEVICE_OPTIONS, Options

_WITH_EACH_TORCH = ("torchvision", "torchaudio", "torchcodec", "torchtext")
"""They have a release for each, and no sdist."""


def examine_environment(
    python: Path, options: Options, machine: Machine, recipes: Collection[str]
) -> Iterator[Finding]:
    environment = read_environment(python)
    loading, packages = Loading(environment), environment.packages
    between = [*clashes.over_files(environment, f"{shlex.quote(str(python))} -m pip")]
    between += clashes.over_names(environment, loading)
    of_devices = {
        name: {kind.name.lower(): found for kind in every_kind() if (found := [*kind.examine(each, options, machine)])}
        for name, each in packages.items()
    }
    for name, package in packages.items():
        found = [each for each in between if each.name == name]
        found += [*clashes.with_torch(package), *(each for listed in of_devices[name].values() for each in listed)]
        found += [] if package.lost or package.other_platform else loading.findings(package)
        facts = [package.version, *(each.detail for each in found if each.status == "ok")]
        facts += ["an extension of torch"] if package.torch else []
        others = [each for each in found if each.status != "ok"]
        is_sound = all(each.status != "failed" for each in others)
        yield Finding(name, "ok" if is_sound else "info", "; ".join(facts))
        backends = [each for each in of_devices[name] if not package.torch or each in of_devices["torch"]]
        rebuild = _rebuild(package, [*backends, "cpu"][0], python, options, recipes)
        yield from (replace(e, remedy=e.remedy or rebuild) if e.status == "failed" else e for e in others)


def _rebuild(package: NativePackage, backend: str, python: Path, options: Options, recipes: Collection[str]) -> str:
    given = {name: value for name, value in options.items() if name in DEVICE_OPTIONS and backend != "cpu"}
    listed = {name: ",".join(map(str, value)) if isinstance(value, list) else value for name, value in given.items()}
    flags = [word for name, value in listed.items() for word in (f"--{name.replace('_', '-')}", str(value))]
    recipe = "opencv" if package.name.startswith("opencv-") else package.name
    if package.name == "torch":
        return "install a torch that suits this machine; its own site has a command for each"
    install = shlex.join(["kiln", "install", "smoke", f"{recipe}-{backend}", "--python", str(python), *flags])
    if package.name in _WITH_EACH_TORCH:
        torch = [f"torch=={package.torch.version}"] if package.torch else []
        return shlex.join([str(python), "-m", "pip", "install", "--upgrade", package.name, *torch])
    named = [] if package.source.startswith("pypi:") else ["--recipe", recipe]
    return install if recipe in recipes else f"{shlex.join(['kiln', 'add', package.source, *named])} && {install}"
