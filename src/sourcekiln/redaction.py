"""Telling what is secret, and keeping it out of all that is shown.

People paste passwords into URLs unescaped, so a URL may have several readings. Only what is public in all is shown.
"""

import re
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import quote, unquote

_SCHEME = r"\s*(?:\w+::)?[A-Za-z][\w+.-]*://"
_SCP_LOGIN = r"(?s)(?:[^/\\@:]{2,}:.*|[^/\\@:]+)@(?=(?:[\w.-]+|\[[\w:.]+\]):)"
_HOST = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::\d*)?(?=[/?#]|\Z)")
_CERTAIN_HOST = re.compile(r"(?:(?:[\w-]+\.)+[^\W\d_]{2,}|\d+(?:\.\d+){3}|localhost|\[[\w:.%]+\])(:\d+)?([/?#]|\Z)")
_QUERY_START = re.compile(r"[?#]|\Z")

_URL_IN_TEXT = r"\b[A-Za-z][\w+.-]{0,30}://(?:[^\s/:@]+:(?!\d+\b)[^\n@]{0,200}@)?\S*"
_SCP_PASSWORD_IN_TEXT = r"(?<![^\s'\"])[\w.-]+:(?!//)\S+@(?=[\w.-]+:)"
_QUERY_IN_TEXT = r"(?<=\S)\?[^\s'\"]*=[^\s'\"]*"
_SHORTEST_SECRET = 3

_PLAIN_WORD = (
    r"(?i:on|off|true|false|yes|no|auto|none|release|debug|relwithdebinfo|minsizerel)|\d{1,3}(\.\d{1,3}){0,3}"
    r"|/kiln(/[a-z]+)*|--(enable|disable|with|without)-[a-z-]+|-O\w|-g\d?|-[fW][a-z-]+|-std=[a-z+]+\d\d|-march=native"
)
_SECRET_NAME = (
    r"(?i)(token|secret|password|passwd|passphrase|credential|cookie|bearer|signature|authorization|(api|access)key"
    r"|(^|[_-])(key|pass|pw|pwd|pin|pat|auth|sig))s?(_?\d+)?$"
)
_NAME_OF_A_LABEL = r"(?i)(commit|sha\d*|md5|rev|revision|hash|version|build_?id|tag|branch|date|time)$"
_NAMED_VALUE = (
    r"""(?<![\w-])(?=(?:([\w-]+)(?:=|: )|(--?[\w-]+|Bearer) )(?!Bearer )(?:\\?(['"])([^'"\\]+)|([^\s'",;&\\]+)))"""
)
_WORD = r"""[^\s'",;:=&\\()]+"""
_UUID = r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TOKEN = r"(?a)(?!.*\.\w{1,4}$)(?=.*([A-Za-z]\d+[A-Za-z]{2}|(?=[A-Za-z]*\d)[^\W_]{16}))[\w.+/~!@#%^*-]{10,}"
"""Digits among the letters, or a long run of both; and no file's name."""
_PATH_OR_FLAG = r"[/~$-]|\.\.?/|[A-Za-z]:[/\\]"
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
    scheme = re.match(_SCHEME, url)
    if not scheme:
        login = re.match(_SCP_LOGIN, url)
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
    scheme = re.match(_SCHEME, url)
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
    text = re.sub(_SCP_PASSWORD_IN_TEXT, "", re.sub(_URL_IN_TEXT, _public_in_text, text))
    return re.sub(_QUERY_IN_TEXT, "", text)


def has_credentials(text: str) -> bool:
    return "://" in text and any(public_url(url) != url for url in re.findall(_URL_IN_TEXT, text))


def is_plain(text: str) -> bool:
    """Whether it is made of switches, small numbers and the like, which have no room for a secret."""
    return all(re.fullmatch(_PLAIN_WORD, word) for word in text.split())


def _can_be_secret(value: str) -> bool:
    return len(value) > _SHORTEST_SECRET and not (is_plain(value) or re.match(_PATH_OR_FLAG, value) or "://" in value)


def secrets_in(name: str, text: str) -> set[str]:
    """The parts of a setting that its own name, a name inside it, or their shape gives away."""
    found = {text} if re.search(_SECRET_NAME, name) else set()
    for url in re.findall(_URL_IN_TEXT, text):
        pieces = split_url(url.rstrip("'\"),;"))
        user, _, password = pieces.login.removesuffix("@").partition(":")
        found |= {password, unquote(password)} if password else secrets_in("", user)
        text = text.replace(url, pieces.query.lstrip("?"))
    named = [(name, text), *((each[1] or each[2], each[4] or each[5]) for each in re.finditer(_NAMED_VALUE, text))]
    found |= {value for inner, value in named[1:] if re.search(_SECRET_NAME, inner)}
    found = found - {"Basic", "Bearer", "Token"} | set(re.findall(r"(?i)authorization: *(?:\w+ +)?([^\s\"']+)", text))
    labels = {value for inner, value in named if re.search(_NAME_OF_A_LABEL, inner)}
    words = set(re.findall(_WORD, text)) - labels
    found |= {word for word in words if re.fullmatch(_TOKEN, word) or re.fullmatch(_UUID, word)}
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
