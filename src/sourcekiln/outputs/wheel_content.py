"""Copying an install's files into the folder that becomes a wheel."""

import posixpath
import shutil
from collections.abc import Sequence
from pathlib import Path

from sourcekiln.errors import KilnError
from sourcekiln.model.manifest import Manifest

_MOST_LINKS = 40


class WheelContent:
    """It goes by the manifests, so where the prefix is and what else lies there cannot reach the wheel."""

    def __init__(self, prefix: Path, stack: Sequence[Manifest], folder: Path) -> None:
        self.folder = folder
        self.installed = {name: record for manifest in stack for name, record in manifest.files.items()}
        self.naming_the_prefix: list[str] = []
        self.prefix = prefix

    def copy(self, name: str, destination: Path, links: int = 0) -> None:
        """A wheel cannot hold a link, so it gets what the link leads to."""
        record = self.installed[name]
        if record.link is not None:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), record.link))
            found = [each for each in self.installed if each == target or each.startswith(f"{target}/")]
            if not found or links > _MOST_LINKS or name in found:
                raise KilnError(
                    f"a wheel cannot hold {name}: it is a link to {record.link}, which is no file of the install",
                    "have the project install a file there, or remove the link in `after-install`",
                )
            # Of a folder's libraries, the toolchain's get private copies, and only if they are needed.
            for each in (each for each in found if each == target or not self._is_a_bundled_library(each)):
                self.copy(each, destination / posixpath.relpath(each, target), links + 1)
            return
        destination.parent.mkdir(parents=True, exist_ok=True)
        if record.slots:
            destination.write_bytes(record.content_for((self.prefix / name).read_bytes(), None))
            self.naming_the_prefix.append(name)
        else:
            shutil.copyfile(self.prefix / name, destination)
        destination.chmod(0o755 if record.executable else 0o644)

    def _is_a_bundled_library(self, name: str) -> bool:
        return self.installed[name].bundled and name.startswith("lib/")
