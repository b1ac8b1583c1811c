"""What the wheel that a back end has made holds."""

import re
from pathlib import Path

from sourcekiln.buildsystems.python_backend import WHEEL
from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan

SITE = "python"
SMOKE = """\
import importlib
for name in {modules}:
    print("kiln-check passed import %s: %s" % (name, importlib.import_module(name).__file__))
for name in {extensions}:
    try:
        print("kiln-check passed import %s: %s" % (name, importlib.import_module(name).__file__))
    except ModuleNotFoundError as error:
        if name.split(".")[0] == (error.name or name).split(".")[0]:
            raise
        print("kiln-check not-run import %s: it needs %s, which the wheel does not require" % (name, error.name))
"""


def built_wheel(space: Workspace) -> Path:
    return next(space.real(WHEEL).glob("*.whl"))


def has_native_code(wheel: Path) -> bool:
    from zipfile import ZipFile

    with ZipFile(wheel) as archive:
        return any(archive.open(name).read(4) == b"\x7fELF" for name in archive.namelist())


def smoke_script(plan: Plan) -> str:
    return f"libexec/kiln/{plan.recipe.name}/smoke.py"


def modules_in(site: Path) -> list[Path]:
    """What to import of an unpacked wheel: its public packages and modules, the one of its own name first."""
    name = next(site.glob("*.dist-info")).name.partition("-")[0]
    found = [path for path in site.iterdir() if re.fullmatch(r"\w+(\.py|(\.[\w-]+)?\.so)?", path.name)]
    found = [path for path in found if path.suffix or any(path.rglob("*.py")) or any(path.rglob("*.*.so"))]
    own = [path for path in found if path.name.partition(".")[0].lower() == name]
    public = [path for path in found if not re.match(r"_|lib(64|.*\.so)?$|(tests?|docs?|examples?|bin)$", path.name)]
    return sorted(own or public or found)


def extensions_in(site: Path) -> list[str]:
    """The names of the compiled modules. A package need not import its own."""
    found = {path: [*path.relative_to(site).parts[:-1], path.name.partition(".")[0]] for path in site.rglob("*.so")}
    return sorted(
        ".".join(words)
        for path, words in found.items()
        if all(map(str.isidentifier, words)) and f"PyInit_{words[-1]}\0".encode() in path.read_bytes()
    )
