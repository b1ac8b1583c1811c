"""The mirror of conda-forge that conda itself is set to."""

import os
from functools import cache
from pathlib import Path

import msgspec

from sourcekiln.errors import UsageError

_FILES = (
    "$CONDARC",
    "~/.mambarc",
    "~/.condarc",
    "~/.conda/.condarc",
    "~/.config/conda/.condarc",
    "/etc/conda/.condarc",
)


class _Settings(msgspec.Struct):
    channels: list[str] | None = None
    channel_alias: str | None = None
    custom_channels: dict[str, str] | None = None
    mirrored_channels: dict[str, list[str]] | None = None


@cache
def mirror_of(channel: str) -> str | None:
    for file in filter(Path.is_file, (Path(os.path.expandvars(name)).expanduser() for name in _FILES)):
        try:
            found = msgspec.yaml.decode(file.read_bytes(), type=_Settings | None) or _Settings()
        except msgspec.DecodeError as error:
            raise UsageError(f"cannot read {file}: {error}", "mend it, or set `conda-mirror`") from None
        bases = filter(None, [(found.custom_channels or {}).get(channel), found.channel_alias])
        urls = [
            *(found.mirrored_channels or {}).get(channel, ()),
            *(each for each in found.channels or () if each.rstrip("/").endswith(f"/{channel}")),
            *(f"{base.rstrip('/')}/{channel}" for base in bases),
        ]
        if url := next((each for each in urls if "://" in each), None):
            return os.path.expandvars(url)
    return None
