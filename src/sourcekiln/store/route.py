"""The way to a server, where a tool's own settings name one."""

from typing import NamedTuple


class Route(NamedTuple):
    ca_file: str | None = None
    proxy: str | None = None


USUAL = Route()
