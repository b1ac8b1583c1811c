"""Which characters of a path would mean something else at the places where a text file holds the prefix."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sourcekiln.model.placeholder import PLACEHOLDER

_LANGUAGES = {
    "shell": r"(ba|da|k|z|a)?sh",
    "perl": r"p[lm]|perl[\d.]*",
    "php": r"php[\d.]*|cmake",
    "ruby": r"rb|ruby[\d.]*",
    "tcl": r"tcl|(tclsh|wish)[\d.]*",
    "c": r"py|python[\d.]*|[ch](pp|xx|c|h)?|json|m?js|node|lua[\d.]*|g?awk|el|scm|guile|r|rscript|java|go|rs",
    "yaml": r"toml|ya?ml",
    "xml": r"xml|html?|xsl|plist|svg",
    "unquotable": r"mk|make?|t?csh|fish|service|desktop|env",
}
_IN_DOUBLE_QUOTES = {"shell": "$`", "perl": "$@", "php": "$", "ruby": "#", "tcl": "$["}
_SPECIAL = " \t\"#$&'()*;<>?[\\]`{|}"


class Quoting(NamedTuple):
    escapes: str = ""
    """They get a backslash."""
    forbids: str = ""
    """They cannot be written there."""


def quoting_of(name: str, content: bytes, slots: Sequence[int]) -> Quoting:
    """All of a file's slots get the same text, so a character that they disagree on is forbidden."""
    language, found = _language(name, content), []
    for slot in slots:
        line = content[content.rfind(b"\n", 0, slot) + 1 : slot].replace(PLACEHOLDER, b"").decode(errors="replace")
        if slot < 4 and line.startswith("#!"):
            found.append(Quoting(forbids=" \t"))
        elif language and not line.lstrip().startswith(("# ", "//")):
            found.append(_at(language, line))
    escapes = set.intersection(*(set(each.escapes) for each in found)) if found else set()
    forbids = set("".join(each.escapes + each.forbids for each in found)) - escapes
    return Quoting("".join(sorted(escapes)), "".join(sorted(forbids)))


def _language(name: str, content: bytes) -> str | None:
    started = re.search(rb'(?m)^exec +(?:\S*/)?([\w.]+).*"\$0"', content[:1000]) if content[:2] == b"#!" else None
    interpreter = started or re.match(rb"#! ?\S*/(?:env +(?:-S +)?)?([\w.]+)", content)
    word = interpreter[1].decode() if interpreter else name.rpartition(".")[2].lower()
    if not interpreter and re.search(rb"(?m)^\s*export [A-Z_]", content) and word not in ("mk", "env", "makefile"):
        return "shell"
    return next((language for language, words in _LANGUAGES.items() if re.fullmatch(words, word)), None)


def _at(language: str, line: str) -> Quoting:
    """`line` is what stands before the slot."""
    rest = re.sub(r"""\\.|"(\\.|[^"\\])*"|'[^']*'|(["'].*)""", lambda found: found[2] or " ", line)
    opened = re.search(r"""["']""", rest)
    quote = opened[0] if opened else ""
    if language == "xml":
        return Quoting(forbids=f"&<{quote}")
    if language == "unquotable" or (opened and language == "c" and rest[: opened.start()].lower().endswith(("r", "f"))):
        return Quoting(forbids=f"\\{{}}{quote}" if language == "c" else _SPECIAL)
    if quote == '"':
        return Quoting(f'\\"{_IN_DOUBLE_QUOTES.get(language, "")}')
    if quote == "'" and language != "tcl":
        return Quoting(forbids="'") if language in ("shell", "yaml") else Quoting("\\'")
    return (
        Quoting(_SPECIAL) if language == "shell" else Quoting(forbids={"tcl": _SPECIAL, "yaml": "#"}.get(language, ""))
    )
