"""OpenCL, on whatever device the machine has."""

import pytest

from sourcekiln.accelerators import device_for
from sourcekiln.toolchain.machine import ThisMachine


@pytest.mark.slow
def test_an_opencl_check_runs_only_where_there_is_a_device(project, tmp_path):
    project.demo(backends={"cpu": {}, "opencl": {}})
    no_devices = {"OCL_ICD_VENDORS": tmp_path / "home"}
    assert project.checks("smoke", "demo-opencl", **no_devices)["bin/tool"]["status"] == "not-run"
    assert "demo-auto is demo-cpu" in project.kiln("plan", "demo-auto", **no_devices).stderr
    if not device_for("opencl").found_on(ThisMachine()):
        pytest.skip("the machine has no OpenCL device")
    result = project.json("smoke", "demo-auto", "--require-device")
    assert result["target"] == "demo-opencl" and {check["status"] for check in result["checks"]} == {"passed"}
