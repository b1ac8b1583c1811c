"""Typed reading of tables that people write, with errors in their words."""

import re
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from sourcekiln.errors import UsageError, unknown_name

T = TypeVar("T")


def convert(table: object, kind: type[T], where: str, *, strict: bool = True) -> T:
    try:
        return msgspec.convert(table, kind, strict=strict)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        keys = re.findall(r"\.([\w-]+)", path)
        if unknown := re.match(r"Object contains unknown field `(.*)`", problem):
            raise unknown_name("setting", unknown[1], _names_at(kind, keys), _place(where, keys)) from None
        if invalid := re.match(r"Invalid enum value '(.*)'", problem):
            raise unknown_name("value", invalid[1], _names_at(kind, keys), _place(where, keys)) from None
        problem = problem.replace(" | null", "").replace("object", "table").replace("Object", "table")
        raise UsageError(f"{_place(where, keys)}: {problem[0].lower()}{problem[1:]}") from None


def _place(where: str, keys: list[str]) -> str:
    return f"{where}, at {'.'.join(keys)}" if keys else where


def _names_at(kind: type, keys: list[str]) -> Iterator[str]:
    """The field names, or the literal values, that are right at the end of a path of keys."""
    from msgspec import inspect

    def search(info: inspect.Type, rest: list[str]) -> Iterator[str]:
        if isinstance(info, inspect.StructType | inspect.TypedDictType):
            for field in info.fields:
                if not rest:
                    yield field.encode_name
                elif field.encode_name == rest[0]:
                    yield from search(field.type, rest[1:])
        elif isinstance(info, inspect.LiteralType):
            yield from map(str, info.values)
        elif isinstance(info, inspect.UnionType):
            for member in info.types:
                yield from search(member, rest)
        elif isinstance(info, inspect.DictType):
            yield from search(info.value_type, rest)
        elif isinstance(info, inspect.CollectionType):
            yield from search(info.item_type, rest)

    return search(inspect.type_info(kind), keys)


def require_format(found: object, known: int, what: object) -> None:
    if found != known:
        raise UsageError(
            f"{what} has format {found!r}, and this sourcekiln reads format {known}",
            "upgrade sourcekiln if a newer one wrote it",
        )
