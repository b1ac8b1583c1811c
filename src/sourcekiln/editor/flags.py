"""The flags of GCC, Clang or nvcc that bear on how a file is parsed, as any recent Clang takes them.

They are chosen, and not the others left out, because one flag that Clang does not know is an error in every file.
"""

import re
from collections.abc import Iterator, Sequence

FOLDER_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter")
PATH_FLAGS = (*FOLDER_FLAGS, "-include", "-imacros", "-isysroot", "--sysroot")
_WITH_VALUE = (*PATH_FLAGS, "-D", "-U", "-x", "-target")
_DROPPED_WITH_VALUE = ("-o", "-MF", "-MT", "-MQ", "-include-pch", "--param", "-mllvm", "-ccbin")
_KEPT = re.compile(
    r"""-(std=.+|stdlib=.+|-target=.+|ansi|pthread|pedantic|w|O[0-3sgz]?|Ofast|nostdinc(\+\+)?
    |W(?!error|fatal-errors|invalid-pch)[\w+-]+
    |f(no-)?(PIC|pic|PIE|pie|exceptions|rtti|(un)?signed-char|char8_t|short-(wchar|enums)|openmp(-simd)?|fast-math
        |finite-math-only|ms-extensions|gnu89-inline|gnu-keywords|operator-names|freestanding|builtin|sized-deallocation
        |aligned-new|access-control|(template|constexpr)-depth=\d+)
    |m(32|64|thumb|(arch|cpu|fpu|float-abi|abi)=.+)
    |m(no-)?(mmx|s?sse[\d.]+a?|sse|avx(?!256)\w*|amx-\w+|fma4?|f16c|bmi2?|popcnt|lzcnt|aes|vaes|pclmul|sha|gfni|crc32
        |adx|rdrnd|rdseed|movbe|xsave\w*|cx16|rtm|waitpkg|vpclmulqdq|altivec|vsx))""",
    re.VERBOSE,
)
_OLDER_NAMES = {"++23": "++2b", "++26": "++2c", "c23": "c2x", "gnu23": "gnu2x"}


def _unwrapped(words: Sequence[str]) -> Iterator[str]:
    """What a driver is told to pass on, as if it had been given directly."""
    rest = iter(words)
    for word in rest:
        name, _, value = word.partition("=")
        if name in ("-Xcompiler", "--compiler-options"):
            yield from re.split(r"[ ,]+", value or next(rest, ""))
        elif word.startswith("-Wp,"):
            yield from word.split(",")[1:]
        elif word not in ("-Xclang", "-Xpreprocessor"):
            yield word


def for_parsing(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each flag with its value, which is empty for a switch."""
    rest = _unwrapped(words)
    for word in rest:
        if word in _DROPPED_WITH_VALUE or re.fullmatch(r"-X[a-z]+", word):  # the next word is for another program
            next(rest, None)
        elif word in (*_WITH_VALUE, "-std", "--std"):
            yield from for_parsing([f"-std={next(rest, '')}"]) if word.endswith("-std") else [(word, next(rest, ""))]
        elif flag := next((flag for flag in _WITH_VALUE if word.startswith(flag)), None):
            yield flag, word.removeprefix(flag).removeprefix("=")
        elif _KEPT.fullmatch(word := word.replace("--std=", "-std=")):
            yield re.sub(r"(\+\+2[36]|(c|gnu)23)$", lambda found: _OLDER_NAMES[found[0]], word), ""
