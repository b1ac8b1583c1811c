"""Putting the new path into a prefix that was moved or unpacked."""

import os
import re
import shutil
from itertools import chain
from pathlib import Path

from sourcekiln import files
from sourcekiln.errors import KilnError, first_few
from sourcekiln.install.prefix import held, last_place_file, note_place
from sourcekiln.model.manifest import Manifest, compare
from sourcekiln.model.placeholder import PLACEHOLDER

# relocate.sh has the same two.
_BEFORE_A_PATH = rb"((?:^|[^\w./~+]|://|-[A-Za-z]|\$\w+))"
_AFTER_A_PATH = rb"(?![\w+~-]|\.\w)"


def relocate_in_place(prefix: Path, manifest: Manifest) -> list[str]:
    """Returns the files that had another path in them."""
    with held(prefix):
        found = compare(prefix, manifest)
        contents = {
            n: manifest.files[n].content_for((prefix / n).read_bytes(), str(prefix), n) for n in found.elsewhere
        }
        edited = [name for name in found.damaged if name in manifest.files and manifest.files[name].slots]
        edited = [name for name in edited if (prefix / name).is_file()]
        old = _last_place(prefix, manifest, found.elsewhere)
        if old != str(prefix):
            contents |= _with_new_path(prefix, manifest, edited, old)
        for name, content in contents.items():
            file = (prefix / name).resolve()  # a new file: a program may be running, and a copy may share its bytes
            with files.replacing(file) as scratch:
                scratch.touch(0o600)
                scratch.write_bytes(content)
                shutil.copymode(file, scratch)
        note_place(prefix, manifest)
    return list(contents)


def _last_place(prefix: Path, manifest: Manifest, elsewhere: list[str]) -> str:
    told = (manifest.files[name].prefix_in((prefix / name).read_bytes()) for name in elsewhere)
    records = (last_place_file(prefix, manifest.recipe), prefix / ".kiln-relocated")  # the second is an older package's
    noted = (os.fsdecode(record.read_bytes()) for record in records if record.is_file())
    return next(filter(None, chain(told, noted)), PLACEHOLDER.decode())


def _with_new_path(prefix: Path, manifest: Manifest, edited: list[str], old: str) -> dict[str, bytes]:
    """The slots of an edited file have moved, so the old path is looked for. A longer name is another one."""
    contents, hopeless = {}, []
    for name in edited:
        record, content = manifest.files[name], (prefix / name).read_bytes()
        was, new = record.spelled(old, name), record.spelled(str(prefix), name)
        pattern = (b"()" if was == PLACEHOLDER else _BEFORE_A_PATH) + re.escape(was) + _AFTER_A_PATH
        changed = re.sub(pattern, rb"\g<1>" + new.replace(b"\\", b"\\\\"), content, flags=re.MULTILINE)
        if record.padded or (was == PLACEHOLDER and changed == content and new not in content):
            hopeless.append(name)
        elif changed != content:
            contents[name] = changed
    if hopeless:
        raise KilnError(
            f"cannot find the old path in {first_few(hopeless)}, which was changed after the install",
            "`kiln install` restores it, and keeps your version beside it",
        )
    return contents
