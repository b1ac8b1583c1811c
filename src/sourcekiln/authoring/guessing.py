"""What a recipe for a source tree needs, as far as its files show. Only `kiln add` guesses."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sourcekiln import report
from sourcekiln.accelerators import every_kind
from sourcekiln.buildsystems import NAMES, build_system_named
from sourcekiln.buildsystems.autotools import needs_autoreconf
from sourcekiln.errors import KilnError, first_few

_DEEPEST = 3
_NOT_THE_PROJECT = re.compile(
    r"\..*|(tests?|examples?|samples?|docs?|demos?|contrib|bench\w*|third.?party|3rd.?party|subprojects|debian|install)",
    re.IGNORECASE,
)
_BUILD_FILES = ("CMakeLists.txt", "meson.build", "configure.ac", "configure.in", "Makefile", "Makefile.am")
_TOOLS = {
    "nasm": r"\b(ASM_NASM|nasm)\b",
    "python": r"find_package\s*\(\s*Python\w*[^)]*REQUIRED|AM_PATH_PYTHON\b(?!\(.*:)",
    "perl": r"find_package\s*\(\s*Perl[^)]*REQUIRED|find_program\('perl'\)",
    "bison": r"find_package\s*\(\s*BISON[^)]*REQUIRED|find_program\('bison'\)",
    "flex": r"find_package\s*\(\s*FLEX[^)]*REQUIRED|find_program\('flex'\)",
}
_FOR_AUTORECONF = {
    "gettext": "AM_GNU_GETTEXT",
    "autoconf-archive": r"\bAX_[A-Z]+",
    "bison": "AC_PROG_YACC",
    "flex": "A[CM]_PROG_LEX",
}
_LIBRARIES = {
    "zlib": "ZLIB|zlib|z",
    "libpng": "PNG|libpng",
    "libjpeg-turbo": "JPEG|libjpeg",
    "bzip2": "BZip2|bz2",
    "liblzma-devel": "LibLZMA|liblzma",
    "openssl": "OpenSSL|openssl|libcrypto",
    "libcurl": "CURL|libcurl",
    "expat": "EXPAT|expat",
    "libxml2-devel": "LibXml2|libxml-2.0",
    "libogg": "Ogg|ogg",
    "eigen": "Eigen3|eigen3",
    "fmt": "fmt",
    "libboost-devel": "Boost|boost",
    "sqlite": "SQLite3|sqlite3",
    "glib": "glib-2.0",
}
"""By conda-forge's name, with what build files call it."""


def _folders(top: Path) -> Iterator[list[Path]]:
    """Level by level."""
    level = [top]
    for _ in range(_DEEPEST + 1):
        yield level
        below = (path for folder in level for path in sorted(folder.iterdir()))
        level = [
            path for path in below if path.is_dir() and not (path.is_symlink() or _NOT_THE_PROJECT.fullmatch(path.name))
        ]


def _projects(top: Path, names: Sequence[str]) -> Iterator[tuple[str, list[tuple[Path, dict[str, object]]]]]:
    """The nearest first: a build system, with its projects at one depth."""
    for level in _folders(top):
        for name in names:
            system = build_system_named(name)
            if found := [(folder, keys) for folder in level if (keys := system.recognise(folder)) is not None]:
                yield name, found


def _mention_the_other_way(top: Path, chosen: str) -> None:
    for name, found in _projects(top, [name for name in NAMES if name != chosen]):
        folder = found[0][0].relative_to(top).as_posix()
        where = "" if folder == "." else f' and folder = "{folder}"'
        report.note(f'to build only its {name} project, as for use from C++, write build-system = "{name}"{where}')
        return


def _debians_way(top: Path) -> list[str]:
    """Debian tries its patches only with the build system that it uses, and they may break another."""
    rules, patches = top / "debian/rules", (path for path in top.glob("debian/patches/**/*") if path.is_file())
    if not (rules.is_file() and (top / "configure.ac").is_file()) or re.search(rb"cmake|meson", rules.read_bytes()):
        return []
    others = re.compile(rb"(?m)^\+\+\+ \S*(CMakeLists\.txt|meson\.build)")
    return ["autotools"] if any(others.search(patch.read_bytes()) for patch in patches) else []


def _find_project(top: Path) -> tuple[str, Path, dict[str, object]]:
    claiming = [name for name in NAMES if build_system_named(name).claims(top)]
    for name, found in _projects(top, [*claiming, *_debians_way(top), *NAMES]):
        if name in claiming:
            _mention_the_other_way(top, name)
        if len(found) > 1:
            others = first_few(folder.relative_to(top).as_posix() for folder, _ in found[1:])
            report.note(f"there are further projects in {others}; `folder` chooses one")
        return name, *found[0]
    wanted = ", ".join(build_system_named(name).project_files[0] for name in NAMES)
    raise KilnError(f"the source has none of {wanted}", "write its recipe by hand, with `before-configure` to make one")


def _is_required(spellings: str, text: str) -> bool:
    """Only what the project asks for without a way to do without."""
    asked = [
        rf"find_package\s*\(\s*({spellings})\b[^)]*\bREQUIRED",
        rf"\bdependency\(\s*'({spellings})'(?![^)]*required)",
        rf"^PKG_CHECK_MODULES\([^,]*,\s*\[?({spellings})\b[^,)]*\)",
        rf"AC_MSG_ERROR\(\[?({spellings}) not",
    ]
    return bool(re.search("|".join(asked), text, re.MULTILINE))


def _spellings(recipe: str, package: str) -> str:
    usual = _LIBRARIES.get(recipe, f"(?i:(lib)?{re.escape(recipe.removeprefix('lib'))}\\d?)")
    return f"{usual}|{re.escape(package)}" if package else usual


def _without_switched_off(text: str) -> str:
    """Less the blocks of CMake that begin at the margin and depend on an option that is off by default."""
    for option in re.findall(r'(?i)\boption\s*\(\s*(\w+)\s+"[^"]*"\s+OFF\s*\)', text):
        text = re.sub(rf"(?msi)^if\s*\(\s*{option}\s*\).*?^(?=endif|else)", "", text)
    return text


def guess_recipe(top: Path, recipes: Mapping[str, str]) -> dict[str, object]:
    """The keys besides `source`. A library is taken from one of the `recipes`, each given with its CMake package."""
    system, folder, keys = _find_project(top)
    names = [*build_system_named(system).project_files, *(_BUILD_FILES[2:] if system == "autotools" else ())]
    names += _BUILD_FILES[:2] if build_system_named(system).claims(folder) else ()  # it runs these in turn
    texts = [(folder / name).read_text(errors="replace") for name in dict.fromkeys(names) if (folder / name).is_file()]
    text = re.sub(
        r"(?m)^\s*(#|dnl ).*", "", "\n".join(each for each in texts if "Generated by GNU Autoconf" not in each[:2000])
    )
    text = _without_switched_off(text)
    tools = _TOOLS | (_FOR_AUTORECONF if system == "autotools" and needs_autoreconf(folder) else {})
    packages = [package for package, sign in tools.items() if package != system and re.search(sign, text)]
    depends = [name for name, package in recipes.items() if _is_required(_spellings(name, package), text)]
    packages += [
        name for name, spellings in _LIBRARIES.items() if name not in depends and _is_required(spellings, text)
    ]
    if "torch" in keys.get("build-requires", ()):  # type: ignore[operator]  # an extension takes the wheel's
        depends = [name for name in depends if recipes[name] != "Torch"]
    outside_any_if = re.sub(r"(?msi)^if\b.*?^endif", "", text)
    devices = [
        each.name.lower() for each in every_kind() if each.required_by and re.search(each.required_by, outside_any_if)
    ]
    guessed = {
        "build-system": system,
        "folder": folder.relative_to(top).as_posix(),
        "backends": {name: {} for name in devices[:1]},
        **keys,
        "depends": depends,
        "packages": packages,
    }
    return {key: value for key, value in guessed.items() if value and value != "."}
