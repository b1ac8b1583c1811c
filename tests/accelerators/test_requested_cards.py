"""What the nvcc of a build passes on to the real one."""

from importlib.resources import files

import pytest
from client import output_of

ALL = "-gencode arch=compute_62,code=sm_62 -gencode=arch=compute_80,code=sm_80"
ALL += " --generate-code=arch=compute_90,code=[compute_90,sm_90]"


def sm(number):
    return f"-gencode=arch=compute_{number},code=sm_{number}"


@pytest.mark.parametrize(
    ("code", "ptx", "given", "passed", "kept"),
    [
        ("86", "", ALL, sm(86), ""),
        ("86", "", "", sm(86), ""),
        ("86", "", "-arch=native", sm(86), ""),
        ("75 86", "86", "-arch sm_70", f"{sm(75)} {sm(86)} -gencode=arch=compute_86,code=compute_86", ""),
        ("86", "", "-arch=sm_90a", "-arch=sm_90a", "a.cu: 90a"),
        ("80 90", "", f"{sm(80)} {sm('90a')}", f"{sm(80)} {sm('90a')}", "a.cu: 80 90a"),
        ("86", "", f"{sm(80)} {sm('90a')}", sm(86), ""),
        ("75 80", "", sm(80), sm(80), "a.cu: 80"),
        ("86", "", "-std c++17", f"-std=c++20 {sm(86)}", ""),
        ("86", "", "-cubin -arch=sm_70", "-cubin -arch=sm_86", ""),
        ("86", "", "-ptx -arch=sm_90", "-ptx -arch=sm_86", ""),
        ("75 86", "", "-cubin -arch=sm_70", "-cubin -arch=sm_70", "a.cu: 70"),
        ("86", "", "-ptx -arch=compute_75", "-ptx -arch=compute_75", ""),
    ],
)
def test_the_request_overrules_a_list_but_not_a_kernels_need(tmp_path, code, ptx, given, passed, kept):
    script = files("sourcekiln.accelerators.cuda").joinpath("nvcc.sh").read_text()
    words = {"@CODE@": f"'{code}'", "@PTX@": f"'{ptx}'", "@KEPT@": "kept", "@COMPILER@": "printf '%s|'"}
    for mark, text in (words | {"@SAME_PID@": ""}).items():
        script = script.replace(mark, text)
    (tmp_path / "kept").touch()
    said = output_of(
        "sh", "-c", f"KILN_LEAST_CXX=20\n{script}", "nvcc", "-DA=b *", "my dir/a.cu", *given.split(), cwd=tmp_path
    )
    assert said.split("|")[:-1] == ["--objdir-as-tempdir", "-DA=b *", "my dir/a.cu", *passed.split()]
    assert (tmp_path / "kept").read_text().strip() == kept
