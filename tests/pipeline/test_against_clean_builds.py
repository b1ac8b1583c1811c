"""After any history, an install and its entry in the cache are what a clean build gives.

ORACLE_ROUNDS=100 is the long form, and ORACLE_SEED draws other histories.
"""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from client import installed_files, output_of, write_tree
from oracle_projects import PROJECTS, SETTINGS

from sourcekiln.store.archive import unpack

ROUNDS = int(os.environ.get("ORACLE_ROUNDS", "0"))
EVENTS_IN_A_SHORT_ROUND = 4
DIES_AT_A_RENAME = """
import os, signal, sys
from sourcekiln.cli import main
word, skipped = sys.argv.pop(1), int(sys.argv.pop(1))
def die(event, paths):
    global skipped
    if event == "os.rename" and word in str(paths[:2]) and (skipped := skipped - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(die)
sys.exit(main())
"""


class History:
    def __init__(self, project, system, cache, seed):
        self.project, self.system, self.cache, self.random = project, system, cache, random.Random(seed)
        self.folder, self.orders = project.root / "demo", project.home / "ccache"
        self.tokens = dict.fromkeys(["main", "near", "far", "value", "patched", "size", "flag", "assembled"], 0)
        self.tokens |= {"words": 0} if system == "python" else {}
        self.clock, self.generator = 0, self.random.choice(["Ninja", "Unix Makefiles"])
        write_tree(self.folder, PROJECTS[system])
        self.write_settings()
        stages = ("configure", "build", "install")
        edited = {"main": "main.c", "near": "near.h", "value": "value.h.in", "assembled": "word.inc"}
        edited |= {"words": "words.py"} if system == "python" else {}
        self.events = {
            **{f"edit {name}": partial(self.edit, token, name) for token, name in edited.items()},
            **{f"fail at {stage}": partial(self.fail, stage) for stage in stages},
            **{f"kill at {stage}": partial(self.kill, stage) for stage in stages},
            "kill at patch": partial(self.die_at, "patch.json", 1),
            "kill while placing": partial(self.die_at, ".kiln-arriving", 3),
            "kill while sharing": partial(self.die_at, str(cache), 2),
            "kill at a stamp": partial(self.die_at, "stamps", 12),
            **{each.__name__: each for each in (self.resize, self.hide_a_header, self.patch, self.change_a_flag)},
            **{each.__name__: each for each in (self.build_by_hand, self.run_tests, self.meddle_in_a_shell)},
        }

    def next(self, token):
        self.clock += 1
        self.tokens[token] = self.clock
        return f"<{token}:{self.clock}>"

    def write_settings(self):
        recipe = {"source": {"path": "demo"}, "build-system": self.system, **SETTINGS.get(self.system, {})}
        recipe |= {
            "env": {"CFLAGS": f"-DFLAG={self.tokens['flag']}"},
            "patches": ["a.patch"] * bool(self.tokens["patched"]),
        }
        self.project.settings({"binary-cache": str(self.cache), "recipes": {"demo": recipe}})

    def edit(self, token="main", name="main.c"):
        file = self.folder / name
        file.write_text(re.sub(rf"<{token}:\d+>", self.next(token), file.read_text()))

    def resize(self):
        self.next("size")
        (self.folder / "blob.bin").write_bytes(bytes(self.clock))

    def hide_a_header(self):
        nearer = self.folder / "first/far.h"
        if nearer.exists():
            nearer.unlink()
            self.tokens["far"] = 0
        else:
            nearer.write_text(f'#define FAR "{self.next("far")}"\n')

    def patch(self):
        lines = f'-#define PATCHED "<patched:0>"\n+#define PATCHED "{self.next("patched")}"\n'
        self.project.write({"a.patch": f"--- a/patched.h.in\n+++ b/patched.h.in\n@@ -1 +1 @@\n{lines}"})
        self.write_settings()

    def change_a_flag(self):
        self.next("flag")
        self.write_settings()

    def build_by_hand(self):
        """Leave in the source folder what the project's own tools leave there, and then edit."""
        if self.system == "cmake":
            output_of("cmake", "-G", self.generator, ".", cwd=self.folder)
            output_of("cmake", "--build", ".", cwd=self.folder)
        else:
            self.edit()
            built = Path(self.project.json("build", "plan")["work"]) / "build"
            origin = built / "source" if self.system == "python" else built
            destination = self.folder / "build" if self.system == "meson" else self.folder
            for path in origin.rglob("*"):
                if path.is_file() and time.gmtime(path.stat().st_mtime).tm_year > 1980:
                    copy = destination / path.relative_to(origin)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(path, copy)
            (self.folder / "built.txt").unlink(missing_ok=True)  # or step.sh would never be at work again
            (self.folder / "configured.txt").unlink(missing_ok=True)
        self.edit()
        self.edit("value", "value.h.in")

    def run_tests(self):
        self.edit()
        assert "1 passed" in self.project.kiln("test").stdout

    def meddle_in_a_shell(self):
        self.edit()
        self.project.kiln("build")
        self.project.kiln("shell", given="echo '#error' >>../src/near.h; sh ../src/spoil.sh")

    def ordered(self, name):
        self.edit()
        self.orders.mkdir(exist_ok=True)
        (self.orders / name).touch()
        return self.orders / name

    def fail(self, stage):
        order = self.ordered(f"fail-{stage}")
        assert f"failed at {stage}" in self.project.kiln("install", status=1).stderr
        order.unlink()

    def kill(self, stage):
        order, project = self.ordered(f"hang-{stage}"), self.project
        command = [project.programs / "kiln", "install"]
        with subprocess.Popen(command, cwd=project.root, env=project.env, stderr=subprocess.PIPE) as running:
            while not (self.orders / "hanging").exists():
                assert running.poll() is None, running.stderr.read()
                time.sleep(0.02)
            running.send_signal(self.random.choice([signal.SIGKILL, signal.SIGTERM]))
        order.unlink()
        (self.orders / "hanging").unlink()

    def die_at(self, word, most):
        self.edit()
        command = [sys.executable, "-c", DIES_AT_A_RENAME, word, str(self.random.randrange(most)), "install"]
        done = subprocess.run(command, cwd=self.project.root, env=self.project.env, capture_output=True, timeout=600)
        assert done.returncode == -signal.SIGKILL, done.stderr

    def rounds(self):
        """Events are dealt from a deck, so that every kind comes up."""
        deck, dealt = [], 0
        while dealt < ROUNDS or (not ROUNDS and (deck or not dealt)):
            size = self.random.randint(1, 2) if ROUNDS else EVENTS_IN_A_SHORT_ROUND
            deck = deck or self.random.sample(sorted(self.events), len(self.events))
            hand, deck, dealt = deck[:size], deck[size:], dealt + 1
            yield hand


def manifest_in(prefix):
    return json.loads((prefix / "share/kiln/demo.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("system", PROJECTS)
def test_no_history_shows_in_an_install(project, colleague, tmp_path, namespaces, host_compiler, system):
    project.env["KILN_NETWORK"] = "mirrors"
    history = History(project, system, tmp_path / "cache", f"{system} {os.environ.get('ORACLE_SEED', '')}")
    project.kiln("install")
    drawn, checked = [], set(history.cache.glob("demo-cpu/*.tar.zst"))
    for events in history.rounds():
        for event in events:
            drawn.append(event)
            history.events[event]()
        project.kiln("install")
        ours = installed_files(project.prefix())

        everything = b"".join(content for _, content in ours.values()).decode(errors="replace")
        assert {name: int(value) for name, value in re.findall(r"<([a-z]+):(\d+)>", everything)} == history.tokens, (
            drawn
        )
        assert everything.count("half\nwhole\n") == 3 and "spoilt" not in everything, drawn

        clean = colleague("clean")
        (clean.home / "store/archives").symlink_to(project.home / "store/archives")
        clean.kiln("install", "--binary-cache", "", "--network", "mirrors")
        expected = manifest_in(clean.prefix())
        assert ours == installed_files(clean.prefix()) and manifest_in(project.prefix()) == expected, drawn

        entry = history.cache / f"demo-cpu/{expected['key']}.tar.zst"
        if entry not in checked:
            checked.add(entry)
            (tmp_path / "clean/entry").mkdir()
            assert installed_files(unpack(entry, tmp_path / "clean/entry")) == ours, drawn
        for folder in (clean.root, clean.home):
            shutil.rmtree(folder)
    assert set(drawn) == history.events.keys()
    print(f"{system}: {len(drawn)} events of {len(history.events)} kinds, {len(checked)} entries")
