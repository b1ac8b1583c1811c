"""Shards on machines of their own leave nothing for the build that follows, and change none of its bytes."""

import re
import shutil

import pytest
import small_projects
from client import cmake, installed_files
from hypothesis import given
from hypothesis import strategies as st

from sourcekiln.model.shard import Shard

PARTS = {f"part{n}.c": f"int part{n}(void) {{ return {n}; }}\n" for n in range(4)}
MAIN = {"main.c": '#include "made.h"\nint main(void) { return MADE; }\n'}
GENERATOR = {"make.c": '#include <stdio.h>\nint main(void) { return puts("#define MADE 0") < 0; }\n'}
WITH_HEADER = {name + "pp": f"#include <vector>\n{text}" for name, text in PARTS.items()}
PROJECTS = {
    "cmake": PARTS
    | MAIN
    | GENERATOR
    | {
        "never.c": "not part of the default build",
        "CMakeLists.txt": cmake(f"""\
add_executable(make make.c)
add_executable(never EXCLUDE_FROM_ALL never.c)
add_custom_command(OUTPUT made.h COMMAND make > made.h)
add_executable(tool main.c made.h {" ".join(PARTS)})
target_include_directories(tool PRIVATE ${{CMAKE_BINARY_DIR}})
install(TARGETS tool)"""),
    },
    "cmake, precompiled": WITH_HEADER
    | {
        "CMakeLists.txt": cmake(
            f"add_library(a SHARED {' '.join(WITH_HEADER)})\n"
            "target_precompile_headers(a PRIVATE <vector>)\ninstall(TARGETS a)",
            "CXX",
        )
    },
    "meson": small_projects.MESON,
    "autotools": small_projects.AUTOTOOLS,
    "make": PARTS
    | MAIN
    | GENERATOR
    | {
        "Makefile": f"""\
tool: main.o {" ".join(name[:-1] + "o" for name in PARTS)}
\t$(CC) -o $@ $^
main.o: made.h
made.h: make.c
\t$(CC) -o make make.c && ./make > $@
install:
\tinstall -D tool $(DESTDIR)$(PREFIX)/bin/tool
"""
    },
    "python": PARTS
    | {
        "setup.py": "from setuptools import Extension, setup\n"
        f"names = {[*PARTS]}\n"
        "setup(name='a', version='1', ext_modules=[Extension('a', names[:2]), Extension('b', names[2:])])\n"
    },
}


def from_the_cache(said):
    return tuple(map(int, re.search(r"build done .*?(\d+) of (\d+) compiles from the cache", said).groups()))


@given(st.dictionaries(st.text(), st.floats(1, 100)), st.integers(1, 9))
def test_every_file_is_in_one_share_and_the_shares_are_even(costs, count):
    shares = [Shard(number, count).share_of(costs) for number in range(1, count + 1)]
    assert sorted(name for share in shares for name in share) == sorted(costs)
    loads = [sum(costs[name] for name in share) for share in shares]
    assert max(loads) - min(loads) <= max(costs.values(), default=0) + 1e-6
    assert Shard(1, count).share_of(dict(reversed(costs.items()))) == shares[0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", PROJECTS)
def test_shards_that_never_meet_leave_nothing_to_compile(project, index, colleague, tmp_path, kind):
    project.recipes(demo={"files": PROJECTS[kind], "build-system": kind.partition(",")[0]})
    project.kiln("lock")
    machines = [colleague(name) for name in ("first", "second", "last")]
    for number, machine in enumerate(machines, 1):
        machine.env |= {name: project.env[name] for name in ("PIP_INDEX_URL", "KILN_NETWORK")}
        if number < 3:
            said = machine.kiln("build", "--shard", f"{number}/2", "--remote-ccache", "my shares").stderr
            own, total = map(int, re.search(r"its share is (\d+) of (\d+)", said).groups())
            assert 0 < own < total and "did not compile" not in said and not list(machine.home.glob("work/*/*"))
            shutil.copytree(machine.root / "my shares", tmp_path / "artifact", dirs_exist_ok=True)
    hits, total = from_the_cache(machine.kiln("install", "--remote-ccache", tmp_path / "artifact").stderr)
    assert hits == total
    project.kiln("install")
    assert installed_files(machine.prefix()).keys() == installed_files(project.prefix()).keys()
    assert machine.json("plan")["key"] == project.json("plan")["key"]
    compiled = [
        {name: content for name, (_, content) in installed_files(each.prefix()).items() if content[:4] == b"\x7fELF"}
        for each in (machine, project)
    ]
    assert compiled[0] == compiled[1] != {}


@pytest.mark.slow
@pytest.mark.parametrize("needs_it", [False, True])
def test_a_generated_file_waits_for_a_library_only_if_it_needs_it(project, colleague, tmp_path, needs_it):
    needing = 'COMMAND test -f "libthe base.so"' if needs_it else ""
    rules = f"""\
add_library(base SHARED {" ".join(PARTS)})
set_target_properties(base PROPERTIES OUTPUT_NAME "the base")
add_custom_command(OUTPUT made.h {needing} COMMAND echo "#define MADE 0" > made.h VERBATIM)
add_executable(tool main.c other.c made.h)
target_include_directories(tool PRIVATE ${{CMAKE_BINARY_DIR}})
target_link_libraries(tool base)
install(TARGETS tool base)"""
    project.recipes(demo={"files": PARTS | MAIN | {"other.c": "int other;\n", "CMakeLists.txt": cmake(rules)}})
    shards = [project.kiln("build", f"--shard={n}/2", "--remote-ccache", tmp_path / "shares").stderr for n in (1, 2)]
    compiles = sum(int(re.search(r"of (\d+) compiles", said)[1]) for said in shards)
    assert (compiles > 6) == needs_it
    assert from_the_cache(colleague().kiln("install", "--remote-ccache", tmp_path / "shares").stderr) == (6, 6)


@pytest.mark.slow
def test_a_missing_shard_costs_only_its_share_and_what_a_machine_had_travels_too(project, colleague, tmp_path):
    project.recipes(demo={"files": PROJECTS["make"], "build-system": "make"})
    project.kiln("build", "--remote-ccache", tmp_path / "earlier")
    project.kiln("build", "--shard", "1/2", "--remote-ccache", tmp_path / "shares", "--network", "off")
    hits, total = from_the_cache(colleague().kiln("install", "--remote-ccache", tmp_path / "shares").stderr)
    assert 0 < hits < total


@pytest.mark.slow
def test_the_machines_own_toolchain_is_sharded_too(project, host_compiler):
    if not shutil.which("ccache"):
        pytest.skip("the machine has no ccache")
    project.recipes({"toolchain": "system"}, demo={"files": PROJECTS["make"], "build-system": "make"})
    for shard in ("1/2", "2/2"):
        project.kiln("build", "--shard", shard)
    assert from_the_cache(project.kiln("install").stderr) == (5, 5)


@pytest.mark.slow
def test_a_shard_of_a_finished_build_has_nothing_to_do(project, colleague, tmp_path):
    project.demo(top={"binary-cache": str(tmp_path / "finished")})
    project.kiln("install")
    assert colleague().json("build", "--shard", "2/3")["ran"] == []


@pytest.mark.parametrize("shard", ["0/4", "5/4", "2", "a/b", "1/1001", ""])
def test_a_shard_that_there_cannot_be_is_refused(bare_project, shard):
    assert "write 2/4" in bare_project.kiln("build", "opencv-cpu", f"--shard={shard}", status=2).stderr


def test_a_shard_installs_nothing(bare_project):
    assert "install cannot go with it" in bare_project.kiln("build", "install", "--shard", "1/2", status=2).stderr
