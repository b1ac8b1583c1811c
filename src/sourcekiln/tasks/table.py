"""Every task by name. A task's module is imported only when it runs."""

from typing import NamedTuple

from sourcekiln.pipeline.stages import STAGES


class Task(NamedTuple):
    module: str
    help: str
    flags: tuple[str, ...] = ()
    operand: str = ""
    """What the word after it is called, if it takes one."""
    once: bool = False
    """It runs once, however many targets are named."""
    changes_inputs: bool = False
    """The tasks after it must read the project again."""
    only_looks: bool = False
    """It builds nothing, and needs nothing in KILN_HOME to stay."""
    function: str = ""
    """Where the task's name cannot be a function's."""
    example: str = "opencv-cuda --cuda-arch 8.6"
    """The arguments that its help shows."""
    heeds: tuple[str, ...] | None = None
    """The options that its help lists, if not all."""
    takes_target: bool = True


TASKS: dict[str, Task] = {
    "add": Task(
        "add",
        "add SOURCE: look at a project, and append its recipe to kiln.toml.",
        ("recipe",),
        "SOURCE",
        once=True,
        changes_inputs=True,
        example="https://zlib.net/zlib-1.3.1.tar.gz",
        heeds=("network",),
        takes_target=False,
    ),
    "import": Task(
        "import_line",
        "import FILE --recipe NAME: print the kiln.toml that means the same as a cmake line.",
        ("recipe",),
        "FILE",
        once=True,
        only_looks=True,
        function="import_line",
        example="line.txt --recipe opencv",
        heeds=(),
        takes_target=False,
    ),
    "fetch": Task("building", "Download and verify the sources and the toolchain."),
    **{
        str(name): Task("building", stage.help, ("shard",) if name == "build" else ()) for name, stage in STAGES.items()
    },
    "smoke": Task("installed", "Prove the install by running it.", ("junit",), example="opencv-cuda --require-device"),
    "test": Task(
        "test", "Run the project's own test suite.", ("junit", "filter"), example="opencv-cpu --filter 'Core_*'"
    ),
    "verify": Task(
        "verify",
        "Run a target's checks on the install or package at --prefix, whoever made it.",
        ("junit", "filter"),
        example="--prefix dist/opencv.tar.gz",
        heeds=("prefix", "platform", "version", "options", "cuda_arch", "python", "require_device"),
    ),
    "doctor": Task(
        "doctor",
        "Check this machine for a target; or, with only --python, that environment's native packages.",
        only_looks=True,
    ),
    "explain": Task(
        "explain",
        "explain LOG: name the first real error in any build log, and its cause.",
        (),
        "LOG",
        only_looks=True,
        example="build.log",
        heeds=(),
        takes_target=False,
    ),
    "which": Task(
        "which",
        "which PROGRAM, or which --python EXE MODULE: show the copy of a library that loads.",
        (),
        "PROGRAM",
        only_looks=True,
        example="--python .venv/bin/python cv2",
        heeds=("python", "prefix", "platform"),
    ),
    "targets": Task(
        "targets",
        "List the targets and their options.",
        once=True,
        only_looks=True,
        example="",
        heeds=(),
        takes_target=False,
    ),
    "plan": Task("plan", "Show what a build would use, and which stages are stale."),
    "matrix": Task(
        "matrix",
        "Print the targets as a GitHub Actions matrix.",
        ("recipe", "backend", "platform", "versions", "cudas", "cuda_archs", "pythons", "torches", "shards", "cross"),
        once=True,
        only_looks=True,
        example="--recipe opencv --backend cpu,cuda",
    ),
    "env": Task(
        "env",
        "Print the variables that a consumer needs.",
        ("shell",),
        only_looks=True,
        example="opencv-cpu --shell fish",
    ),
    "completion": Task(
        "completion",
        "Print the code with which a shell completes kiln's tasks, targets and options.",
        ("shell",),
        once=True,
        only_looks=True,
        example="--shell bash >> ~/.bashrc",
        heeds=(),
        takes_target=False,
    ),
    "shell": Task("shell", "Enter the build environment."),
    "ide": Task(
        "ide",
        "Write compile_commands.json for an editor, and a script for gdb.",
        ("output",),
        example="opencv-cpu --build-type Debug",
    ),
    "lock": Task(
        "lock", "Resolve moving names into kiln.lock.", ("update", "check"), changes_inputs=True, example="--update"
    ),
    "outdated": Task(
        "outdated",
        "List the sources and packages that have a newer release, and change nothing.",
        example="opencv-cpu",
    ),
    "vendor": Task("vendor", "Copy what a target needs into vendor/.", ("packages",), example="opencv-cpu --packages"),
    "edit": Task(
        "edit",
        "Copy the patched source to edits/TARGET, and build from there.",
        changes_inputs=True,
        example="opencv-cpu",
    ),
    "export": Task(
        "edit",
        "Turn the edit into a patch, and end it.",
        ("output",),
        changes_inputs=True,
        example="opencv-cpu --output fix.patch",
    ),
    "reproduce": Task(
        "reproduce",
        "Build again elsewhere, without caches, and compare every file.",
        ("against",),
        example="opencv-cpu",
    ),
    "package": Task(
        "package",
        "Write the install as an archive, or as a wheel.",
        ("wheel", "smoke_only", "output"),
        example="opencv-cuda --output dist",
    ),
    "worker": Task(
        "worker",
        "Compile for other machines, with a target's locked compiler.",
        ("listen", "allow"),
        example="opencv-cpu --listen 0.0.0.0 --allow 10.0.0.0/24",
    ),
    "relocate": Task(
        "relocate",
        "Put the path of a moved --prefix into the files that hold it.",
        example="--prefix /opt/opencv",
        heeds=("prefix", "platform"),
    ),
    "uninstall": Task(
        "installed", "Remove an install's own files.", example="opencv-cpu", heeds=("prefix", "python", "platform")
    ),
    "clean": Task(
        "clean",
        "Remove this project's work trees; with --all, the caches too.",
        ("all", "limit"),
        only_looks=True,
        example="--limit 10GB",
        heeds=("platform",),
    ),
}
BUILDING = {"fetch", *STAGES, "smoke", "test", "shell", "ide", "reproduce", "package", "worker"}
"""The tasks that may run a stage."""
TASK_FLAGS = {flag for task in TASKS.values() for flag in task.flags} - {"platform"}
"""The options that belong to one or two tasks."""
