"""Debian's signature on its lists of packages."""

import hashlib
import re
import shutil
from pathlib import Path

from sourcekiln import process
from sourcekiln.errors import KilnError

KEYRINGS = ("/usr/share/keyrings/debian-archive-*.gpg", "/etc/apt/trusted.gpg", "/etc/apt/trusted.gpg.d/*.gpg")


def require_signed(release: bytes, suite: str, name: str, listing: bytes, scratch: Path) -> None:
    """`release` is the suite's InRelease, and `name` the listing's path in it."""
    found = (path for each in KEYRINGS for path in sorted(Path(each).parent.glob(Path(each).name)))
    keyrings = [f"--keyring={path}" for path in found if "removed" not in path.name]
    if not (keyrings and shutil.which("gpgv")):
        raise KilnError("this machine lacks gpgv or Debian's keys (debian-archive-keyring)")
    signed = scratch / "signed"
    checked = process.capture(["gpgv", "--homedir", scratch, "--status-fd=1", *keyrings, "-o", signed], given=release)
    # A suite has several signatures, and an older machine knows only some of the keys.
    if b"[GNUPG:] GOODSIG " not in checked.stdout or b"[GNUPG:] BADSIG " in checked.stdout or not signed.exists():
        raise KilnError("no key that this machine trusts has signed it")
    text = signed.read_text(errors="replace")
    if suite not in re.findall(r"(?m)^(?:Suite|Codename): (\S+)", text):
        raise KilnError("its signature is for another suite")
    if not re.search(rf"(?m)^ {hashlib.sha256(listing).hexdigest()} +{len(listing)} {re.escape(name)}$", text):
        raise KilnError("it is not the one that was signed")
