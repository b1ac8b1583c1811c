"""Which line of a log is its first real error, and which lines belong to it."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import IO

from msgspec import Struct

from sourcekiln.explain.log_lines import indentation, lines_before, lines_from, lines_with

_LINES_BEFORE, _LINES_AFTER, LINES_SHOWN = 20, 80, 9

# Every line that _ERROR, _NOT_FOUND or _SUMMARY can match holds one of these.
_SIGNS = (
    *("rror:", "rror :", "rror   :", "error c", "error lnk", "error msb", "error\t", "cmake error", "fatal"),
    *("exception:", "undefined ", "multiple definition", "cannot find", "not found", "no such file", "relocation"),
    *("killed", "***", "failed", "bwrap: ", "is not recognized", "permission denied", "what():", "not loaded:"),
    *("error adding", "error running", "error loading", "error #", "assertion", "e: unable", "===== ", "cannot found"),
    *("未定义的引用", "找不到 -l", "错误", "エラー", "定義されていない", "ошибка", "ссылка на"),
    *("fehler", "verweis auf", "erreur", "indéfinie", "sin definir", "errore", "non definito"),
)
_EXCEPTION = re.compile(r"^\s*[\w.]*(?:Error|Exception):(?!:)")
_ERROR = re.compile(
    _EXCEPTION.pattern
    + r"""|(?<![\w/-])(?:[Ee]rror|ERROR)\ *:(?!:)
    |\bwhat\(\):
    |(?:\b[Ee]rror|错误|Fehler)\s+(?:C|LNK|MSB)\d{4}
    |CMake\ Error | \b(?:nvcc|ptxas|nvlink)\ fatal | ^\s*bwrap:\ | Check\ failed:
    |undefined\ (?:references?\ to|symbol:) | Undefined\ symbols\ for | multiple\ definition\ of
    |\bld(?:\.\w+)?:\ (?:cannot\ find|(?:library|framework)\ .*not\ found) | cannot\ (?:find|found)\ -l
    |relocation\ (?:R_|truncated) | (?:unrecognized|unsupported)\ relocation | version\ .\w+_[\d.]+.\ not\ found
    |not\ found\ in\ the\ pkg-config | Library\ not\ loaded:
    |error\ adding\ symbols | Error\ running\ (?:link|') | \bE:\ Unable\ to\ locate | OMP:\ Error\ \#
    |未定义的引用 | 找不到\ -l | 定義されていない参照 | ссылка\ на | definierter\ Verweis\ auf | référence\ indéfinie
    |sin\ definir | riferimento\ non\ definito | \u2019undefined\ reference
    |\d:\ (?:\w+\ )?(?:(?:致命)?错误
        |(?:致命的)?エラー|Fehler|erreur|ошибка|errore|error\ fatal)(?:\ fatale)?\ ?[:\uff1a]
    |process_begin:\ CreateProcess
    |^\s*Killed(?::\ 9)?$ | \d\ Killed\b
    |\*\*\*\ (?!\[|Waiting|Deleting).*\ Stop\.$ | \*\*\*\ No\ rule
    """,
    re.VERBOSE,
)
# Scripts try commands and go on without them, so these count only where the build stops.
_NOT_FOUND = re.compile(
    r"""\S:\ (?:[Cc]ommand\ not\ found|not\ found|No\ such\ file\ or\ directory|Permission\ denied)$
    |command\ not\ found:\ | required\ file\ not\ found | is\ not\ recognized\ as | ^\s*fatal:\ """,
    re.VERBOSE,
)
# These report that something else failed. Some come before the error itself.
_SUMMARY = re.compile(
    r"""\*\*\*\ \[(?!.*\(ignored\)) | ^\s*FAILED:\ | ninja:\ build\ stopped | collect2(?:\.exe)?:\ error:\ ld\ returned
    |subprocess-exited-with-error | CalledProcessError | error:\ command\ .*\ failed\ with | linker\ command\ failed
    |ERROR:\ (?:Failed\ (?:building|to\ build)|Command\ errored|Could\ not\ build\ wheels|Exception:|Failure:)
    |^\s*ERROR:\ (?:Complete\ output|test_|[\w.]+\.test_) | error\ MSB(?:3073|3721|6006|8066)
    |configure(?::\d+)?:\ error:\ in\ .*:$ | error:\ (?:metadata-generation-failed|legacy-install-failure)
    |error:\ (?:linking\ with|failed\ to\ run\ custom\ build|builder\ for) | Failed\ to\ import\ test\ module
    |CMake\ Error\ at\ \S*_generated_\S+\.cmake:\d | Error\ compiling\ objects\ for\ extension
    """,
    re.VERBOSE,
)
_QUOTED_SOURCE = re.compile(r"\s*\d+ \|( |$)|\s+\|( |$)|\s*\| +[~^]")
_CARET = re.compile(r"\s*[~ ]*\^[~^ ]*$")
_REMARK = re.compile(r"\b(?:[Ww]arning|WARNING|note|remark)(?: [A-Z]+\d+| #[\w-]+)? ?:")
_NOT_A_MESSAGE = re.compile(
    r"""\s*(?:\$\ |\[\d+/\d+\]\ (?!.*\berror:)|--\ |checking\ |echo\ |if\ |\|\ [#/]|Compiler\ stderr)
    |[^"]*\("[^"]*(?:rror|RROR) | ERROR:\ pip's\ dependency\ resolver | .*too\ many\ errors\ emitted""",
    re.VERBOSE,
)
_PROBE = re.compile(r"CMakeTmp|CMakeScratch|/cmake/checks/|cmTC_|cmTryCompile|\bconftest\.(?!py)|meson-private/tmp")
_STEP = re.compile(
    r"\s*(?:\[ *\d+(?:/\d+|%)\] |ninja: |-- |Call Stack|CMake (?:Error|(?:Deprecation )?Warning)|FAILED: "
    r"|[\w-]*make(?:\.exe)?(?:\[\d+\])?: |checking |configure:\d+: )"
)
_CONFIGURE_GOES_ON = re.compile(
    r"\s*(?:-- (?!Configuring incomplete|Building version|Removing |Generating (?:dep|temp|\S*/)|Copy if )"
    r"|checking |configure:\d+: \$\?)"
)
_STOPPED = re.compile(
    r"\*\*\* (?!.*\(ignored\))|ninja: build stopped|configure: error|CMake Error|\berror MSB|exit (?:code|status)"
)
_LACKS_SYMBOL = re.compile("undefined reference|unresolved external|未定义的引用")
_VERDICT = re.compile(r"CMake Error|configure(?::\d+)?: error|meson\.build:.* ERROR: ")


class LoggedError(Struct, frozen=True):
    line: int
    offset: int
    excerpt: str
    """What to show."""
    message: list[str]
    """The error's own words. Quoted source is left out: a name that merely stands near an error proves nothing."""
    before: list[str]
    fellows: list[str]
    """Other errors with the same cause."""
    is_warning: bool = False


def first_error(log: IO[bytes], start: int, failures: Sequence[str], warnings: Sequence[str]) -> LoggedError | None:
    """The first error; without one, the first report that a step failed; without that, the first of `warnings`.

    `failures` are texts that make a line an error though it does not call itself one.
    """
    is_failure, is_warning = (re.compile("|".join(map(re.escape, texts))).search for texts in (failures, warnings))
    summary = warning = None
    in_trial = False

    def surroundings(offset: int) -> tuple[list[str], list[str]]:
        return lines_before(log, offset, _LINES_BEFORE, start), lines_from(log, offset, _LINES_AFTER)

    for number, offset, line in lines_with(log, [*_SIGNS, *failures, *warnings], start):
        if _QUOTED_SOURCE.match(line):
            continue
        if not warning and is_warning(line):
            warning = _logged(number, offset, *surroundings(offset), is_warning=True)
        # OpenCV brackets the output of its trial compilations, which can be hundreds of lines.
        in_trial = "===== BUILD LOG =====" in line or (in_trial and "===== END =====" not in line)
        if in_trial or _NOT_A_MESSAGE.match(line) or _PROBE.search(line):
            continue
        sign = _ERROR.search(line) or is_failure(line)
        if _SUMMARY.search(line) and not is_failure(line):
            if not summary and not _is_probe(*(around := surroundings(offset))):
                summary = _logged(number, offset, *around)
        elif (found := sign or _NOT_FOUND.search(line)) and not _REMARK.search(line, 0, found.start()):
            before, lines = surroundings(offset)
            if not _is_harmless(before, lines) and (sign or _stops_here(before, lines)):
                return _logged(number, offset, before, lines)
    return summary or warning


def _is_harmless(before: list[str], lines: list[str]) -> bool:
    if _VERDICT.search(lines[0]):
        return False
    return (
        _is_source(before, lines)
        or _is_in_cmake_warning(before, lines[0])
        or _is_probe(before, lines)
        or _is_caught_exception(before, lines)
    )


def _is_source(before: list[str], lines: list[str]) -> bool:
    """Clang and older GCCs put a caret under the source that they quote. Python puts its place above it."""
    above_caret = any(map(_CARET.match, lines[1:2])) and not re.search(r"[\d)] ?: (?:fatal )?error", lines[0])
    in_traceback = before[-1].lstrip().startswith('File "') and indentation(lines[0]) > indentation(before[-1])
    return above_caret or in_traceback


def _is_in_cmake_warning(before: list[str], line: str) -> bool:
    heading = next((each for each in reversed(before) if each and indentation(each) < indentation(line)), "")
    return bool(re.match(r"\s*CMake (Deprecation )?Warning", heading))


def _is_probe(before: list[str], lines: list[str]) -> bool:
    """Configure tries things that may fail, and then goes on."""
    next_step = next(filter(_STEP.match, lines[1:]), "")
    goes_on = _CONFIGURE_GOES_ON.match(next_step) or _PROBE.search(next_step)
    return bool(goes_on) and not _in_failed_step([*before, lines[0]])


def _is_caught_exception(before: list[str], lines: list[str]) -> bool:
    """A generator may print a traceback and succeed, as OpenCV's does for its typing stubs."""
    next_step = next(filter(_STEP.match, lines[1:]), "")
    return bool(_EXCEPTION.match(lines[0]) and re.match(r"\s*\[ *\d", next_step)) and not _in_failed_step(before)


def _in_failed_step(before: list[str]) -> bool:
    """Ninja announces a failure before it shows the command's output."""
    last_step = next(filter(_STEP.match, reversed(before)), "")
    return "FAILED: " in last_step and not _PROBE.search(last_step)


def _stops_here(before: list[str], lines: list[str]) -> bool:
    following = [line for line in lines[1:] if line]
    if not following or any("Error 127" in line and "(ignored)" not in line for line in following[:9]):
        return True
    if _ERROR.search(following[0]) and not _STOPPED.search(following[0]):
        return False
    return _in_failed_step(before) or any(map(_STOPPED.search, following[:2]))


def _logged(number: int, offset: int, before: list[str], lines: list[str], *, is_warning: bool = False) -> LoggedError:
    first = lines[0]
    if "CMake Error" in first:
        # It may quote a whole trial build, further indented.
        rest = list(takewhile(lambda line: not _STEP.match(line) or indentation(line) > indentation(first), lines[1:]))
        own = rest
    else:
        rest = list(takewhile(lambda line: not _STEP.match(line), lines[1:LINES_SHOWN]))
        own = list(takewhile(lambda line: not _begins_another_message(line), rest))
    shown = [line for line in (first, *rest) if line][:LINES_SHOWN]
    message = [first, *_without_source(own)]
    return LoggedError(number, offset, "\n".join(shown), message, _without_source(before), _fellows(lines), is_warning)


def _fellows(lines: list[str]) -> list[str]:
    """The other symbols that the same link lacks, or the other errors about the same line of source."""
    same_step = takewhile(lambda line: not _STEP.match(line) and "ld returned" not in line, lines[1:])
    if _LACKS_SYMBOL.search(lines[0]):
        return list(filter(_LACKS_SYMBOL.search, same_step))
    place = re.match(r".+?\.\w+(?::\d+:|\(\d+[,)])", lines[0])
    return [line for line in same_step if place and line.startswith(place[0]) and _ERROR.search(line)]


def _begins_another_message(line: str) -> bool:
    # One #error of several lines is reported line by line.
    return "#error" not in line and bool(_ERROR.search(line) or re.search(r"\bwarning\b|In file included", line))


def _without_source(lines: list[str]) -> list[str]:
    return [
        line
        for line, below in zip(lines, [*lines[1:], ""], strict=False)
        if line and not (_QUOTED_SOURCE.match(line) or _CARET.match(line) or _CARET.match(below))
    ]
