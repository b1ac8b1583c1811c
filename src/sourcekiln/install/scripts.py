"""Making installed scripts run without the build's folders."""

import re
import shlex

from sourcekiln import files
from sourcekiln.model.recipe import TOOLCHAIN
from sourcekiln.model.workspace import Workspace

_SHELL = re.compile(r"#! ?\S*/(env +)?(ba|da|k)?sh\b.*\n")
_FINDING = """\
kiln_prefix=$(CDPATH= cd -- "$(dirname -- "$(readlink -f -- "${{BASH_SOURCE:-$0}}")")/{upwards}" && pwd) 2>/dev/null &&
  [ "$kiln_prefix"/{name} -ef "${{BASH_SOURCE:-$0}}" ] ||
  kiln_prefix="{mark}"
"""
"""A script that is sourced or copied cannot tell its own place, and then goes by the path that the install wrote."""
_MUST_STAY_AS_IT_IS = re.compile(
    r"""(?m)^\W*exec\W.*"\$0"|\bexec .*\bperl\b|\b(export|declare|typeset) +-\w*f"""
    r"""|\b(sed|tail|head|awk|grep|cat|dd)\b.*\$\{?0"""
)
"""It starts another language, hands its functions on, or reads itself."""
_TOKEN = r"""\\.|['"`]|\$\(|[()]|(?<![^\s;])#[^\n]*|<<-? *['"\\]?\w+['"]?"""
_IN_QUOTES = {"'": "'\"${kiln_prefix}\"'", '"': "${kiln_prefix}"}


def with_portable_interpreter(text: str, space: Workspace) -> str:
    """A first line that names the toolchain's interpreter gets the machine's."""
    found = space.toolchain and re.match(rf"#! ?{re.escape(space.seen(TOOLCHAIN))}/bin/(\S+)(.*)", text)
    if not found:
        return text
    name, options = found[1], found[2]
    line = f"/bin/sh{options}" if name == "sh" else f"/usr/bin/env {'-S ' if options.strip() else ''}{name}{options}"
    return f"#!{line}{text[found.end() :]}"


def finding_its_prefix(text: str, mark: str, name: str, upwards: str) -> str:
    """A shell script with each `mark` as a variable that it sets from its own place. Any other text stays as it is."""
    first = _SHELL.match(text)
    if not first or mark not in text or _MUST_STAY_AS_IT_IS.search(text):
        return text
    tokens = re.compile(f"{mark}|{_TOKEN}", re.DOTALL)
    pieces, position = [first[0], _FINDING.format(upwards=upwards, name=shlex.quote(name), mark=mark)], first.end()
    opened = [""]
    while found := tokens.search(text, position):
        token, inside, end = found[0], opened[-1], found.end()
        if token == mark:
            token = _IN_QUOTES.get(inside, '"${kiln_prefix}"')
        elif token[0] in "#<\\" and inside in _IN_QUOTES and (token[0] != "\\" or inside == "'"):
            token, end = token[0], found.start() + 1
        elif token.startswith("<<"):
            word = re.sub(r"\W", "", token)
            body = re.compile(rf"\n.*?^\t*{word}$", re.DOTALL | re.MULTILINE).search(text, end)
            if body and (mark in text[end : body.start()] or (mark in body[0] and re.search(r"""['"\\]""", token))):
                return text  # nothing is expanded there, so it gets the path itself
            end = body.end() if body else end
            token = text[found.start() : end].replace(mark, "${kiln_prefix}")
        elif token[0] == "#":
            token = token.replace(mark, "PREFIX")
        elif token == inside or (token == ")" and inside == "("):
            opened.pop()
        elif token[0] not in "\\)" and inside != "'" and (inside != '"' or token in ("`", "$(")):
            opened.append(token[-1])
        pieces += [text[position : found.start()], token]
        position = end
    variable = f"kiln_prefix_{files.digest([name, text])[:6]}"  # another prefix's script may be sourced
    return "".join(pieces).replace("kiln_prefix", variable) + text[position:] if opened == [""] else text
