"""doctor and which."""

import shutil
import venv
from xml.etree import ElementTree

import pytest
from client import DEMO, cmake, output_of, write_tree


def test_doctor_shows_each_fault_with_its_remedy_and_downloads_nothing(bare_project):
    bare_project.write({"taken": "a file"})
    done = bare_project.kiln("doctor", "opencv-cuda", "--prefix", "taken/x", status=1, TORCH_CUDA_ARCH_LIST="8.6")
    for expected in ("no NVIDIA driver", "choose another --prefix", "TORCH_CUDA_ARCH_LIST is set", "use --cuda-arch"):
        assert expected in done.stdout
    findings = bare_project.json("doctor", "opencv-cuda", "--cuda-arch", "3.0", status=1)["findings"]
    assert [(each["name"], each["status"]) for each in findings] == [("plan", "failed")]
    assert not bare_project.home.exists()


def test_a_build_that_cannot_fit_is_refused_before_any_download(bare_project):
    huge = 'Recipe(name="big", version="1", build=lambda v: Build(source=Folder("."), gigabytes_of_disk=1e9))'
    bare_project.write({"big.py": f"from sourcekiln import *\nrecipe = {huge}", "kiln.toml": 'recipe-files=["big.py"]'})
    assert "this build needs about" in bare_project.kiln("install", "big-cpu", status=1).stderr
    too_long = "/".join(["x" * 200] * 16)
    assert "characters" in bare_project.kiln("fetch", "opencv-cpu", "--prefix", too_long, status=1).stderr
    assert not (bare_project.home / "store").exists()


def test_variables_that_do_not_count_are_named(project):
    project.demo()
    text = project.kiln("patch", "configure", NO_CUDA="1", CC="clang").stderr
    assert text.count("NO_CUDA is set, and is ignored") == 1 and "--toolchain system" in text


@pytest.mark.slow
def test_native_cpu_code_must_be_asked_for_and_is_then_in_the_key(project):
    native = DEMO | {"CMakeLists.txt": DEMO["CMakeLists.txt"] + "target_compile_options(demo PRIVATE -march=native)"}
    project.demo(native)
    assert "native-cpu = true" in project.kiln("configure", status=1).stderr
    project.demo(native, **{"native-cpu": True})
    project.kiln("install")
    assert '"cpu": "' in (project.prefix() / "share/kiln/demo.json").read_text()


def test_missing_submodules_are_named_before_configure(project):
    listing = "".join(f'[submodule "{name}"]\n\tpath = deps/{name}\n' for name in ("here", "gone"))
    project.demo(DEMO | {".gitmodules": listing, "deps/here/file": ""})
    assert "lacks its submodules deps/gone;" in project.kiln("configure").stderr


@pytest.mark.slow
def test_a_stub_folder_never_stays_in_a_run_path(project, host_compiler):
    stubs = 'set_target_properties(tool demo PROPERTIES INSTALL_RPATH "/opt/cuda/lib64/stubs")\n'
    files = DEMO | {"CMakeLists.txt": DEMO["CMakeLists.txt"] + stubs}
    project.demo(files)
    assert project.checks("smoke", "--toolchain", "system")["run paths"]["status"] == "passed"

    by_hand = project.root / "by-hand"
    output_of("cmake", "-S", project.root / "demo", "-B", by_hand, "-G", "Ninja", f"-DCMAKE_INSTALL_PREFIX={by_hand}/p")
    output_of("cmake", "--build", by_hand, "--target", "install")
    assert "stub folder" in project.checks("verify", "--prefix", by_hand / "p", status=1)["run paths"]["detail"]


@pytest.mark.parametrize("toolchain_kind", ["locked", "system"])
def test_a_library_that_was_not_installed_stops_the_install(project, toolchain_kind, host_compiler):
    body = "add_library(only SHARED a.c)\nadd_executable(tool b.c)\n"
    body += "target_link_libraries(tool only)\ninstall(TARGETS tool)"
    project.demo({"CMakeLists.txt": cmake(body), "a.c": "void f(){}", "b.c": "void f(); int main(){f();}"})
    assert "needs libonly.so" in project.kiln("install", "--toolchain", toolchain_kind, status=1).stderr


@pytest.mark.slow
def test_which_names_the_impostor_of_a_program(project, tmp_path, host_compiler):
    project.demo()
    project.kiln("install")
    ours, stray = project.prefix() / "lib", tmp_path / "stray"
    stray.mkdir()
    shutil.copy(ours / "libdemo.so", stray)
    output_of(
        "cc", project.root / "demo/main.c", "-o", project.root / "app", f"-L{ours}", "-ldemo", f"-Wl,-rpath,{ours}"
    )

    def copies(*arguments, **options):
        found = project.json("which", *arguments, **options)["copies"]
        return [(each["path"], each["loads"], each["why"], each["built_by"]) for each in found]

    assert copies("./app") == [(str(ours), True, "run path", "demo-cpu")]
    assert copies("./app", status=1, LD_LIBRARY_PATH=stray) == [
        (str(stray), True, "LD_LIBRARY_PATH", None),
        (str(ours), False, "run path", "demo-cpu"),
    ]
    assert "out of LD_LIBRARY_PATH" in project.kiln("which", "./app", status=1, LD_LIBRARY_PATH=stray).stderr
    shutil.copy(project.root / "app", stray / "tool")
    assert copies("tool", status=1, PATH=f"{stray}:{project.env['PATH']}")[0] == (str(stray), True, "PATH", None)


def test_which_names_the_impostor_of_a_module(bare_project, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    ours = {
        "cv2/__init__.py": "raise SystemExit('must not be imported')",
        "cv-1+cuda.k1.dist-info/METADATA": "Metadata-Version: 2.1\nName: cv\nVersion: 1+cuda.k1\n",
        "cv-1+cuda.k1.dist-info/WHEEL": "Generator: sourcekiln\n",
        "cv-1+cuda.k1.dist-info/RECORD": "cv2/__init__.py,,\n",
    }
    write_tree(site, ours)
    asked = ["which", "--python", tmp_path / "venv/bin/python", "cv2"]
    assert "sourcekiln's cuda wheel" in bare_project.kiln(*asked).stdout
    stray = write_tree(tmp_path / "stray", {"cv2.py": ""})
    done = bare_project.kiln(*asked, status=1, PYTHONPATH=stray)
    assert f"loads   {stray}/cv2.py" in done.stdout and "through PYTHONPATH" in done.stderr


@pytest.mark.slow
def test_junit_has_a_case_for_each_check(project):
    project.demo(smoke=["bin/tool", "fail"])
    project.kiln("smoke", "--junit", "results.xml", status=1)
    (suite,) = ElementTree.parse(project.root / "results.xml").getroot()
    assert (suite.get("name"), suite.get("tests"), suite.get("failures")) == ("demo-cpu", "4", "1")
    assert "exit status 1" in suite.find("testcase[@name='bin/tool']/failure").get("message")
