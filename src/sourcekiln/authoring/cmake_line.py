"""Reading a cmake line as people paste it, from sh, cmd or PowerShell. Nothing in it is run."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sourcekiln.errors import UsageError
from sourcekiln.planning.definitions import untyped

LONGEST = 256 * 1024
"""In bytes."""
_FROM_WEB_PAGES = str.maketrans("\u201c\u201d\u2018\u2019\xa0", "\"\"'' ", "\u200b\ufeff")
_CMAKE = re.compile(r"""(?<![\w.-])c?cmake3?(?:\.exe)?["']?(?=[ \t]+\S|[\\^`]\s|[ \t]*\n\s*-)""", re.IGNORECASE)
_WINDOWS = re.compile(r"[ \t\"]\^[ \t]*$|[ \t]`[ \t]*$|%[A-Za-z_]\w+%|\b[A-Za-z]:\\|cmake\.exe|\.\.\\\w", re.MULTILINE)
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:(?:export|set|ARG|ENV)[ \t]+)?"?\$?(\w+) ?= ?["']?([^"'$%`\n#&]*?)["']?[ \t]*$""", re.MULTILINE | re.I
)
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^${}]*))?\}|\$(?:env:)?(\w+)|\$\{[^{}]*\}+")
_CMD_VARIABLE = re.compile(r"%(\w+)%|%~\w+|!(\w+)!")
_NOT_CONFIGURING = ("--build", "--install", "-E", "-P", "--version", "--help", "--open", "--workflow")
_WITH_A_VALUE = ("-D", "-S", "-B", "-H", "-G", "-A", "-T", "-C", "-U", "--preset", "--toolchain", "--install-prefix")
_AS_DEFINITION = {"--toolchain": "CMAKE_TOOLCHAIN_FILE", "--install-prefix": "CMAKE_INSTALL_PREFIX"}


class Word(NamedTuple):
    text: str
    from_shell: bool = False
    """It has a part that only the shell could fill in."""


class CMakeLine(NamedTuple):
    defines: dict[str, Word]
    others: list[Word]
    """The arguments that are no definitions, each with its value."""
    variables: list[str]
    """Those set for this one command, as CC=gcc is."""


def _plain_text(content: bytes) -> str:
    if len(content) > LONGEST:
        raise UsageError(f"the cmake line is past the limit of {LONGEST // 1024} KiB", "give the one command alone")
    try:
        text = content.decode("utf-8")
    except UnicodeDecodeError as error:
        raise UsageError(f"the cmake line is not UTF-8 text ({error.reason})", "save it as UTF-8") from None
    if "\0" in text:
        raise UsageError("the cmake line is not text", "save it as UTF-8")
    text = re.sub(r"\r\n?", "\n", text).translate(_FROM_WEB_PAGES)
    return re.sub(r"(?<!\S)[\u2010-\u2014\u2212](?=[A-Z])", "-", text)


class _Reader:
    """Splits one command into words. It forgives the lost and stray continuation marks of pasted text."""

    def __init__(self, text: str, start: int, variables: Mapping[str, str], *, windows: bool) -> None:
        self._text, self.at, self._variables = text, start, variables
        self._windows = windows
        mark = r"[\\^`]" if self._windows else r"\\"
        comments = r"(?:[ \t>]*(?:#|rem\b|::).*\n)*"
        self._gap = re.compile(
            rf"(?:[ \t]+|`#[^`\n]*`|{mark}[ \t]*(?:#.*)?(?:\n{comments}(?:>+ )?|\Z)|{mark}(?=[ \t]|-D)|#.*"
            rf"|\n(?:[ \t]*(?:#.*)?\n)*(?=[ \t]*(?:[\"']?-[A-Z]|\.\.)))*"
        )
        self._end_of_word = re.compile(
            r"[ \t\n&|<>)]|;(?![\d])|\Z|\\[ \t]+(?:\n|-D|#)|\\\n(?=\s|-D)|\\\Z|`[ \t]*(?:\n|\Z)"
        )

    def words(self) -> Iterator[Word]:
        while True:
            self._skip(self._gap)
            if self._sees(self._end_of_word) or self._sees(re.compile(r"\d>|```")):
                return
            yield self._word()

    def _sees(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self._text, self.at)

    def _skip(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := self._sees(pattern):
            self.at = found.end()
        return found

    def _word(self) -> Word:
        pieces: list[Word] = []
        while True:
            if self._windows and self._skip(re.compile(r";(?=\w)")):
                pieces.append(Word(";"))
            elif placeholder := self._skip(re.compile(r"(?<=[=/])<[^<>\n]+>")):
                pieces.append(Word(placeholder[0], True))
            elif self._sees(self._end_of_word) or (self._windows and self._sees(re.compile(r"\^[ \t]*(\n|\Z)"))):
                return Word("".join(piece.text for piece in pieces), any(piece.from_shell for piece in pieces))
            elif self._text[self.at] in "\"'":
                pieces += self._quoted()
            else:
                pieces.append(self._piece(r"\^(.)" if self._windows else r"\\(.)|\\\n"))

    def _quoted(self) -> Iterator[Word]:
        quote, opened = self._text[self.at], self.at
        self.at += 1
        while not self._text.startswith(quote, self.at):
            if self.at >= len(self._text):
                raise self._unclosed("quote", opened)
            if quote == "'":
                self.at += 1
                yield Word(self._text[self.at - 1])
            else:
                yield self._piece(r'`(["$])' if self._windows else r'\\(["$`\\])|\\\n')
        self.at += 1

    def _piece(self, escape: str) -> Word:
        if escaped := self._skip(re.compile(escape)):
            return Word(escaped[1] or "")
        if self._text.startswith("$(", self.at):
            return self._substitution()
        if command := self._skip(re.compile(r"`[^`\n]+`")):
            return Word(command[0], True)
        if variable := self._skip(_VARIABLE) or (self._windows and self._skip(_CMD_VARIABLE)):
            default = variable[2] if variable.re is _VARIABLE else None
            value = self._variables.get(next(filter(None, variable.groups()), ""), default)
            return Word(variable[0], True) if value is None else Word(value)
        self.at += 1
        return Word(self._text[self.at - 1])

    def _substitution(self) -> Word:
        opened, depth = self.at, 0
        for found in re.compile(r"""'[^'\n]*'|"(?:\\.|[^"\\\n])*"|[()]""").finditer(self._text, opened):
            depth += {"(": 1, ")": -1}.get(found[0], 0)
            if not depth:
                self.at = found.end()
                return Word(self._text[opened : self.at], True)
        raise self._unclosed("$(", opened)

    def _unclosed(self, what: str, at: int) -> UsageError:
        return UsageError(
            f"the {what} in line {_line_number(self._text, at)} is never closed", "paste the whole command"
        )


def _line_number(text: str, at: int) -> int:
    return text.count("\n", 0, at) + 1


def _arguments(words: list[Word]) -> CMakeLine:
    line = CMakeLine({}, [], [])
    words = words[::-1]
    while words:
        word = words.pop()
        flag = next((each for each in _WITH_A_VALUE if word.text.startswith(each)), "")
        value = Word(word.text[len(flag) :].removeprefix("=" if flag else ""), word.from_shell)
        if flag == word.text and flag and words:
            value = words.pop()
        while flag == "-D" and words and _was_split(value.text, words[-1].text):
            more = words.pop()
            value = Word(value.text + more.text, value.from_shell or more.from_shell)
        name, equals, rest = value.text.partition("=")
        if flag in _AS_DEFINITION:
            line.defines[_AS_DEFINITION[flag]] = value
        elif flag == "-D" and equals and name.strip():
            line.defines.update(dict.fromkeys(_names(name.strip()), Word(rest, value.from_shell)))
        else:
            line.others.append(Word(f"{flag} {value.text}".strip(), value.from_shell))
    return line


def _names(name: str) -> list[str]:
    """bash reads BUILD_{TESTS,DOCS} as two."""
    braces = re.fullmatch(r"(\w*)\{([\w,]+)\}([\w:]*)", name)
    return [untyped(braces[1] + each + braces[3]) for each in braces[2].split(",")] if braces else [untyped(name)]


def _was_split(definition: str, following: str) -> bool:
    """NAME = VALUE, and NAME= ON. After any other NAME= stands the next argument."""
    if "=" not in definition:
        return following.startswith("=")
    return definition.endswith("=") and bool(
        re.fullmatch(r"(?i)on|off|true|false|release|debug|\d[\d.;, ]*", following)
    )


def _commands(text: str) -> Iterator[tuple[int, CMakeLine]]:
    """Those that configure, each with its place. Definitions alone count as one too."""
    bare = re.match(r"""(?:\s|#.*\n|```.*\n)*(?=["']?-D)""", text)
    variables: dict[str, str] = {}
    done, windows = 0, bool(_WINDOWS.search(text))
    for found in [*filter(None, [bare]), *_CMAKE.finditer(text)]:
        if found.start() < done:
            continue
        before = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
        if re.match(r"\s*(#[ \t]*\S|rem\b|::|echo\b)", before, re.IGNORECASE) or re.search(
            r"\binstall\s[^&;]*$", before
        ):
            continue
        if not re.compile(r"""\s*(?:["']?[-$%]|[\\^`./~]|\S+\s*(?:\n|\Z|[\\^`]|-))""").match(text, found.end()):
            continue  # the word in a sentence
        variables |= _ASSIGNMENT.findall(text[done : found.start()])
        reader = _Reader(text, found.end(), variables, windows=windows)
        words = list(reader.words())
        done = reader.at
        if words and words[0].text not in _NOT_CONFIGURING:
            own = re.findall(r"\b[A-Z_]+=\S+", re.split(r"&&|;", before)[-1])
            yield found.start(), _arguments(words)._replace(variables=own)


def read_cmake_line(content: bytes) -> CMakeLine:
    text = _plain_text(content)
    commands = list(_commands(text))
    if not commands:
        raise UsageError("there is no cmake line in the text", "it looks like: cmake -D NAME=VALUE ..")
    defining = [(at, line) for at, line in commands if line.defines] or commands[:1]
    if any(line.defines != defining[0][1].defines for _, line in defining):
        places = " and ".join(str(_line_number(text, at)) for at, _ in defining[:2])
        raise UsageError(
            f"the text has several cmake lines, such as those in lines {places}", "keep the one that you want"
        )
    return defining[0][1]
