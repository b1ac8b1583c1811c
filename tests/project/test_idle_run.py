"""A run that has nothing to do is mostly imports, so it must not load what builds."""

import pytest

BUILDING = {f"sourcekiln.{name}" for name in ("work_tree", "pipeline.building", "caches.binary_cache")}


@pytest.mark.slow
def test_an_idle_install_loads_nothing_that_builds(project):
    project.demo()
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    first, second = (set(project.kiln("install").stderr.split()) for _ in range(2))
    assert first >= BUILDING and not second & BUILDING
