"""The version, the help, and completion in real shells."""

import os
import re
import select
import shlex
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from sourcekiln.frontend.arguments import make_parser, parse, require_flags_used
from sourcekiln.tasks.table import TASK_FLAGS, TASKS


def test_version_alone_is_the_release_and_with_a_task_the_recipes(bare_project):
    assert bare_project.kiln("--version").stdout == f"sourcekiln {version('sourcekiln')}\n"
    assert parse(["plan", "--version", "5.1"], Path()).options == {"version": "5.1"}


@pytest.mark.parametrize("task", TASKS)
def test_a_tasks_help_has_its_own_options_and_an_example_that_parses(task):
    text = make_parser([task]).format_help()
    flags = {*TASK_FLAGS, *TASKS[task].flags}
    shown = {flag for flag in flags if re.search(rf"^  --{flag.replace('_', '-')} ", text, re.MULTILINE)}
    assert shown == set(TASKS[task].flags)
    _, *words = shlex.split(text.partition("example:\n")[2].partition(">")[0])
    example = parse(words, Path())
    require_flags_used(example.flags, example.tasks)
    assert example.tasks == [task] and bool(example.operand) == bool(TASKS[task].operand)
    assert all(f"  {word} " in text or f"  {word}\n" in text for word in words if word.startswith("--"))


def test_help_leaves_out_the_options_that_a_task_does_not_heed(bare_project):
    assert "--cuda-arch" in bare_project.kiln("install", "--help").stdout
    assert "--cuda-arch" not in bare_project.kiln("help", "explain").stdout


COMPLETIONS = {
    "kiln conf": "configure",
    "kiln install demo-c": "demo-cpu",
    "kiln install --cuda-arch 8.6 opencv-cudn": "opencv-cudnn",
    "kiln smoke --jun": "--junit",
    "kiln build --build-type RelW": "RelWithDebInfo",
    "kiln build opencv-cpu -o origin=g": "origin=github",
    "kiln import noxf": "noxfile.py",
    "kiln import noxfile.py --recipe caf": "caffe",
}
START = {
    "bash": (["--norc", "-i"], 'eval "$(kiln completion --shell bash)"'),
    "zsh": (["-f", "-i"], 'autoload -U compinit; compinit -u -D; eval "$(kiln completion --shell zsh)"'),
}


@pytest.fixture
def typing_in(bare_project):
    bare_project.demo()
    path = f"{bare_project.programs}{os.pathsep}{os.environ['PATH']}"
    env = bare_project.env | {"PATH": path, "TERM": "dumb", "HOME": str(bare_project.root.parent)}
    return {"cwd": bare_project.root, "env": env}


def installed(shell):
    return shutil.which(shell) or pytest.skip(f"the machine has no {shell}")


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen)):
        assert select.select([terminal], [], [], 120)[0], seen
        seen += os.read(terminal, 4096).decode()
    return found


@pytest.mark.slow
@pytest.mark.parametrize("shell", START)
def test_tab_completes_in_a_terminal(typing_in, shell):
    arguments, start = START[shell]
    terminal, its_end = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    with subprocess.Popen([installed(shell), *arguments], **streams, **typing_in, start_new_session=True) as running:
        try:
            os.write(
                terminal, f"""{start}; bindkey -e; PS1="ready"'> '; last() {{ echo "<<${{@: -1}}>>"; }}\n""".encode()
            )
            read_until(terminal, "ready> ")
            for typed, expected in COMPLETIONS.items():
                os.write(terminal, f"{typed}\t\x01last \n".encode())
                assert read_until(terminal, r"(?s)<<([^$]*?)>>.*ready> ")[1] == expected
        finally:
            running.kill()
            os.close(terminal)
            os.close(its_end)


@pytest.mark.slow
def test_fish_completes(typing_in):
    script = "; ".join(["kiln completion --shell fish | source", *(f"complete -C '{each}'" for each in COMPLETIONS)])
    done = subprocess.run([installed("fish"), "-c", script], **typing_in, capture_output=True, text=True)
    assert [line.partition("\t")[0] for line in done.stdout.splitlines()] == list(COMPLETIONS.values())
