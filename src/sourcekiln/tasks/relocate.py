"""relocate: after a prefix was moved or a package unpacked, put its new path into the files that hold it."""

from pathlib import Path

from sourcekiln.errors import KilnError, UsageError
from sourcekiln.install.moved import relocate_in_place
from sourcekiln.model.manifest import read_manifests
from sourcekiln.tasks.call import Call, Outcome


class Relocated(Outcome, frozen=True):
    prefix: Path
    files: list[str]

    def lines(self) -> list[str]:
        return [f"{len(self.files)} file(s) got the path {self.prefix}"]


def relocate(call: Call) -> Relocated:
    session = call.session
    prefix = Path(session.options["prefix"]) if "prefix" in session.options else session.prefix_for(call.target)
    manifests = read_manifests(prefix)
    if not manifests:
        raise UsageError(f"{prefix} holds no install of sourcekiln's", "name one with --prefix")
    if fixed := next((each for each in manifests if not each.can_be_in(prefix)), None):
        raise KilnError(
            f"{fixed.target} has a fixed prefix, {fixed.compiled_for}", "move it there, or install it again"
        )
    return Relocated(prefix, [name for manifest in manifests for name in relocate_in_place(prefix, manifest)])
