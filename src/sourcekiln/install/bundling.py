"""Making staged binaries self-contained: their libraries inside the prefix, found through $ORIGIN."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath

from sourcekiln import files, process
from sourcekiln.binaries import elf
from sourcekiln.errors import KilnError
from sourcekiln.model.manifest import read_manifests
from sourcekiln.model.recipe import DEPENDENCIES, PREFIX, ROOT
from sourcekiln.model.workspace import Workspace

_DATA_FOLDERS = {b"/etc": b"/etc", b"/var": b"/var", b"/share": b"/usr/share"}
_LARGEST_WITH_DATA = 32 * 10**6
_OPENMP = "libgomp.so.1"
"""A dependency may have LLVM's under this name, and a stack must have one pool of threads."""


def from_origin(folder: Path, binary: Path) -> str:
    relative = os.path.relpath(folder, binary.parent)
    return "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"


class Bundler:
    """Works on one staged prefix. `bundled` holds its paths that came from the toolchain, `sources` the originals."""

    def __init__(
        self, space: Workspace, patchelf: Callable[[], Path], lent: Mapping[str, str], *, shares: bool
    ) -> None:
        """With `shares`, a `lent` library wins over the toolchain's: the process must have only one."""
        self.borrowed: dict[str, str] = {}
        """Those of the `lent` libraries that are needed and not bundled, each with its folder."""
        self._lent, self._shares = lent, shares
        self.prefix = space.real(PREFIX)
        self.settled: set[str] = set()
        """The paths of texts that an earlier install has examined."""
        self.bundled: set[Path] = set()
        self.sources: dict[Path, Path] = {}
        self._space = space
        self._patchelf = patchelf
        self._dependencies = space.real(DEPENDENCIES)
        self._of_dependencies = {
            PurePosixPath(name).name: (self.prefix / name).parent
            for manifest in read_manifests(self._dependencies)
            for name, record in manifest.files.items()
            if not record.bundled
        }
        self._finished: set[Path] = set()

    @cached_property
    def _folders(self) -> list[Path]:
        return self._space.library_folders()

    def unsettled(self) -> Iterator[Path]:
        return files.walk_files(self.prefix, self.settled)

    def make_self_contained(self) -> None:
        """Handles the files that have been staged since the last call."""
        staged = [path for path in self.unsettled() if path not in self.bundled]
        by_name = self._of_dependencies | {path.name: path.parent for path in staged}
        for path in staged:
            if path not in self._finished and (dynamic := elf.read_dynamic(path)):
                dynamic = self._with_plain_names(path, dynamic, by_name)
                self._set_run_path(path, dynamic, [by_name[name] for name in dynamic.needed if name in by_name])
                for name in dynamic.needed:
                    if name not in by_name:
                        self.add_library(name, needed_by=path)
        self._finished.update(staged)

    def _with_plain_names(self, binary: Path, dynamic: elf.Dynamic, staged: Collection[str]) -> elf.Dynamic:
        """The linker records a library that has no SONAME by the path that it was given."""
        needed = []
        for name in dynamic.needed:
            plain = name.rpartition("/")[2]
            is_the_machines = not (self._space.toolchain or plain in staged) and os.path.isabs(name)  # noqa: PTH117
            needed.append(name if is_the_machines or name.startswith("$") else plain)
            if needed[-1] != name:
                binary.chmod(binary.stat().st_mode | 0o200)
                process.output([self._patchelf(), "--replace-needed", name, plain, binary])
        return dynamic._replace(needed=needed)

    def add_soname_links(self) -> None:
        """As ldconfig would."""
        for library in sorted(self.prefix.glob("lib*/lib*.so*"), reverse=True):
            soname = library.is_file() and (dynamic := elf.read_dynamic(library)) and dynamic.soname
            if soname and "/" not in soname and not os.path.lexists(library.with_name(soname)):
                library.with_name(soname).symlink_to(library.name)

    def is_built(self, name: str) -> bool:
        """Whether this project, or one that it depends on, has installed a library of that name."""
        own = self.prefix / "lib" / name
        return name in self._of_dependencies or (own.exists() and own not in self.bundled)

    def add_library(self, name: str, needed_by: Path) -> None:
        """Bundle a library and all that it needs. The system toolchain's libraries stay the machine's."""
        toolchain = self._space.toolchain
        if name in self._lent and (not toolchain or (self._shares and name not in self._of_dependencies)):
            self.borrowed[name] = self._lent[name]
            return
        if not toolchain or elf.is_base_system(name) or (self.prefix / "lib" / name).exists():
            return
        if name in self._of_dependencies:  # it wins over the toolchain's library of that name
            return
        if name == _OPENMP and (self._dependencies / "lib" / name).exists():
            return
        found = (folder / name for folder in self._folders if (folder / name).exists())
        if library := next(found, None):
            self.add_file(library, f"lib/{name}")
        elif name in self._lent:
            self.borrowed[name] = self._lent[name]
        elif not (self._dependencies / "lib" / name).exists():
            raise KilnError(
                f"{needed_by.relative_to(self.prefix)} needs {name}, which is in neither the install nor the toolchain",
                "have the project install it, or add its package to `packages`",
            )

    def add_file(self, source: Path, name: str) -> None:
        """Bundle one of the toolchain's files under a name in the prefix."""
        destination = self.prefix / name
        if os.path.lexists(destination) or self._of_dependencies.get(destination.name) == destination.parent:
            return
        destination.parent.mkdir(parents=True, exist_ok=True)
        files.link_or_copy(source.resolve(), destination)
        self.bundled.add(destination)
        self.sources[destination] = source.resolve()
        if ".so" in destination.name and (dynamic := elf.read_dynamic(destination)):
            self._use_machines_data(destination)
            for needed in dynamic.needed:
                self.add_library(needed, needed_by=destination)

    def _use_machines_data(self, library: Path) -> None:
        """A library looks for fonts, keymaps and drivers in the toolchain, which is not there at run time."""
        toolchain = os.fsencode(self._space.seen(self._space.layout.libraries))

        def redirected(found: re.Match[bytes]) -> bytes:
            text = found[0]
            for folder, machines in _DATA_FOLDERS.items():
                text = text.replace(toolchain + folder, machines)
            return text.ljust(len(found[0]), b"\0")

        content = library.read_bytes() if library.stat().st_size < _LARGEST_WITH_DATA else b""
        changed = re.sub(re.escape(toolchain) + rb"/[^\0]*", redirected, content)
        if changed != content:
            files.write_atomically(library, changed)  # a new file: the old one is the toolchain's

    def add_for_linking(self, library: Path) -> None:
        """Bundle a library under its soname, with the name that a linker is given as a link to that."""
        dynamic = elf.read_dynamic(library.resolve())
        soname = dynamic.soname if dynamic and dynamic.soname else library.name
        self.add_file(library, f"lib/{soname}")
        link = self.prefix / "lib" / library.name
        if not (os.path.lexists(link) or link.name in self._of_dependencies):
            link.symlink_to(soname)
            self.bundled.add(link)

    def add_opened(self, patterns: Iterable[str]) -> None:
        own = self._space.real(self._space.layout.libraries / "lib") if self._space.toolchain else None
        for folder in self._folders[: self._folders.index(own) + 1] if own in self._folders else ():
            for library in (path for pattern in patterns for path in sorted(folder.glob(pattern))):
                self.add_file(library, f"lib/{library.relative_to(folder).as_posix()}")

    def _set_run_path(self, binary: Path, dynamic: elf.Dynamic, own_folders: list[Path]) -> None:
        kept = [entry for old in dynamic.run_path if (entry := self._portable(old, binary))]
        wanted = [from_origin(folder, binary) for folder in (*own_folders, self.prefix / "lib")]
        # The system toolchain should not need patchelf for a binary that is right as it is.
        if self._space.toolchain or kept != dynamic.run_path or not set(wanted) <= set(kept):
            run_path = ":".join(dict.fromkeys([*wanted, *kept]))
            binary.chmod(binary.stat().st_mode | 0o200)
            # Unlike RUNPATH, RPATH comes before LD_LIBRARY_PATH, so a stray copy cannot win.
            process.output([self._patchelf(), "--force-rpath", "--set-rpath", run_path, binary])

    def _portable(self, entry: str, binary: Path) -> str | None:
        """A run path entry as it may stay in the install, or None."""
        if entry.startswith(("$ORIGIN", "${ORIGIN}")):
            return entry
        path = PurePosixPath(entry)
        for root in (PREFIX, self._space.seen(PREFIX), self._space.install_prefix, self._space.seen(DEPENDENCIES)):
            if path.is_relative_to(root):
                return from_origin(self.prefix / path.relative_to(root), binary)
        of_the_machine = path.is_absolute() and not path.is_relative_to(self._space.seen(ROOT))
        return entry if of_the_machine and not self._space.toolchain and path.name != "stubs" else None
