"""The estimate of the time that a build has left."""

import subprocess
import sys

import pytest
from client import DEMO, cmake

from sourcekiln import api, report
from sourcekiln.commands import ninja
from sourcekiln.commands.estimate import Estimate


def test_cuda_files_at_the_end_are_foreseen_and_then_counted_down():
    steps = [("Building C object a.c.o", 0.3)] * 200 + [("Building CXX object b.cpp.o", 3)] * 150
    steps += [("Building CUDA object c.cu.o", 15)] * 20
    estimate, guesses = Estimate(name for name, _ in steps), []
    for done, step in enumerate(steps, 1):
        estimate.finish(*step)
        guesses.append(estimate.seconds_for(len(steps) - done))
    assert guesses[0] is None and guesses[-1] == 0
    for done in (100, 300, 350, 360):
        assert guesses[done - 1] == pytest.approx(sum(seconds for _, seconds in steps[done:]), rel=0.35)


def test_steps_of_unknown_kinds_are_like_those_so_far():
    estimate = Estimate(())
    for _ in range(10):
        estimate.finish("Building CXX object b.cpp.o", 2)
    assert estimate.seconds_for(5) == pytest.approx(10)


def test_a_build_is_told_its_pending_steps_though_it_checks_a_glob_first(project, monkeypatch):
    body = "file(GLOB sources CONFIGURE_DEPENDS *.c)\nadd_executable(tool ${sources})"
    project.demo(DEMO | {"CMakeLists.txt": cmake(body), "config.h": '#define WORD "a"\n'})
    told = []
    monkeypatch.setenv("KILN_HOME", str(project.home))
    monkeypatch.setattr(ninja, "Estimate", lambda pending: told.extend(pending) or Estimate(pending))
    api.build(project=project.root)
    assert sorted(line.rpartition("/")[2] for line in told if line.endswith(".o")) == ["demo.c.o", "main.c.o"]


def test_the_line_shows_that_estimate(monkeypatch, capsys):
    monkeypatch.setattr(report, "_SECONDS_BETWEEN_PLAIN_LINES", 0)
    with report.progress("demo-cpu", "step", lambda: 600) as advance:
        advance(9, 10)
    line = capsys.readouterr().err
    assert line.startswith("demo-cpu:  90% 9/10 [") and line.endswith(", about 10 min left]\n")


SPEAKING_THREADS = """
import sys, threading, time
from sourcekiln import report

importing = threading.Event()

class SlowImport:
    def find_spec(self, name, *_):
        if name == "tqdm.std":
            importing.set()
            time.sleep(0.3)

class Writes:
    def write(self, text):
        if text:
            print(repr(text))
    def flush(self): pass
    def isatty(self): return False

def show_progress():
    import tqdm

sys.meta_path.insert(0, SlowImport())
sys.stderr = Writes()
report.say("before")
threading.Thread(target=show_progress).start()
importing.wait()
report.say("meanwhile")
"""


def test_a_line_is_written_whole_while_another_thread_starts_its_progress():
    done = subprocess.run([sys.executable, "-c", SPEAKING_THREADS], capture_output=True, text=True, timeout=60)
    assert done.stdout.splitlines() == [repr("before\n"), repr("meanwhile\n")]
