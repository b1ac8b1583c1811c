import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from client import DEMO, FIX, cmake, output_of
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from sourcekiln.pipeline.licence_names import licence_name

WITH_EXTRAS = {
    **DEMO,
    "LICENSE.txt": "Do as you like.\n",
    "CMakeLists.txt": DEMO["CMakeLists.txt"].replace("demo C", "demo C CXX").replace("demo.c)", "demo.c more.cpp)")
    + "add_library(extra SHARED more.cpp)\ninstall(TARGETS extra)\ninstall(FILES demo.c DESTINATION share)\n",
    "more.cpp": "#include <string>\nstd::string more(const char *text) { return text; }\n",
}


def packed(project, *arguments):
    (file,) = project.json("package", *arguments)["files"]
    return Path(file)


def names_in(archive):
    with tarfile.open(archive) as tar:
        return {name.partition("/")[2] for name in tar.getnames()}


def unpacked(archive, folder):
    folder.mkdir()
    output_of("tar", "-xzf", archive, "-C", folder)
    return next(folder.iterdir())


@pytest.mark.slow
def test_a_package_is_deterministic_whole_and_proves_itself(project, bare_project, tmp_path):
    project.demo(WITH_EXTRAS)
    project.write({"fix.patch": FIX})
    project.kiln("install", "--patch", "fix.patch")
    (project.prefix() / "somebody-elses").touch()
    first = packed(project, "--output", "one")
    os.utime(project.prefix() / "bin/tool", (1, 1))
    assert packed(project).read_bytes() == first.read_bytes()

    names = names_in(first)
    assert {"share/kiln/demo.json", "share/kiln/licenses/demo/demo/LICENSE.txt", "lib/libstdc++.so.6"} <= names
    assert any(name.startswith("share/kiln/licenses/libstdcxx-") for name in names) and "somebody-elses" not in names
    folder = unpacked(first, tmp_path / "far away")
    assert output_of(folder / "bin/tool") == "plain 42"
    assert "no check failed" in output_of("sh", folder / "verify.sh", env={"PATH": os.defpath})
    checks = bare_project.checks("verify", "--prefix", first, "--network", "off", PATH="")
    assert {check["status"] for check in checks.values()} == {"passed"}

    sbom = (folder / "sbom.cdx.json").read_text()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(sbom) is None
    components = {component["name"]: component for component in json.loads(sbom)["components"]}
    assert "GCC-exception" in components["libstdcxx"]["licenses"][0]["expression"] and "cmake" not in components
    assert "fix.patch" in sbom


@pytest.mark.slow
def test_smoke_only_keeps_what_the_programs_load_and_no_more(project, bare_project):
    project.demo(WITH_EXTRAS)
    small = packed(project, "--smoke-only")
    assert {"bin/tool", "lib/libdemo.so", "lib/libstdc++.so.6"} <= names_in(small)
    assert not {"lib/libextra.so", "share/demo.c", "lib/cmake/demo/demo-config.cmake"} & names_in(small)
    assert bare_project.checks("verify", "--prefix", small)["bin/tool"]["status"] == "passed"


def test_smoke_only_is_refused_when_a_program_reads_what_it_leaves_out(project):
    script = '#!/bin/sh\ncat "$(dirname "$0")/../share/data"\n'
    rules = "install(PROGRAMS tool DESTINATION bin)\ninstall(FILES data DESTINATION share)"
    project.demo({"CMakeLists.txt": cmake(rules, "NONE"), "tool": script, "data": "1"})
    assert "leave out --smoke-only" in project.kiln("package", "--smoke-only", status=1).stderr
    assert not (project.root / "dist").exists()


def test_the_script_keeps_arguments_as_text_and_can_require_a_device(project, tmp_path):
    script = '#!/bin/sh\necho "kiln-check no-device kernel: $1"\n'
    files = {"CMakeLists.txt": cmake("install(PROGRAMS tool DESTINATION bin)", "NONE"), "tool": script}
    project.demo(files, smoke=["bin/tool", "it's $(exit 3) @CHECKS@"])
    verify = unpacked(packed(project), tmp_path / "there") / "verify.sh"
    assert "no-device kernel: it's $(exit 3) @CHECKS@" in output_of(verify)
    assert subprocess.run([verify, "--require-device"], capture_output=True).returncode == 1


@pytest.mark.slow
def test_a_changed_install_is_not_packed_and_one_from_the_first_release_is(project, bare_project):
    project.demo()
    project.kiln("install")
    path = project.prefix() / "share/kiln/demo.json"
    manifest = json.loads(path.read_text())
    del manifest["components"], manifest["platform"], manifest["inputs"]["install layout"]
    path.write_text(json.dumps(manifest))
    assert bare_project.checks("verify", "--prefix", packed(project))["files"]["status"] == "passed"
    (project.prefix() / "bin/tool").write_text("")
    assert bare_project.checks("verify", "--prefix", packed(project))["bin/tool"]["detail"] == "plain 41"


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        ("bash", 'eval "$LINES_OF_ENV"; printenv CMAKE_PREFIX_PATH'),
        ("fish", "printf %s $LINES_OF_ENV | source; printenv CMAKE_PREFIX_PATH"),
        ("pwsh", "$env:LINES_OF_ENV | Invoke-Expression; printenv CMAKE_PREFIX_PATH"),
    ],
)
def test_env_is_quoted_for_each_shell(project, tmp_path, shell, script):
    if not shutil.which(shell):
        pytest.skip(f"the machine has no {shell}")
    prefix = tmp_path / 'it\'s \u2019 $(a) `b` "c" %d% ø'
    project.demo(prefix=str(prefix))
    project.kiln("install")
    lines = project.kiln("env", "--shell", shell).stdout
    environment = os.environ | {"LINES_OF_ENV": lines, "CMAKE_PREFIX_PATH": "/before", "HOME": str(tmp_path)}
    assert output_of(shell, "-c", script, env=environment) == f"{prefix}:/before"


@pytest.mark.slow
def test_the_sbom_identifies_what_was_compiled_and_what_was_patched(project, tmp_path):
    files = {
        "LICENSE": "Boost Software License - Version 1.0\n",
        "third/zlib/inflate.c": 'const char *inflate = "incorrect header check";',
        "third/zlib/zlib.h": '#define ZLIB_VERSION "1.2.11"\n',
        "third/zlib-ng/inflate.c": "",
        "third/zlib-ng/zlib.h.in": '#define ZLIBNG_VERSION "2.2.1"\n',
        "third/libpng/pngrutil.c": "",
        "third/libpng/png.h": '#define PNG_LIBPNG_VER_STRING "1.6.37"\n',
        "CMakeLists.txt": DEMO["CMakeLists.txt"].replace("demo.c)", "demo.c third/zlib/inflate.c)"),
    }
    project.demo(DEMO | files, cpe="acme:demo", patches=["my fix.patch"])
    project.write({"my fix.patch": FIX})
    sbom = (unpacked(packed(project), tmp_path / "out") / "sbom.cdx.json").read_text()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(sbom) is None
    found = {each["name"]: each for each in json.loads(sbom)["components"]}
    assert {name: (each["cpe"].rstrip(":*"), each["licenses"][0]["expression"]) for name, each in found.items()} == {
        "demo": ("cpe:2.3:a:acme:demo:1.0", "BSL-1.0"),
        "zlib": ("cpe:2.3:a:zlib:zlib:1.2.11", "Zlib"),
    }
    assert "my fix.patch" in found["demo"]["pedigree"]["notes"]


@pytest.mark.parametrize(
    ("more", "name"), [("", "MIT"), ("It shall be used for Good, not Evil.", ""), ("Commons Clause", "")]
)
def test_a_narrowed_licence_is_not_named_as_the_usual_one(tmp_path, more, name):
    text = "Permission is hereby granted, free of charge, to any person obtaining a copy\nof this software"
    (tmp_path / "LICENSE").write_text(f"{text} {more} OTHER DEALINGS IN THE SOFTWARE.")
    assert licence_name(tmp_path, [tmp_path / "LICENSE"]) == name
