"""Where a source tree comes from, and what is changed in it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from sourcekiln.redaction import split_url


class Url(Struct, frozen=True):
    """An archive. Without a hash it is pinned in kiln.lock on first use, as all origins are."""

    url: str
    sha256: str | None = None


class PyPI(Struct, frozen=True):
    """A project's sdist, from the index that pip is set to. The version may end in `.*`."""

    project: str
    version: str
    sha256: str | None = None
    wheel: str = ""
    """Take the wheel with this tag (`py3-none-any`): some projects publish headers only that way."""

    @classmethod
    def of_wheel(cls, file_name: str, sha256: str) -> "PyPI":
        project, version, tag = file_name.removesuffix(".whl").split("-", 2)
        return cls(project, version, sha256, tag)


def is_a_wheel_file(requirement: str) -> bool:
    return requirement.endswith(".whl") and "://" not in requirement


class Debian(Struct, frozen=True):
    """A Debian source package: its upstream archives and patches, or only the one file that has `sha256`."""

    package: str
    suite: str
    sha256: str | None = None
    architecture: str | None = None
    """Take the binary package for this one (`amd64`), where the source cannot be had."""
    patches: bool | None = None
    """Add Debian's `debian` folder, and apply its patches. That is the default, unless a hash names one file."""
    version: str = ""
    """Debian's version of the package (`1:1.2.13.dfsg-1`). With it, the snapshot service can find a dropped file."""


class Git(Struct, frozen=True):
    """A commit, tag, branch or other ref, with its submodules."""

    url: str
    rev: str
    lfs: bool = True
    """Fetch the files that Git LFS holds. Otherwise they stay pointers."""


class Folder(Struct, frozen=True):
    """A folder on this machine, relative to the project. What git ignores is left out."""

    path: str
    exclude: Sequence[str] = ()
    """More to leave out, written as in .gitignore."""


Origin = Url | PyPI | Debian | Git | Folder


class Part(Struct, frozen=True):
    """One piece of a source tree.

    The first origin gives the pin. A later one is used only if it yields the same archive,
    or the tree hash `tree`.
    """

    name: str
    origins: Sequence[Origin]
    destination: str = "."
    subfolder: str = "."
    """Take only this folder of the origin."""
    tree: str | None = None
    upstream: str | None = None
    """The git repository whose pull requests apply to this part; by default, its git origin."""
    remedy: str = ""
    """What to tell the user when no origin works."""


class Patch(Struct, frozen=True):
    """A unified diff, for all versions and backends unless it names some."""

    file: Path
    versions: str = ""
    """A version range as pip writes them, such as `>=4.10,<5`."""
    backends: Sequence[str] = ()
    strip: int | None = None
    """How many leading folders to drop from its names, as `patch -p` does. By default, the source shows that."""
    url: str = ""
    """Where to download it. `file` is then only its name."""
    sha256: str | None = None
    """Of the download. Without it, that is pinned in kiln.lock on first use."""


def patch_at(location: str, folder: Path) -> Patch:
    """The patch at a URL, or at a path relative to `folder`."""
    pieces = split_url(location)
    if not pieces.scheme:
        return Patch(folder / location)
    return Patch(Path(pieces.place.rstrip("/").rpartition("/")[2] or "download.patch"), url=location)


class Pull(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A pull request, or GitLab's merge request."""

    number: int
    part: str | None = None
    """By default, the first part."""
    base: str | None = None
    """The branch or commit that it was made against, where the repository does not show that."""
    checkout: Literal["merge"] | None = None
    """`merge` takes the host's own merge commit as the source, in place of the request's changes."""
