"""Windows has no run paths. It looks beside the program first, so that is where its DLLs go."""

from collections.abc import Sequence
from pathlib import Path

import pefile

from sourcekiln import files
from sourcekiln.artifacts.libraries import Bundler


def _imports(binary: Path) -> list[str]:
    with pefile.PE(binary, fast_load=True) as image:
        image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
        return [entry.dll.decode().lower() for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())]


def put_dlls_beside_programs(bundler: Bundler, dependencies: Path, toolchain_folders: Sequence[Path]) -> None:
    """A DLL that is in none of these places is taken to be Windows' own."""
    staged = list(files.walk_files(bundler.prefix))
    of_the_toolchain = [dll for folder in reversed(toolchain_folders) for dll in sorted(folder.glob("*.dll"))]
    ours = [path for path in (*files.walk_files(dependencies), *staged) if path.suffix.lower() == ".dll"]
    known = {dll.name.lower(): dll for dll in (*of_the_toolchain, *ours) if not dll.name.startswith("api-ms-")}
    waiting = [path for path in staged if path.suffix.lower() in (".exe", ".dll")]
    while waiting:
        binary = waiting.pop()
        for dll in filter(None, map(known.get, _imports(binary))):
            # cuDNN opens its other parts by name.
            parts = dll.parent.glob("cudnn_*.dll") if dll.name.startswith("cudnn64") else ()
            for each in (dll, *parts):
                if not (copy := binary.with_name(each.name)).exists():
                    files.link_or_copy(each, copy)
                    waiting.append(copy)
                    if each not in ours:
                        bundler.bundled.add(copy)
