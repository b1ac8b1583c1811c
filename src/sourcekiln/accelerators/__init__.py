"""The kinds of device. A new one is a module with a subclass of Device, and a line in the table.

Another package can add one as an entry point, named after its backend.
"""

from collections.abc import Collection
from functools import cache
from pkgutil import resolve_name

from sourcekiln.accelerators.protocol import Device
from sourcekiln.errors import unknown_name
from sourcekiln.model.manifest import Manifest

ENTRY_POINT_GROUP = "sourcekiln.accelerators"
# By backend. `auto` takes the last one that the machine can run.
_BUILT_IN = {
    "cpu": "sourcekiln.accelerators.cpu:Cpu",
    "vulkan": "sourcekiln.accelerators.vulkan:Vulkan",
    "opencl": "sourcekiln.accelerators.opencl:OpenCl",
    "cuda": "sourcekiln.accelerators.cuda:Nvidia",
    "cudnn": "sourcekiln.accelerators.cuda:Nvidia",
}


@cache
def _all() -> dict[str, str]:
    from importlib.metadata import entry_points  # slower than all the rest of an idle run

    return _BUILT_IN | {each.name: each.value for each in entry_points(group=ENTRY_POINT_GROUP)} | _BUILT_IN


def backends() -> list[str]:
    return list(_all())


def is_backend(name: str) -> bool:
    return name in _BUILT_IN or name in _all()


def require_backend(name: str, where: str = "") -> str:
    if not is_backend(name):
        raise unknown_name("backend", name, backends(), where)
    return name


def in_order(names: Collection[str]) -> list[str]:
    """The best last."""
    return [*(name for name in _BUILT_IN if name in names), *(name for name in names if name not in _BUILT_IN)]


def device_for(backend: str) -> Device:
    """With none of its settings chosen yet."""
    kind: type[Device] = resolve_name(_BUILT_IN.get(backend) or _all()[require_backend(backend)])
    return kind(backend)


def device_of(manifest: Manifest) -> Device:
    return device_for(manifest.backend).as_recorded(manifest)


def are_akin(one: str, other: str) -> bool:
    """Whether two backends are for one kind of device."""
    return type(device_for(one)) is type(device_for(other))


def every_kind(own: Device | None = None) -> list[Device]:
    """One of each built-in kind, with `own` in the place of its kind."""
    return list({type(each): each for each in (*map(device_for, _BUILT_IN), *filter(None, [own]))}.values())


def host_compiler_settings(own: Device) -> list[str]:
    return [name for each in every_kind(own) for name in each.host_compiler_settings]
