"""Checks as a JUnit file, for CI systems."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, fromstring, indent, tostring

from sourcekiln import user_files
from sourcekiln.errors import UsageError
from sourcekiln.model.check import Check
from sourcekiln.redaction import masked

_ELEMENTS = {"failed": "failure", "not-run": "skipped"}
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(path: Path, results: Mapping[str, Sequence[Check]]) -> None:
    root = Element("testsuites")
    for target, checks in results.items():
        statuses = [check.status for check in checks]
        counts = {"tests": len(checks), "failures": statuses.count("failed"), "skipped": statuses.count("not-run")}
        suite = SubElement(root, "testsuite", {"name": target} | {name: str(n) for name, n in counts.items()})
        for check in checks:
            case = SubElement(suite, "testcase", classname=target, name=_NOT_XML.sub("", masked(check.name)))
            detail = _NOT_XML.sub("", masked(check.detail))
            if check.status in _ELEMENTS:
                SubElement(case, _ELEMENTS[check.status], message=detail)
            else:
                SubElement(case, "system-out").text = detail
    indent(root)
    content = tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"
    require_replaceable(path)
    if _is_stream(path):
        with path.open("ab") as stream:
            stream.write(content)
    else:
        user_files.save(path, content)


def _is_stream(path: Path) -> bool:
    """A device, a pipe, or the file that our own output goes to."""
    return path.exists() and (not path.is_file() or any(os.path.samestat(path.stat(), os.fstat(n)) for n in (1, 2)))


def require_replaceable(path: Path) -> None:
    if path.is_dir():
        raise UsageError(f"--junit takes a file, and {path} is a folder")
    if path.exists() and not _is_stream(path):
        with path.open("rb") as stream:
            start = stream.read(4096)
        if start.strip() and b"<testsuite" not in start:
            raise UsageError(f"{path} is not a JUnit file, so it stays as it is", "give --junit another name")


def read_junit(path: Path) -> list[Check]:
    """As CTest or pytest writes it."""
    return list(map(_check_of, fromstring(_NOT_XML.sub("", path.read_text(errors="replace"))).iter("testcase")))


def _check_of(case: Element) -> Check:
    name = ".".join(dict.fromkeys(filter(None, [case.get("classname"), case.get("name")])))
    outcome = next((each for each in case if each.tag in ("failure", "error", "skipped")), None)
    reason = "" if outcome is None else outcome.text or outcome.get("message", "")
    said = "\n".join(((case.findtext("system-out") or "").strip() or reason.strip()).splitlines()[-4:])
    if case.get("status") == "disabled":
        return Check(name, "not-run", "it is disabled")
    if outcome is None:
        return Check(name, "passed")
    # CTest also calls a test whose program is missing skipped, and counts it as failed.
    is_skipped = outcome.tag == "skipped" and (not case.get("status") or reason.startswith("SKIP_"))
    return Check(name, "not-run" if is_skipped else "failed", said)
