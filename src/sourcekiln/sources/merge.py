"""Three-way merges of pull requests' changes into a tree that need not come from git."""

import os
from collections.abc import Sequence
from pathlib import Path

from sourcekiln import files, report
from sourcekiln.errors import KilnError, first_few
from sourcekiln.sources.git import Git

# Nobody's own git settings may change the result.
_NEUTRAL = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"} | {
    f"GIT_{role}_{field}": "kiln" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")
}
# The base holds only the changed files, so to git every other file of the tree looks newly added.
# Loose rename detection would take one of those for a file that the tree lacks.
_MERGE = ("-c", "merge.directoryRenames=false", "merge", "--no-commit", "--no-ff", "-Xfind-renames=75%")


def merge_pulls(tree: Path, changes: Sequence[tuple[int, Path]], scratch: Path) -> None:
    """`changes` gives each request's number and the folder that holds its `base` and `head`."""
    touched: dict[int, set[str]] = {}
    for number, folder in changes:
        git = Git(files.fresh_folder(scratch / "git"), _NEUTRAL)
        base = _commit(git, folder / "base")
        head = _commit(git, folder / "head", base)
        git.run("update-ref", "HEAD", _commit(git, tree, base))
        if git.attempt(*_MERGE, head, tree=tree) is None:
            raise _conflict(number, _names(git, tree, "--diff-filter=U"), touched)
        touched[number] = _names(git, tree, "--cached", "--no-renames")
        if not touched[number]:
            report.note(f"pull request {number} is already in the source")


def _commit(git: Git, folder: Path, parent: str | None = None) -> str:
    folder.mkdir(exist_ok=True)
    git.run("read-tree", "--empty", tree=folder)
    git.run("add", "--all", "--force", tree=folder)
    return git.run("commit-tree", "-m", folder.name, *(["-p", parent] if parent else []), git.run("write-tree"))


def _names(git: Git, tree: Path, *selection: str) -> set[str]:
    return set(git.run("diff", "--name-only", "-z", *selection, tree=tree).split("\0")) - {""}


def _conflict(number: int, paths: set[str], touched: dict[int, set[str]]) -> KilnError:
    rivals = [f"pull request {other}" for other, theirs in touched.items() if theirs & paths]
    return KilnError(
        f"pull request {number} conflicts with {' and '.join(rivals) or 'the source'} "
        f"in {first_few(sorted(paths), 20)}",
        "leave one out, make the change by hand with `kiln edit`, and keep it with `kiln export`",
    )
