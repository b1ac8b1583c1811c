"""Telling what is secret, and keeping it out of all that is shown.

People paste passwords into URLs unescaped, so a URL may have several readings. Only what is public in all is shown.
"""

import re
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import quote, unquote

_SCHEME = re.compile(r"\s*(?:\w+::)?[A-Za-z][\w+.-]*://")
_SCP_LOGIN = re.compile(r"(?s)(?:[^/\\@:]{2,}:.*|[^/\\@:]+)@(?=(?:[\w.-]+|\[[\w:.]+\]):)")
_HOST = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::\d*)?(?=[/?#]|\Z)")
_CERTAIN_HOST = re.compile(r"(?:(?:[\w-]+\.)+[^\W\d_]{2,}|\d+(?:\.\d+){3}|localhost|\[[\w:.%]+\])(:\d+)?([/?#]|\Z)")
_QUERY_START = re.compile(r"[?#]|\Z")

_URL_IN_TEXT = re.compile(r"\b[A-Za-z][\w+.-]{0,30}://(?:[^\s/:@]+:(?!\d+\b)[^\n@]{0,200}@)?\S*")
_SCP_PASSWORD_IN_TEXT = re.compile(r"(?<![^\s'\"])[\w.-]+:(?!//)\S+@(?=[\w.-]+:)")
_QUERY_IN_TEXT = re.compile(r"(?<=\S)\?[^\s'\"]*=[^\s'\"]*")
_SHORTEST_SECRET = 3

_PLAIN_WORD = re.compile(
    r"(?i:on|off|true|false|yes|no|auto|none|release|debug|relwithdebinfo|minsizerel)|\d{1,3}(\.\d{1,3}){0,3}"
    r"|/kiln(/[a-z]+)*|--(enable|disable|with|without)-[a-z-]+|-O\w|-g\d?|-[fW][a-z-]+|-std=[a-z+]+\d\d|-march=native"
)
_SECRET_NAME = re.compile(
    r"(?i)(token|secret|password|passwd|passphrase|credential|cookie|bearer|signature|authorization|(api|access)key"
    r"|(^|[_-])(key|pass|pw|pwd|pin|pat|auth|sig))s?(_?\d+)?$"
)
_NAME_OF_A_LABEL = re.compile(r"(?i)(commit|sha\d*|md5|rev|revision|hash|version|build_?id|tag|branch|date|time)$")
_NAMED_VALUE = re.compile(
    r"""(?<![\w-])(?=(?:([\w-]+)(?:=|: )|(--?[\w-]+|Bearer) )(?!Bearer )(?:\\?(['"])([^'"\\]+)|([^\s'",;&\\]+)))"""
)
_WORD = re.compile(r"""[^\s'",;:=&\\()]+""")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TOKEN = re.compile(r"(?a)(?!.*\.\w{1,4}$)(?=.*([A-Za-z]\d+[A-Za-z]{2}|(?=[A-Za-z]*\d)[^\W_]{16}))[\w.+/~!@#%^*-]{10,}")
"""Digits among the letters, or a long run of both; and no file's name."""
_PATH_OR_FLAG = re.compile(r"[/~$-]|\.\.?/|[A-Za-z]:[/\\]")
_known: set[str] = set()
"""The secrets of the settings that this process has read."""


class UrlPieces(NamedTuple):
    """Joined, they are the URL again."""

    scheme: str
    login: str
    place: str
    query: str
    """With the fragment."""
    is_ambiguous: bool = False


def _host_starts(rest: str) -> list[int]:
    """Where the host may begin, in what follows the scheme."""
    after_logins = [found.end() for found in re.finditer("@", rest)]
    starts = [start for start in (0, *after_logins) if _HOST.match(rest, start)]
    if not starts:
        return after_logins[-1:] or [0]
    first, *later = starts
    if not (certain := _CERTAIN_HOST.match(rest, first)):
        return starts
    if first == 0 and not certain[1]:
        return [0]
    # `me@corp.com:12/34@host.org/x` has a login; `host.org:8443/@scope/x` has none.
    return [first, *(start for start in later if (host := _CERTAIN_HOST.match(rest, start)) and host[2] == "/")]


def split_url(url: str) -> UrlPieces:
    """Never fails. A path has no secret pieces."""
    scheme = _SCHEME.match(url)
    if not scheme:
        login = _SCP_LOGIN.match(url)
        secret = login[0] if login and login[0] != "git@" else ""
        return UrlPieces("", secret, url[len(secret) :], "")
    rest = url[scheme.end() :]
    starts = [0] if rest.startswith("/") else _host_starts(rest)
    query = _QUERY_START.search(rest, starts[0])
    assert query
    start, end = starts[-1], max(starts[-1], query.start())
    return UrlPieces(scheme[0], rest[:start], rest[start:end], rest[end:], len(starts) > 1)


def public_url(url: str) -> str:
    """One whole URL without its user name, password, query and fragment."""
    pieces = split_url(url)
    return pieces.scheme + ("...@" if pieces.is_ambiguous else "") + pieces.place


def escaped_url(url: str) -> str:
    """The URL as other programs need it: with the odd characters of its login escaped."""
    scheme = _SCHEME.match(url)
    if not scheme or url.startswith("/", scheme.end()):
        return url
    rest = url[scheme.end() :]
    start = _host_starts(rest)[0]
    return f"{scheme[0]}{quote(rest[: start - 1], safe=':%', errors='replace')}@{rest[start:]}" if start else url


def _secret_words(url: str) -> set[str]:
    pieces = split_url(url)
    values = [setting.partition("=")[2] or setting for setting in re.split("[?&#]", pieces.query)]
    login = pieces.login.removesuffix("@")
    words = {login, login.partition(":")[2], *re.split(r"[\s:/?#@\[\]]", login), *values}
    spellings = {spelling for word in words for spelling in (word, unquote(word), quote(word, "", errors="replace"))}
    return {word for word in spellings if len(word) >= _SHORTEST_SECRET} - {"git"}


def _public_in_text(found: re.Match[str]) -> str:
    url = found[0].rstrip("'\").,:;")
    return public_url(url) + found[0][len(url) :]


def without_secrets(text: str, *urls: str) -> str:
    """Remove logins, queries and fragments from the URLs in a text.

    Name the `urls` that it may be about: programs quote them in pieces, which no pattern can find.
    """
    for url in urls:
        text = text.replace(url, public_url(url)).replace(escaped_url(url), public_url(url))
        for word in sorted(_secret_words(url), key=len, reverse=True):
            if word not in public_url(url):
                text = re.sub(rf"(?i)(?<![^\W_]){re.escape(word)}(?![^\W_])", "***", text)
    text = _SCP_PASSWORD_IN_TEXT.sub("", _URL_IN_TEXT.sub(_public_in_text, text))
    return _QUERY_IN_TEXT.sub("", text)


def has_credentials(text: str) -> bool:
    return "://" in text and any(public_url(url) != url for url in _URL_IN_TEXT.findall(text))


def is_plain(text: str) -> bool:
    """Whether it is made of switches, small numbers and the like, which have no room for a secret."""
    return all(map(_PLAIN_WORD.fullmatch, text.split()))


def _can_be_secret(value: str) -> bool:
    return len(value) > _SHORTEST_SECRET and not (is_plain(value) or _PATH_OR_FLAG.match(value) or "://" in value)


def secrets_in(name: str, text: str) -> set[str]:
    """The parts of a setting that its own name, a name inside it, or their shape gives away."""
    found = {text} if _SECRET_NAME.search(name) else set()
    for url in _URL_IN_TEXT.findall(text):
        pieces = split_url(url.rstrip("'\"),;"))
        user, _, password = pieces.login.removesuffix("@").partition(":")
        found |= {password, unquote(password)} if password else secrets_in("", user)
        text = text.replace(url, pieces.query.lstrip("?"))
    named = [(name, text), *((each[1] or each[2], each[4] or each[5]) for each in _NAMED_VALUE.finditer(text))]
    found |= {value for inner, value in named[1:] if _SECRET_NAME.search(inner)}
    found = found - {"Basic", "Bearer", "Token"} | set(re.findall(r"(?i)authorization: *(?:\w+ +)?([^\s\"']+)", text))
    labels = {value for inner, value in named if _NAME_OF_A_LABEL.search(inner)}
    found |= {
        word for word in _WORD.findall(text) if (_TOKEN.fullmatch(word) or _UUID.fullmatch(word)) and word not in labels
    }
    return set(filter(_can_be_secret, found))


def pattern_of(words: Collection[str]) -> re.Pattern[str]:
    """A short one counts only as a whole word."""
    spelled = (
        re.escape(word) if len(word) >= 8 else rf"(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])"
        for word in sorted(words, key=len, reverse=True)
    )
    return re.compile("|".join(spelled))


def mask_from_now_on(words: Collection[str]) -> None:
    """Programs print a value of several lines one line at a time."""
    _known.update(line.strip() for word in words for line in word.splitlines() if len(line.strip()) > _SHORTEST_SECRET)


def masked(text: str, more: Collection[str] = ()) -> str:
    """The one way for text into a log, a message, a check's result or a summary."""
    present = [word for word in (*_known, *more) if word in text]
    return pattern_of(present).sub("***", text) if present else text


def masked_bytes(line: bytes) -> bytes:
    return masked(line.decode(errors="surrogateescape")).encode(errors="surrogateescape") if _known else line
