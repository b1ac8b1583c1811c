"""What the wheel that a back end has made holds."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from sourcekiln import files
from sourcekiln.binaries import elf, vendors
from sourcekiln.buildsystems.python_backend import WHEEL
from sourcekiln.model.workspace import Workspace
from sourcekiln.plan import Plan

SITE = "python"


def built_wheel(space: Workspace) -> Path:
    return next(space.real(WHEEL).glob("*.whl"))


def has_native_code(wheel: Path) -> bool:
    from zipfile import ZipFile

    with ZipFile(wheel) as archive:
        return any(archive.open(name).read(4) == b"\x7fELF" for name in archive.namelist())


def smoke_script(plan: Plan) -> str:
    return f"libexec/kiln/{plan.recipe.name}/loading.py"


def modules_in(site: Path) -> list[Path]:
    """What to import of an unpacked wheel: its public packages and modules, the one of its own name first."""
    name = next(site.glob("*.dist-info")).name.partition("-")[0]
    found = [path for path in site.iterdir() if re.fullmatch(r"\w+(\.py|(\.[\w-]+)?\.so)?", path.name)]
    found = [path for path in found if path.suffix or any(path.rglob("*.py")) or any(path.rglob("*.*.so"))]
    own = [path for path in found if path.name.partition(".")[0].lower() == name]
    public = [path for path in found if not re.match(r"_|lib(64|.*\.so)?$|(tests?|docs?|examples?|bin)$", path.name)]
    return sorted(own or public or found)


def write_smoke(prefix: Path, plan: Plan, first: Sequence[str]) -> None:
    """The script that loads every compiled file, and its list of them. `first` is imported before."""
    site, script = prefix / SITE, prefix / smoke_script(plan)
    compiled = {path: path.relative_to(site).as_posix() for path in sorted(site.rglob("*.so")) if elf.is_elf(path)}
    importable = {p: n for p, n in compiled.items() if all(map(str.isidentifier, n.partition(".")[0].split("/")))}
    packages = [path.name.partition(".")[0] for path in modules_in(site)]
    facts = {
        "first": first,
        "packages": packages,
        "modules": [name for path, name in importable.items() if elf.is_python_module(path)],
        "libraries": [n for p, n in compiled.items() if n.split("/")[0] in packages and not elf.is_python_module(p)],
        "drivers": [vendors.DRIVER.pattern],
    }
    files.write_atomically(script, Path(__file__).with_name("python_loading.py").read_bytes())
    files.write_atomically(script.with_suffix(".json"), json.dumps(facts).encode())
