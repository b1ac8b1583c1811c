"""Choosing the wheels of the index that together meet some requirements.

pip would judge `python_version < "3.11"` by the Python that runs it, and a build may have another.
"""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from email import message_from_bytes
from functools import reduce
from operator import and_
from pathlib import Path
from typing import NamedTuple

from packaging import tags
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version
from pypi_simple import DistributionPackage
from resolvelib import AbstractProvider, BaseReporter, ResolutionImpossible, ResolutionTooDeep, Resolver
from resolvelib.structs import RequirementInformation

from sourcekiln import files, report
from sourcekiln.errors import KilnError, UsageError, first_few
from sourcekiln.model.source import PyPI
from sourcekiln.redaction import without_secrets
from sourcekiln.sources.origins import supplier_name
from sourcekiln.sources.pypi import Index
from sourcekiln.store.blobs import Store, Transfer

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


class _Taken(NamedTuple):
    file_name: str
    sha256: str
    requires: list[str]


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

    def __init__(self, store: Store, python: str, platform: str) -> None:
        self._store, self._index = store, Index(store)
        processor = {"64": "x86_64"}.get(name := platform.partition("-")[2], name)
        self._fits = {tag: fit for fit, tag in enumerate(reversed(_supported_tags(python, processor)))}
        self._markers = {"python_version": python, "platform_machine": processor, "sys_platform": "linux"}
        self._markers |= dict.fromkeys(("python_full_version", "implementation_version"), f"{python}.99")
        self._offers: dict[str, list[_Offer]] = {}
        self._taken: dict[str, _Taken] = {}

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
        """The fewest candidates first, since each one that is tried is a download."""
        return sum(1 for _ in candidates[identifier]), identifier

    def find_matches(
        self,
        identifier: _Name,
        requirements: Mapping[_Name, Iterator[_Need]],
        incompatibilities: Mapping[_Name, Iterator[_Choice]],
    ) -> list[_Choice]:
        wanted = reduce(and_, (need.versions for need in requirements[identifier]), SpecifierSet())
        is_exact = any(each.operator == "==" and "*" not in each.version for each in wanted)
        best = {each.version: each for each in self.offers_of(identifier[0]) if is_exact or not each.package.is_yanked}
        allowed = set(wanted.filter(best)) - {choice.offer.version for choice in incompatibilities[identifier]}
        return [_Choice(identifier, best[version]) for version in sorted(allowed, reverse=True)]

    def is_satisfied_by(self, requirement: _Need, candidate: _Choice) -> bool:
        return requirement.versions.contains(candidate.offer.version, prereleases=True)

    def get_dependencies(self, candidate: _Choice) -> list[_Need]:
        project, extra = candidate.name
        itself = [_Need((project, ""), SpecifierSet(f"=={candidate.offer.version}"))] if extra else []
        return [*itself, *self.needs(self.take(candidate.offer.package).requires, extra)]

    def needs(self, texts: Sequence[str], extra: str) -> Iterator[_Need]:
        for requirement in map(_read, texts):
            if requirement.marker and not requirement.marker.evaluate({**self._markers, "extra": extra}):
                continue
            if requirement.url:
                raise UsageError(f"the requirement {requirement.name} is a URL, and only the index's wheels are pinned")
            for each in sorted({"", *requirement.extras}):
                yield _Need((canonicalize_name(requirement.name), each), requirement.specifier)

    def offers_of(self, project: str) -> list[_Offer]:
        """The newest and best fitting last."""
        if project not in self._offers:
            offers = filter(None, map(self._offer, self._index.wheels_of(project)))
            self._offers[project] = sorted(offers, key=lambda offer: offer[:2])
        return self._offers[project]

    def _offer(self, package: DistributionPackage) -> _Offer | None:
        try:
            _, version, _, its_tags = parse_wheel_filename(package.filename)
            runs = self._markers["python_full_version"] in SpecifierSet(package.requires_python or "")
        except (InvalidWheelFilename, InvalidSpecifier):
            return None
        fits = [self._fits[tag] for tag in its_tags if tag in self._fits]
        return _Offer(version, max(fits), package) if runs and fits else None

    def take(self, package: DistributionPackage) -> _Taken:
        """Into the store."""
        name, listed = package.filename, package.digests.get("sha256")

        def is_whole(file: Path) -> bool:
            return zipfile.is_zipfile(file) and listed in (None, files.sha256_of(file))

        if name not in self._taken:
            with self._store.scratch() as scratch, report.progress(name, "B") as advance:
                self._index.get(package, Transfer(file := scratch / "wheel", is_whole, advance))
                self._taken[name] = _Taken(name, sha256 := files.sha256_of(file), _requirements_in(file, name))
                self._store.keep(file, f"archives/{sha256}", supplier_name(PyPI.of_wheel(name, sha256)))
        return self._taken[name]


def _requirements_in(wheel: Path, name: str) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        found = [each for each in archive.namelist() if each.endswith(".dist-info/METADATA") and each.count("/") == 1]
        if not found:
            raise KilnError(f"the index's {name} has no METADATA")
        return message_from_bytes(archive.read(found[0])).get_all("Requires-Dist", [])


def solve(store: Store, requirements: Sequence[str], python: str, platform: str) -> tuple[str, ...]:
    """Each wheel's file name and hash."""
    provider = _Provider(store, python, platform)
    try:
        solved = Resolver(provider, BaseReporter()).resolve(list(provider.needs(requirements, "")), _MOST_ROUNDS)
    except ResolutionTooDeep:
        raise KilnError(f"found no wheels that go together in {_MOST_ROUNDS} rounds", "name exact versions") from None
    except ResolutionImpossible as error:
        name = next(iter(error.causes)).requirement.name
        causes = [each for each in error.causes if each.requirement.name == name]
        wanted = reduce(and_, (each.requirement.versions for each in causes))
        askers = sorted({f"{each.parent.name[0]} {each.parent.offer.version}" for each in causes if each.parent})
        latest = [*dict.fromkeys(str(offer.version) for offer in provider.offers_of(name[0]))][-5:]
        raise KilnError(
            f"the index has no wheel of {name[0]}{wanted} for Python {python}; "
            f"its latest are {', '.join(latest) or 'none'}"
            + (f"; it is asked for by {first_few(askers)}" if askers else "")
        ) from None
    taken = [provider.take(choice.offer.package) for (_, extra), choice in solved.mapping.items() if not extra]
    return tuple(sorted((f"{each.file_name} {each.sha256}" for each in taken), key=str.lower))
