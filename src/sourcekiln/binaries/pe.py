"""What a Windows program or DLL asks of the loader."""

from pathlib import Path

_ENDINGS = (".exe", ".dll", ".pyd")


def imports(path: Path) -> list[str] | None:
    """The names of its DLLs, in lower case. None for a file that is no Windows binary."""
    if path.suffix.lower() not in _ENDINGS or not path.is_file():
        return None
    import pefile

    try:
        with pefile.PE(path, fast_load=True) as image:
            image.parse_data_directories(
                [pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]], import_dllnames_only=True
            )
            return [entry.dll.decode().lower() for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())]
    except pefile.PEFormatError:  # test data that only has such a name
        return None


def is_always_windows_own(dll: str) -> bool:
    """Windows 10 loads its own C runtime, whatever lies beside a program."""
    return dll.lower().startswith(("api-ms-", "ext-ms-", "ucrtbase."))


def dlls_in(folder: Path) -> dict[str, Path]:
    """By their names in lower case, as Windows compares them."""
    return {path.name.lower(): path for path in sorted(folder.glob("*.[dD][lL][lL]"))}
