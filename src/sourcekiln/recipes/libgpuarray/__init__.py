"""libgpuarray, Theano's GPU array library. Both backends are always compiled, and open their libraries at run time."""

from pathlib import Path

from sourcekiln import Build, Debian, Expect, Git, Part, Recipe, Smoke, Url, UsageError, Variant, Wheel
from sourcekiln.recipes import OTHER_PLATFORMS
from sourcekiln.recipes.interpreter import users_interpreter
from sourcekiln.recipes.libgpuarray import steps
from sourcekiln.recipes.switches import prove_switches

_HERE = Path(__file__).parent
_UPSTREAM = "https://github.com/Theano/libgpuarray"
_VERSION = "0.7.6"
_SHA256 = "ad1c00dd47c3d36ee1708e5167377edbfcdb7226e837ef9c68b841afbb4a4f6a"
_PYTHONS = ("3.9", "3.10", "3.11")
_PYGPU_IS_BUILT_WITH = ("numpy<1.24", "Cython<3", "mako", "setuptools<70")
_PACKAGES = {"opencl": ("ocl-icd",), "cuda": ("cuda-nvrtc-dev", "libcublas-dev")}
# It asks for the unversioned names, which a machine has only with development packages.
_OPENED = {"opencl": ("libOpenCL.so",), "cuda": ("libnvrtc.so", "libnvrtc-builtins.so.??.?", "libcublas.so")}
_UNBUILT = "its source has not been within reach; the recipe is tested on a miniature project"


def _source(version: str) -> Part:
    if version != _VERSION:
        return Part("libgpuarray", [Git(_UPSTREAM, f"v{version}")])
    archive = Url(f"{_UPSTREAM}/archive/v{version}.tar.gz", _SHA256)
    same_file = Debian("libgpuarray", "bookworm", _SHA256, version="0.7.6-13")
    return Part("libgpuarray", [archive, same_file], upstream=_UPSTREAM)


def _build(variant: Variant) -> Build:
    if variant.python and variant.python not in _PYTHONS:
        raise UsageError(
            f"pygpu does not build for Python {variant.python}", f"pass --python for one of {', '.join(_PYTHONS)}"
        )
    # Its build writes some files with Python and mako. CMake 4 refuses a policy that it sets.
    packages = ["cmake=3.31", f"python={variant.python or _PYTHONS[-1]}", "mako", *_PACKAGES[variant.backend]]
    interpreter = users_interpreter(variant, _PYGPU_IS_BUILT_WITH)
    if interpreter and not interpreter.numpy.startswith("1.23."):
        raise UsageError(
            f"pygpu needs NumPy 1.23, and {variant.interpreter} has {interpreter.numpy}",
            f"run `{variant.interpreter} -m pip install 'numpy==1.23.*'`",
        )
    wheel = None
    if variant.python:
        packages += ["cython<3", "numpy=1.23", "setuptools<70"]
        requires, smoke = ("numpy>=1.23,<1.24", "mako", "six"), "libexec/kiln/libgpuarray/smoke.py"
        wheel = Wheel("pygpu", variant.version, "python/pygpu", variant.python, requires=requires, smoke=smoke)
    newest_card = max(variant.cuda.architectures.native, default=0) if variant.cuda else 0
    build = Build(
        source=[_source(variant.version)],
        packages=packages,
        defines={
            "CMAKE_CUDA_ARCHITECTURES": None,
            "CMAKE_CUDA_RUNTIME_LIBRARY": None,
            **(interpreter.numpy_in_the_key if interpreter else {}),
        },
        before_configure=[steps.generate_tracked_files, *([steps.open_the_drivers_real_name] if variant.cuda else [])],
        expect=[Expect("build.ninja", f"gpuarray_buffer_{variant.backend}.c", feature=f"{variant.backend} backend")],
        after_install=[steps.build_pygpu] if variant.python else [],
        device_code=False,  # its kernels are compiled at run time
        opened_libraries=_OPENED[variant.backend],
        follows_architectures=True,
        smoke_project=_HERE / "smoke",
        smoke=[Smoke("libgpuarray", ("libexec/kiln/libgpuarray/libgpuarray-smoke", variant.backend))],
        wheel=wheel,
        notes=["libgpuarray may misread compute capability 10.0 and above"] if newest_card >= 100 else [],
        gigabytes_per_job=0.5,
    )
    return prove_switches(build, "libgpuarray", variant, {})


recipe = Recipe(
    name="libgpuarray",
    version=_VERSION,
    description="Theano's GPU array library, with pygpu",
    build=_build,
    backends=("opencl", "cuda"),
    platforms=("linux-64",),
    lacks={
        "cpu": "it only drives devices; PoCL makes the CPU an OpenCL device",
        "cudnn": "it does not use cuDNN",
        **dict.fromkeys(OTHER_PLATFORMS, "the libraries that it opens at run time are bundled only on x86-64 Linux"),
        "win-64": "the DLLs that it opens at run time, CLBlast's or those of NVRTC and cuBLAS, are not locked for "
        "Windows, and pygpu needs MSVC. WSL 2 builds the Linux targets",
    },
    unbuilt=dict.fromkeys(("opencl", "cuda"), _UNBUILT),
    toolkits=("12.9", "12"),
    locks=_HERE / "locks",
)
