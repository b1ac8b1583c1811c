"""Files of this machine that a build is pointed to. Where it can read them, their contents are inputs."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from sourcekiln import files
from sourcekiln.model.recipe import ROOT
from sourcekiln.plan import Inputs, Plan
from sourcekiln.settings.toml_recipe import CommandStep
from sourcekiln.store.tree import Listing, tree_hash

_PATH = r"""(?:^|(?<=[\s;,:="'@]))(-I|-L|-isystem ?|-include ?|-T)?(/[^\s;,:"']+)"""
_MACHINES_OWN = ("/usr", "/opt", "/lib", "/lib64", "/dev", "/proc", "/sys", "/run", "/var/log", "/var/run", str(ROOT))


def _texts(plan: Plan) -> Iterator[str]:
    yield from map(str, plan.defines.values())
    yield from (*plan.build.configure_args, *plan.build.env.values())
    for step in (*plan.build.before_configure, *plan.build.after_install):
        yield from step.command if isinstance(step, CommandStep) else ()


def _named(plan: Plan) -> Iterator[Path]:
    """A folder counts only where it is plainly read: it could as well be where the program keeps its data."""
    for text in _texts(plan):
        for flag, name in [*([("", text)] if os.path.isabs(text) else []), *re.findall(_PATH, text)]:  # noqa: PTH117
            is_projects = plan.project in Path(name).parents
            if os.path.isfile(name) or ((flag or is_projects) and os.path.isdir(name)):  # noqa: PTH112, PTH113
                yield Path(name)


def outside_inputs(plan: Plan, list_folder: Callable[[Path], Listing]) -> Inputs:
    paths = set(plan.build.reads)
    if not plan.is_isolated:
        for path in _named(plan):
            is_machines = any(map(path.is_relative_to, _MACHINES_OWN)) and not path.is_relative_to(plan.project)
            if not (is_machines or any(map(path.is_relative_to, plan.unhashed))):
                paths.add(path)
    return {
        f"reads {os.path.relpath(path, plan.project) if path.is_relative_to(plan.project) else path}": (
            tree_hash(list_folder(path)) if path.is_dir() else files.sha256_of(path)
        )
        for path in sorted(plan.project / each for each in paths)
    }
