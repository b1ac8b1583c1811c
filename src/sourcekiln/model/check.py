"""The outcome of one check: on an install, or on the machine before a build."""

from typing import Literal

from msgspec import Struct


class Check(Struct, frozen=True):
    name: str
    status: Literal["passed", "failed", "not-run"]
    detail: str = ""


class Finding(Struct, frozen=True):
    name: str
    status: Literal["ok", "info", "warning", "failed"]
    detail: str
    remedy: str = ""
