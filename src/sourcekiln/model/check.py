"""The outcome of one check: on an install, or on the machine before a build."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from sourcekiln.redaction import masked


class Check(Struct, frozen=True):
    name: str
    status: Literal["passed", "failed", "not-run"]
    detail: str = ""

    def __post_init__(self) -> None:
        force_setattr(self, "detail", masked(self.detail))


class Finding(Struct, frozen=True):
    name: str
    status: Literal["ok", "info", "warning", "failed"]
    detail: str
    remedy: str = ""
