"""Putting the `torch` package together from the source tree and CMake's install, as setup.py would."""

import shutil
import sysconfig
from collections.abc import Sequence
from pathlib import Path

import msgspec

from sourcekiln import KilnError, StepContext
from sourcekiln.recipes.libtorch import releases

TESTS = "libexec/kiln-tests/libtorch"
_NOT_PYTHONS = ("csrc", "lib", "headeronly", "include", "bin", "share", "legacy", "test")
"""In the folder `torch`."""
_FOR_BUILDING = ("CMakeLists.txt", "*.pyi.in", "*.tpl", "*.bzl", "BUILD*", "README*", "*.md", "__pycache__")
_MIRRORED = {
    "aten/src/ATen/native/native_functions.yaml": "torchgen/packaged/ATen/native",
    "aten/src/ATen/native/tags.yaml": "torchgen/packaged/ATen/native",
    "aten/src/ATen/templates": "torchgen/packaged/ATen",
    "tools/autograd": "torchgen/packaged",
    "third_party/valgrind-headers/callgrind.h": "torch/utils/benchmark/utils/valgrind_wrapper",
    "third_party/valgrind-headers/valgrind.h": "torch/utils/benchmark/utils/valgrind_wrapper",
    "torch/csrc/inductor/aoti_runtime/model.h": "torch/csrc/inductor/aoti_runtime",
}
_LINKED = ("bin", "include", "lib", "share/cmake")
_GENERATED = ("torch/version.py", "torch/_C/__init__.pyi", "torch/nn/functional.pyi")
_TESTED = ("test_autograd.py", "test_nn.py", "autograd", "expect")
_ENTRY_POINTS = {
    "console_scripts": {"torchrun": "torch.distributed.run:main"},
    "torchrun.logs_specs": {"default": "torch.distributed.elastic.multiprocessing:DefaultLogsSpecs"},
}
_BACKENDS = {"gloo": "torch.distributed.distributed_c10d:_register_builtin_gloo_backend"}


def complete(requires: Sequence[str], context: StepContext) -> None:
    source, site = context.source, context.prefix / "python"
    if missing := [name for name in _GENERATED if not (source / name).is_file()]:
        raise KilnError(f"PyTorch's build did not generate {missing[0]}", "this release may put it elsewhere")
    for each in (source / "torch").iterdir():
        if each.name not in _NOT_PYTHONS and each.suffix not in (".h", ".cpp"):
            _copy(each, site / "torch")
    _copy(source / "torchgen", site)
    for each in (source / "functorch").iterdir():
        if each.suffix == ".py" or (each / "__init__.py").is_file():
            _copy(each, site / "functorch")
    for name, folder in _MIRRORED.items():
        _copy(source / name, site / folder)
    for name in _LINKED:
        (link := site / "torch" / name).parent.mkdir(exist_ok=True)
        link.symlink_to("../" * (name.count("/") + 2) + name)
    (module,) = site.glob("torch/_C.*.so")
    if (unnamed := site / "functorch/functorch.so").exists():
        unnamed.rename(unnamed.with_name(module.name))
    _describe(context, requires)
    for name in _TESTED:
        _copy(source / "test" / name, context.prefix / TESTS)


def _copy(path: Path, folder: Path) -> None:
    if any(map(path.match, _FOR_BUILDING)):
        return
    if path.is_dir():
        for each in path.iterdir():
            _copy(each, folder / path.name)
    elif path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)


def _describe(context: StepContext, requires: Sequence[str]) -> None:
    variant, info = context.variant, context.prefix / f"python/torch-{context.variant.version}.dist-info"
    assert variant.python
    info.mkdir()
    headers = ["Metadata-Version: 2.1", "Name: torch", f"Version: {variant.version}"]
    headers += ["Summary: PyTorch, built by sourcekiln", f"Requires-Python: =={variant.python}.*"]
    (info / "METADATA").write_text("\n".join([*headers, *(f"Requires-Dist: {each}" for each in requires), ""]))
    tag, platform = "cp" + variant.python.replace(".", ""), sysconfig.get_platform().replace("-", "_")
    (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}-{tag}-{platform}\n")
    groups = (
        "".join([f"[{group}]\n", *(f"{name} = {target}\n" for name, target in entries.items())])
        for group, entries in _entry_points(context).items()
    )
    (info / "entry_points.txt").write_text("\n".join(groups))


def _entry_points(context: StepContext) -> dict[str, dict[str, str]]:
    """Newer releases declare theirs, and find even their own back ends through them."""
    project = msgspec.toml.decode((context.source / "pyproject.toml").read_bytes()).get("project", {})
    declared = {"console_scripts": project.get("scripts", {}), **project.get("entry-points", {})}
    needs_backends = releases.numbers(context.variant.version) >= (2, 14)
    known = _ENTRY_POINTS | ({"torch.distributed.backends": _BACKENDS} if needs_backends else {})
    return {group: known.get(group, {}) | declared.get(group, {}) for group in known | declared}
