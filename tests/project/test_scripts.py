"""The scripts that record and check real runs."""

import json
import runpy

import pytest
from client import CHECKOUT

TABLE = runpy.run_path(str(CHECKOUT / "scripts/support_table.py"))
OPTIONS = runpy.run_path(str(CHECKOUT / "scripts/check_options.py"))


def test_a_run_on_another_machine_is_recorded_from_its_report_unless_it_failed(project, tmp_path):
    project.demo()
    project.kiln("install", "package", "-D", "DEMO_FAST=ON", "--output", tmp_path / "dist")
    (package,) = (tmp_path / "dist").glob("*.tar.gz")
    result, report = project.json("verify", "--prefix", package), tmp_path / "report.json"
    report.write_text(json.dumps(result))
    run = TABLE["record_from"]([str(report), str(package)])
    assert (run.target, run.options, run.foreign) == ("demo-cpu", "-D DEMO_FAST=ON", False)
    assert run.passed == [check["name"] for check in result["checks"]]

    result["checks"][0]["status"] = "failed"
    report.write_text(json.dumps(result))
    with pytest.raises(SystemExit, match="not recorded"):
        TABLE["record_from"]([str(report), str(package)])


def test_a_run_without_a_card_does_not_replace_one_with_a_card():
    without, on_card = (TABLE["Run"]("opencv-cuda", "", "2026-01-01", device=device) for device in ("", "H100"))
    assert TABLE["with_run"]([without], on_card) == [on_card]
    assert TABLE["with_run"]([on_card], without) == [on_card, without]


@pytest.mark.parametrize("name", OPTIONS["RECIPES"])
def test_the_check_of_options_tries_each_option_alone_and_each_backend(name):
    recipe = OPTIONS["RECIPES"][name]
    variants = list(OPTIONS["variants"](recipe))
    assert {words[-1].partition("=")[0] for words in variants if "-o" in words} == set(recipe.options)
    assert all(words.count("-o") <= 1 for words in variants)
    assert {words[0] for words in variants} == {f"{name}-{backend}" for backend in recipe.backends}
