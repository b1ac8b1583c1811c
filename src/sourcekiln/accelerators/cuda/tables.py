"""What is known about NVIDIA's toolkits and cards."""

from functools import cache
from pathlib import Path

import msgspec

from sourcekiln import files


class CardNames(msgspec.Struct):
    before: str
    after: str
    models: dict[str, list[str]]


class CudaTables(msgspec.Struct):
    locked: list[str]
    only_on_request: list[str]
    builds_for: dict[str, list[int]]
    newest_gcc: dict[str, int]
    newest_clang: dict[str, int]
    generations: dict[str, list[int]]
    cards: CardNames


@cache
def tables() -> CudaTables:
    return msgspec.convert(files.read_toml(Path(__file__).with_name("tables.toml")), CudaTables)
