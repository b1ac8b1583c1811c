"""Runs PyTorch's own Python tests as a GoogleTest program would, so that each is reported and a crash fails alone."""

import importlib
import os
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "kiln-tests/libtorch"


def groups() -> Iterator[tuple[str, type[unittest.TestCase]]]:
    for file in sorted(FOLDER.glob("test_*.py")):
        for name, each in sorted(vars(importlib.import_module(file.stem)).items()):
            if isinstance(each, type) and issubclass(each, unittest.TestCase):
                yield f"{file.stem}/{name}", each


class Events(unittest.TestResult):
    group = ""

    def startTest(self, test: unittest.TestCase) -> None:
        self.errors, self.failures, self.skipped, self.unexpectedSuccesses = [], [], [], []
        self.say("RUN", test)

    def stopTest(self, test: unittest.TestCase) -> None:
        faults = [text for _, text in (*self.errors, *self.failures)]
        faults += ["it was expected to fail"] * len(self.unexpectedSuccesses)
        skipped = [reason for each, reason in self.skipped if each is test]
        # Upstream ends each failure with advice on running it in its repository.
        print(*(text.partition("\nTo execute this test")[0] for text in faults or skipped), sep="\n")
        self.say("FAILED" if faults else "SKIPPED" if skipped else "OK", test)

    def say(self, event: str, test: unittest.TestCase) -> None:
        sys.stderr.flush()
        print(f"\n[ {event} ] {self.group}.{test._testMethodName}", flush=True)


def main(arguments: list[str]) -> None:
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    sys.path.insert(0, str(FOLDER))
    wanted = {name for each in arguments for name in each.removeprefix("--gtest_filter=").split(":")}
    for group, case in list(groups()):
        names = unittest.defaultTestLoader.getTestCaseNames(case)
        if "--gtest_list_tests" in arguments:
            print(f"{group}.", *(f"  {name}" for name in names), sep="\n")
            continue
        events = Events()
        events.group = group
        unittest.TestSuite(case(name) for name in names if wanted & {f"{group}.*", f"{group}.{name}"}).run(events)


if __name__ == "__main__":
    given, sys.argv[1:] = sys.argv[1:], []  # upstream's modules read the command line
    main(given)
