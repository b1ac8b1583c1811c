"""Having a chosen toolchain on this machine, whole."""

import os
import shutil
from contextlib import suppress
from pathlib import Path, PurePath

from sourcekiln import report
from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.recipe import TOOLCHAIN
from sourcekiln.model.toolchain import Toolchain
from sourcekiln.store.blobs import Store
from sourcekiln.toolchain import conda
from sourcekiln.toolchain.repair import discard_if_damaged


def _seen_at(toolchain: Toolchain) -> PurePath | None:
    return TOOLCHAIN if toolchain.sandboxed else toolchain.root and toolchain.root / "toolchain"


def _environments(store: Store, toolchain: Toolchain) -> list[Path]:
    own = conda.environment_folder(store, toolchain.packages, _seen_at(toolchain), toolchain.linked)
    helpers = conda.environment_folder(store, toolchain.helpers)
    needed = {own: toolchain.locked, helpers: toolchain.helpers and toolchain.sandboxed}
    return [folder for folder, is_needed in needed.items() if is_needed]


def is_ready(store: Store, toolchain: Toolchain) -> bool:
    return all(map(conda.is_installed, _environments(store, toolchain)))


def prepare(store: Store, toolchain: Toolchain) -> Path | None:
    """Install what a build will need. Returns the locked toolchain's folder."""
    if toolchain.helpers and (toolchain.sandboxed or toolchain.locked):
        conda.install(store, toolchain.helpers)
    if not toolchain.locked:
        return None
    folder = conda.install(store, toolchain.packages, _seen_at(toolchain), toolchain.linked)
    _let_ar_read_lto(folder)
    return folder


def _let_ar_read_lto(folder: Path) -> None:
    plugins = folder / "lib/bfd-plugins"
    for plugin in sorted(folder.glob("libexec/gcc/*/*/liblto_plugin.so"))[:1]:
        with suppress(FileExistsError, PermissionError):
            plugins.mkdir(exist_ok=True)
            (plugins / plugin.name).symlink_to(os.path.relpath(plugin, plugins))


def discard_damaged(store: Store, toolchain: Toolchain) -> bool:
    """Returns whether there was damage. The next workspace then installs the toolchain again."""
    damaged = [name for folder in _environments(store, toolchain) for name in discard_if_damaged(folder)]
    if damaged:
        report.note(f"the toolchain is damaged ({first_few(damaged, 3)}); installing it again")
    return bool(damaged)


def helper(store: Store, toolchain: Toolchain, name: str) -> Path:
    """bwrap or patchelf: the locked one where it can be had."""
    if toolchain.helpers:
        return conda.install(store, toolchain.helpers) / "bin" / name
    if found := shutil.which(name):
        return Path(found)
    raise KilnError(f"{name} is needed, but it is not installed and the network is off")
