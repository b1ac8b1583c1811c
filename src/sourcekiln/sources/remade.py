"""Which of a source's own files a build may make again, and from which others.

The rules are read, not run, so this errs towards too many. Files are told by their last names alone.
"""

import re
from collections.abc import Callable, Collection, Iterator
from fnmatch import filter as matching

_MAKEFILE = r"(?i)(gnu)?makefile.*|.*\.(mk|mak|make|am|rules|dep|deps)|make\..*|\.depend"
_ASSIGNMENT = r"(?m)^ *(?:(?:export|override) +)*([\w.-]+)\s*[:+?]*=(.*)"
_RULE = r"(?m)^(?![\t#])((?:\$[({][^(){}\n]*[)}]|[^:=#\n])+?)&?::?(?![:=])([^;#\n]*)"
_REFERENCE = r"\$[({]([^(){}$]*)[)}]"
_SUFFIX_RULE = r"(\.\w+)(\.\w+)?"
_COMPARES_TIMES = r"getmtime|(?i:st_mtime)|\bnewer(_group)?\("
_DEEPEST, _LONGEST = 12, 200_000
_ANYTHING = "*"
_WELL_KNOWN = """\
%.c %.cc %.cpp %.cxx %.h %.hh %.hpp: %.y %.yy %.ypp %.l %.ll %.lpp %.pyx %.py
%_wrap.c %_wrap.cpp %_wrap.cxx: %.i
%: %.sh %.c %.cc %.cpp %.in %.src %.tp %.tpl
%.in: %.am
configure aclocal.m4 config.h.in: configure.ac configure.in *.m4
"""
"""Those of Make itself, of autotools, of Cython and of SWIG."""


def is_makefile(name: str) -> bool:
    return bool(re.fullmatch(_MAKEFILE, name.rpartition("/")[2]))


def remade_from(names: Collection[str], read: Callable[[str], str]) -> dict[str, set[str]]:
    """For each file that a rule may make, the files that it may be made from."""
    paths: dict[str, list[str]] = {}
    for name in names:
        paths.setdefault(name.rpartition("/")[2], []).append(name)
    text = re.sub(r"\\\r?\n", " ", "\n".join([*(read(name) for name in sorted(names) if is_makefile(name))]))
    text = re.sub(r"(?m)^(@\w+_(TRUE|FALSE)@)+", "", text)
    for script in map(read, paths.get("setup.py", ())):
        if re.search(_COMPARES_TIMES, script):
            named = " ".join(re.findall(r"""([\w.+-]+\.\w+)["']""", script))
            text += f"\n{named}: {named}\n"
    found: dict[str, set[str]] = {}
    matches: dict[str, list[str]] = {}

    by_suffix: dict[str, list[str]] = {}
    for name in paths:
        by_suffix.setdefault(name.rpartition(".")[2], []).append(name)

    def present(word: str) -> list[str]:
        if "*" not in word:
            return [word] if word in paths else []
        if word not in matches:
            suffix = word.rpartition(".")[2]
            matches[word] = matching(by_suffix.get(suffix, ()) if suffix.isalnum() else paths, word)
        return matches[word]

    for targets, needs in _rules(f"{text}\n{_WELL_KNOWN}"):
        stemmed = [
            (word.partition("%"), name) for word in needs if "%" in word for name in present(word.replace("%", "*"))
        ]
        others = {name for word in needs if "%" not in word for name in present(word)}
        for target in targets:
            if "%" in target and any("%" in word for word in needs):
                for (start, _, end), origin in stemmed:
                    if (made := target.replace("%", origin[len(start) : len(origin) - len(end)])) in paths:
                        found.setdefault(made, set()).update([origin, *others])
            else:
                for made in present(target.replace("%", "*")):
                    found.setdefault(made, set()).update(others, (origin for _, origin in stemmed))
    for made, origins in found.items():
        if any(name.endswith(".pyx") for name in origins):  # Cython follows its own includes
            origins.update(present("*.px[di]*"))
        origins.discard(made)
    return {
        path: {each for name in origins for each in paths[name]}
        for made, origins in found.items()
        for path in paths[made]
        if origins
    }


def _rules(text: str) -> Iterator[tuple[set[str], set[str]]]:
    variables: dict[str, set[str]] = {}
    for name, value in re.findall(_ASSIGNMENT, text):
        variables.setdefault(name, set()).add(value.partition("#")[0].strip())
    expand = _Expander({name: " ".join(sorted(values)) for name, values in variables.items()})
    for left, right in set(re.findall(_RULE, text)):
        targets = expand.words(left) - {_ANYTHING}
        needs = expand.words(right.replace(":", " ").partition("|")[0])
        if re.search(r"%.*:", right):  # a static pattern rule
            needs = {word.replace("%", "*") for word in needs}
        if needs:
            yield targets, needs
        elif suffixes := re.fullmatch(_SUFFIX_RULE, left.strip()):
            yield {f"%{suffixes[2] or ''}"}, {f"%{suffixes[1]}"}


class _Expander:
    """Each variable stands for all the values that it is given anywhere. What cannot be known is a wildcard."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables
        self._expanded: dict[str, str] = {}

    def words(self, text: str) -> set[str]:
        return {word.rpartition("/")[2] for word in self._expand(text).split()} - {""}

    def _expand(self, text: str) -> str:
        for _ in range(_DEEPEST):
            if len(text) > _LONGEST:
                return _ANYTHING
            text = re.sub(_REFERENCE, lambda found: self._reference(found[1]), text)
        return text

    def _variable(self, name: str) -> str:
        if name not in self._expanded:
            self._expanded[name] = ""  # one that names itself adds nothing
            self._expanded[name] = " ".join(dict.fromkeys(self._expand(self._variables.get(name, "")).split()))
        return self._expanded[name]

    def _reference(self, text: str) -> str:
        function, _, arguments = text.partition(" ")
        if substitution := re.fullmatch(r"([\w.-]+):(.*?)=(.*)", text):
            name, old, new = substitution.groups()
            return _substituted(self._variable(name), *((old, new) if "%" in old else (f"%{old}", f"%{new}")))
        first, _, rest = arguments.partition(",")
        if function == "patsubst":
            new, _, words = rest.partition(",")
            return _substituted(words, first.strip(), new.strip())
        if function in ("addprefix", "addsuffix"):
            return _substituted(rest, "%", f"{first.strip()}%" if function == "addprefix" else f"%{first.strip()}")
        if function in ("shell", "call", "subst", "foreach", "basename"):
            return _ANYTHING
        return arguments.replace(",", " ") if arguments else self._variable(text)


def _substituted(words: str, old: str, new: str) -> str:
    start, _, end = old.partition("%")
    return " ".join(
        new.replace("%", word.removeprefix(start).removesuffix(end)) if word.endswith((end, _ANYTHING)) else word
        for word in words.split()
    )
