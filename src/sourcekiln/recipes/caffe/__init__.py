"""BVLC Caffe, with our patches for today's libraries."""

from pathlib import Path

from sourcekiln import (
    TOOLCHAIN,
    Build,
    Debian,
    Dependency,
    Expect,
    Git,
    Option,
    Part,
    Patch,
    Recipe,
    Smoke,
    UsageError,
    Value,
    Variant,
    Wheel,
)
from sourcekiln.recipes import OTHER_PLATFORMS, patch_folder
from sourcekiln.recipes.caffe import pasted
from sourcekiln.recipes.caffe.suite import with_suite
from sourcekiln.recipes.interpreter import ANY_NUMPY, Interpreter, users_interpreter
from sourcekiln.recipes.switches import Switch, chosen, prove_switches

_HERE = Path(__file__).parent
_UPSTREAM = "https://github.com/BVLC/caffe"
_VERSION = "99bd997"
_COMMIT = "99bd99795dcdf0b1d3086a8d67ab1782a8a08383"
_ARCHIVE_SHA256 = "e0eb3f06794f7402c77b7dec8e8480273ee1a1bb192e9122b621a69d4147ad0c"
_ARCHIVE = Debian("caffe", "bullseye", _ARCHIVE_SHA256, version="1.0.0+git20180821.99bd997-8")
_ARCHIVE_TREE = "79149b13d46155263f93c6d5a0abfcbea3d7eac0f981285a61e996d5d4d8b1fd"

_LIBRARIES = ("libboost-devel=1.86", "glog=0.6", "gflags", "libprotobuf=3.21", "hdf5 1.14.* nompi*", "openblas")
_HEADERS = ("libboost-headers", "glog", "gflags", "libprotobuf", "hdf5", "openblas")
_CUDA_HEADERS = (
    "cuda-cudart-dev_linux-64",
    "cuda-crt-dev_linux-64",
    "cuda-cccl_linux-64",
    "libcublas-dev",
    "libcurand-dev",
)
_OPTION_PACKAGES = {"lmdb": ("lmdb",), "leveldb": ("leveldb", "snappy")}
_KNOWN_SWITCHES = {
    "USE_NCCL": Switch("NCCL_FOUND"),
    "BUILD_docs": Switch("DOXYGEN_FOUND", ("doxygen",)),
    "BUILD_matlab": Switch("TARGET matlab OR TARGET octave", needs="MATLAB or Octave"),
    "BUILD_python_layer": Switch("HAVE_PYTHON", needs="--python"),
    "ALLOW_LMDB_NOLOCK": Switch("USE_LMDB", needs="-o lmdb=on"),
}


def _source(variant: Variant) -> Part:
    if variant.version != _VERSION or variant.options["origin"] == "github":
        return Part("caffe", [Git(_UPSTREAM, _COMMIT if variant.version == _VERSION else variant.version)])
    remedy = "-o origin=github takes upstream's commit, and pins whatever tree it has"
    return Part("caffe", [_ARCHIVE, Git(_UPSTREAM, _COMMIT)], tree=_ARCHIVE_TREE, remedy=remedy)


def _patches(variant: Variant) -> list[Patch]:
    folder = patch_folder("caffe")
    return [
        Patch(folder / "protobuf.patch"),
        Patch(folder / "debug-names.patch"),
        Patch(folder / "cuda-language.patch", backends=("cuda", "cudnn")),
        Patch(folder / "cudnn-8.patch", backends=("cudnn",)),
        *([Patch(folder / "opencv-4.patch")] if variant.options["opencv"] else []),
        *([Patch(folder / "python-3.patch")] if variant.python else []),
    ]


def _expectations(variant: Variant) -> list[Expect]:
    """CaffeTargets.cmake has the definitions that the library is compiled with."""
    cuda, cudnn = variant.backend != "cpu", variant.backend == "cudnn"
    definitions = {"CPU_ONLY": not cuda, "USE_CUDNN": cudnn}
    definitions |= {switch: bool(variant.options[option]) for option, switch in pasted.SWITCHES.items()}
    expectations = [Expect.of(name, wanted, "CaffeTargets.cmake", name) for name, wanted in definitions.items()]
    expectations.append(Expect("build.ninja", lacks="-prefix/src/", feature="no downloads"))
    if variant.python:
        expectations.append(Expect("build.ninja", contains="lib/_caffe.so", feature="Python bindings"))
    return expectations


def _python_defines(interpreter: Interpreter | None) -> dict[str, Value]:
    if not interpreter:
        return {"python_version": "3", "PYTHON_EXECUTABLE": TOOLCHAIN / "bin/python"}
    return {
        **interpreter.numpy_in_the_key,
        "python_version": "3",
        "PYTHON_EXECUTABLE": interpreter.program,
        "PYTHON_INCLUDE_DIR": interpreter.headers,
        "PYTHON_LIBRARY": interpreter.library,
    }


def _build(variant: Variant) -> Build:
    cuda, cudnn = variant.backend != "cpu", variant.backend == "cudnn"
    optional = [package for option, names in _OPTION_PACKAGES.items() if variant.options[option] for package in names]
    packages = [*_LIBRARIES, *optional]
    packages += ["libcublas-dev", "libcurand-dev"] if cuda else []
    packages += ["cudnn=8"] if cudnn else []
    if chosen(variant, "BUILD_python", default=variant.python) != bool(variant.python):
        raise UsageError("BUILD_python follows --python", "pass --python EXE for the bindings, or leave it out")
    if chosen(variant, "USE_NCCL", default=False):  # without it, CMake would stop before the gate could advise
        if not cuda:
            raise UsageError("USE_NCCL needs the target caffe-cuda or caffe-cudnn")
        packages.append("nccl")
    defines: dict[str, Value | None] = {
        "CPU_ONLY": not cuda,
        "USE_CUDNN": cudnn,
        "BLAS": "Open",
        "Boost_NO_BOOST_CMAKE": True,  # or its package names Boost targets that a consumer does not have
        "BUILD_docs": False,
        "BUILD_python": bool(variant.python),
        "BUILD_python_layer": False,
        "CMAKE_CXX_STANDARD": 17,
        "CMAKE_CUDA_STANDARD": 17,
        "CMAKE_DISABLE_FIND_PACKAGE_Git": True,  # or it embeds `git describe` of any checkout around it
        **{switch: variant.options[option] for option, switch in pasted.SWITCHES.items()},
    }
    wheel = None
    if variant.python:
        # Boost.Python has no stable ABI, so the wheel is for one version of Python.
        packages += [f"python={variant.python}", "numpy=2", "libboost-python-devel=1.86"]
        interpreter = users_interpreter(variant)
        defines |= _python_defines(interpreter)
        numpy = interpreter.numpy_requirement if interpreter else ANY_NUMPY
        requires = (numpy, "protobuf>=3.20", "scikit-image", "scipy", "six")
        wheel = Wheel(
            "caffe", "1.0.0", "python/caffe", variant.python, requires=requires, smoke="libexec/kiln/caffe/smoke.py"
        )
    tool = Smoke("caffe device_query", ("bin/caffe", "device_query", "-gpu", "all"), needs_device=True)
    build = Build(
        source=[_source(variant)],
        patches=_patches(variant),
        packages=packages,
        depends=[Dependency("opencv", "cpu")] if variant.options["opencv"] else [],  # it only reads images
        defines=defines,
        expect=_expectations(variant),
        harmless_paths=["bin/*", "lib/libcaffe*", "python/caffe/_caffe.so"],  # log messages name their source file
        public_packages=[*_HEADERS, *optional, *(_CUDA_HEADERS if cuda else ()), *(["cudnn"] if cudnn else [])],
        opened_libraries=["libcudnn_*.so.8", "libnvrtc.so.??", "libnvrtc-builtins.so.??.?"] if cudnn else [],
        follows_architectures=True,
        smoke_project=_HERE / "smoke",
        smoke=[
            Smoke("caffe", ("libexec/kiln/caffe/caffe-smoke", variant.backend)),
            tool if cuda else Smoke("caffe --version", ("bin/caffe", "--version")),
        ],
        wheel=wheel,
        gigabytes_of_disk=0.5,
    )
    return prove_switches(with_suite(build) if variant.options["tests"] else build, "caffe", variant, _KNOWN_SWITCHES)


recipe = Recipe(
    name="caffe",
    version=_VERSION,
    description="BVLC Caffe 1.0, with the fixes up to August 2018",
    build=_build,
    backends=("cpu", "cuda", "cudnn"),
    platforms=("linux-64",),
    lacks={
        **dict.fromkeys(OTHER_PLATFORMS, "its patches and the headers that it bundles are chosen for x86-64 Linux"),
        "opencl": "it is a separate branch of Caffe",
        "win-64": "the pinned source uses POSIX calls that Windows lacks. The port is a separate branch of Caffe, "
        "`windows`, which needs MSVC and a Boost, protobuf, glog and HDF5 built by it; MinGW cannot link those. "
        "WSL 2 builds and runs the Linux targets",
    },
    options={
        "lmdb": Option(True, "LMDB data layers."),
        "leveldb": Option(False, "LevelDB data layers."),
        "opencv": Option(False, "Image layers, with opencv-cpu built into the same prefix."),
        "tests": Option(False, "Install Caffe's own tests."),
        "origin": Option("debian", "debian: Debian's export of the commit; github: the commit.", ("debian", "github")),
    },
    test_options={"tests": True},
    meanings=pasted.MEANINGS,
    adapt_import=pasted.adapt_import,
    toolkits=("12.9", "12"),  # cuDNN 8 ends with CUDA 12, and 13 removed device properties that Caffe reads
    locks=_HERE / "locks",
    cmake_package="Caffe",
)
