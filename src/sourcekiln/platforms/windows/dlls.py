"""Windows has no run paths. It looks beside the program first, so that is where its DLLs go."""

import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from sourcekiln import files
from sourcekiln.binaries import pe, vendors
from sourcekiln.errors import KilnError
from sourcekiln.install.bundling import Bundler


def put_dlls_beside_programs(
    bundler: Bundler, dependencies: Path, toolchain_folders: Sequence[Path], of_windows: Collection[str] | None = None
) -> None:
    """Without a list `of_windows`, a DLL that is in none of these places is taken to be Windows' own."""
    staged = list(files.walk_files(bundler.prefix))
    of_the_toolchain = [dll for folder in reversed(toolchain_folders) for dll in pe.dlls_in(folder).values()]
    ours = [path for path in (*files.walk_files(dependencies), *staged) if path.suffix.lower() == ".dll"]
    known = {dll.name.lower(): dll for dll in (*of_the_toolchain, *ours)}
    while staged:
        binary = staged.pop()
        there = dependencies / binary.parent.relative_to(bundler.prefix)
        for name in filter(lambda name: not pe.is_always_windows_own(name), pe.imports(binary) or ()):
            if dll := known.get(name):
                for each in (dll, *vendors.opened_by(dll)):
                    copy = binary.with_name(each.name)
                    if not (copy.exists() or there / each.name == each):
                        files.link_or_copy(each.resolve(), copy)
                        staged.append(copy)
                        if each not in ours:
                            bundler.bundled.add(copy)
                            bundler.sources[copy] = each.resolve()
            elif name.endswith(".dll") and of_windows is not None and name not in of_windows:
                raise KilnError(
                    f"{binary.relative_to(bundler.prefix)} needs {name}, which is in neither the install, "
                    "the toolchain nor Windows",
                    "have the project install it, or add its package to `packages`",
                )


def replace_links(prefix: Path) -> None:
    """Windows unpacks no links."""

    for link in [path for path in files.walk_files(prefix) if path.is_symlink()]:
        target = link.resolve()
        for real in (target, target.with_name(f"{target.name}.exe")):  # makefiles link to a program by its plain name
            if real.exists() and real.is_relative_to(prefix.resolve()) and not link.is_relative_to(real):
                link.unlink()
                copy = link if real == target else link.with_name(f"{link.name}.exe")
                (shutil.copytree if real.is_dir() else shutil.copy)(real, copy)
                break
        else:
            raise KilnError(
                f"{link.relative_to(prefix)} is a link to {link.readlink()}, which is not in the install",
                "Windows has no such links; remove it in `after-install`",
            )
