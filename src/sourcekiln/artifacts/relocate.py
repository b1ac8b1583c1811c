"""Making a staged install's links, CMake packages and pkg-config files work wherever it is put."""

import os
import re
from pathlib import Path

from sourcekiln import files
from sourcekiln.artifacts.libraries import Bundler
from sourcekiln.errors import KilnError, first_few
from sourcekiln.model.recipe import DEPENDENCIES, PREFIX, TOOLCHAIN
from sourcekiln.model.workspace import Workspace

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
    staged = list(files.walk_files(stage))
    if outside := [f"/{path.relative_to(stage)}" for path in staged if not path.is_relative_to(prefix)]:
        raise KilnError(
            f"{target} installs outside its prefix: {first_few(outside)}", "make those destinations relative"
        )
    if not staged:
        raise KilnError(f"{target} installs nothing", "its CMakeLists.txt needs install() rules")


def relocate(space: Workspace, bundler: Bundler) -> None:
    prefix = bundler.prefix
    if space.toolchain and (prefix / "lib" / _CXX_RUNTIME).exists():
        bundler.add_for_linking(space.toolchain / "lib/libstdc++.so")  # for `g++ -L PREFIX/lib`
    for path in list(files.walk_files(prefix)):
        if path in bundler.bundled:
            continue
        if path.is_symlink():
            if (target := path.readlink()).is_relative_to(PREFIX):
                path.unlink()
                path.symlink_to(os.path.relpath(prefix / target.relative_to(PREFIX), path.parent))
        elif path.suffix in _OWN_FOLDER:
            _rewrite(space, bundler, path)


def _rewrite(space: Workspace, bundler: Bundler, path: Path) -> None:
    root = f"{_OWN_FOLDER[path.suffix]}/{Path(os.path.relpath(bundler.prefix, path.parent)).as_posix()}"
    original = text = path.read_bytes().decode("utf-8", "surrogateescape")

    def from_toolchain(mention: re.Match[str]) -> str:
        assert space.toolchain
        real = space.toolchain / mention[1].lstrip("/")
        library = re.fullmatch(r"lib(.+)\.(a|so[\d.]*)", real.name)
        if library and "sysroot" in real.parts:
            return f"-l{library[1]}"
        if library and real.is_file():
            bundler.add_for_linking(real)
            return f"{root}/lib/{real.name}"
        return root + re.sub(r"^/targets/[^/]+", "", mention[1])

    if space.toolchain:
        text = re.sub(re.escape(space.seen(TOOLCHAIN)) + r"((?:/[\w.+-]+)*)", from_toolchain, text)
    for folder in (space.seen(DEPENDENCIES), str(PREFIX)):
        text = text.replace(folder, root)
    targets = re.findall(r"^add_library\((\S+) (?:SHARED|STATIC) IMPORTED\)", text, re.MULTILINE)
    if targets and space.toolchain:
        text += _LINK_CXX_RUNTIME.format(runtime=f"{root}/lib/{_CXX_RUNTIME}", targets=" ".join(targets))
    if text != original:
        files.write_atomically(path, text.encode("utf-8", "surrogateescape"))
