"""What an interpreter has installed, read from the installers' records."""

import csv
import json
import os
import platform
import re
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from sourcekiln import process
from sourcekiln.binaries import elf
from sourcekiln.binaries.vendors import OF_TORCH
from sourcekiln.install import interpreter
from sourcekiln.model.native_package import NativePackage
from sourcekiln.redaction import public_url

_ASK = """
import sys
del sys.path[0]
import importlib.machinery, json
print(json.dumps([sys.path, importlib.machinery.EXTENSION_SUFFIXES, sys.executable]))
"""
_SHARED = re.compile(r"\.so(\.\d+)*$")


class Environment(Struct, frozen=True):
    packages: dict[str, NativePackage]
    versions: dict[str, str]
    """Of all distributions, native or not."""
    endings: list[str]
    """Of the compiled modules that it can import."""
    program: Path


def read_environment(python: Path) -> Environment:
    interpreter.inspect(python)
    answer = process.output([python, "-c", _ASK]).strip().rpartition("\n")[2]
    folders, endings, program = msgspec.json.decode(answer, type=tuple[list[str], list[str], str])
    versions: dict[str, str] = {}
    packages: dict[str, NativePackage] = {}
    for each in distributions(path=list(dict.fromkeys(map(os.path.realpath, folders)))):
        try:
            about = each.metadata
            name = canonicalize_name("".join(about.get_all("Name", [])[:1]))
            if name and name not in versions:
                versions[name] = about.get_all("Version", ["0"])[0]
                if package := _native(each, name, versions[name], about.get_all("Requires-Dist") or []):
                    packages[name] = package
        except (ValueError, csv.Error, FileNotFoundError):  # a record that an installer left half written
            continue
    torch = packages.get("torch")
    extensions = (each for each in packages.values() if each is not torch and any(map(OF_TORCH.match, each.needed)))
    packages |= {each.name: replace(each, torch=torch) for each in extensions}
    return Environment(dict(sorted(packages.items())), versions, endings, Path(program).resolve())


def _native(distribution: Distribution, name: str, version: str, requires: list[str]) -> NativePackage | None:
    site = str(distribution.locate_file(""))
    rows = csv.reader(line for line in (distribution.read_text("RECORD") or "").splitlines() if ".so" in line)
    listed = {Path(os.path.normpath(Path(site, row[0]))): "".join(row[1:2]) for row in rows if _SHARED.search(row[0])}
    listed |= dict.fromkeys(_built_in_place(distribution), "")
    dynamics = {path: dynamic for path in listed if path.is_file() and (dynamic := elf.read_dynamic(path))}
    lost = [path for path in listed if not path.is_file() or elf.is_cut_short(path)]
    needed = frozenset(name.rpartition("/")[2] for each in dynamics.values() for name in each.needed)
    binaries = {path: listed[path] for path in listed if path not in lost and elf.is_elf(path)}
    platforms = re.findall(r"(?m)^Tag: .*-(\S+)", distribution.read_text("WHEEL") or "")
    is_foreign = platforms and not any(re.search(rf"any$|linux.*{platform.machine()}", each) for each in platforms)
    if not (binaries or lost or is_foreign):
        return None
    url = json.loads(distribution.read_text("direct_url.json") or "{}").get("url", "")
    source = url2pathname(urlsplit(url).path) if url.startswith("file:") else public_url(url)
    source = source if url and not url.endswith(".whl") else f"pypi:{name}=={version.partition('+')[0]}"
    return NativePackage(name, version, requires, binaries, lost, needed, source, platforms[0] if is_foreign else "")


def _built_in_place(distribution: Distribution) -> Iterator[Path]:
    """`pip install -e` leaves the modules in the source, and out of the record."""
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if origin.get("dir_info", {}).get("editable"):
        source = Path(url2pathname(urlsplit(origin.get("url", "")).path))
        for name in filter(str.isidentifier, (distribution.read_text("top_level.txt") or "").split()):
            for top in (source, source / "src", source / "python"):
                yield from (*top.glob(f"{name}.*so"), *top.glob(f"{name}/**/*.so"))
