"""OpenSSH's signatures of files, made and checked by ssh-keygen. A file's signature is FILE.sig."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from sourcekiln import process, user_files
from sourcekiln.errors import KilnError, UsageError

NAMESPACE = "sourcekiln"
"""Keeps a signature that the same key made for git, or for anything else, from counting here."""
ENDING = ".sig"
_PUBLIC_KEY = re.compile(r"((?:ssh|ecdsa|sk)-\S+)\s+(AAAA[\w+/=]+)(\s.*)?", re.ASCII)
_SECONDS = 600


def signature_of(file: Path) -> Path:
    return file.with_name(file.name + ENDING)


def _ssh_keygen(action: str) -> list[str]:
    if not shutil.which("ssh-keygen"):
        raise UsageError("signatures need ssh-keygen, which is not installed", "install OpenSSH's client, 8.1 or newer")
    return ["ssh-keygen", "-q", "-Y", action, "-n", NAMESPACE]


def sign(file: Path, key: str) -> Path:
    if not Path(key).is_file():
        raise UsageError("signing-key names no file", "give it the path of a key, never the key itself")
    with file.open("rb") as content:
        done = process.capture([*_ssh_keygen("sign"), "-f", key], given=content, timeout=_SECONDS)
    if done.returncode:
        raise UsageError(
            f"cannot sign with {key}: {process.last_words(done)}",
            "name a private key without a passphrase, or the .pub file of a key that ssh-agent holds",
        )
    user_files.save(signature_of(file), done.stdout)
    return signature_of(file)


class TrustedKeys:
    """A file of public keys, one a line, as in .pub files."""

    def __init__(self, file: str) -> None:
        if not Path(file).is_file():
            raise UsageError(
                f"trusted-keys names {file}, which is no file", "put the public keys in a file, one a line"
            )
        self._file, self._signers = file, ""
        lines = Path(file).read_text(encoding="utf-8-sig", errors="replace").splitlines()
        for number, line in enumerate(map(str.strip, lines), 1):
            if key := _PUBLIC_KEY.fullmatch(line):
                self._signers += f"{NAMESPACE} {key[1]} {key[2]}\n"
            elif line and not line.startswith("#"):
                raise UsageError(f"line {number} of {file} is not a public SSH key", "copy the line of a .pub file")
        if not self._signers:
            raise UsageError(f"{file} holds no public key", "copy the line of a .pub file into it")

    def require_signed(self, file: Path) -> None:
        if not (signature := signature_of(file)).is_file():
            raise KilnError("it has no signature")
        with TemporaryDirectory() as folder, file.open("rb") as content:
            (signers := Path(folder, "signers")).write_text(self._signers)
            command = [*_ssh_keygen("verify"), "-f", str(signers), "-I", NAMESPACE, "-s", str(signature.absolute())]
            if process.capture(command, given=content, timeout=_SECONDS).returncode:
                raise KilnError(f"it has been changed, or was signed by no key in {self._file}")
