"""Checking a cross build's wheel under QEMU, in the Python that it was compiled against."""

from pathlib import Path
from zipfile import ZipFile

from sourcekiln.checks.launching import Command, Launcher
from sourcekiln.checks.smoke import SmokeRun
from sourcekiln.model.check import Check
from sourcekiln.model.lock import Package
from sourcekiln.model.manifest import Manifest
from sourcekiln.model.platforms import LINKED
from sourcekiln.pipeline.bindings import write_wheels
from sourcekiln.pipeline.emulators import qemu
from sourcekiln.planning.session import Session

_WITH_SITE = "import runpy, sys; del sys.argv[0]; sys.path.insert(0, sys.argv.pop(0)); runpy.run_path(sys.argv[0])"


def check_emulated_bindings(
    session: Session, launcher: Launcher, prefix: Path, manifest: Manifest, *, require_device: bool
) -> list[Check]:
    wheel = manifest.wheel
    assert wheel
    linked = [Package.parse(f"{path} {sha256}") for path, sha256 in manifest.linked_packages.items()]
    if not (launcher.emulator == "QEMU" and wheel.smoke and any(each.name == "python" for each in linked)):
        return [Check("python", "not-run", f"no Python for {manifest.platform} runs here")]
    emulator = qemu(session.store, manifest.platform, manifest.glibc, linked)
    python = emulator.program.parents[1] / LINKED / "bin/python"
    with session.store.scratch() as scratch:
        with ZipFile(write_wheels(session, prefix, manifest, scratch)[0]) as archive:
            archive.extractall(site := scratch / "site")
        command: Command = [python, "-IB", "-c", _WITH_SITE, site, prefix / wheel.smoke, manifest.backend]
        run = SmokeRun(prefix, require_device=require_device, launcher=emulator)
        return run.run("python", [*command, site / Path(wheel.package).name], traced=False)
