"""Matching an error against the kinds of failure in rules/."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

import msgspec

from sourcekiln import files
from sourcekiln.explain.forms import compiled, flowed, forms, place_of, project_of
from sourcekiln.explain.owners import Listing, how_to_get, owner_of, readable


class Rule(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """The head of rules/1-machine.toml describes the fields."""

    name: str
    cause: str
    remedy: str
    texts: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    form: str = ""
    also: str = ""
    unless: str = ""
    before: str = ""
    unless_before: str = ""
    place: str = ""
    given: dict[str, str] = {}
    differ: tuple[str, ...] = ()
    cites: tuple[str, ...] = ()
    owner: Listing | None = None
    any_owner: bool = False
    upstream: bool = False
    warning: bool = False
    last_resort: bool = False


class _Error(msgspec.Struct, frozen=True):
    text: str
    earlier: str
    place: str
    evidence: Mapping[str, str]


@cache
def rules() -> list[Rule]:
    paths = sorted(Path(__file__).with_name("rules").glob("*.toml"))
    return [rule for path in paths for rule in msgspec.convert(files.read_toml(path)["rule"], list[Rule])]


def cause_of(
    message: Sequence[str],
    before: Sequence[str] = (),
    evidence: Mapping[str, str] | None = None,
    *,
    warning: bool = False,
) -> Rule | None:
    """The first rule that applies, with the names that it found filled into its cause and remedy."""
    # CMake wraps between words, and a terminal within them.
    texts, earlier = [flowed(message, joint) for joint in (" ", "")], flowed(before)
    errors = [_Error(text, earlier, place_of(text), evidence or {}) for text in dict.fromkeys(texts)]
    for last_resort in (False, True):
        candidates = [rule for rule in rules() if (rule.warning, rule.last_resort) == (warning, last_resort)]
        for error in errors:
            for rule in candidates:
                if names := next(_findings(rule, error), None):
                    cause = rule.cause.format_map(names) + _citation(rule, error.evidence)
                    return msgspec.structs.replace(rule, cause=cause, remedy=rule.remedy.format_map(names))
    return None


def _citation(rule: Rule, evidence: Mapping[str, str]) -> str:
    shown = [f"{title} {evidence[title]}" for title in (*rule.given, *rule.differ, *rule.cites) if title in evidence]
    return f" (the log shows {', '.join(shown)})" if shown else ""


def _circumstances(rule: Rule, error: _Error) -> dict[str, str] | None:
    """The names that the rule's conditions found, or None if one of them does not hold."""
    refusals = ((rule.unless, error.text), (rule.unless_before, error.earlier))
    if any(pattern and compiled(pattern).search(text) for pattern, text in refusals):
        return None
    if len({error.evidence[title] for title in rule.differ if title in error.evidence}) < len(rule.differ):
        return None
    demands = [(rule.also, error.text), (rule.before, error.earlier), (rule.place, error.place)]
    demands += [(pattern, error.evidence.get(title, "")) for title, pattern in rule.given.items()]
    names: dict[str, str] = {}
    for pattern, text in demands:
        if pattern:
            if not (matches := list(compiled(pattern).finditer(text))):
                return None
            names |= matches[-1].groupdict("")
    return names


def _findings(rule: Rule, error: _Error) -> Iterator[dict[str, str]]:
    for pattern in (*rule.patterns, *forms().forms.get(rule.form, ()), *map(re.escape, rule.texts)):
        if not (match := compiled(pattern).search(error.text)):
            continue
        if (around := _circumstances(rule, error)) is None:
            return
        names = around | match.groupdict("")
        name = "::".join(filter(None, (names.get("scope"), readable(names.get("name", ""))))).removeprefix("::")
        owner = owner_of(name, rule.owner) if rule.owner else None
        if rule.owner and not owner and not rule.any_owner:
            continue
        if rule.upstream and project_of(error.place) in (None, owner):
            continue
        yield names | {
            "name": name or "one that it needs",
            "library": owner or "",
            "get": how_to_get(owner),
            "file": error.place.rpartition("/")[2],
        }
