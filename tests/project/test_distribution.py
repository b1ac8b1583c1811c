"""The package works away from its checkout."""

import site
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from client import CHECKOUT, Repository, output_of

from sourcekiln.sources.assemble import copy_source_folder


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_builds_through_all_front_ends(way, project, tmp_path):
    copy = Repository(tmp_path / "copy", {})
    copy_source_folder(CHECKOUT, copy.folder, {CHECKOUT / name for name in ("install", "vendor", "edits", "dist")})
    copy.commit({})
    pip = [sys.executable, "-m", "pip"]
    requirement = f"git+{copy.folder.as_uri()}"
    if way == "wheel":
        output_of(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, copy.folder)
        (requirement,) = tmp_path.glob("*.whl")
        assert "sourcekiln/patches/caffe/protobuf.patch" in zipfile.ZipFile(requirement).namelist()

    # The dependencies are borrowed. A folder named in a .pth file does not bring the editable install along.
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    python = environment / "bin/python"
    output_of(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", requirement)
    assert Path(output_of(python, "-c", "import sourcekiln; print(sourcekiln.__file__)")).is_relative_to(packages)

    project.programs = python.parent
    project.demo()
    project.kiln("install", "-D", "DEMO_WORD=kiln")
    assert project.says() == "kiln 41"
    project.run("python", "-m", "invoke", "fetch", "build", "install", "--", "-D", "DEMO_WORD=invoke")
    assert project.says() == "invoke 41"
    project.run("python", "-m", "nox", "-s", "demo-cpu")
    assert project.says() == "plain 41"
    assert "protobuf.patch" in project.json("plan", "caffe-cpu")["patches"]
