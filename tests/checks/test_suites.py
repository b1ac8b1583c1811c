"""`kiln test`, and the suites that a package carries."""

from xml.etree import ElementTree

import pytest
from client import data_project
from small_projects import AUTOTOOLS, CMAKE, MAKE, MESON

# It speaks as a GoogleTest program does.
GTEST = r"""#!/bin/sh
set -f
all="Math.Adds Math.Crashes Math.Reads Math.Wrong Card.Runs Many/Sizes.Fit/0 Typed/0.Wrong"
if [ "$1" = --gtest_list_tests ]; then
  printf 'Math.\n  Adds\n  Crashes\n  Reads\n  Wrong\nCard.\n  Runs\n'
  printf 'Many/Sizes.\n  Fit/0  # GetParam() = (1, 2)\nTyped/0.  # TypeParam = unsigned char\n  Wrong\n'
  exit
fi
for name in $all; do
  for wanted in $(echo "${1#*=}" | tr : ' '); do
    case $name in $wanted) ;; *) continue ;; esac
    case $name in
      Many*) where=", where GetParam() = (1, 2)" ;;
      Typed*) where=", where TypeParam = unsigned char" ;;
      *) where= ;;
    esac
    echo "[ RUN      ] $name$where"
    case $name in
      *Crashes) kill -SEGV $$ ;;
      *Reads) echo "no data file"; echo "[  FAILED  ] $name (0 ms)" ;;
      *Wrong) echo "2 is not 3"; echo "[  FAILED  ] $name$where (0 ms)" ;;
      *) echo "[       OK ] $name (0 ms)" ;;
    esac
  done
done
"""


@pytest.mark.slow
@pytest.mark.parametrize(("system", "files"), [("cmake", CMAKE), ("meson", MESON), ("autotools", AUTOTOOLS)])
def test_each_test_is_reported_and_can_be_chosen(project, system, files):
    project.recipes(word={"files": files, "build-system": system})
    said = project.kiln("test", "--junit", "all.xml", status=1).text
    assert "it went wrong" in said
    cases = ElementTree.parse(project.root / "all.xml").iter("testcase")
    failed = {case.get("name").removesuffix(".sh"): case.find("failure") is not None for case in cases}
    assert failed == {"good": False, "bad": True}
    assert [check["status"] for check in project.checks("test", "--filter", "go*").values()] == ["passed"]
    assert "no test of word-cpu matches" in project.kiln("test", "--filter", "nothing", status=2).text


def test_a_plain_makefile_is_one_check_and_no_suite_is_an_error(project):
    project.recipes(bare={"files": data_project("bare")}, word={"files": MAKE, "build-system": "make"})
    assert project.checks("test")["make check"]["detail"] == "all is well"
    assert "has no tests" in project.kiln("test", "bare-cpu", status=1).text


@pytest.mark.slow
def test_a_package_carries_its_suite_and_a_crash_fails_alone(project):
    files = data_project("demo", "install(PROGRAMS suite TYPE BIN)") | {"suite": GTEST}
    suite = {"command": ["bin/suite"], "gtest": True, "lacks-data": "no data file", "needs-device": "Card"}
    project.recipes(demo={"files": files, "suites": [suite]})
    project.kiln("package")
    (package,) = (project.root / "dist").iterdir()
    expected = {"Math.Adds": "passed", "Math.Crashes": "failed", "Math.Reads": "not-run", "Math.Wrong": "failed"}
    expected |= {"Many/Sizes.Fit/0": "passed", "Typed/0.Wrong": "failed"}
    for command in (["test"], ["verify", "--prefix", package]):
        checks = project.checks(*command, status=1)
        assert {name: checks[name]["status"] for name in expected} == expected
        assert checks["Typed/0.Wrong"]["detail"] == "2 is not 3"
        assert checks["Card.Runs"]["status"] == "not-run"
    assert "Math.Wrong" not in project.checks("verify", "--prefix", package, "--filter", "Card.*")


@pytest.mark.parametrize(
    ("rules", "beside", "said"),
    [
        ("test:\n\texit 1\n", "check.sh", "failed 1 of its tests"),
        ("test:\n\texit 1\n", "test/run.sh", "failed 1 of its tests"),
        (".PHONY: check\n", "test.c", "has no tests"),
        ("tests: a.o\n", "a.c", "has no tests"),
        ("check:\n\tfor t in $(TESTS); do ./$$t; done\n", "a.c", "has no tests"),
    ],
)
def test_a_suite_that_ran_nothing_has_not_passed(project, rules, beside, said):
    project.recipes(demo={"build-system": "make", "files": {"Makefile": f"all:\n{rules}", beside: ""}})
    assert said in project.kiln("test", status=1).stderr


def test_the_junit_file_is_xml_whatever_a_test_prints(project):
    project.recipes(
        demo={
            "build-system": "make",
            "files": {"Makefile": 'all:\ncheck:\n\t@printf "FAIL: \\357\\277\\277\\377a\\n"; exit 1'},
        }
    )
    project.kiln("test", "--junit", "r.xml", status=1)
    assert ElementTree.parse(project.root / "r.xml").find("testsuite").get("failures") == "1"
