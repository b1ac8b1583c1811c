"""EDDL, the European Distributed Deep Learning library."""

from pathlib import Path

from sourcekiln import (
    TOOLCHAIN,
    Build,
    Expect,
    Git,
    IsBackend,
    IsOption,
    Option,
    Part,
    Recipe,
    Smoke,
    Url,
    UsageError,
    Value,
    Variant,
)
from sourcekiln.recipes import OTHER_PLATFORMS
from sourcekiln.recipes.cmake_script import with_script
from sourcekiln.recipes.eddl import steps
from sourcekiln.recipes.switches import prove_switches

_HERE = Path(__file__).parent
_UPSTREAM = "https://github.com/deephealthproject/eddl"
_VERSION = "1.1b"
_SHA256 = "b9fe2bdc63808ae8e1a8eec96f66106c49b7a5ce9ee32ffe17fd6cf9d1b2c4ec"
_BUILD_TARGETS = {"cpu": "CPU", "cuda": "GPU", "cudnn": "CUDNN"}
# Its manual and its code disagree on the defaults, so every switch is passed.
_SWITCHES = {
    "openmp": "BUILD_OPENMP",
    "hpc": "BUILD_HPC",
    "protobuf": "BUILD_PROTOBUF",
    "shared": "BUILD_SHARED_LIBS",
    "tests": "BUILD_TESTS",
    "examples": "BUILD_EXAMPLES",
    "distributed": "BUILD_DIST",
}
_OPTION_PACKAGES = {
    "protobuf": ("libprotobuf=3.21",),
    "tests": ("gtest=1.12", "gmock=1.12"),  # GTest's CMake package fails without gmock's files
    "distributed": ("zlib", "openssl"),
}
_UNBUILT = "its source has not been within reach; the recipe is tested on a miniature project"


def _source(version: str) -> Part:
    archive = Url(f"{_UPSTREAM}/archive/v{version}.tar.gz", _SHA256)
    return Part("eddl", [archive if version == _VERSION else Git(_UPSTREAM, f"v{version}")], upstream=_UPSTREAM)


def _expectations(variant: Variant) -> list[Expect]:
    """It falls back with a warning, while the cache keeps what was asked. The compile commands tell the truth."""
    options = variant.options
    marks = {
        "CUDA": ("-DcGPU", variant.backend != "cpu"),
        "cuDNN": ("-DcCUDNN", variant.backend == "cudnn"),
        "OpenMP": ("-fopenmp", options["openmp"]),
        "protobuf": ("-DcPROTO", options["protobuf"]),
        "HPC flags": ("-march=native", options["hpc"]),
        "shared library": ("libeddl.so", options["shared"]),
    }
    return [Expect.of(feature, bool(wanted), "build.ninja", mark) for feature, (mark, wanted) in marks.items()]


def _build(variant: Variant) -> Build:
    options = variant.options
    if options["hpc"] and options["tests"]:
        raise UsageError("EDDL's tests fail with its HPC flags", "leave out -o hpc=on or -o tests=on")
    packages = ["cmake=3.31", "eigen=3.4"]
    packages += [package for option, names in _OPTION_PACKAGES.items() if options[option] for package in names]
    packages += ["libcublas-dev", "libcurand-dev"] if variant.cuda else []
    packages += ["cudnn=8"] if variant.backend == "cudnn" else []
    defines: dict[str, Value | None] = {
        "BUILD_TARGET": _BUILD_TARGETS[variant.backend],
        "BUILD_SUPERBUILD": False,  # it clones its dependencies during configure
        "USE_LOCAL_GTEST": False if options["tests"] else None,  # with its own copy, some versions register no test
        "CUDNN_ROOT_DIR": TOOLCHAIN if variant.backend == "cudnn" and variant.locked else None,
        **{switch: options[option] for option, switch in _SWITCHES.items()},
    }
    build = Build(
        source=[_source(variant.version)],
        packages=packages,
        defines=defines,
        reserved={"BUILD_SUPERBUILD": "`packages`; the dependencies come from the lock"},
        before_configure=[
            *([steps.allow_newer_gcc] if variant.cuda else []),
            *([steps.generate_onnx_code] if options["protobuf"] else []),
            *([steps.include_cstdint] if options["distributed"] else []),
        ],
        expect=_expectations(variant),
        after_install=[steps.write_cmake_package, *([steps.add_eigens_cmake_package] if variant.locked else [])],
        public_packages=["eigen", *(["libprotobuf"] if options["protobuf"] else [])],
        opened_libraries=["libcudnn_*.so.8"] if variant.backend == "cudnn" else [],
        follows_architectures=True,
        smoke_project=_HERE / "smoke",
        smoke=[Smoke("eddl", ("libexec/kiln/eddl/eddl-smoke", variant.backend))],
        native_cpu=bool(options["hpc"]),
        gigabytes_of_disk=0.5,
    )
    if options["tests"]:  # it does this only in tests/, and CTest starts from the top
        build = with_script(build, "tests", "enable_testing()\n", [])
    return prove_switches(build, "eddl", variant, {})


recipe = Recipe(
    name="eddl",
    version=_VERSION,
    description="The European Distributed Deep Learning library",
    build=_build,
    backends=("cpu", "cuda", "cudnn"),
    platforms=("linux-64",),
    lacks={
        "opencl": "EDDL uses OpenCL only to drive an FPGA",
        "fpga": "it needs AMD's Xilinx SDK (Vitis, Vivado and XRT), which no lock can hold",
        **dict.fromkeys(OTHER_PLATFORMS, "its Eigen and protobuf come from a lock that exists only for x86-64 Linux"),
    },
    unbuilt=dict.fromkeys(_BUILD_TARGETS, _UNBUILT),
    options={
        "openmp": Option(True, "OpenMP."),
        "hpc": Option(False, "-march=native and fast math. The result runs only on this kind of CPU."),
        "protobuf": Option(True, "Reading and writing ONNX."),
        "shared": Option(True, "A shared library; off gives a static one."),
        "tests": Option(False, "Compile its tests."),
        "examples": Option(False, "Compile its examples."),
        "distributed": Option(False, "Distributed training, with zlib and OpenSSL."),
    },
    test_options={"tests": True},
    meanings={
        "BUILD_TARGET": IsBackend(_BUILD_TARGETS, default="CUDNN"),
        **{switch: IsOption(option) for option, switch in _SWITCHES.items()},
    },
    toolkits=("12.9", "12"),  # it is written for cuDNN 8, which ends with CUDA 12
    locks=_HERE / "locks",
    cmake_package="EDDL",
)
