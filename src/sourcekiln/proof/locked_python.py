"""An environment in which a wheel is checked, where `--python` names only a version."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sourcekiln import files, process
from sourcekiln.buildsystems import python_environment
from sourcekiln.install import interpreter
from sourcekiln.model.manifest import Manifest
from sourcekiln.outputs.bindings import write_wheels
from sourcekiln.planning.session import Session
from sourcekiln.sources.wheels import pin_wheels
from sourcekiln.toolchain import conda
from sourcekiln.toolchain.packages import select_packages


@contextmanager
def with_wheel(session: Session, prefix: Path, manifest: Manifest, version: str) -> Iterator[Path]:
    """Yields the interpreter. It and the wheel's requirements are pinned."""
    store, pins, wheel = session.store, session.pins, manifest.wheel
    assert wheel
    base = conda.install(store, select_packages(store, pins, manifest.platform, [f"python={version}"]))
    subject, requires = f"{manifest.recipe} {manifest.version} at run time", list(wheel.requires)
    torch = f"==={wheel.torch}" if wheel.torch else ""
    pinned = pin_wheels(store, pins, subject, version, manifest.platform, files.digest(requires), requires.copy, torch)
    shared = python_environment.installed(store, pinned) / python_environment.SITE
    with store.scratch() as scratch:
        process.output([base / "bin/python", "-m", "venv", "--without-pip", scratch / "venv"])
        python = scratch / "venv/bin/python"
        wheels = write_wheels(store, pins, session.machine, prefix, manifest, scratch)
        interpreter.pip(python, "install", "--no-deps", "--no-index", "--no-compile", *wheels)
        site = scratch / f"venv/lib/python{version}/site-packages"
        for other in shared.iterdir():
            if not (site / other.name).exists():
                (site / other.name).symlink_to(other)
        yield python
