"""outdated: the pinned sources and packages that have a newer release. It changes nothing."""

import re
from collections.abc import Iterator
from dataclasses import replace

from msgspec import Struct

from sourcekiln.errors import KilnError, first_few
from sourcekiln.plan import Plan
from sourcekiln.planning.planner import make_plan
from sourcekiln.store.blobs import Store
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.toolchain import conda

_OF_THE_COMPILER = re.compile(r"(g(cc|xx)_impl|lib(gcc|stdcxx)-devel|sysroot|kernel-headers)_.*|libsanitizer")
"""They are old on purpose, so that an install runs on old systems."""


class Release(Struct, frozen=True):
    kind: str
    """`source`, `wheel` or `package`."""
    name: str
    pinned: str
    newest: str
    security: bool = False


class Outdated(Outcome, frozen=True):
    newer: list[Release]
    unknown: dict[str, str]
    """What could not be checked, each with the reason."""

    def lines(self) -> Iterator[str]:
        width = max(map(len, [*(each.name for each in self.newer), *self.unknown]), default=0)
        for each in self.newer:
            remark = ", a security update of Debian's" if each.security else ""
            yield f"  {each.kind:8} {each.name:{width}}  {each.pinned} -> {each.newest}{remark}"
        yield from (f"  unknown  {name:{width}}  {why}" for name, why in self.unknown.items())
        yield f"{len(self.newer)} newer" + (f"; not checked: {first_few(self.unknown)}" if self.unknown else "")


def _check(store: Store, plans: list[Plan]) -> Outdated:
    from sourcekiln.sources.newer import newer_than  # slow to import

    found = Outdated([], {})
    parts = {each.part.origins[0]: ("wheel", each) for plan in plans for each in plan.tools}
    parts |= {
        each.part.origins[0]: ("source", each)
        for plan in plans
        for each in (*plan.parts, *plan.prebuilt)
        if not each.folder
    }
    for kind, pinned in sorted(parts.values(), key=lambda each: each[0]):
        name = pinned.part.name.partition("-")[0] if kind == "wheel" else pinned.part.name
        try:
            found.newer.extend(Release(kind, name, *each) for each in newer_than(store, pinned))
        except KilnError as error:
            found.unknown[name] = " ".join(error.message.split())
    for packages in dict.fromkeys(
        each for plan in plans for each in (plan.toolchain.packages, plan.toolchain.linked) if each
    ):
        try:
            later = conda.newer_versions(
                store, [each for each in packages if not _OF_THE_COMPILER.fullmatch(each.name)]
            )
            found.newer.extend(
                Release("package", e.name, e.version, later[e.name]) for e in packages if e.name in later
            )
        except KilnError as error:
            found.unknown["packages"] = error.message
    return Outdated([*dict.fromkeys(found.newer)], found.unknown)


def outdated(call: Call) -> Outdated:
    """Without a target it covers the default one, or else all of the project's own."""
    session = replace(call.session, pin_mode="check")
    own = [] if call.named or session.settings.default_target else session.own_targets()
    plans, failures = [], {}
    for target in list(map(session.target, own)) or [call.target]:
        try:
            plans += make_plan(session, target, session.given).stack()
        except KilnError as error:
            if len(own) < 2:
                raise
            failures[target.name] = error.message
    found = _check(session.store, plans)
    return Outdated(found.newer, found.unknown | failures)
