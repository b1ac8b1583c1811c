"""Choosing the wheels of the index that together meet some requirements.

pip would judge `python_version < "3.11"` by the Python that runs it, and a build may have another.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import and_
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from packaging import tags
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version
from pypi_simple import DistributionPackage
from resolvelib import AbstractProvider, BaseReporter, ResolutionImpossible, ResolutionTooDeep, Resolver
from resolvelib.structs import RequirementInformation

from sourcekiln import files
from sourcekiln.errors import KilnError, UsageError, first_few
from sourcekiln.model.source import is_a_wheel_file
from sourcekiln.redaction import without_secrets
from sourcekiln.sources.pip_settings import constraints_in
from sourcekiln.sources.pypi import Index
from sourcekiln.sources.wheel_metadata import Described, describe_wheel
from sourcekiln.store.blobs import Store

_NEWEST_GLIBC = 28
_OLD_PLATFORM_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_MOST_ROUNDS = 2000


class _Offer(NamedTuple):
    version: Version
    fit: int
    """Higher for a more specific tag."""
    package: DistributionPackage


_Name = tuple[str, str]
"""A project, and one of its extras or none."""


class _Need(NamedTuple):
    name: _Name
    versions: SpecifierSet


class _Choice(NamedTuple):
    name: _Name
    offer: _Offer


def _supported_tags(python: str, processor: str) -> list[tags.Tag]:
    names = (
        n for minor in range(_NEWEST_GLIBC, 4, -1) for n in (f"manylinux_2_{minor}", _OLD_PLATFORM_NAMES.get(minor))
    )
    platforms, short = [f"{name}_{processor}" for name in names if name], "cp" + python.replace(".", "")
    version = Version(python).release
    return [*tags.cpython_tags(version, [short], platforms), *tags.compatible_tags(version, short, platforms)]


def _read(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        raise UsageError(f"cannot read the requirement {without_secrets(text)!r}: {error}") from None
    return requirement


class _Provider(AbstractProvider[_Need, _Choice, _Name]):
    """What resolvelib asks of an index."""

    def __init__(
        self,
        store: Store,
        python: str,
        platform: str,
        limits: Sequence[str],
        files_named: Sequence[Path],
        provided: Mapping[str, str],
    ) -> None:
        self._provided: Mapping[str, str] = {}
        self._store, self._index = store, Index(store)
        self._index.settings.find_links.extend(map(str, files_named))
        self._only: dict[str, str] = {canonicalize_name(each.name.partition("-")[0]): each.name for each in files_named}
        processor = {"64": "x86_64"}.get(name := platform.partition("-")[2], name)
        self._fits = {tag: fit for fit, tag in enumerate(reversed(_supported_tags(python, processor)))}
        self._markers = {"python_version": python, "platform_machine": processor, "sys_platform": "linux"}
        self._markers |= dict.fromkeys(("python_full_version", "implementation_version"), f"{python}.99")
        self._offers: dict[str, list[_Offer]] = {}
        self._taken: dict[str, Described] = {}
        listed = [line for file in self._index.settings.constraint_files for line in constraints_in(Path(file))]
        wheels = [found[1] for line in listed if (found := re.search(r"@\s*(\S+\.whl)\b", line))]
        self._index.settings.find_links.extend(url for url in wheels if url.startswith("file:"))
        exact = ["===".join(unquote(url.rpartition("/")[2]).split("-")[:2]) for url in wheels]
        self._limits = list(self.needs([*limits, *exact, *(line for line in listed if "@" not in line)], ""))
        self._provided = provided  # only now, since pip's constraints are for what comes from an index

    def identify(self, requirement_or_candidate: _Need | _Choice) -> _Name:
        return requirement_or_candidate.name

    def get_preference(
        self,
        identifier: _Name,
        resolutions: Mapping[_Name, _Choice],
        candidates: Mapping[_Name, Iterator[_Choice]],
        information: Mapping[_Name, Iterator[RequirementInformation[_Need, _Choice]]],
        backtrack_causes: Sequence[RequirementInformation[_Need, _Choice]],
    ) -> tuple[int, _Name]:
        """The fewest candidates first, since each one that is tried costs a request."""
        return sum(1 for _ in candidates[identifier]), identifier

    def find_matches(
        self,
        identifier: _Name,
        requirements: Mapping[_Name, Iterator[_Need]],
        incompatibilities: Mapping[_Name, Iterator[_Choice]],
    ) -> list[_Choice]:
        wanted = self.allowed(identifier[0], requirements[identifier])
        is_exact = any(each.operator in ("==", "===") and "*" not in each.version for each in wanted)
        best = {each.version: each for each in self.offers_of(identifier[0]) if is_exact or not each.package.is_yanked}
        allowed = set(wanted.filter(best)) - {choice.offer.version for choice in incompatibilities[identifier]}
        return [_Choice(identifier, best[version]) for version in sorted(allowed, reverse=True)]

    def allowed(self, project: str, needs: Iterable[_Need]) -> SpecifierSet:
        limits = (each for each in self._limits if each.name[0] == project)
        return reduce(and_, (each.versions for each in (*needs, *limits)), SpecifierSet())

    def is_satisfied_by(self, requirement: _Need, candidate: _Choice) -> bool:
        return requirement.versions.contains(candidate.offer.version, prereleases=True)

    def get_dependencies(self, candidate: _Choice) -> list[_Need]:
        project, extra = candidate.name
        itself = [_Need((project, ""), SpecifierSet(f"==={candidate.offer.version}"))] if extra else []
        return [*itself, *self.needs(self.take(candidate.offer.package).requires, extra)]

    def needs(self, texts: Sequence[str], extra: str) -> Iterator[_Need]:
        for requirement in map(_read, texts):
            if requirement.marker and not requirement.marker.evaluate({**self._markers, "extra": extra}):
                continue
            if version := self._provided.get(canonicalize_name(requirement.name)):
                if not requirement.specifier.contains(version, prereleases=True):
                    raise UsageError(f"{requirement} is required, and the one that is built is {version}")
                continue
            if requirement.url:
                raise UsageError(
                    f"the requirement {requirement.name} is a URL",
                    "name the wheel's file in `build-requires`, or put its folder or page in pip's find-links",
                )
            for each in sorted({"", *requirement.extras}):
                yield _Need((canonicalize_name(requirement.name), each), requirement.specifier)

    def offers_of(self, project: str) -> list[_Offer]:
        """The newest and best fitting last."""
        if project not in self._offers:
            wheels = (
                each
                for each in self._index.wheels_of(project)
                if self._only.get(project, each.filename) == each.filename
            )
            offers = filter(None, map(self._offer, wheels))
            self._offers[project] = sorted(
                offers, key=lambda each: (*each[:2], bool(self._index.file_of(each.package)))
            )
        return self._offers[project]

    def _offer(self, package: DistributionPackage) -> _Offer | None:
        try:
            _, version, _, its_tags = parse_wheel_filename(package.filename)
            runs = self._markers["python_full_version"] in SpecifierSet(package.requires_python or "")
        except (InvalidWheelFilename, InvalidSpecifier):
            return None
        fits = [self._fits[tag] for tag in its_tags if tag in self._fits]
        return _Offer(version, max(fits), package) if runs and fits else None

    def take(self, package: DistributionPackage) -> Described:
        if package.filename not in self._taken:
            self._taken[package.filename] = describe_wheel(self._store, self._index, package)
        return self._taken[package.filename]


def solve(
    store: Store,
    requirements: Sequence[str],
    python: str,
    platform: str,
    limits: Sequence[str] = (),
    provided: Mapping[str, str] | None = None,
) -> tuple[str, ...]:
    """Each wheel's file name and hash. A requirement may be a wheel's path.

    `limits` narrow what is required anyway. `provided` has the versions of the projects that come from elsewhere.
    """
    named = {each: store.project / files.expanded(each) for each in requirements if is_a_wheel_file(each)}
    if missing := [str(file) for file in named.values() if not file.is_file()]:
        raise UsageError(f"there is no wheel {missing[0]}")
    requirements = [named[each].name.partition("-")[0] if each in named else each for each in requirements]
    provider = _Provider(store, python, platform, limits, list(named.values()), provided or {})
    try:
        solved = Resolver(provider, BaseReporter()).resolve(list(provider.needs(requirements, "")), _MOST_ROUNDS)
    except ResolutionTooDeep:
        raise KilnError(f"found no wheels that go together in {_MOST_ROUNDS} rounds", "name exact versions") from None
    except ResolutionImpossible as error:
        name = next(iter(error.causes)).requirement.name
        causes = [each for each in error.causes if each.requirement.name == name]
        wanted = provider.allowed(name[0], (each.requirement for each in causes))
        askers = sorted({f"{each.parent.name[0]} {each.parent.offer.version}" for each in causes if each.parent})
        latest = [*dict.fromkeys(str(offer.version) for offer in provider.offers_of(name[0]))][-5:]
        raise KilnError(
            f"the index has no wheel of {name[0]}{wanted} for Python {python}; "
            f"its latest are {', '.join(latest) or 'none'}"
            + (f"; it is asked for by {first_few(askers)}" if askers else ""),
            "wheels come from pip's index-url, extra-index-url and find-links, within its constraints",
        ) from None
    taken = [provider.take(choice.offer.package) for (_, extra), choice in solved.mapping.items() if not extra]
    return tuple(sorted((f"{each.file_name} {each.sha256}" for each in taken), key=str.lower))
