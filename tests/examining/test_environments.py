"""`kiln doctor --python`, on environments that are broken as people report theirs to be."""

import os
import struct
import sys
import venv

import pytest
from client import output_of, sha256, write_tree

MODULE = f".cpython-{sys.version_info[0]}{sys.version_info[1]}-{output_of('uname', '-m')}-linux-gnu.so"
NEW_ABI, OLD_ABI = "_ZN3c104failERKNSt7__cxx1112basic_stringIcEE", "_ZN3c104failERKSs"


class Environment:
    def __init__(self, project, folder):
        venv.create(folder, symlinks=True)
        self.project, self.python, self.site = project, folder / "bin/python", next(folder.glob("lib/*/site-packages"))

    def library(self, path, has=(), uses=(), links=(), more=""):
        file = self.site / path
        names = [*has, *([f"PyInit_{file.name.partition('.')[0]}"] if ".cpython" in path else [])]
        code = "".join(f"void {name}(void);" for name in uses) + "".join(f"void {name}(void) {{}}" for name in names)
        code += f"void all(void) {{ {''.join(f'{name}();' for name in uses)} }} {more}"
        file.parent.mkdir(parents=True, exist_ok=True)
        flags = [f"-Wl,-soname,{file.name},--no-as-needed,-rpath,$ORIGIN,--enable-new-dtags", "-shared", "-fPIC"]
        output_of("cc", "-xc", "-", "-xnone", *flags, *(self.site / each for each in links), "-o", file, input=code)
        return path

    def package(self, name, version, *paths, requires=()):
        record = "".join(f"{path},sha256={sha256((self.site / path).read_bytes())},1\n" for path in paths)
        about = f"Name: {name}\nVersion: {version}\n" + "".join(f"Requires-Dist: {each}\n" for each in requires)
        write_tree(self.site / f"{name}-{version}.dist-info", {"METADATA": about, "RECORD": record})
        write_tree(self.site, {f"{paths[0].partition('/')[0]}/__init__.py": "raise SystemExit('it was imported')"})

    def torch(self, version="2.9.1", *more):
        self.package("torch", version, self.library("torch/lib/libc10.so", [NEW_ABI]), *more)

    def extension(self, uses=(NEW_ABI,), links=(), version="1.0", more="", requires=()):
        module = self.library(f"ext/_C{MODULE}", (), uses, ["torch/lib/libc10.so", *links], more)
        self.package("ext", version, module, requires=requires)

    def faults(self, *arguments, status=1, **variables):
        found = self.project.json("doctor", "--python", self.python, *arguments, status=status, **variables)
        return "\n".join(f"{e['name']}: {e['detail']}; {e['remedy']}" for e in found["findings"] if e["status"] != "ok")


@pytest.fixture
def env(bare_project, tmp_path, host_compiler):
    return Environment(bare_project, tmp_path / "my venv")


def kernels_for(architecture):
    fatbin = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 64) + struct.pack("<H2xIQ12xI32x", 2, 64, 0, architecture)
    return f'__attribute__((section(".nv_fatbin"))) const char code[] = {{{",".join(map(str, fatbin))}}};'


def test_a_sound_environment_raises_no_alarm(env):
    assert env.faults(status=0) == ""
    env.torch()
    env.extension(requires=["torch>=2", "torch<2; extra == 'old'"], version="1.0+pt29cpu")
    assert env.faults(status=0) == ""


@pytest.mark.parametrize(
    ("extension", "said"),
    [
        ({"uses": ["_ZN3c104goneEv"]}, "built for another torch than 2.9.1: nothing supplies _ZN3c104goneEv"),
        ({"uses": [OLD_ABI]}, "built for the other C++ ABI"),
        ({"uses": ["_PyGone"]}, "built for another Python"),
        ({"uses": ["left_out"]}, "cannot load: nothing supplies left_out"),
        ({"requires": ["torch==2.6.0"]}, "it is for torch 2.6.0, and 2.9.1 is installed"),
        ({"version": "1.0+pt26cpu"}, "it is for torch 2.6,"),
    ],
)
def test_an_extension_for_another_torch(env, extension, said):
    env.torch()
    env.extension(**extension)
    found = env.faults()
    assert said in found and f"kiln add pypi:ext==1.0 && kiln install smoke ext-cpu --python '{env.python}'" in found


def test_a_cuda_extension_beside_a_torch_without_cuda(env):
    env.torch("2.9.1+cpu")
    env.extension(links=[env.library("torch/lib/libtorch_cuda.so")])
    (env.site / "torch/lib/libtorch_cuda.so").unlink()
    assert "it needs libtorch_cuda.so, and torch 2.9.1+cpu has none" in env.faults()


def test_another_card_and_another_cuda(env):
    runtimes = [env.library(f"nvidia/lib/libcudart.so.{major}") for major in (11, 12)]
    env.package("nvidia_runtime", "1", *runtimes)
    env.torch("2.9.1", env.library("torch/lib/libtorch_cuda.so", links=runtimes[1:], more=kernels_for(120)))
    env.extension(links=runtimes[1:], more=kernels_for(80))
    assert env.faults(status=0) == ""
    found = env.faults("--cuda-arch", "RTX 5090")
    assert "ext: it holds code for 8.0, and none that runs on RTX 5090 (12.0)" in found and "torch:" not in found
    assert "ext-cuda" in found and "--cuda-arch 'RTX 5090'" in found
    env.extension(links=runtimes[:1])
    assert "built for CUDA 11, and torch 2.9.1 is for CUDA 12" in env.faults()


def test_a_library_that_the_machine_lacks_counts_only_where_the_package_needs_it(env):
    absent = env.library("elsewhere/libGone.so.1")
    needy = env.library(f"cv2/cv2{MODULE}", links=[absent])
    env.package("opencv_python", "4", needy)
    assert "it needs libGone.so.1" in env.faults()
    env.package("opencv_python", "4", needy, env.library(f"cv2/other{MODULE}"))
    assert "one part of it" in env.faults(status=0)


def test_a_stray_library_on_the_path(env):
    own = env.library("nvidia/libnvJitLink.so.12", ["complete_12_4"])
    env.package("torch", "2.9.1", env.library(f"nvidia/_C{MODULE}", uses=["complete_12_4"], links=[own]), own)
    stray = (env.site / env.library("toolkit/libnvJitLink.so.12", ["complete_12_1"])).parent
    assert env.faults(status=0) == ""
    found = env.faults(LD_LIBRARY_PATH=stray)
    assert "shadows the environment's" in found and f"take {stray} out of LD_LIBRARY_PATH" in found


def test_two_packages_with_one_file_and_then_with_none(env):
    env.package("opencv_python", "4", env.library(f"cv2/cv2{MODULE}", ["window"]))
    env.package("opencv_python_headless", "4", env.library(f"cv2/cv2{MODULE}"))
    assert "one has overwritten the other's" in env.faults()
    (env.site / f"cv2/cv2{MODULE}").unlink()
    assert "--force-reinstall --no-deps opencv-python==4" in env.faults()


def test_two_libraries_of_one_name(env):
    for name, has in (("llama", ["old", "new"]), ("whisper", ["old"])):
        own = env.library(f"{name}/libggml.so", has)
        env.package(name, "1", env.library(f"{name}/_m{MODULE}", uses=has, links=[own]), own)
    assert "llama: imported after whisper, it gets that one's libggml.so, which lacks new" in env.faults()


def test_modules_for_another_python_or_numpy(env):
    env.package("copied", "1", env.library("copied/_m.cpython-38-x86_64-linux-gnu.so"))
    env.package("numpy", "2.1.0", env.library(f"numpy/_m{MODULE}"))
    check = 'const char said[] = "module compiled against ABI version 0x%x";'
    env.package("old", "1", env.library(f"old/_m{MODULE}", more=check))
    found = env.faults()
    assert "is for another Python" in found and "built for NumPy 1, and 2.1.0 is installed" in found


def test_a_module_that_is_cut_short_foreign_or_linked_with_nothing(env):
    for name in ("short", "foreign", "alone"):
        env.package(name, "1", env.library(f"{name}/_m{MODULE}"))
    output_of(
        "cc",
        "-xc",
        "-",
        "-shared",
        "-nostdlib",
        "-o",
        env.site / f"alone/_m{MODULE}",
        input="void gone(); void PyInit__m() { gone(); }",
    )
    os.truncate(env.site / f"short/_m{MODULE}", 5000)
    write_tree(
        env.site,
        {
            "foreign-1.dist-info/WHEEL": "Tag: cp311-cp311-win_amd64\n",
            "alone-1.dist-info/direct_url.json": '{"url": "file:///my/source"}',
        },
    )
    found = env.faults()
    for said in (
        "short: files are gone or cut short",
        "is for win_amd64",
        "supplies gone; kiln add /my/source --recipe alone",
    ):
        assert said in found
