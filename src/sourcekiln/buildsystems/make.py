"""A Makefile with nothing to configure."""

import re
from pathlib import Path
from types import MappingProxyType

from sourcekiln import files
from sourcekiln.buildsystems.makefiles import Makefiles, is_set_outright
from sourcekiln.commands.runner import Runner
from sourcekiln.errors import KilnError, UsageError, nearest
from sourcekiln.model.recipe import BUILD, PREFIX, SOURCE
from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan
from sourcekiln.toolchain.wrappers import FLAG_VARIABLES

_PREFIXES = ("PREFIX", "prefix")
_TAKES_A_PREFIX = re.compile(r"\$[({](PREFIX|prefix)\b")
_MAKEFILE = re.compile(r"(?i)(^|/)(gnu)?makefile[^/]*$|\.(mk|mak|make|inc|rules|conf|cfg)$|(^|/)make\.[^/]*$")
_READ_BY_MAKE = {"CC", "CXX", "FC", "AR", "LDLIBS", "ARFLAGS", *FLAG_VARIABLES}
_SPELLINGS = [("1", "0"), ("yes", "no"), ("true", "false"), ("on", "off"), ("y", "n")]
_SPELLINGS += [(change(yes), change(no)) for change in (str.upper, str.title) for yes, no in _SPELLINGS[1:]]


class Make(Makefiles):
    project_files = ("Makefile", "makefile", "GNUmakefile")
    reserved = MappingProxyType(dict.fromkeys((*_PREFIXES, "DESTDIR"), "--prefix"))

    def recognise(self, folder: Path) -> dict[str, object] | None:
        if super().recognise(folder) is None:
            return None
        text = _text_of_makefiles(folder)
        return {} if _TAKES_A_PREFIX.search(text) else {"defines": dict.fromkeys(_own_prefixes(text), str(PREFIX))}

    def variables(self, space: Workspace, plan: Plan) -> list[str]:
        switches = {name: value for name, value in plan.defines.items() if isinstance(value, bool)}
        text = _text_of_makefiles(space.real(SOURCE)) if switches else ""
        values = dict.fromkeys(_PREFIXES, space.install_prefix)
        values |= {name: space.expand(str(value)) for name, value in plan.defines.items()}
        values |= {name: _spelled(name, text, is_on=value) for name, value in switches.items()}
        return [f"{name}={value.replace('$', '$$')}" for name, value in values.items()]

    def configure(self, runner: Runner, plan: Plan) -> None:
        self.begin(runner, plan)
        text = _text_of_makefiles(runner.space.real(BUILD))
        known = set(re.findall(r"\w+", re.sub(r"(?m)^ *#.*", "", text)))
        if typos := sorted(plan.user_defines - known - _READ_BY_MAKE):
            close = nearest(typos[0], known)
            raise UsageError(
                f"{plan.name}'s makefiles never read {', '.join(typos)}",
                f"did you mean {close}?" if close else "leave it out, or check its name",
            )
        for name in sorted(plan.build.env.keys() - plan.defines.keys() - _READ_BY_MAKE - {"PATH"}):
            if is_set_outright(name, text):
                raise UsageError(
                    f"{plan.name}'s makefiles set {name} themselves, so its value in `env` would not count",
                    "move it to `defines`, which overrule a makefile",
                )
        is_pointed = any(str(PREFIX) in str(value) for value in plan.defines.values())
        installs = re.search(r"(?m)^(\w[\w -]* )?install\b[^=\n]*:", text)
        if installs and not (_TAKES_A_PREFIX.search(text) or "DESTDIR" in known or is_pointed):
            settings = ", ".join(f'{name} = "{PREFIX}"' for name in _own_prefixes(text) or ["VARIABLE"])
            raise KilnError(
                f"{plan.name}'s makefiles know neither PREFIX nor DESTDIR, so they would install into this machine",
                f"set the variable that they use: defines = {{ {settings} }}",
            )


def _spelled(name: str, text: str, *, is_on: bool) -> str:
    """True or false as these makefiles test for it. To `ifdef`, a 0 is true."""
    word = re.escape(name)
    use = rf"\$[({{]{word}[)}}]"
    tests = " ".join(re.findall(rf"(?m)^.*(?:ifn?eq|filter|findstring|test |\[ ).*{use}.*", text))
    compared = set(re.findall(r"\w+", re.sub(use, "", tests)))
    given = set(re.findall(rf"(?m)^[# ]*{word}\s*[:?]?=\s*(\w+)", text))
    yes, no = next((pair for words in (compared, given) for pair in _SPELLINGS if words & {*pair}), _SPELLINGS[0])
    if is_on or no in compared:
        return yes if is_on else no
    asks_for_any = rf"ifdef +{word}\b|ifndef +{word}\b(?!\s+{word}\s*[:?]?=)|\$\((if|and|or) +{use}"
    is_empty = rf"""ifn?eq *(\( *(\$\(strip )?{use}\)? *, *\)|\( *, *{use} *\)|"{use}" +"")"""
    return "" if re.search(f"{asks_for_any}|{is_empty}", text) else no


def _text_of_makefiles(folder: Path) -> str:
    makefiles = [folder / name for name in files.names_in(folder) if _MAKEFILE.search(name)]
    return "\n".join(file.read_text(errors="replace") for file in sorted(makefiles) if file.is_file())


def _own_prefixes(text: str) -> list[str]:
    return sorted(set(re.findall(r"(?m)^(\w+) *[:?]?=\s*/usr(?:/local)?/?\s*$", text)))


build_system = Make()
