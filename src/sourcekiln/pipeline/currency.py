"""Whether a prefix holds a plan's install."""

from sourcekiln.errors import first_few
from sourcekiln.hashes import KnownHashes
from sourcekiln.install.prefix import was_interrupted
from sourcekiln.model.manifest import compare, read_manifest
from sourcekiln.plan import Plan, differences
from sourcekiln.planning.session import Session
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
