"""Checks as a JUnit file, for CI systems."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sourcekiln import files
from sourcekiln.model.check import Check

_ELEMENTS = {"failed": "failure", "not-run": "skipped"}
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def write_junit(path: Path, results: Mapping[str, Sequence[Check]]) -> None:
    root = Element("testsuites")
    for target, checks in results.items():
        statuses = [check.status for check in checks]
        counts = {"tests": len(checks), "failures": statuses.count("failed"), "skipped": statuses.count("not-run")}
        suite = SubElement(root, "testsuite", {"name": target} | {name: str(n) for name, n in counts.items()})
        for check in checks:
            case = SubElement(suite, "testcase", classname=target, name=_NOT_XML.sub("", check.name))
            detail = _NOT_XML.sub("", check.detail)
            if check.status in _ELEMENTS:
                SubElement(case, _ELEMENTS[check.status], message=detail)
            else:
                SubElement(case, "system-out").text = detail
    indent(root)
    files.write_atomically(path, tostring(root, encoding="utf-8", xml_declaration=True))
