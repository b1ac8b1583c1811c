"""Taking the build's stand-in paths out of a staged install, so that it works wherever it is put."""

import gzip
import mmap
import os
import re
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sourcekiln import files
from sourcekiln.binaries import elf
from sourcekiln.errors import KilnError, first_few
from sourcekiln.install import scripts
from sourcekiln.install.bundling import Bundler
from sourcekiln.model.placeholder import PLACEHOLDER, padded_path
from sourcekiln.model.recipe import DEPENDENCIES, PREFIX, ROOT, TOOLCHAIN
from sourcekiln.model.workspace import STAGE, Workspace

BINARY_STARTS = (b"\x7fELF", b"!<arch>\n")
"""Of the files in which a string can be overwritten. Others may have checksums or signatures."""
_HERE = "\0"
"""Marks the prefix in a text that is being rewritten."""
_SOURCE_FILE = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|inl|inc|ipp|tcc|f|f90|y|l|s|asm|rs|pyx|proto)$", re.I)
_PIECE_OF_THE_STAND_IN = re.compile(rb"/kiln/prefix_pla|holder_placeholder_pl")
_OWN_FOLDER = {".cmake": "${CMAKE_CURRENT_LIST_DIR}", ".pc": "${pcfiledir}"}
_CXX_RUNTIME = "libstdc++.so.6"
_LINK_CXX_RUNTIME = """
# Added by sourcekiln: these libraries may need a newer C++ runtime than the consumer's compiler has.
if(EXISTS "{runtime}")
  set_property(TARGET {targets} APPEND PROPERTY INTERFACE_LINK_LIBRARIES "{runtime}")
endif()
"""


def require_inside_prefix(space: Workspace, target: str) -> None:
    stage, prefix = space.work / "stage", space.real(PREFIX)
    if outside := [f"/{path.relative_to(stage)}" for path in files.walk_files(stage, [str(prefix)])]:
        raise KilnError(
            f"{target} installs outside its prefix: {first_few(outside)}", "make those destinations relative"
        )
    if not any(files.walk_files(stage)):
        raise KilnError(
            f"{target} installs nothing", "the project needs install rules, such as install() in CMakeLists.txt"
        )


def relocate(space: Workspace, bundler: Bundler, done: Collection[Path] = ()) -> dict[str, str]:
    """Returns the files that still name a folder of the build, each with one such path."""
    prefix, left = bundler.prefix, {}
    if space.toolchain and (prefix / "lib" / _CXX_RUNTIME).exists():
        bundler.add_for_linking(space.real(space.layout.libraries / "lib/libstdc++.so"))  # for `g++ -L PREFIX/lib`
    names = [*(f"{root}/" for root in (ROOT, *space.moved_paths())), *filter(None, [space.fixed_prefix])]
    for path in list(bundler.unsettled()):
        if path in bundler.bundled or path in done:
            continue
        if path.is_symlink():
            stray = _relink(space, prefix, path)
        elif path.suffix == ".gz" and _holds_the_stand_in(path):
            stray = str(PREFIX)
        elif path.suffix == ".cmake" or _mentions(path, names):
            stray = _rewrite(space, bundler, path)
        else:
            continue
        if stray:
            left[path.relative_to(prefix).as_posix()] = stray
    return left


def _own_paths(space: Workspace) -> re.Pattern[str]:
    """Every way in which a build may have spelled the prefix, or its dependencies, which end up there too."""
    staged = f"{space.seen(STAGE)}{PREFIX}"
    prefixes = [space.stand_in, space.install_prefix, padded_path(space.seen(DEPENDENCIES)), space.seen(DEPENDENCIES)]
    spellings = [*(space.seen(STAGE) + each for each in prefixes), *prefixes, staged]
    return re.compile("(?:{})(?![\\w-])".format("|".join(map(re.escape, [*spellings, str(PREFIX)]))))


def _stray(space: Workspace, text: str) -> str | None:
    """The first path into the build that a program could need. It needs none of its own source files."""
    roots = "|".join(map(re.escape, {str(ROOT), *space.moved_paths()}))
    found = re.finditer(
        rf"(?<![\w./-])(?:{roots})(?:/(?:src|build|deps|toolchain|prefix|tmp)\b|(?=/bin/|/share/))[^\0\s\"';:,)]*", text
    )
    return next((each[0] for each in found if not _SOURCE_FILE.search(each[0])), None)


def _holds_the_stand_in(compressed: Path) -> bool:
    with suppress(OSError, EOFError, zlib.error), gzip.open(compressed) as stream:
        return bool(_PIECE_OF_THE_STAND_IN.search(stream.read(10**7)))
    return False


def _mentions(path: Path, names: list[str]) -> bool:
    if not path.stat().st_size:
        return False
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(os.fsencode(name)) >= 0 for name in names)


def _relink(space: Workspace, prefix: Path, link: Path) -> str | None:
    target = link.readlink().as_posix()
    if not (ours := _own_paths(space).match(target)):
        return _stray(space, target)
    link.unlink()
    link.symlink_to(os.path.relpath(f"{prefix}{target[ours.end() :]}", link.parent))
    return None


def _rewrite(space: Workspace, bundler: Bundler, path: Path) -> str | None:
    content = path.read_bytes()
    if b"\0" in content:
        own, below = map(os.fsencode, (space.stand_in, padded_path(space.seen(DEPENDENCIES))))
        can_change = content.startswith(BINARY_STARTS) and len(own) == len(PLACEHOLDER)
        changed = content.replace(own, PLACEHOLDER).replace(below, PLACEHOLDER) if can_change else content
        data = elf.constant_data(path) if content.startswith(b"\x7fELF") else b"" if can_change else content
        data = data.replace(own, b"").replace(below, b"") if can_change else data
        stray = str(PREFIX) if _PIECE_OF_THE_STAND_IN.search(data) else _stray(space, files.text_of(data))
    else:
        text = _relocated_text(space, bundler, path, files.text_of(content))
        stray = _stray(space, text.replace(PLACEHOLDER.decode(), ""))
        for real, fixed in reversed(space.moved_paths().items()):
            text = text.replace(real, str(fixed))
        changed = files.bytes_of(text)
    if changed != content:
        mode = path.stat().st_mode
        files.write_atomically(path, changed)  # a new file, in case a step has linked it in
        path.chmod(mode)
    return stray and _shown(space, stray)


def _shown(space: Workspace, path: str) -> str:
    """The same on every machine."""
    for real, fixed in {space.stand_in: PREFIX, **dict(reversed(space.moved_paths().items()))}.items():
        path = path.replace(real, str(fixed))
    return path[:200].encode(errors="replace").decode()


def _relocated_text(space: Workspace, bundler: Bundler, path: Path, text: str) -> str:
    """CMake's and pkg-config's files, and shell scripts, can find the prefix from where they are."""
    upwards = Path(os.path.relpath(bundler.prefix, path.parent)).as_posix()
    text = _own_paths(space).sub(_HERE, scripts.with_portable_interpreter(text, space))

    def from_toolchain(mention: re.Match[str]) -> str:
        assert space.toolchain
        real = space.toolchain / mention[1].lstrip("/")
        library = re.fullmatch(r"lib(.+)\.(a|so[\d.]*)", real.name)
        if library and "sysroot" in real.parts:
            return f"-l{library[1]}"
        if (library or real.suffix == ".lib") and real.is_file():
            bundler.add_for_linking(real)
            return f"{_HERE}/lib/{real.name}"
        if real.parent.name == "bin" and real.is_file():
            return real.name.rpartition("-conda-linux-gnu-")[2]
        is_shared = path.suffix in _OWN_FOLDER or re.search(r"/(lib|include)$", mention[1])
        return _HERE + re.sub(r"^/(targets/[^/]+|target(/Library)?\b)", "", mention[1]) if is_shared else mention[0]

    if space.toolchain:
        text = re.sub(re.escape(space.seen(TOOLCHAIN)) + r"((?:/[\w.+-]+)*)", from_toolchain, text)
    if path.suffix not in _OWN_FOLDER:
        name = path.relative_to(bundler.prefix).as_posix()
        return scripts.finding_its_prefix(text, _HERE, name, upwards).replace(_HERE, PLACEHOLDER.decode())
    root = f"{_OWN_FOLDER[path.suffix]}/{upwards}"
    text = text.replace(_HERE, root)
    targets = re.findall(r"^add_library\((\S+) (?:SHARED|STATIC) IMPORTED\)", text, re.MULTILINE)
    if targets and space.toolchain and space.layout.has_run_paths:
        text += _LINK_CXX_RUNTIME.format(runtime=f"{root}/lib/{_CXX_RUNTIME}", targets=" ".join(targets))
    return text
