"""The outcome of one check on an install."""

from typing import Literal

from msgspec import Struct


class Check(Struct, frozen=True):
    name: str
    status: Literal["passed", "failed", "not-run"]
    detail: str = ""
