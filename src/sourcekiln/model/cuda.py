"""A choice of CUDA toolkit and architectures, as recipes and manifests have it."""

from collections.abc import Iterable
from string import digits

from msgspec import UNSET, Struct, UnsetType


def dotted(capability: int) -> str:
    """86 as 8.6."""
    return f"{capability // 10}.{capability % 10}"


def capability_of(code: str) -> int:
    """90a as 90."""
    return int(code.rstrip("af"))


def dotted_code(code: str) -> str:
    """90a as 9.0a."""
    return dotted(capability_of(code)) + code.lstrip(digits)


def release(toolkit: str) -> tuple[int, ...]:
    """12.9 as (12, 9), to compare with a driver's."""
    return tuple(map(int, toolkit.split(".")))


class Architectures(Struct, frozen=True):
    """Compute capabilities, written like 86."""

    native: tuple[int, ...] = ()
    ptx: tuple[int, ...] = ()
    specific: tuple[str, ...] | UnsetType = UNSET
    """All the machine code, where some of it has one of nvcc's letters, as `90a` and `100f` have."""

    @classmethod
    def of(cls, machine_code: Iterable[str], ptx: Iterable[int]) -> "Architectures":
        codes = tuple(sorted(set(machine_code), key=lambda code: (capability_of(code), code)))
        native = tuple(dict.fromkeys(map(capability_of, codes)))
        return cls(native, tuple(sorted(set(ptx))), UNSET if all(map(str.isdigit, codes)) else codes)

    def machine_code(self) -> tuple[str, ...]:
        """As nvcc names it after `sm_`."""
        return self.specific or tuple(map(str, self.native))

    def capabilities(self) -> list[int]:
        return sorted({*self.native, *self.ptx})

    def cover(self, wanted: "Architectures") -> bool:
        """Letters aside, since code with and without one runs on the card of that number."""
        return set(wanted.native) <= set(self.native) and set(wanted.ptx) <= set(self.ptx)

    def spelled(self) -> list[str]:
        """As `cuda-arch` takes them."""
        codes = self.machine_code()
        with_code = [dotted_code(code) + ("+PTX" if code in map(str, self.ptx) else "") for code in codes]
        return with_code + [f"{arch}-virtual" for arch in self.ptx if str(arch) not in codes]

    def for_nvcc(self) -> list[str]:
        codes = [*((code, "sm") for code in self.machine_code()), *((str(arch), "compute") for arch in self.ptx)]
        return [f"-gencode=arch=compute_{code},code={kind}_{code}" for code, kind in codes]

    def for_cmake(self) -> str:
        return ";".join([f"{code}-real" for code in self.machine_code()] + [f"{arch}-virtual" for arch in self.ptx])


class Cuda(Struct, frozen=True):
    toolkit: str
    """Such as `12.9`."""
    architectures: Architectures
