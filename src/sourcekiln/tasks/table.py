"""Every task by name. A task's module is imported only when it runs."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple, get_args

from sourcekiln.pipeline.run import Goal
from sourcekiln.tasks.call import Call, Outcome
from sourcekiln.tasks.stages import stage_task


class Task(NamedTuple):
    module: str
    help: str
    flags: tuple[str, ...] = ()


TASKS = {
    "fetch": Task("stages", "Download and verify the sources and the toolchain."),
    "patch": Task("stages", "Unpack the sources, merge the pull requests, apply the patches."),
    "configure": Task("stages", "Run CMake, and check that it gave what was asked for."),
    "build": Task("stages", "Compile."),
    "install": Task("stages", "Put a self-contained install in the prefix."),
    "smoke": Task("installed", "Prove the install by running it.", ("junit",)),
    "verify": Task(
        "verify", "Run a target's checks on the install or package at --prefix, whoever made it.", ("junit",)
    ),
    "doctor": Task("diagnose", "Check this machine for a target, without downloading anything."),
    "explain": Task("diagnose", "explain LOG: name the first real error in any build log, and its cause."),
    "which": Task("which", "which PROGRAM, or which --python EXE MODULE: show the copy of a library that loads."),
    "targets": Task("describe", "List the targets and their options."),
    "plan": Task("describe", "Show what a build would use, and which stages are stale."),
    "matrix": Task("matrix", "Print the targets as a GitHub Actions matrix.", ("recipe", "backend", "platform")),
    "env": Task("env", "Print the variables that a consumer needs.", ("shell",)),
    "shell": Task("stages", "Enter the build environment."),
    "lock": Task("keeping", "Resolve moving names into kiln.lock.", ("update", "check")),
    "vendor": Task("keeping", "Copy what a target needs into vendor/.", ("packages",)),
    "edit": Task("editing", "Copy the patched source to edits/TARGET, and build from there."),
    "export": Task("editing", "Turn the edit into a patch, and end it.", ("output",)),
    "reproduce": Task("reproduce", "Build again elsewhere, without caches, and compare every file.", ("against",)),
    "package": Task("package", "Write the install as an archive, or as a wheel.", ("wheel", "smoke_only", "output")),
    "worker": Task("worker", "Compile for other machines, with a target's locked compiler.", ("listen", "allow")),
    "uninstall": Task("installed", "Remove an install's own files."),
    "clean": Task("cleaning", "Remove this project's work trees; with --all, the caches too.", ("all", "limit")),
}
TASK_FLAGS = {flag for task in TASKS.values() for flag in task.flags}
"""The options that belong to one or two tasks."""
ONCE_FOR_ALL_TARGETS = {"targets", "matrix"}
TAKE_AN_OPERAND = {"explain", "which"}


def run_task(name: str, call: Call) -> Outcome:
    for goal in get_args(Goal):
        if goal == name:
            return stage_task(goal, call)
    function: Callable[[Call], Outcome] = getattr(import_module(f"sourcekiln.tasks.{TASKS[name].module}"), name)
    return function(call)
