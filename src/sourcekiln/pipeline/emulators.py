"""Finding what runs an install's programs on this machine."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from sourcekiln import files, process, report
from sourcekiln.checks.launching import Launcher, Qemu, Unable, Wine
from sourcekiln.checks.smoke import clean_environment
from sourcekiln.errors import KilnError
from sourcekiln.model.lock import Package
from sourcekiln.model.manifest import Manifest
from sourcekiln.model.platforms import CROSS, CROSS_BUILDER, DEFAULT_GLIBC, GLIBCS, qemu_name
from sourcekiln.store.blobs import Store
from sourcekiln.store.home import WINE
from sourcekiln.toolchain import conda, machine, packages


def is_foreign(platform: str) -> bool:
    here = machine.this_platform()
    return platform != here and (here, platform) != ("osx-arm64", "osx-64")


def launcher_for(store: Store | None, manifest: Manifest) -> Launcher:
    platform = manifest.platform
    if not is_foreign(platform):
        return Launcher()
    instead = f"`kiln package` makes a package that runs it on {platform}"
    is_alone = manifest.toolchain == "locked" or platform == "win-64"
    if not (store and platform in CROSS and machine.this_platform() == CROSS_BUILDER and is_alone):
        return Unable(f"this machine cannot run it; {instead}")
    try:
        return _wine(store) if platform == "win-64" else qemu(store, platform, manifest.glibc or DEFAULT_GLIBC)
    except KilnError as error:
        return Unable(f"there is no {CROSS[platform].emulator} ({error.message.splitlines()[0]}); {instead}")


def qemu(store: Store, platform: str, glibc: str = GLIBCS[-1], linked: Sequence[Package] = ()) -> Qemu:
    """With the oldest C library that the install claims to run on, and none of this machine's."""
    cross = CROSS[platform]
    folder = conda.install(store, packages.emulator_packages(platform, glibc), None, linked)
    return Qemu(folder / "bin" / qemu_name(cross), folder / cross.triple / "sysroot")


def _wine(store: Store) -> Wine:
    program = shutil.which("wine") or shutil.which("wine64")
    if not program:
        raise KilnError("no `wine` is on the PATH")
    wine = Wine(Path(program), folder := (store.home / WINE / "prefix").resolve())
    with files.locked(store.home, folder), tempfile.TemporaryDirectory() as scratch:
        if not (ready := folder / ".kiln-ready").exists():
            report.say("setting up Wine, once")
            environment = clean_environment(Path(scratch)) | wine.variables
            environment.pop("DISPLAY", None)
            process.output([program, "wineboot", "--init"], cwd=files.fresh_folder(folder), env=environment)
            ready.touch()
    return wine
