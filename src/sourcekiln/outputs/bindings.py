"""An install's Python bindings: as wheel files, and in an interpreter."""

from functools import partial
from pathlib import Path

from sourcekiln import report
from sourcekiln.install import interpreter
from sourcekiln.model.machine import Machine
from sourcekiln.model.manifest import Manifest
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
    """Returns whether there was anything to do."""
    assert manifest.wheel
    if interpreter.has_wheel(python, manifest.wheel, manifest.wheel_version):
        return False
    interpreter.require_installable(python, manifest.wheel)
    report.say(f"{manifest.target}: installing {manifest.wheel.name} {manifest.wheel_version} for {python}")
    with store.scratch() as output:
        wheels = write_wheels(store, pins, machine, prefix, manifest, output)
        interpreter.install_wheels(python, manifest.wheel, wheels, offline=store.network == "off")
    return True
