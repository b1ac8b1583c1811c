"""The user's own words, kept out of the records that travel: manifests, packages, SBOMs, cache indexes and matrices.

Any free text may be a secret, so a record gets a mark in its place. The text stays in KILN_HOME, for this user alone.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sourcekiln import actions, files, redaction, user_files

_MARK = re.compile(r"\(withheld ([0-9a-f]{20})\)")
_USERS_INPUTS = ("define ", "env ", "option ", "configure arguments", "before configure ", "after install ")


class Secret(NamedTuple):
    setting: str
    mark: str
    """What stands for it in a smoke or suite command, if it is in one."""


class Withheld:
    """Each text is a file, named by a quick hash and by its mark."""

    def __init__(self, home: Path, *, writes: bool) -> None:
        self._folder = user_files.own_folder(home, "withheld")
        self._writes = writes
        self._texts: dict[str, str] = {}
        _by_home[home] = self

    @cached_property
    def _stored(self) -> dict[str, str]:
        with suppress(OSError):
            return {path.stem: path.suffix[1:] for path in self._folder.iterdir()}
        return {}

    def mark(self, setting: str, text: str) -> str:
        """The same on every machine, as a key must be. The hash is slow, so that guessing a short text is too."""
        quick, content = files.digest([setting, text])[:32], files.bytes_of(text)
        if quick not in self._stored:
            salt = files.bytes_of(f"sourcekiln {setting}")
            self._stored[quick] = hashlib.scrypt(content, salt=salt, n=1 << 14, r=8, p=1, dklen=10).hex()
        if self._writes and not (file := self._folder / f"{quick}.{self._stored[quick]}").exists():
            with suppress(OSError):  # there is no KILN_HOME yet; whatever needs the text will say so
                self._folder.mkdir(0o700, exist_ok=True)
                user_files.save(file, content)
        self._texts[self._stored[quick]] = text
        return f"(withheld {self._stored[quick]})"

    def restored(self, text: str) -> str:
        """With the text of each mark that this machine knows."""

        def text_of(mark: re.Match[str]) -> str:
            if mark[1] not in self._texts and (file := next(self._folder.glob(f"*.{mark[1]}"), None)):
                self._texts[mark[1]] = files.text_of(file.read_bytes())
            return self._texts.get(mark[1], mark[0])

        return _MARK.sub(text_of, text)

    def marked_like(self, old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
        """An earlier release's inputs, which withheld nothing, with marks where the new ones have the same text."""
        return {**old, **{name: text for name, text in new.items() if self.restored(text) == old.get(name)}}

    def secret_in(self, word: str) -> str:
        """`restored`, for a command that is about to run, and may print it."""
        redaction.mask_from_now_on(
            [text for mark in _MARK.finditer(word) if not has_mark(text := self.restored(mark[0]))]
        )
        return self.restored(word)


_by_home: dict[Path, Withheld] = {}


def has_mark(*texts: object) -> bool:
    return any(_MARK.search(str(text)) for text in texts)


def marked(command: Sequence[str], secrets: Mapping[str, Secret]) -> tuple[str, ...]:
    """A command that must run on other machines loses only what is known to be secret."""
    if not secrets:
        return tuple(command)
    pattern = redaction.pattern_of(secrets)
    return (*command[:1], *(pattern.sub(lambda found: secrets[found[0]].mark, word) for word in command[1:]))


def readable(name: str, text: str) -> str:
    """An input for the person at this machine. A CI job's log is for more eyes, so there its marks stay."""
    if not name.startswith(_USERS_INPUTS):
        return text
    for each in () if actions.is_running() else list(_by_home.values()):
        text = each.restored(text)
    if has_mark(text) or "code and data hash" in text:
        return text
    return redaction.masked(redaction.without_secrets(text), redaction.secrets_in(name.rpartition(" ")[2], text))
