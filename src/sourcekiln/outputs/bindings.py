"""An install's Python bindings: as wheel files, and in an interpreter."""

import os
import shutil
from functools import partial
from pathlib import Path

from sourcekiln import report
from sourcekiln.checks.launching import Command, Launcher
from sourcekiln.checks.smoke import SmokeRun
from sourcekiln.errors import KilnError
from sourcekiln.install import interpreter
from sourcekiln.model.machine import Machine
from sourcekiln.model.manifest import Manifest, with_own_torch
from sourcekiln.model.toolchain import Toolchain
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins
from sourcekiln.toolchain.isolation import choose_helpers
from sourcekiln.toolchain.provision import helper

_IMPORT = "import sys; sys.path[:0] = sys.argv[2:]; __import__(sys.argv[1])"


def write_wheels(
    store: Store, pins: Pins, machine: Machine, prefix: Path, manifest: Manifest, output: Path
) -> list[Path]:
    from sourcekiln.outputs.wheel import build_wheels  # slow to import

    patchelf = partial(helper, store, Toolchain(helpers=choose_helpers(store, pins, machine)), "patchelf")
    with store.scratch() as scratch:
        return build_wheels(prefix, manifest, output, scratch, patchelf)


def install_bindings(
    store: Store, pins: Pins, machine: Machine, prefix: Path, manifest: Manifest, python: Path
) -> bool:
    """With the torch that they were built on. Returns whether there was anything to do."""
    done = [_install(store, pins, machine, prefix, each, python) for each in with_own_torch(prefix, manifest)]
    return any(done)


def _install(store: Store, pins: Pins, machine: Machine, prefix: Path, manifest: Manifest, python: Path) -> bool:
    assert manifest.wheel
    if interpreter.has_wheel(python, manifest.wheel, manifest.wheel_version):
        return False
    interpreter.require_installable(python, manifest.wheel)
    report.say(f"{manifest.target}: installing {manifest.wheel.name} {manifest.wheel_version} for {python}")
    with store.scratch() as output:
        wheels = write_wheels(store, pins, machine, prefix, manifest, output)
        try_out = partial(_require_loading, prefix, manifest, wheels[0], python, output / "site")
        interpreter.install_wheels(python, manifest.wheel, wheels, try_out, offline=store.network == "off")
    return True


def _require_loading(prefix: Path, manifest: Manifest, wheel: Path, python: Path, site: Path) -> None:
    """Beside links to the environment's other packages, since run paths lead to those."""
    script, module = prefix / ((manifest.wheel and manifest.wheel.smoke) or ""), _module_of(manifest)
    run = SmokeRun(prefix, Launcher(), {}, require_device=False)
    # An import may need a device that this machine lacks, so it must work only where the present one's does.
    is_replacing = run.run("import", [python, "-IB", "-c", _IMPORT, module], traced=False)[-1].status == "passed"
    if script.with_suffix(".json").is_file():
        command: Command = [python, "-IB", script, "--before-replacing" if is_replacing else "--before-install", site]
    elif is_replacing:
        command = [python, "-IB", "-c", _IMPORT, module, site]
    else:
        return
    shutil.unpack_archive(wheel, site, "zip")
    for other in Path(interpreter.inspect(python).site).glob("*"):
        if not os.path.lexists(site / other.name) and other.suffix != ".dist-info":
            (site / other.name).symlink_to(other)
    checks = run.run("python", command, traced=False)
    if failed := [check.detail.replace(f"{site}/", "") for check in checks if check.status == "failed"]:
        raise KilnError(
            f"the wheel of {manifest.target} does not load in {python}, so it is not installed:\n{failed[0]}",
            "an undefined symbol means that the project has left out a source file or a library",
        )


def _module_of(manifest: Manifest) -> str:
    assert manifest.wheel
    return Path(manifest.wheel.package).name.partition(".")[0]
