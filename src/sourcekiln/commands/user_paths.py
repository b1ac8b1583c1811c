"""Where a person finds the files that a build names. It works on copies, at paths that may exist only for it."""

import filecmp
import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from sourcekiln.model.recipe import BUILD, PREFIX, SOURCE
from sourcekiln.model.workspace import NAMED_FOLDERS, Workspace
from sourcekiln.plan import Plan

_REST_OF_A_PATH = r"""(?![\w.-])(?:/[^\s:;,'"`()<>]*)?"""
_RELATIVE_PLACE = r"(?:^|(?<=from )|(?<=\sat ))[\w.][^\s:()]*\.\w+(?=:\d|\(\d+\)|: In |: At )"


@dataclass(frozen=True)
class UserPaths:
    space: Workspace
    plan: Plan
    source_copy: PurePosixPath | None = None
    """Where the build system keeps a copy of the source, if it does."""
    working_folders: Sequence[PurePosixPath] = (BUILD,)
    """Where its commands start."""

    @cached_property
    def own_folders(self) -> dict[PurePosixPath, Path]:
        """The folders of the source that the user works in, the innermost first."""
        if self.plan.edited:
            return {SOURCE: self.plan.edited}
        parts = sorted(self.plan.parts, key=lambda each: -len(PurePosixPath(each.part.destination).parts))
        return {SOURCE / each.part.destination: each.folder / each.part.subfolder for each in parts if each.folder}

    def own(self, path: PurePosixPath) -> Path | None:
        """What one of the fixed paths was copied from, whatever has happened to the copy since."""
        if self.source_copy and path.is_relative_to(self.source_copy):
            original = SOURCE / path.relative_to(self.source_copy)
            return self.of(original) if self.space.real(original).exists() else None
        found = (own / path.relative_to(top) for top, own in self.own_folders.items() if path.is_relative_to(top))
        return next(found, None)

    def of(self, path: PurePosixPath) -> Path:
        """The user's file, unless the build's is another: patched, so that its lines differ, or generated."""
        if path.is_relative_to(PREFIX):
            return self.plan.prefix / path.relative_to(PREFIX)
        own, real = self.own(path), self.space.real(path)
        if not own or (real.exists() and not own.exists()):
            return real
        may_be_patched = self.plan.pinned_patches and not self.plan.edited and real.is_file()
        return real if may_be_patched and not filecmp.cmp(own, real, shallow=False) else own

    @cached_property
    def _tops(self) -> dict[str, PurePosixPath]:
        return {self.space.seen(top): top for top in NAMED_FOLDERS}

    def fixed(self, seen: str, folder: PurePosixPath = BUILD) -> PurePosixPath | None:
        """The fixed path that a command in `folder` means by a name. None for a file of the machine."""
        whole = posixpath.normpath(posixpath.join(self.space.seen(folder), seen))
        found = (top / whole[len(text) + 1 :] for text, top in self._tops.items() if f"{whole}/".startswith(f"{text}/"))
        return next(found, None)

    @cached_property
    def _absolute(self) -> str:
        return rf"(?:(?<![\w./-])|(?<=-[IL]))(?:{'|'.join(map(re.escape, self._tops))}){_REST_OF_A_PATH}"

    def in_text(self, text: str) -> str:
        """With every absolute path translated."""
        return re.sub(self._absolute, lambda found: self._translated(found[0]), text)

    def in_message(self, line: str, entered: Sequence[str] = ()) -> str:
        """A relative FILE:LINE too. It may start from a folder that Make has `entered`, most likely the last."""

        def translated(found: re.Match[str]) -> str:
            if found[1]:
                return self._translated(found[0])
            folders = [*filter(None, map(self.fixed, reversed(entered))), *self.working_folders]
            if "CMake " in line:  # it names its own files from the top of the project
                folders = [SOURCE / self.plan.build.folder]
            paths = filter(None, (self.fixed(found[0], folder) for folder in folders))
            return next((str(self.of(path)) for path in paths if os.path.isfile(self.space.real(path))), found[0])  # noqa: PTH113

        return re.sub(f"({self._absolute})|{_RELATIVE_PLACE}", translated, line)

    def _translated(self, seen: str) -> str:
        try:
            path = self.fixed(seen)
            return self.of(path).as_posix() + "/" * seen.endswith("/") if path else seen
        except (OSError, ValueError):  # text that only begins like a path
            return seen
