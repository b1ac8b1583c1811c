"""A wheel's .dist-info folder, as the core metadata specification describes it."""

from collections.abc import Iterable, Sequence
from email import message_from_string
from email.message import Message
from pathlib import Path

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from sourcekiln import files
from sourcekiln.errors import UsageError

Headers = Iterable[tuple[str, str]]
_FIRST_WITH_LICENCE_FILES = "2.4"
_REWRITTEN = ("metadata-version", "name", "version", "license-file")


def file_stem(name: str, version: str) -> str:
    """How a wheel's file and its .dist-info folder begin."""
    try:
        return f"{canonicalize_name(name, validate=True).replace('-', '_')}-{Version(version)}"
    except InvalidName:
        raise UsageError(f"a wheel cannot be named {name!r}", "use letters, digits, and . _ - between them") from None
    except InvalidVersion:
        raise UsageError(f"the wheel {name} cannot have the version {version!r}", "write it like 1.2.0rc1") from None


def read_headers(file: Path) -> Message:
    return message_from_string(file.read_text(encoding="utf-8"))


def write_metadata(info: Path, name: str, version: str, tags: Sequence[str], about: Headers) -> None:
    """What the project's own METADATA in that folder says is kept."""
    own = read_headers(info / "METADATA") if (info / "METADATA").exists() else message_from_string("")
    licences = info / "licenses"
    for listed in own.get_all("License-File", []):
        old = info / Path(listed).name  # where they lay before metadata 2.4
        if old.is_file() and not (licences / listed).exists():
            licences.mkdir(exist_ok=True)
            old.rename(licences / old.name)
    texts = files.walk_files(licences) if licences.exists() else ()
    headers = [
        ("Metadata-Version", max(own.get("Metadata-Version", "1.0"), _FIRST_WITH_LICENCE_FILES, key=Version)),
        ("Name", name),
        ("Version", version),
        *((key, value) for key, value in own.items() if key.lower() not in _REWRITTEN),
        *about,
        *(("License-File", path.relative_to(licences).as_posix()) for path in texts),
    ]
    _write(info / "METADATA", headers, str(own.get_payload()))
    is_pure = all(tag.endswith("-any") for tag in tags)
    headers = [("Wheel-Version", "1.0"), ("Generator", "sourcekiln"), ("Root-Is-Purelib", str(is_pure).lower())]
    _write(info / "WHEEL", [*headers, *(("Tag", tag) for tag in tags)])


def _write(file: Path, headers: Headers, body: str = "") -> None:
    text = "".join(f"{key}: {value}\n" for key, value in headers) + (f"\n{body}" if body else "")
    files.write_atomically(file, text.encode())
