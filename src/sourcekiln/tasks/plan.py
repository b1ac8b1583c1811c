"""plan: what a build would use, and which stages are stale."""

from collections.abc import Iterator

from sourcekiln.model.plan import Plan, summarise
from sourcekiln.pipeline import work_tree
from sourcekiln.pipeline.run import Pipeline
from sourcekiln.pipeline.stages import up_to
from sourcekiln.sources.origins import describe
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.withheld import readable

_HEADLINE_PACKAGES = ("gcc_impl", "clangxx", "sysroot", "cmake", "cuda-nvcc", "cudnn")


def _staleness(call: Call, plan: Plan) -> dict[str, list[str]]:
    pipeline = Pipeline(call.session, plan)
    return {
        "fetch": [] if pipeline.is_fetched(plan) else ["sources or toolchain are not on this machine yet"],
        **{stage: work_tree.why_stale(plan, stage) for stage in up_to("build")},
        "install": pipeline.why_not_installed(),
    }


def toolchain_lines(plan: Plan) -> list[str]:
    if not plan.toolchain.locked:
        return [f"system {role}: {path}" for role, path in plan.toolchain.programs.items()]
    packages, platform = plan.toolchain.packages, plan.variant.platform
    headline = [
        f"{package.name.partition('_')[0]} {package.version}"
        for package in packages
        if package.name.removesuffix(f"_{platform}") in _HEADLINE_PACKAGES
    ]
    lines = [f"locked, {len(packages)} packages: {', '.join(dict.fromkeys(headline))}"]
    runs_on = f"glibc {plan.variant.glibc} or newer" if plan.variant.glibc else "MinGW's C++ ABI"
    return lines + [f"for {platform}, {runs_on}, with {len(plan.toolchain.linked)} more"] * plan.variant.cross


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

    def _sections(self) -> dict[str, list[str]]:
        plan, cuda = self.plan, self.plan.variant.cuda
        return {
            "sources": _sources(plan),
            "patches": [patch.name for patch in plan.pinned_patches],
            "depends": [dependency.target for dependency in plan.dependencies],
            "toolchain": toolchain_lines(plan),
            **({"tools": [tool.part.name for tool in plan.tools]} if plan.tools else {}),
            **({"prebuilt": [describe(each.part.origins[0]) for each in plan.prebuilt]} if plan.prebuilt else {}),
            "cuda": [f"{cuda.toolkit}, for {' '.join(cuda.architectures.spelled())}"] if cuda else [],
            "sandbox": ["on" if plan.toolchain.sandboxed else "off"],
            **{heading: text.splitlines() for heading, text in plan.build.summary.items()},
            "defines": [f"{name}={value}" for name, value in self._shown("define").items()],
            "prefix": [str(plan.prefix)],
        }

    def lines(self) -> Iterator[str]:
        states = {stage: f"stale: {summarise(why, 3)}" if why else "current" for stage, why in self.stale.items()}
        yield f"{self.plan.target} {self.plan.variant.version}"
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
            "cuda": plan.variant.cuda,
            "sandbox": plan.toolchain.sandboxed,
            "defines": self._shown("define"),
            "prefix": str(plan.prefix),
            "work": str(plan.work),
            "stale": {stage: why for stage, why in self.stale.items() if why},
        }


def plan(call: Call) -> Planned:
    return Planned(call.plan, _staleness(call, call.plan))
