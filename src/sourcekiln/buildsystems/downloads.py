"""The errors for a download that is not pinned, and for a pinned one that the project does not want."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from sourcekiln import files
from sourcekiln.errors import KilnError, UsageError, first_few, nearest
from sourcekiln.model.recipe import DOWNLOADS
from sourcekiln.plan import Plan
from sourcekiln.redaction import public_url
from sourcekiln.sources.remade import is_makefile

_DESCRIBES_A_BUILD = r"(CMakeLists\.txt|\.cmake(\.in)?|meson\.build|\.wrap|setup\.py|configure)$"
_ASKING = (
    r"(?i)(?:(?:_Declare|_Populate|ExternalProject_Add|subproject|dependency|CPM\w+)\s*\(\s*(?:NAME\s+)?['\"]?"
    rf"|kiln: asked for |{re.escape(DOWNLOADS)}/)([\w+-]+(?:\.[\w+-]+)*)"
)

Origins = Sequence[Mapping[str, str]]
"""Tables as `source` takes them, to be laid over each other."""


def unpinned(plan: Plan, wanted: Mapping[str, Origins], log: object) -> KilnError:
    lines = []
    for name, tables in wanted.items():
        heading = f"[recipes.{_key(plan.recipe.name)}.downloads.{_key(name)}]"
        for table in tables:
            lines.append(f"[{heading}]" if len(tables) > 1 else heading)
            shown = {key: public_url(value) if "://" in value else value for key, value in table.items() if value}
            lines += [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in shown.items()]
    return KilnError(
        f"{plan.name} needs {first_few(wanted, 20)}, which is not pinned, and a build may not download it",
        "\n".join(["pin it as a source: add these lines to kiln.toml", *lines, f"# the whole log is {log}"]),
    )


def require_asked_for(plan: Plan, source: Path, log: str) -> None:
    """After configure. A download that the project declares counts, also where these options have no use for it."""
    if not plan.downloads:
        return
    names = [name for name in files.names_in(source) if re.search(_DESCRIBES_A_BUILD, name) or is_makefile(name)]
    text = "\n".join((source / name).read_text(errors="replace") for name in names if (source / name).is_file())
    build = plan.build
    settings = [*plan.defines.values(), *build.env.values(), *build.configure_args, *build.before_configure]
    text += " ".join(map(str, [*re.findall("kiln: asked for .*", log), *settings, *build.after_install]))
    known = {*re.findall(_ASKING, text), *(Path(name).stem for name in names if name.endswith(".wrap"))}
    has_own_steps = any(not hasattr(step, "command") for step in (*build.before_configure, *build.after_install))
    for name in () if has_own_steps else plan.downloads:
        if name.lower() not in map(str.lower, known):
            close = nearest(name, known)
            raise UsageError(
                f"{plan.name} never asks for a download named {name}",
                f"did you mean {close}?" if close else "give it the name that the project declares, or leave it out",
            )


def _key(name: str) -> str:
    return name if name.replace("-", "_").isidentifier() else json.dumps(name)
