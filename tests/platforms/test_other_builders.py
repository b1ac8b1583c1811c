"""Windows, macOS and Arm, as far as Linux can show them. tests/wine.py goes further."""

import json
import sys
from pathlib import Path

import pytest
from client import data_project

from sourcekiln import KilnError, UsageError, Variant, api
from sourcekiln.accelerators import device_for
from sourcekiln.accelerators.cuda import driver
from sourcekiln.model.workspace import Workspace
from sourcekiln.recipes import OTHER_PLATFORMS, opencv
from sourcekiln.toolchain import machine, msvc, packages

STUDIO = r"C:\Program Files\Microsoft Visual Studio\2022\Édition"


@pytest.fixture
def plan_on(bare_project, monkeypatch):
    def plan(platform, target, **options):
        monkeypatch.setenv("KILN_HOME", str(bare_project.home))
        monkeypatch.setattr(machine, "this_platform", lambda: platform)
        return api.plan(target, project=bare_project.root, **{"sandbox": "off", "network": "off", **options})

    return plan


def test_vswheres_answer_names_the_installation():
    answer = [{"instanceId": "0a1b2c3d", "installationPath": STUDIO, "installationVersion": "17.14.1", "catalog": {}}]
    assert (
        msvc.installation_in(json.dumps(answer, ensure_ascii=False, indent=2).replace("\n", "\r\n").encode()) == STUDIO
    )
    assert msvc.installation_in(b"[]\r\n") is None


def test_only_the_compilers_variables_are_taken_from_vcvars():
    lines = [rf"INCLUDE={STUDIO}\VC\include;C:\a=b", rf"Path={STUDIO}\VC\bin", "TOKEN=secret", "PROMPT=$P$G", ""]
    variables = msvc.variables_in("\r\n".join(lines).encode("utf-16-le"))
    assert variables == {"INCLUDE": rf"{STUDIO}\VC\include;C:\a=b", "PATH": rf"{STUDIO}\VC\bin"}


def test_cuda_and_cudnn_are_looked_for_where_their_variables_say(tmp_path, monkeypatch):
    for folder in ("cuda/bin/x64", "cudnn/bin/12.9"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setenv("CUDNN_PATH", str(tmp_path / "cudnn"))
    space = Workspace(tmp_path, tmp_path, None, programs={"nvcc": tmp_path / "cuda/bin/nvcc.exe"})
    found = [folder.relative_to(tmp_path).as_posix() for folder in device_for("cudnn").dll_folders(space)]
    assert found == ["cuda/bin", "cuda/bin/x64", "cudnn/bin", "cudnn/bin/12.9"]


def test_opencvs_windows_plan_uses_the_machines_compiler_and_downloads_nothing(plan_on, host_compiler):
    plan = plan_on("win-64", "opencv-cpu", options={"modules": "standard", "gui": True})
    assert not plan.toolchain.locked and plan.defines["OPENCV_BIN_INSTALL_PATH"] == "bin"
    assert [plan.defines[f"WITH_{name}"] for name in ("WIN32UI", "FFMPEG", "V4L", "PTHREADS_PF")] == [True] + [
        False
    ] * 3
    with pytest.raises(UsageError, match="only a Linux wheel"):
        plan_on("win-64", "opencv-cpu", python=sys.executable)
    with pytest.raises(UsageError, match="no locked toolchain for win-64"):
        plan_on("win-64", "opencv-cpu", toolchain="locked")


@pytest.mark.parametrize("platform", OTHER_PLATFORMS)
@pytest.mark.parametrize("target", ["caffe-cpu", "libtorch-cpu", "libgpuarray-opencl", "eddl-cpu"])
def test_the_other_recipes_give_their_reason(plan_on, platform, target):
    with pytest.raises(UsageError, match=f"does not build on {platform}: (?!it is written for)"):
        plan_on(platform, target)


def test_there_is_no_cuda_on_macos_and_arm_wants_neon(plan_on):
    with pytest.raises(UsageError, match="no CUDA for macOS"):
        plan_on("osx-arm64", "opencv-cuda")
    options = {name: option.default for name, option in opencv.recipe.options.items()}
    build = opencv.recipe.build(Variant(opencv.recipe.version, "cpu", options, platform="linux-aarch64"))
    assert "#define CV_CPU_COMPILE_NEON" in [expect.contains for expect in build.expect]


def test_a_jetson_takes_jetpacks_cuda(plan_on, monkeypatch, host_compiler):
    monkeypatch.setattr(driver, "is_jetson", lambda: True)
    monkeypatch.setenv("CUDACXX", "/jetpack/bin/nvcc")
    with pytest.raises(KilnError, match="the system toolchain needs /jetpack/bin/nvcc"):
        plan_on("linux-aarch64", "opencv-cuda")
    with pytest.raises(UsageError, match="needs JetPack's"):
        plan_on("linux-aarch64", "opencv-cuda", toolchain="locked")


@pytest.mark.parametrize(
    ("platform", "compiler"), [("linux-aarch64", "gxx_impl_linux-aarch64"), ("osx-arm64", "clangxx")]
)
def test_a_platform_with_no_shipped_lock_is_solved_once(plan_on, bare_project, server, monkeypatch, platform, compiler):
    records = {}
    for spec in (*packages.base_specs(platform), *packages.HELPER_SPECS):
        name, _, version = spec.partition("=")
        record = {"name": name, "version": version or "1", "build": "0", "build_number": 0, "depends": []}
        records[f"{name}-{version or 1}-0.conda"] = record | {"subdir": platform, "sha256": "ab" * 32}
    for subdir, listed in ((platform, records), ("noarch", {})):
        server.files[f"/forge/{subdir}/repodata.json"] = json.dumps({"packages.conda": listed}).encode()
    bare_project.demo(top={"conda-mirror": f"{server.url}/forge"})
    first = plan_on(platform, "demo-cpu", network="mirrors")
    assert compiler in [package.name for package in first.toolchain.packages]
    assert f"conda-forge/{platform}/" in Path(bare_project.root, "kiln.lock").read_text()
    assert plan_on(platform, "demo-cpu").key("build") == first.key("build")


@pytest.mark.slow
def test_a_build_with_the_machines_tools_knows_windows_processor_and_has_a_home(project, host_compiler):
    project.demo(data_project("a", 'message(FATAL_ERROR "$ENV{PROCESSOR_ARCHITECTURE} in $ENV{USERPROFILE}")'))
    windows = {"PROCESSOR_ARCHITECTURE": "AMD64", "USERPROFILE": "mine"}
    said = project.kiln("configure", "--toolchain", "system", status=1, **windows).stderr
    assert "AMD64 in" in said and "/tmp" in said and "mine" not in said
