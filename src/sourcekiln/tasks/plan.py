"""plan: what a build would use, and which stages are stale."""

from collections.abc import Iterator

from sourcekiln import work_tree
from sourcekiln.accelerators import every_kind
from sourcekiln.pipeline.currency import why_not_installed
from sourcekiln.pipeline.preflight import is_fetched
from sourcekiln.pipeline.stages import up_to
from sourcekiln.plan import Plan, summarise
from sourcekiln.sources.origins import describe
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.withheld import readable

_HEADLINE_PACKAGES = ("gcc_impl", "clangxx", "sysroot", "cmake")


def _staleness(call: Call, plan: Plan) -> dict[str, list[str]]:
    return {
        "fetch": [] if is_fetched(call.session, plan) else ["sources or toolchain are not on this machine yet"],
        **{stage: work_tree.why_stale(plan, stage) for stage in up_to("build")},
        "install": why_not_installed(call.session, plan),
    }


def toolchain_lines(plan: Plan) -> list[str]:
    if not plan.toolchain.locked:
        return [f"system {role}: {path}" for role, path in plan.toolchain.programs.items()]
    packages = plan.toolchain.packages
    headline = [
        f"{package.name.partition('_')[0]} {package.version}"
        for package in packages
        if package.name.removesuffix(f"_{plan.platform.name}") in (*_HEADLINE_PACKAGES, *plan.device.headline_packages)
    ]
    line = f"locked, {len(packages)} packages: {', '.join(dict.fromkeys(headline))}"
    return [line, *plan.platform.describe(plan.toolchain)]


def _sources(plan: Plan) -> list[str]:
    lines = []
    for pinned in plan.parts:
        pin = f" (sha256 {pinned.sha256})" if pinned.sha256 else f" (commit {pinned.commit})" if pinned.commit else ""
        lines.append(f"{pinned.part.name}: {' or '.join(map(describe, pinned.part.origins))}{pin}")
        lines += [f"  + pull request {pull.number} (head {pull.pin.head})" for pull in pinned.pulls]
        lines += [f"  = tree {pinned.merged_tree}"] if pinned.merged_tree else []
    return lines


class Planned(Outcome, frozen=True):
    plan: Plan
    stale: dict[str, list[str]]
    """Why, for each stage. Nothing for one that is current."""

    def _shown(self, kind: str) -> dict[str, str]:
        inputs = self.plan.inputs["configure"].items()
        return {name.partition(" ")[2]: readable(name, text) for name, text in inputs if name.startswith(f"{kind} ")}

    def _of_devices(self) -> dict[str, tuple[str, object]]:
        return {heading: shown for each in every_kind(self.plan.device) for heading, shown in each.shown().items()}

    def _sections(self) -> dict[str, list[str]]:
        plan = self.plan
        return {
            "sources": _sources(plan),
            "patches": [patch.name for patch in plan.pinned_patches],
            "depends": [dependency.name for dependency in plan.dependencies],
            "toolchain": toolchain_lines(plan),
            **({"tools": [tool.part.name for tool in plan.tools]} if plan.tools else {}),
            **({"prebuilt": [describe(each.part.origins[0]) for each in plan.prebuilt]} if plan.prebuilt else {}),
            **{heading: line.splitlines() for heading, (line, _) in self._of_devices().items()},
            **{name: [plan.inputs["build"][name]] for name in ("compiler", "sanitize") if name in plan.inputs["build"]},
            "sandbox": ["on" if plan.toolchain.sandboxed else "off"],
            **{heading: text.splitlines() for heading, text in plan.build.summary.items()},
            "defines": [f"{name}={value}" for name, value in self._shown("define").items()],
            "prefix": [str(plan.prefix)],
        }

    def lines(self) -> Iterator[str]:
        states = {stage: f"stale: {summarise(why, 3)}" if why else "current" for stage, why in self.stale.items()}
        yield f"{self.plan.name} {self.plan.variant.version}"
        for heading, entries in (
            self._sections() | {name: state.splitlines() for name, state in states.items()}
        ).items():
            yield from (f"  {heading if index == 0 else '':10} {entry}" for index, entry in enumerate(entries))

    def data(self) -> dict[str, object]:
        plan, options = self.plan, self._shown("option")
        return {
            **self._sections(),
            "version": plan.variant.version,
            "key": plan.key("install"),
            "options": {n: options[n] if isinstance(v, str) else v for n, v in plan.variant.options.items()},
            **{heading: value for heading, (_, value) in self._of_devices().items()},
            "sandbox": plan.toolchain.sandboxed,
            "defines": self._shown("define"),
            "prefix": str(plan.prefix),
            "work": str(plan.work),
            "stale": {stage: why for stage, why in self.stale.items() if why},
        }


def plan(call: Call) -> Planned:
    return Planned(call.plan, _staleness(call, call.plan))
