"""Windows Python under Wine takes a recipe from fetch to smoke: python tests/wine.py FOLDER [CHECK ...]

It needs wine, uv and micromamba, and keeps what it installs in FOLDER. It is too slow to be one of the tests.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
from client import CHECKOUT, PROGRAMS, cmake, output_of, sha256, tarball, write_tree

FOLDER = Path(sys.argv[1]).resolve()
PYTHON, PACKAGES, PROJECT = FOLDER / "python", FOLDER / "packages", FOLDER / "my project"
MINGW = PYTHON / "Library/mingw-w64/bin"


def windows(path):
    return "Z:" + str(path).replace("/", "\\")


ENVIRONMENT = os.environ | {
    "WINEPREFIX": str(FOLDER / "wine"),
    "WINEDEBUG": "-all",
    "WINEPATH": ";".join(
        map(windows, (PYTHON, PYTHON / "Library/bin", MINGW, PACKAGES / "cmake/data/bin", PACKAGES / "bin"))
    ),
    "PYTHONPATH": ";".join(map(windows, (CHECKOUT / "src", PACKAGES))),
    "PYTHONPYCACHEPREFIX": windows(FOLDER / "bytecode"),
    "KILN_HOME": r"C:\kiln home",
    "KILN_NETWORK": "off",
}


def wine(*command, status=0, **variables):
    done = subprocess.run(
        ["wine", *map(str, command)], cwd=PROJECT, env=ENVIRONMENT | variables, input=b"", capture_output=True
    )
    out, err = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
    assert done.returncode == status, out + err
    return out if status == 0 else err


def kiln(*arguments, **options):
    return wine(PYTHON / "python.exe", "-m", "sourcekiln", *arguments, **options)


def set_up():
    if not PYTHON.exists():  # newer Pythons crash in Debian 12's Wine
        wanted = ("python=3.11", "m2w64-gcc")
        output_of("micromamba", "create", "-y", "-p", PYTHON, "--platform", "win-64", "-c", "conda-forge", *wanted)
    if not PACKAGES.exists():
        needs = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
        platform = ("--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.11")
        output_of("uv", "pip", "install", "--target", PACKAGES, *platform, "cmake", "ninja", *needs)
    shutil.rmtree(PROJECT, ignore_errors=True)
    shutil.copytree(CHECKOUT / "examples/project", PROJECT, ignore=shutil.ignore_patterns("install"))
    wine("winecfg", "-v", "win10")
    archive = tarball({file.name: file.read_bytes() for file in (PROJECT / "greeter").iterdir()})
    shutil.rmtree(PROJECT / "greeter")
    source = f'{{ url = "greeter.tar.gz", sha256 = "{sha256(archive)}" }}'
    settings = (PROJECT / "kiln.toml").read_text().replace('{ path = "greeter" }', source)
    write_tree(PROJECT, {"greeter.tar.gz": archive, "kiln.toml": settings.replace("\n", "\r\n")})


def from_fetch_to_smoke():
    kiln("clean", "--all")
    wine(PYTHON / "python.exe", "-m", "invoke", "fetch", "build", "install")
    checks = {check["name"]: check for check in json.loads(kiln("smoke", "--json"))["checks"]}
    assert checks["bin/greet"] == {"name": "bin/greet", "status": "passed", "detail": "Good morning!"}
    assert (PROJECT / "install/greeter-cpu/bin/libgreeter.dll").is_file()


def debug_is_kept_apart():
    wine(PYTHON / "python.exe", "-m", "nox", "-s", "greeter-cpu", "--", "--build-type", "Debug")
    assert sorted(path.name for path in (PROJECT / "install").iterdir()) == ["greeter-cpu", "greeter-cpu-debug"]
    assert json.loads(kiln("build", "--json"))["ran"] == []


def env_works_in_cmd():
    prefix = "100% (a) & b"
    kiln("install", "--prefix", prefix)
    lines = kiln("env", "--shell", "cmd", "--prefix", prefix)
    write_tree(PROJECT, {"use.bat": lines + "@greet\r\n"})
    assert wine("cmd", "/c", "use.bat").strip() == "Good morning!"


def a_package_verifies():
    assert "3 passed" in kiln("verify", "--prefix", kiln("package").strip())


def visual_studio_is_found():
    """With stand-ins for vswhere and vcvarsall, which answer in the real ones' formats."""
    studio = FOLDER / "Program Files (x86)/Microsoft Visual Studio"
    answer = json.dumps(json.dumps([{"installationPath": windows(studio / "2022")}]))
    script = (
        f'@echo Developer Command Prompt\r\n@set "INCLUDE=C:\\%1\\include"\r\n@set "PATH={windows(MINGW)};%PATH%"\r\n'
    )
    files = {"Installer/vswhere.c": f"int main(void) {{ return __builtin_puts({answer}) < 0; }}"}
    write_tree(studio, files | {"2022/VC/Auxiliary/Build/vcvarsall.bat": script})
    wine(MINGW / "gcc.exe", "-o", windows(studio / "Installer/vswhere.exe"), windows(studio / "Installer/vswhere.c"))
    code = "import os, sys; os.environ['PROGRAMFILES(X86)'] = sys.argv[1]; from sourcekiln.toolchain import system"
    found = wine(
        PYTHON / "python.exe", "-c", f"{code}; print(system.compiler_variables()['INCLUDE'])", windows(studio.parent)
    )
    assert found.strip() == r"C:\x64\include"


def which_reads_dlls():
    assert "greeter-cpu; the program's folder" in kiln("which", r"install\greeter-cpu\bin\greet.exe")


def the_deadline_stops_a_build():
    slow = "add_custom_target(slow ALL COMMAND ${CMAKE_COMMAND} -E sleep 600)"
    write_tree(PROJECT, {"slow.tar.gz": (archive := tarball({"CMakeLists.txt": cmake(slow, "NONE")}))})
    with (PROJECT / "kiln.toml").open("a") as settings:
        settings.write(f'\n[recipes.slow]\nsource = {{ url = "slow.tar.gz", sha256 = "{sha256(archive)}" }}\n')
    kiln("configure", "slow-cpu")
    assert "stopped at the deadline of 30s" in kiln("build", "slow-cpu", "--deadline", "30s", status=1)
    assert not [
        each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[-2:] == ["sleep", "600"]
    ]


def real_opencv_passes_configure_and_its_gate():
    """Linux fetches its source, since the solver does not load in Wine."""
    output_of(PROGRAMS / "kiln", "vendor", "opencv-cpu", "--platform", "win-64", "--network", "mirrors", cwd=PROJECT)
    work = json.loads(kiln("configure", "plan", "opencv-cpu", "--json").splitlines()[-1])["work"]
    summary = Path(wine("winepath", work).strip(), "logs/configure.log").read_text(errors="replace")
    assert re.search(r"Baseline: +SSE", summary) and re.search(r"Dispatched code generation:.*AVX2", summary)


def built_in_recipes_plan_or_refuse():
    assert re.search(r"system cc: .*gcc", kiln("plan", "opencv-cpu"))
    assert "separate branch" in kiln("plan", "caffe-cpu", status=2)


if __name__ == "__main__":
    set_up()
    for check in (
        from_fetch_to_smoke,
        debug_is_kept_apart,
        env_works_in_cmd,
        a_package_verifies,
        visual_studio_is_found,
        which_reads_dlls,
        the_deadline_stops_a_build,
        built_in_recipes_plan_or_refuse,
        real_opencv_passes_configure_and_its_gate,
    ):
        if sys.argv[2:] and check.__name__ not in sys.argv[2:]:
            continue
        check()
        print("passed:", check.__name__.replace("_", " "), flush=True)
