"""PyTorch: the C++ library, and with --python the `torch` package."""

from pathlib import Path

from sourcekiln import (
    SOURCE,
    TOOLCHAIN,
    Architectures,
    Build,
    Expect,
    IsArchitectures,
    IsBackend,
    Option,
    Patch,
    Recipe,
    Smoke,
    Value,
    Variant,
)
from sourcekiln.recipes import OTHER_PLATFORMS, patch_folder
from sourcekiln.recipes.libtorch import features, releases, source, steps
from sourcekiln.recipes.libtorch.bindings import with_bindings
from sourcekiln.recipes.libtorch.switches import adapt_import, known_switches
from sourcekiln.recipes.switches import chosen, prove_switches

_HERE = Path(__file__).parent
_NOT_BUILT = ("PYTHON", "TEST", "FUNCTORCH", "LAZY_TS_BACKEND")
_ONCE_NEGATED = ("DISTRIBUTED", "MKLDNN", "FBGEMM", "NNPACK", "OPENMP", "NCCL", "NUMPY")
_VECTORS = {"none": (), "avx2": ("AVX2",), "avx512": ("AVX2", "AVX512")}

_TOOLS = (
    "cmake=3.31",
    "python=3.11",
    "pyyaml",
    "typing_extensions",
    "setuptools",
    "packaging",
    "openblas 0.3.* openmp*",
)
_IN_PLACE_OF_SUBMODULES = ("libprotobuf=3.21.12", "sleef=3.6.1", "nlohmann_json=3.11.3", "flatbuffers=23.3.3")
_GCC = ("gcc_impl_linux-64=12.4", "gxx_impl_linux-64=12.4")
"""torch shares the machine's C++ runtime, and these headers ask no more of it than Ubuntu 22.04 has."""
_CLANG = ("clangxx 18.1.8.* default*", "llvm-openmp")
_CUDA_LIBRARIES = ("cublas", "cufft", "curand", "cusolver", "cusparse", "nvjitlink")
_CUDA_PARTS = ("nvrtc", "nvml", "driver")
_CUDA = (*(f"lib{name}-dev" for name in _CUDA_LIBRARIES), *(f"cuda-{name}-dev" for name in _CUDA_PARTS))


def _brings_clang(variant: Variant) -> bool:
    """It parses PyTorch several times faster. An older CUDA refuses it as a host compiler."""
    is_free = variant.locked and not (variant.compiler or variant.sanitize)
    return is_free and source.is_assembled(variant) and (not variant.cuda or variant.cuda.toolkit == "12.6")


def _uses_clang(variant: Variant) -> bool:
    is_chosen = variant.compiler and variant.compiler.family == "clang" and source.is_assembled(variant)
    return bool(is_chosen) or _brings_clang(variant)


def _takes_packaged_onednn(variant: Variant) -> bool:
    return source.is_assembled(variant) and source.has_onednn(variant)


def _packages(variant: Variant) -> list[str]:
    packages = list(_TOOLS)
    packages += _GCC if source.is_assembled(variant) or variant.python else ()
    if source.is_assembled(variant):
        packages += [*_IN_PLACE_OF_SUBMODULES, "sysroot_linux-64=2.34"]  # Debian's cpuinfo needs that glibc
    packages += ["onednn 3.11.* omp*"] if _takes_packaged_onednn(variant) else ()
    packages += _CLANG if _brings_clang(variant) else ()
    packages += [*_CUDA, "cuda-profiler-api", "cuda-cupti-dev"] if variant.cuda else ()
    return packages + (["cudnn=9"] if variant.backend == "cudnn" else [])


def _architecture_list(architectures: Architectures) -> str:
    """PyTorch cannot spell PTX alone, so such an architecture gets machine code too."""
    machine_code = [*architectures.machine_code(), *map(str, architectures.ptx)]
    return ";".join(Architectures.of(machine_code, architectures.ptx).spelled())


def _defines(variant: Variant) -> dict[str, Value | None]:
    defines: dict[str, Value | None] = {
        **features.defines(variant),
        **{f"BUILD_{name}": False for name in _NOT_BUILT},
        "USE_CUDA": bool(variant.cuda),
        "USE_CUDNN": variant.backend == "cudnn",
        "USE_MKLDNN": source.has_onednn(variant),
        "USE_NUMPY": False,
        "USE_OPENMP": True,
        "BLAS": "OpenBLAS",
        "BUILD_SHARED_LIBS": True,
        "USE_PRECOMPILED_HEADERS": _uses_clang(variant),
        "GLIBCXX_USE_CXX11_ABI": 1,
        "TORCH_BUILD_VERSION": variant.version,
    }
    # The compiler's abilities decide which kernels are built, so the unwanted ones are answered for it.
    for unwanted in set(_VECTORS["avx512"]) - set(_VECTORS[_vectors(variant)]):
        defines |= {f"{language}_HAS_{unwanted}_{attempt}": False for language in ("C", "CXX") for attempt in (1, 2, 3)}
    if variant.options["quick"]:  # upstream forces -O2 and -O3 on the build types that it knows
        defines["CMAKE_BUILD_TYPE"] = "Quick"
        languages = ("CXX", "CUDA") if variant.cuda else ("CXX",)  # they share headers that test NDEBUG
        defines |= {f"CMAKE_{language}_FLAGS_QUICK": "-O1 -DNDEBUG" for language in languages}
    if _brings_clang(variant):
        defines |= {"CMAKE_C_COMPILER": TOOLCHAIN / "bin/clang", "CMAKE_CXX_COMPILER": TOOLCHAIN / "bin/clang++"}
    if source.is_assembled(variant):
        defines |= {f"USE_SYSTEM_{name}": True for name in ("CPUINFO", "SLEEF")}
        defines |= {
            "BUILD_CUSTOM_PROTOBUF": False,
            "CPUINFO_LIBRARY": SOURCE / source.CPUINFO / "lib/x86_64-linux-gnu/libcpuinfo.so",
            **{
                f"CMAKE_{each}_STANDARD_INCLUDE_DIRECTORIES": SOURCE / source.CPUINFO / "include"
                for each in ("C", "CXX")
            },
        }
    if _takes_packaged_onednn(variant):  # with these answers, FindMKLDNN.cmake does not build its own
        defines |= {"MKLDNN_FOUND": True, "MKLDNN_INCLUDE_DIR": SOURCE / source.IDEEP / "include"}
        defines["MKLDNN_LIBRARIES"] = TOOLCHAIN / "lib/libdnnl.so" if variant.locked else "dnnl"
    if variant.cuda:
        defines["CMAKE_CUDA_ARCHITECTURES"] = None
        defines["TORCH_CUDA_ARCH_LIST"] = _architecture_list(variant.cuda.architectures)
    return dict(sorted(defines.items()))


def _vectors(variant: Variant) -> str:
    return "none" if variant.options["quick"] else str(variant.options["vectors"])


def _expectations(variant: Variant) -> list[Expect]:
    macros, config = "caffe2/core/macros.h", "build.ninja"
    wanted = {
        "CUDA": (config, "libtorch_cuda", bool(variant.cuda)),
        "cuDNN": (macros, "#define CAFFE2_USE_CUDNN", variant.backend == "cudnn"),
        "oneDNN": (macros, '{"USE_MKLDNN", "ON"}', source.has_onednn(variant)),
        "OpenMP": (macros, '{"USE_OPENMP", "ON"}', chosen(variant, "USE_OPENMP", default=True)),
        "Python bindings": (config, "libtorch_python", bool(variant.python)),
        **{
            f"{name} kernels": (config, f"-DCPU_CAPABILITY_{name}", name in _VECTORS[_vectors(variant)])
            for name in _VECTORS["avx512"]
        },
    }
    if variant.defines.get("BLAS", "OpenBLAS") == "OpenBLAS" and chosen(variant, "USE_BLAS", default=True):
        wanted["OpenBLAS"] = (macros, '{"BLAS_INFO", "open"}', True)
        wanted["LAPACK"] = (macros, '{"LAPACK_INFO", "open"}', True)
    gates = [Expect.of(feature, on, file, mark) for feature, (file, mark, on) in wanted.items()]
    return [*gates, *features.expectations(variant)]


def _reserved() -> dict[str, str]:
    backend = "libtorch-cpu, libtorch-cuda or libtorch-cudnn"
    return {
        **{f"NO_{name}": f"-D USE_{name}=OFF, which took its place" for name in _ONCE_NEGATED},
        **{f"NO_{name}": f"{backend}, which set its successor USE_{name}" for name in ("CUDA", "CUDNN")},
        "NO_TEST": "-D BUILD_TEST=OFF, which took its place",
        "BUILD_PYTHON": "--python EXE",
    }


def _variables(variant: Variant) -> dict[str, str]:
    local = "cu" + variant.cuda.toolkit.replace(".", "") if variant.cuda else "cpu"
    version = {"PYTORCH_BUILD_VERSION": f"{variant.version}+{local}", "PYTORCH_BUILD_NUMBER": "1"}
    return version | ({"CUDAHOSTCXX": "clang++"} if variant.cuda and _brings_clang(variant) else {})


def _build(variant: Variant) -> Build:
    releases.require_fitting_toolkit(variant)
    assembled, folder = source.is_assembled(variant), patch_folder("libtorch")
    patches = ["private-protobuf.patch", "profiler.patch", "tensorpipe-array.patch"] if assembled else []
    patches += ["packaged-onednn.patch"] if _takes_packaged_onednn(variant) else []
    patches += ["cpu-files-without-cuda.patch", "nvtx-c-header.patch"] if assembled and variant.cuda else []
    patches += ["faster-with-clang.patch", "keep-backends-linked.patch"] if _uses_clang(variant) else []
    patches += ["quick-kernels.patch"] if assembled and variant.options["quick"] else []
    onednn = ["onednn"] if source.has_onednn(variant) else []
    scatters = releases.numbers(variant.version) in ((2, 13), (2, 14))
    build = Build(
        source=source.parts(variant),
        patches=[*(Patch(folder / name) for name in patches), Patch(folder / "complex-dot.patch", versions="<2.7")],
        packages=_packages(variant),
        defines=_defines(variant),
        env=_variables(variant),
        provides=["torch"],
        reserved=_reserved(),
        before_configure=[source.require_submodules, *([steps.keep_install_inside_the_prefix] if scatters else [])],
        expect=_expectations(variant),
        after_install=[
            *([steps.remove_stray_python_files] if scatters else []),
            *([steps.add_cpuinfo] if assembled else []),
            *([steps.spare_consumers_the_toolkit] if variant.cuda else []),
        ],
        harmless_paths=[
            "lib/libc10*",
            "lib/libtorch*",
            "lib/libcaffe2*",
            "lib/libshm*",
        ],  # errors name their source file
        opened_libraries=["libnvrtc-builtins.so.??.?", "libcudnn_*.so.9"] if variant.cuda else [],
        follows_architectures=True,
        smoke_project=_HERE / "smoke",
        smoke=[Smoke("libtorch", ("libexec/kiln/libtorch/libtorch-smoke", variant.backend, *onednn))],
        summary={"left out": features.losses(variant)},
        notes=[] if assembled else ["libtorch is not yet built from upstream's archives; only from Debian's 2.6.0"],
        gigabytes_per_job=4.5 if variant.cuda else 1.5 if _uses_clang(variant) else 3,
        gigabytes_of_disk=10 if variant.cuda else 3,
    )
    return prove_switches(with_bindings(build, variant), "libtorch", variant, known_switches(variant))


recipe = Recipe(
    name="libtorch",
    version=source.ASSEMBLED,
    description="PyTorch: its C++ library, and with --python the torch package",
    build=_build,
    backends=("cpu", "cuda", "cudnn"),
    platforms=("linux-64",),
    lacks={
        "opencl": "PyTorch has no OpenCL backend",
        **dict.fromkeys(OTHER_PLATFORMS, "its default source has cpuinfo only as a binary for x86-64 Linux"),
    },
    options={
        "onednn": Option("auto", "Fast CPU convolutions. auto: with the locked toolchain.", ("auto", "on", "off")),
        "quick": Option(False, "Build at -O1 with no vector kernels: sooner done, slower to run."),
        "vectors": Option("avx2", "The widest kernels to build. The CPU picks among them at run time.", (*_VECTORS,)),
        "origin": Option("debian", "debian: 2.6.0 from Debian's packages; github: the release.", ("debian", "github")),
    },
    meanings={
        "USE_CUDA": IsBackend.on_for("cuda", "cudnn"),
        "USE_CUDNN": IsBackend.on_for("cudnn"),
        "TORCH_CUDA_ARCH_LIST": IsArchitectures(),
    },
    adapt_import=adapt_import,
    toolkits=("12.9", "13.0", "12.6", "12.4", "12", "13"),
    locks=_HERE / "locks",
    cmake_package="Torch",
)
