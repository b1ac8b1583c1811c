"""An environment in which a wheel is checked, where `--python` names only a version."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from sourcekiln import files, process
from sourcekiln.buildsystems import python_environment
from sourcekiln.install import interpreter
from sourcekiln.model.manifest import Manifest, with_own_torch
from sourcekiln.outputs.bindings import write_wheels
from sourcekiln.planning.session import Session
from sourcekiln.sources.wheels import pin_wheels
from sourcekiln.toolchain import conda
from sourcekiln.toolchain.packages import select_packages


@contextmanager
def with_wheel(
    session: Session, prefix: Path, manifest: Manifest, version: str, for_tests: Sequence[str] = ()
) -> Iterator[Path]:
    """Yields the interpreter. It, the wheel's requirements and those `for_tests` are pinned."""
    store, pins, members = session.store, session.pins, with_own_torch(prefix, manifest)
    described = [each.wheel for each in members if each.wheel]
    base = conda.install(store, select_packages(store, pins, manifest.platform, [f"python={version}"]))
    subject = f"{manifest.recipe} {manifest.version} {'in its tests' if for_tests else 'at run time'}"
    requires = [*(text for wheel in described for text in wheel.requires), *for_tests]
    own = members[0].wheel_version if described[0].is_torch else ""
    requires = [each for each in requires if each != f"torch=={own}"]  # or each build would change kiln.lock
    pin = partial(pin_wheels, store, pins, subject, version, manifest.platform, files.digest(requires), requires.copy)
    pinned = pin(own_torch=own) if own else pin(f"==={described[0].torch}" if described[0].torch else "")
    shared = python_environment.installed(store, pinned) / python_environment.SITE
    with store.scratch() as scratch:
        process.output([base / "bin/python", "-m", "venv", "--without-pip", scratch / "venv"])
        python = scratch / "venv/bin/python"
        wheels = [
            file for each in members for file in write_wheels(store, pins, session.machine, prefix, each, scratch)
        ]
        interpreter.pip(python, "install", "--no-deps", "--no-index", "--no-compile", *wheels)
        site = scratch / f"venv/lib/python{version}/site-packages"
        for other in shared.iterdir():
            if not (site / other.name).exists():
                (site / other.name).symlink_to(other)
        yield python
