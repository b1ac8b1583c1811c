"""reproduce: build again where nothing is the same but the inputs, and compare every file."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import cast, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sourcekiln import actions, files, process, report
from sourcekiln.accelerators import device_of
from sourcekiln.checks.difference import describe_difference, write_diffoscope_report
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.model.manifest import FOLDER, FileRecord, Manifest, manifest_path, read_manifest_file, with_dependencies
from sourcekiln.model.options import BuildType, Options
from sourcekiln.model.target import Target
from sourcekiln.pipeline.preflight import jobs_for
from sourcekiln.pipeline.run import advance
from sourcekiln.pipeline.sandbox_trial import tried_plan
from sourcekiln.plan import Plan, changed_inputs, summarise
from sourcekiln.platforms import platform_of
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.tasks.installed import find_install, request_of
from sourcekiln.withheld import Withheld, has_mark

_ISOLATION = ("sandbox", "work root", "paths taken out of")
_RELEASE = ("engine", "install layout")
_WORDED_ANEW = (
    "build type",
    "build system",
    "platform",
    "system",
    "layout of",
    "files to make again",
    "before configure",
    "after install",
    "folder",
    "harmless",
    "confidential",
    "reads ",
)
"""What another release may name differently, or not at all."""
_OTHER_SURROUNDINGS = {"TZ": "KILN-14", "LANG": "tr_TR.UTF-8", "LC_ALL": "", "PYTHONUTF8": "1"}
_MOST_DESCRIBED = 20


class SecondBuild(Struct):
    project: str
    target: str
    options: Options
    first_home: str
    never_source: list[str]
    first_prefix: str


class Reproduced(Outcome, frozen=True):
    target: str
    files: int
    different: dict[str, list[str]]
    """What is known of each file that differs."""
    second: Path
    """The second install. It is kept only if a file differs."""

    def verdict(self) -> str:
        return f"{self.files - len(self.different)} of {self.files} files are the same"

    def lines(self) -> Iterator[str]:
        for name, reasons in self.different.items():
            yield from (f"  {name}", *(f"      {each}" for each in reasons))
        yield f"{self.target}: {self.verdict()}"

    def data(self) -> dict[str, object]:
        return {"target": self.target, "files": self.files, "different": self.different}

    def failure(self) -> KilnError | None:
        message = f"{self.target} is not reproducible: {len(self.different)} file(s) differ"
        return KilnError(message, f"the second is in {self.second}") if self.different else None


def _reference(call: Call) -> tuple[Target, Path | None, Manifest]:
    """The manifest to compare with, and its prefix if that is here."""
    against = call.flags.against
    if not against:
        return find_install(call, or_build=True)
    if against.is_dir():
        against = manifest_path(against, call.target.recipe.name)
    if not against.is_file():
        raise UsageError(f"there is no manifest {against}", "an install has it as share/kiln/RECIPE.json")
    manifest = read_manifest_file(against)
    if call.named and call.target.plain_name != manifest.target:
        raise UsageError(f"{against} describes {manifest.target}, not {call.named}")
    target = call.target if call.named else call.session.target(manifest.target)
    target = target if platform_of(manifest).runs_on_builder else replace(target, platform=manifest.platform)
    return target, against.parents[2] if against.parent.match(FOLDER) else None, manifest


def _options(call: Call, manifest: Manifest) -> Options:
    """What was asked then, with all that was detected or defaulted made explicit."""
    inputs, options = manifest.inputs, request_of(call, manifest)
    options |= {"version": manifest.version, "toolchain": manifest.toolchain}
    recorded = {name[7:]: value for name, value in inputs.items() if name.startswith("option ") and not has_mark(value)}
    options["options"] = {**recorded, **options.get("options", {})}
    if (build_type := inputs.get("build type", inputs.get("define CMAKE_BUILD_TYPE"))) in get_args(BuildType):
        options["build_type"] = cast(BuildType, build_type)
    if manifest.compiled_for:
        options["prefix"] = manifest.compiled_for
    options |= platform_of(manifest).options() | device_of(manifest).options()
    given = call.session.given.copy()
    given["defines"] = options.get("defines", {}) | given.get("defines", {})
    given["options"] = options["options"] | given.get("options", {})
    if inputs.get("sandbox") == "off":
        options |= {"sandbox": "off", "work_root": inputs.get("work root", "")}
    return options | given


def _require_same_inputs(manifest: Manifest, plan: Plan, withheld: Withheld) -> None:
    now = plan.inputs["install"]
    changes = changed_inputs(withheld.marked_like(manifest.inputs, now), now)
    if any(name.startswith(_RELEASE) for name in changes):
        changes = {name: change for name, change in changes.items() if not name.startswith(_WORDED_ANEW)}
    for names, meaning in (
        (_ISOLATION, "the two builds are isolated differently"),
        (_RELEASE, "another release of sourcekiln made the first build"),
    ):
        if excused := [change for name, change in changes.items() if name.startswith(names)]:
            report.note(f"{meaning}:\n{summarise(excused)}")
            changes = {name: change for name, change in changes.items() if not name.startswith((*names, "depends on"))}
    if changes:
        raise KilnError(
            f"settings have changed since {manifest.target} was built, so it cannot be built the same way:\n"
            + summarise(list(changes.values())),
            "go back to those settings, patches, kiln.lock and, for a built-in recipe, that sourcekiln;\n"
            "or run `kiln install` first, to check today's build",
        )


def _build_again(call: Call, plan: Plan, options: Options, folder: Path) -> Path:
    session = call.session
    advance(session, plan, "fetch")
    jobs, prefix = jobs_for(session, plan), folder / "another prefix"
    other: Options = {"prefix": str(prefix), "jobs": jobs + 1 if jobs < 3 else jobs - 1}
    other |= {"binary_cache": "", "remote_ccache": "", "platform": plan.target.platform}
    never_source = sorted(map(str, plan.unhashed))
    order = SecondBuild(
        str(session.settings.project),
        plan.name,
        options | other,
        str(session.store.home),
        never_source,
        str(plan.prefix),
    )
    (folder / "order.json").write_bytes(msgspec.json.encode(order))
    report.say(f"{plan.name}: building again, with another KILN_HOME, prefix, clock, zone, locale, umask and jobs")
    environment = {**os.environ, **_OTHER_SURROUNDINGS, "KILN_HOME": str(folder / "home"), "GITHUB_ACTIONS": ""}
    command = [sys.executable, "-m", "sourcekiln.frontend.second_build", str(folder / "order.json")]
    if process.stream(command, env=environment, on_line=report.say):
        raise KilnError(f"the second build of {plan.name} failed", f"its work tree is in {folder}")
    return prefix


def _records(prefix: Path | None, manifest: Manifest) -> dict[str, FileRecord]:
    stack = with_dependencies(prefix, manifest) if prefix else [manifest]
    return {name: record for each in stack for name, record in each.files.items()}


def _as_built(record: FileRecord | None) -> FileRecord | None:
    """Less how the prefix is written into it, which another release may have noted otherwise."""
    return record and replace(record, tails=(), escapes="", forbids="")


def _explain(
    name: str, one: FileRecord | None, other: FileRecord | None, first: Path | None, second: Path
) -> list[str]:
    if not (one and other):
        return [f"only the {'first' if one else 'second'} build has it"]
    if one.link or other.link:
        return [f"a link to {one.link or 'nothing'}, then to {other.link or 'nothing'}"]
    if one.same_content(other):
        return ["they have different modes"]
    if not (first and (first / name).is_file() and one.identify(first / name).startswith(one.sha256)):
        return [f"{one.size} bytes, then {other.size}; the first build's file is not here to compare"]
    lines = describe_difference(first / name, second / name)
    full_report = second.with_name("diffoscope") / f"{name}.txt"
    return lines + ([f"see {full_report}"] if write_diffoscope_report(first / name, second / name, full_report) else [])


def reproduce(call: Call) -> Reproduced:
    target, first, manifest = _reference(call)
    session, options = call.session, _options(call, manifest)
    plan = tried_plan(session, target, options)
    _require_same_inputs(manifest, plan, session.withheld)
    folder = session.work_trees / f"{plan.work.name}.reproduce"
    with files.locked(session.settings.home, folder):
        second = _build_again(call, plan, options, files.fresh_folder(folder))
        again = read_manifest_file(manifest_path(second, manifest.recipe))
        old, new = _records(first, manifest), _records(second if first else None, again)
        names = sorted(old.keys() | new.keys())
        differing = [name for name in names if _as_built(old.get(name)) != _as_built(new.get(name))]
        why = {
            name: _explain(name, old.get(name), new.get(name), first, second) for name in differing[:_MOST_DESCRIBED]
        }
        if not differing:
            files.remove_tree(folder)

    result = Reproduced(plan.name, len(names), {name: why.get(name, []) for name in differing}, second)
    actions.add_to_summary(plan.name, "reproduce", result.verdict())
    return result
