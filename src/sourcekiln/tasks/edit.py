"""edit and export: the round trip from a change in the source to a patch."""

import json
import os
from itertools import count
from pathlib import Path

from sourcekiln import files, report, user_files
from sourcekiln.errors import KilnError, UsageError
from sourcekiln.planning.planner import edit_base_file
from sourcekiln.sources.assemble import assemble, blobs_of, copy_source_folder
from sourcekiln.sources.diff import diff_trees
from sourcekiln.sources.patches import apply_patch
from sourcekiln.store.tree import encoded, list_folder
from sourcekiln.tasks.call import Call, Outcome

_PREAMBLE = "Why: (what this mends)\nUntil: (when it can go)\n\n"
_LEFTOVERS = ("*~", ".*.swp", "*.orig", "*.rej", ".DS_Store")


class Editing(Outcome, frozen=True):
    target: str
    folder: Path

    def lines(self) -> list[str]:
        advice = (
            f"builds of {self.target} now use this folder; `kiln export {self.target}` turns your changes into a patch"
        )
        return [str(self.folder), advice]


class Exported(Outcome, frozen=True):
    patch: Path | None
    """None if nothing was changed."""
    advice: str

    def lines(self) -> list[str]:
        return [str(self.patch), self.advice] if self.patch else [self.advice]


def edit(call: Call) -> Editing:
    plan, store = call.plan, call.session.store
    folder = call.session.edit_folder(plan.name)
    if live := [pinned.folder for pinned in plan.parts if pinned.folder]:
        raise UsageError(f"the source of {plan.name} is the folder {live[0]}", "edit it there, and build again")
    if not plan.edited:
        arriving = files.fresh_folder(folder.with_name(f"{folder.name}.new"))
        if any(map(store.is_private, blobs_of(store, plan.parts, plan.pinned_patches))):
            user_files.close_folder(arriving, even_to_its_team=True)
        with store.scratch() as tree:
            assemble(store, plan.parts, plan.pinned_patches, tree)
            copy_source_folder(tree, arriving, ())
        user_files.save(edit_base_file(folder), plan.key("patch").encode())
        arriving.rename(folder)
    return Editing(plan.name, folder)


def export(call: Call) -> Exported:
    plan, store = call.plan, call.session.store
    if not plan.edited:
        raise UsageError(f"{plan.name} is not being edited", f"start with `kiln edit {plan.name}`")
    numbered = (store.project / "patches" / plan.recipe.name / f"edit-{number}.patch" for number in count(1))
    output = call.flags.output or next(path for path in numbered if not path.exists())
    if output.exists():
        raise UsageError(f"{output} exists already", "choose another --output")

    if output.resolve().is_relative_to(plan.edited.resolve()):
        raise UsageError(
            f"{output} is inside the edit, which ends now", "choose an --output outside it, or leave it out"
        )

    with store.scratch() as scratch:
        whole, before, after = (files.fresh_folder(scratch / name) for name in ("whole", "before", "after"))
        assemble(store, plan.parts, plan.pinned_patches, whole)
        copy_source_folder(whole, before, ())
        leftovers = [path for pattern in _LEFTOVERS for path in plan.edited.rglob(pattern)]
        leftovers += plan.private_files.values()
        copy_source_folder(plan.edited, after, {p for p in leftovers if not _has(before, plan.edited, p)})
        diff = diff_trees(before, after)
        if diff:
            (scratch / output.name).write_bytes(encoded(_PREAMBLE + diff))
            apply_patch(scratch / output.name, before)
            if list_folder(before) != list_folder(after):
                raise KilnError(f"a patch cannot express this edit, so {plan.edited} stays as it is")
            user_files.save(output, encoded(_PREAMBLE + diff))
        is_all_exported = list_folder(plan.edited) == list_folder(after)
    if is_all_exported:
        files.remove_tree(plan.edited)
    else:
        names = (plan.edited.with_name(f"{plan.edited.name}.kept{number or ''}") for number in count())
        kept = plan.edited.rename(next(name for name in names if not os.path.lexists(name)))
        report.note(f"the edit holds files that are in no patch, such as git's history, so it is now {kept}")
    edit_base_file(plan.edited).unlink()
    if not diff:
        return Exported(None, f"nothing was changed; the edit of {plan.name} has ended")
    entry = json.dumps(Path(os.path.relpath(output, store.project)).as_posix(), ensure_ascii=False)
    advice = f"to build with it, add {entry} to `patches` in [recipes.{plan.recipe.name}] of kiln.toml"
    return Exported(output, advice)


def _has(tree: Path, edited: Path, path: Path) -> bool:
    return os.path.lexists(tree / path.relative_to(edited))
