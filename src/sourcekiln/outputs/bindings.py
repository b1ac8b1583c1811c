"""An install's Python bindings: as wheel files, and in an interpreter."""

import os
import shutil
from functools import partial
from pathlib import Path

from sourcekiln import report
from sourcekiln.checks.launching import Launcher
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
    script = prefix / ((manifest.wheel and manifest.wheel.smoke) or "")
    if not script.with_suffix(".json").is_file():
        return
    shutil.unpack_archive(wheel, site, "zip")
    for other in Path(interpreter.inspect(python).site).glob("*"):
        if not os.path.lexists(site / other.name) and other.suffix != ".dist-info":
            (site / other.name).symlink_to(other)
    run = SmokeRun(prefix, Launcher(), {}, require_device=False)
    # An import may need a device that this machine lacks, so it must work only where the present one's does.
    module = Path(manifest.wheel.package if manifest.wheel else "").name.partition(".")[0]
    present = run.run("import", [python, "-IB", "-c", "import sys; __import__(sys.argv[1])", module], traced=False)
    mode = "--before-replacing" if present[-1].status == "passed" else "--before-install"
    checks = run.run("python", [python, "-IB", script, mode, site], traced=False)
    if failed := [check.detail.replace(f"{site}/", "") for check in checks if check.status == "failed"]:
        raise KilnError(
            f"the wheel of {manifest.target} does not load in {python}, so it is not installed:\n{failed[0]}",
            "an undefined symbol means that the project has left out a source file or a library",
        )
