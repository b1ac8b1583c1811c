"""vendor: copy a build's inputs into the project."""

import shutil
from pathlib import Path

from sourcekiln import files, report, user_files
from sourcekiln.sources.assemble import blobs_of
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.toolchain import conda


class Vendored(Outcome, frozen=True):
    target: str
    folder: Path
    files: list[str]
    size: int

    def lines(self) -> list[str]:
        return [f"{self.target}: {len(self.files)} files, {report.size(self.size)}, in {self.folder}"]


def vendor(call: Call) -> Vendored:
    store, stack = call.session.store, call.plan.stack()
    blobs = [blob for plan in stack for blob in blobs_of(store, plan.parts_and_tools, plan.pinned_patches)]
    if call.flags.packages:
        toolchains = [plan.toolchain for plan in stack]
        packages = {package for each in toolchains for package in (*each.packages, *each.linked, *each.helpers)}
        blobs += [conda.blob_of(store, package) for package in sorted(packages)]
    copies = []
    for stored, blob in dict(zip(store.obtain_all(blobs, "vendor"), blobs, strict=True)).items():
        copies.append(copy := store.vendor / stored.relative_to(store.root))
        if not copy.is_file() or files.sha256_of(copy) != files.sha256_of(stored):
            with user_files.saving(copy, private=store.is_private(blob)) as scratch:
                shutil.copyfile(stored, scratch)
    if not call.flags.packages and call.plan.toolchain.locked:
        report.note("--packages adds the toolchain, for a machine that has never been online")
    names = [copy.relative_to(store.vendor).as_posix() for copy in copies]
    return Vendored(call.target.name, store.vendor, names, sum(copy.stat().st_size for copy in copies))
