"""The second half of the install stage: from the work trees into the prefix."""

from sourcekiln import files, report, work_tree
from sourcekiln.errors import first_few
from sourcekiln.hashes import KnownHashes
from sourcekiln.install.prefix import Staged, put_in_place
from sourcekiln.install.spoilt_prefix import REMEDY, padded_c_programs
from sourcekiln.model.manifest import (
    broken_dependencies,
    read_manifest,
    read_manifests,
)
from sourcekiln.model.workspace import staged_prefix
from sourcekiln.pipeline.building import Opening, Ran, holding, staged_manifest
from sourcekiln.pipeline.currency import why_not_installed
from sourcekiln.pipeline.workspaces import workspace_of
from sourcekiln.plan import Plan, differences, summarise
from sourcekiln.planning.session import LAST_PREFIX, Session
from sourcekiln.proof import trust


def stage_and_place(session: Session, plan: Plan, hashes: KnownHashes, opening: Opening | None) -> list[str]:
    """Returns the steps that it took."""
    ran = Ran(plan)
    with holding(session, plan, ran, opening or workspace_of) as trees:
        if why_not_installed(session, plan, hashes):  # unless another run did it while this one waited
            trees.stage()
            _place(plan, hashes)
            if "install" not in ran.steps:
                ran.add(plan, "install")
    return ran.steps


def _place(plan: Plan, hashes: KnownHashes) -> None:
    staged = [(staged_manifest(member), staged_prefix(member.work)) for member in plan.stack()]
    earlier = [read_manifest(plan.prefix, manifest.recipe) for manifest, _ in staged]
    work_tree.mark_proven(plan, "")
    placed = put_in_place(plan.prefix, staged, hashes, is_its_own=plan.prefix.parent == plan.project / "install")
    for member, manifest in zip(plan.stack(), placed, strict=True):
        record = trust.vouch if work_tree.is_vouched(member.work, manifest.key) else trust.withdraw
        record(plan.home, plan.prefix, manifest)
    _mention_paths(staged)
    for fault in {each for other in read_manifests(plan.prefix) for each in broken_dependencies(plan.prefix, other)}:
        report.note(f"{fault}; install it again")
    for old, (new, _) in zip(earlier, staged, strict=True):
        if old and (changes := differences(old.inputs, new.inputs)):
            report.note(f"this replaced another {old.target}; what changed:\n" + summarise(changes))
    files.write_atomically(plan.work / LAST_PREFIX, bytes(plan.prefix))


def _mention_paths(staged: Staged) -> None:
    for manifest, folder in staged:
        if named := first_few((f"{name} ({path})" for name, path in manifest.unrelocated.items()), 20):
            report.note(f"these files of {manifest.target} name a folder that only the build had: {named}")
        if padded := first_few(padded_c_programs(folder, manifest)):
            report.note(f"slashes pad the prefix to 320 bytes in {padded}; if that is too long for it, {REMEDY}")
