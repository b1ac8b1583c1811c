"""From the prefix into the user's Python."""

from msgspec.structs import replace

from sourcekiln import files
from sourcekiln.model.manifest import manifest_path, read_manifest_file
from sourcekiln.outputs.bindings import install_bindings
from sourcekiln.plan import Plan
from sourcekiln.planning.session import Session
from sourcekiln.proof import trust


def place_bindings(session: Session, plan: Plan) -> bool:
    """Returns whether there was anything to do."""
    assert plan.python
    path = manifest_path(plan.prefix, plan.recipe.name)
    manifest = read_manifest_file(path)
    is_new = install_bindings(session.store, session.pins, session.machine, plan.prefix, manifest, plan.python)
    if manifest.request != plan.request:  # one build serves many interpreters; smoke checks the latest
        was_vouched = trust.is_vouched(plan.home, plan.prefix, manifest)
        files.write_atomically(path, (manifest := replace(manifest, request=plan.request)).encode())
        if was_vouched:
            trust.vouch(plan.home, plan.prefix, manifest)
    return is_new
