"""Where pip would take a package from, and the versions that it would allow."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pypi_simple import PYPI_SIMPLE_ENDPOINT

from sourcekiln import files, process
from sourcekiln.errors import UsageError
from sourcekiln.store.route import Route

_DEEPEST = 20


class PipSettings(NamedTuple):
    indexes: list[str]
    find_links: list[str]
    constraint_files: list[str]
    route: Route


def pip_settings() -> PipSettings:
    listing = process.output([sys.executable, "-m", "pip", "config", "list"])

    def setting(name: str) -> str:
        sections = (":env:", "install", "download", "global")
        found = (re.search(rf"^{section}\.{name}=(.*)$", listing, re.MULTILINE) for section in sections)
        return next((str(ast.literal_eval(each[1].strip())) for each in found if each), "")

    indexes = [setting("index-url") or PYPI_SIMPLE_ENDPOINT, *setting("extra-index-url").split()]
    return PipSettings(
        [] if setting("no-index").lower() in ("1", "true", "yes", "on") else indexes,
        setting("find-links").split(),
        [*setting("constraint").split(), *setting("build-constraint").split()],
        Route(setting("cert") or None, setting("proxy") or None),
    )


def constraints_in(file: Path, depth: int = 0) -> Iterator[str]:
    if depth > _DEEPEST or not file.is_file():
        raise UsageError(f"cannot read pip's constraints in {file}", "it must be a file that does not include itself")
    for line in file.read_text(encoding="utf-8-sig", errors="replace").replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash.*", "", line).strip()
        if nested := re.fullmatch(r"(?:-[cr]|--constraint|--requirement)[ =]*(.+)", line):
            yield from constraints_in(file.parent / files.expanded(nested[1]), depth + 1)
        elif line and not line.startswith("-"):
            yield line
