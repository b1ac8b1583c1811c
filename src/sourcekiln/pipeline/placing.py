"""The second half of the install stage: from the work trees into the prefix, and into the user's Python."""

from msgspec.structs import replace

from sourcekiln import files, report, work_tree
from sourcekiln.errors import first_few
from sourcekiln.hashes import KnownHashes
from sourcekiln.install.prefix import Staged, put_in_place, was_interrupted
from sourcekiln.install.spoilt_prefix import REMEDY, padded_c_programs
from sourcekiln.model.manifest import (
    broken_dependencies,
    compare,
    manifest_path,
    read_manifest,
    read_manifest_file,
    read_manifests,
)
from sourcekiln.model.workspace import staged_prefix
from sourcekiln.outputs.bindings import install_bindings
from sourcekiln.pipeline.building import staged_manifest
from sourcekiln.plan import Plan, differences, summarise
from sourcekiln.planning.session import LAST_PREFIX, Session
from sourcekiln.proof import trust
from sourcekiln.toolchain import machine_files


def why_not_installed(session: Session, plan: Plan, hashes: KnownHashes | None = None) -> list[str]:
    """Nothing, if the prefix holds this plan's install, whole."""
    prefix, hashes = plan.prefix, hashes or KnownHashes(plan.home, plan.prefix)
    for member in reversed(plan.stack()):
        manifest = read_manifest(prefix, member.recipe.name)
        if not manifest:
            return [f"{member.name} is not in the prefix"]
        if changes := differences(manifest.inputs, member.inputs["install"]):
            return changes
        if changes := machine_files.changes(member.home, manifest.machine_files):
            return changes
        if differing := [name for names in compare(prefix, manifest, hashes) for name in names]:
            return [f"missing or changed in the prefix: {first_few(differing)}"]
        if session.options.get("trusted_keys") and not trust.is_vouched(member.home, prefix, manifest):
            return [f"{member.name} is not known to be built here or signed by a trusted key"]
    return ["the last install was interrupted"] if was_interrupted(prefix) else []


def place(plan: Plan, hashes: KnownHashes) -> None:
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


def place_bindings(session: Session, plan: Plan) -> bool:
    """Returns whether there was anything to do."""
    if not plan.python:
        return False
    path = manifest_path(plan.prefix, plan.recipe.name)
    manifest = read_manifest_file(path)
    is_new = install_bindings(session.store, session.pins, session.machine, plan.prefix, manifest, plan.python)
    if manifest.request != plan.request:  # one build serves many interpreters; smoke checks the latest
        was_vouched = trust.is_vouched(plan.home, plan.prefix, manifest)
        files.write_atomically(path, (manifest := replace(manifest, request=plan.request)).encode())
        if was_vouched:
            trust.vouch(plan.home, plan.prefix, manifest)
    return is_new
