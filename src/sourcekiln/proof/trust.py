"""Which installs this machine vouches for: those that it built, or that a trusted key signed, and put there itself.

The record is of the manifest's content, so it outlives the work tree, and no longer fits one that was swapped.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from sourcekiln import files, user_files
from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.manifest import Manifest, damaged_files


def _record(home: Path, prefix: Path, manifest: Manifest) -> tuple[Path, bytes]:
    place = user_files.own_folder(home, "vouched") / files.digest([str(prefix.resolve()), manifest.recipe])[:32]
    return place, hashlib.sha256(manifest.encode()).digest()


def vouch(home: Path, prefix: Path, manifest: Manifest) -> None:
    place, content = _record(home, prefix, manifest)
    place.parent.mkdir(0o700, exist_ok=True)
    files.write_atomically(place, content)


def withdraw(home: Path, prefix: Path, manifest: Manifest) -> None:
    _record(home, prefix, manifest)[0].unlink(missing_ok=True)


def is_vouched(home: Path, prefix: Path, manifest: Manifest) -> bool:
    place, content = _record(home, prefix, manifest)
    return place.is_file() and place.read_bytes() == content


def require_vouched(home: Path, prefix: Path, manifests: Iterable[Manifest]) -> None:
    """Before anything in a prefix is signed, or is run where trusted-keys is set."""
    for manifest in manifests:
        if not is_vouched(home, prefix, manifest):
            raise KilnError(
                f"{manifest.target} in {prefix} is refused: it is not known to be built here, or signed",
                "with trusted-keys set, `kiln install` makes one that is",
            )
        if damaged := damaged_files(prefix, manifest):
            raise KilnError(f"{prefix} is refused: {first_few(damaged)} missing or changed", "`install` restores it")
