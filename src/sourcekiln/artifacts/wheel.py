"""A wheel from an installed prefix: the Python package, with private copies of its libraries."""

import base64
import os
import re
import shutil
import sysconfig
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

from sourcekiln import elf, files, process
from sourcekiln.artifacts.libraries import from_origin
from sourcekiln.artifacts.private_runtime import UNWINDER, make_private, rename_versions
from sourcekiln.model.manifest import Manifest
from sourcekiln.model.recipe import Wheel

_NEWEST_UNWINDER_EVERYWHERE = 7


def _tag(manifest: Manifest, wheel: Wheel) -> str:
    platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
    for name in manifest.packages:
        if glibc := re.search(r"/sysroot_[\w-]+-(\d+)\.(\d+)-", name):
            platform = platform.replace("linux", f"manylinux_{glibc[1]}_{glibc[2]}")
    python = "cp" + wheel.python.replace(".", "")
    return f"{python}-{'abi3' if wheel.abi3 else python}-{platform}"


def build_wheels(
    prefix: Path, manifest: Manifest, output: Path, scratch: Path, patchelf: Callable[[], Path]
) -> list[Path]:
    """The wheel itself, then the empty ones that stand in for other distributions of its package."""
    wheel, version = manifest.wheel, manifest.wheel_version
    assert wheel
    content = files.fresh_folder(scratch / "wheel")
    package = content / Path(wheel.package).name
    for name in manifest.files:
        if name.startswith(f"{wheel.package}/"):
            _copy(prefix / name, package / name.removeprefix(f"{wheel.package}/"))
    opened = [path for pattern in manifest.opened_libraries for path in sorted((prefix / "lib").glob(pattern))]
    _add_libraries(prefix / "lib", package, opened, manifest.key[:8], patchelf)

    python = f">={wheel.python}" if wheel.abi3 else f"=={wheel.python}.*"
    about = [f"Summary: {manifest.target}, built by sourcekiln", f"Requires-Python: {python}"]
    about += [f"Requires-Dist: {requirement}" for requirement in wheel.requires]
    wheels = [_write(content, output, wheel.name, version, _tag(manifest, wheel), about)]
    for name in wheel.stands_in_for:
        about = [f"Summary: Stands in for {name}", f"Requires-Dist: {wheel.name}=={version}"]
        wheels.append(_write(files.fresh_folder(scratch / name), output, name, version, "py3-none-any", about))
    return wheels


def _copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)


def _machines_will_do(binary: Path, library: str) -> bool:
    """A process should have one unwinder. Only a binary that needs its newer arithmetic gets a private one."""
    if library != UNWINDER:
        return False
    versions = re.findall(r"GCC_(\d+)", " ".join(elf.needed_versions(binary, library)))
    return all(int(major) <= _NEWEST_UNWINDER_EVERYWHERE for major in versions)


def _add_libraries(
    libraries: Path, package: Path, opened: Sequence[Path], mark: str, patchelf: Callable[[], Path]
) -> None:
    """Copy in all that the package needs, under names that no other library in the process has."""
    private = package.with_name(f"{package.name}.libs")
    waiting = list(files.walk_files(package))
    for library in opened:
        waiting.append(private / library.relative_to(libraries))
        _copy(library, waiting[-1])
    while waiting:
        binary = waiting.pop()
        dynamic = elf.read_dynamic(binary)
        if not dynamic:
            continue
        is_nvidias = elf.is_cuda_toolkits(binary.name)
        edits = ["--set-soname", binary.name] if binary.parent == private else []
        for name in dynamic.needed:
            keeps_name = elf.is_cuda_toolkits(name)
            # NVIDIA's stay untouched: they open each other by name, and the machine's runtime is new enough for them.
            if not (libraries / name).exists() or (is_nvidias and not keeps_name) or _machines_will_do(binary, name):
                continue
            copy = private / (name if keeps_name else name.replace(".so", f"-{mark}.so", 1))
            edits += [] if keeps_name else ["--replace-needed", name, copy.name]
            rename_versions(binary, name)
            if not copy.exists():
                _copy(libraries / name, copy)
                make_private(copy, name)
                waiting.append(copy)
        if not is_nvidias:
            if edits:
                process.output([patchelf(), *edits, binary])
            process.output([patchelf(), "--force-rpath", "--set-rpath", from_origin(private, binary), binary])


def _write(content: Path, output: Path, name: str, version: str, tag: str, about: Sequence[str]) -> Path:
    stem = f"{name.replace('-', '_')}-{version}"
    info = content / f"{stem}.dist-info"
    pure = str(tag.endswith("-any")).lower()
    headers = {
        "METADATA": ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *about],
        "WHEEL": ["Wheel-Version: 1.0", "Generator: sourcekiln", f"Root-Is-Purelib: {pure}", f"Tag: {tag}"],
    }
    for file, lines in headers.items():
        files.write_atomically(info / file, "".join(f"{line}\n" for line in lines).encode())
    paths = sorted(files.walk_files(content), key=lambda path: path.parent == info)
    record = ""
    for path in paths:
        sha256 = base64.urlsafe_b64encode(bytes.fromhex(files.sha256_of(path))).rstrip(b"=").decode()
        record += f"{path.relative_to(content).as_posix()},sha256={sha256},{path.stat().st_size}\n"
    (info / "RECORD").write_bytes(f"{record}{info.name}/RECORD,,\n".encode())

    result = output / f"{stem}-{tag}.whl"
    with (
        files.replacing(result) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive,
    ):
        for path in (*paths, info / "RECORD"):
            path.chmod(0o644)
            os.utime(path, (0, 0))  # before 1980 in every time zone, so zip writes its earliest time
            archive.write(path, path.relative_to(content))
    return result
