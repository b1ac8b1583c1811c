"""Finding the toolkit that the recipe, the card and the driver all allow; or else a request that would work."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from sourcekiln.accelerators.cuda import needs
from sourcekiln.accelerators.cuda.architectures import Wanted, parse_architectures
from sourcekiln.accelerators.cuda.driver import CudaDriver
from sourcekiln.errors import UsageError, WrongToolkit
from sourcekiln.model.cuda import Architectures, Cuda, capability_of, dotted, release
from sourcekiln.model.recipe import Build
from sourcekiln.model.target import Target

Toolkits = Mapping[str, Sequence[int]]
"""The compute capabilities that each toolkit builds for, the default first."""
_FIRST_WITH_FAMILIES = (12, 9)
BuildWith = Callable[[Cuda], Build]


class _Advised(WrongToolkit):
    """Its remedy is flags that suit this target, and perhaps not one that depends on it."""


class Chooser:
    def __init__(
        self,
        target: Target,
        toolkits: Toolkits,
        shipped: Sequence[str],
        driver: CudaDriver | None,
        build_with: BuildWith | None,
    ) -> None:
        self._target, self._toolkits, self._driver, self._build_with = target, toolkits, driver, build_with
        self._order = list(toolkits)
        if driver:
            self._order.sort(key=lambda name: (name in shipped, release(name)), reverse=True)
        self._tried = cache(self._try)

    def choose(self, toolkit: str | None, arch: str) -> Cuda:
        if cuda := self._pick(toolkit, arch):
            return cuda
        raise self._refusal(toolkit, arch)

    def _wanted(self, toolkit: str, arch: str) -> Wanted:
        return parse_architectures(arch, self._driver.cards if self._driver else (), self._toolkits[toolkit])

    def _lacking(self, toolkit: str, arch: str) -> list[str]:
        wanted, has_families = self._wanted(toolkit, arch).architectures, release(toolkit) >= _FIRST_WITH_FAMILIES
        return [
            code
            for code in (*wanted.machine_code(), *map(str, wanted.ptx))
            if capability_of(code) not in self._toolkits[toolkit] or (code.endswith("f") and not has_families)
        ]

    def _driver_runs(self, toolkit: str) -> bool:
        return not self._driver or release(toolkit)[0] <= self._driver.version[0]

    def _try(self, toolkit: str, arch: str) -> Build | UsageError | None:
        """The recipe's build, or its objection to that toolkit."""
        try:
            cuda = Cuda(toolkit, self._wanted(toolkit, arch).architectures)
            return self._build_with(cuda) if self._build_with else None
        except WrongToolkit as error:
            return error

    def _pick(self, toolkit: str | None, arch: str) -> Cuda | None:
        """A toolkit that is named need not suit the driver, since the build may be for another machine."""
        usable = []
        for name in self._order:
            if not (name == toolkit if toolkit else self._driver_runs(name)) or self._lacking(name, arch):
                continue
            build, cuda = self._tried(name, arch), Cuda(name, self._wanted(name, arch).architectures)
            if isinstance(build, UsageError):
                continue
            if build and needs.has_cudnn_8(build) and cuda.architectures.capabilities()[0] > needs.LAST_OF_CUDNN_8:
                raise self._beyond_cudnn_8(cuda)
            if not (self._driver and needs.ptx_is_too_new(cuda, build, self._driver)):
                return cuda
            usable.append(cuda)
        return usable[0] if usable else None

    def _beyond_cudnn_8(self, cuda: Cuda) -> UsageError:
        recipe, lowest = self._target.recipe, dotted(cuda.architectures.capabilities()[0])
        without = "cuda" in recipe.backends and self._target.backend != "cuda"
        return UsageError(
            f"{self._target.name} uses cuDNN 8, which ends at compute capability 9.0, and is asked for {lowest}",
            f"build {recipe.name}-cuda, which has no cuDNN" if without else "put cudnn=9 in its `packages`",
        )

    def _refusal(self, toolkit: str | None, arch: str) -> UsageError:
        target = self._target.name
        if toolkit and toolkit not in self._toolkits:
            if not (advice := self._advice(toolkit, arch)):
                return self._refusal(None, arch)
            listed = ", ".join(sorted(self._toolkits, key=release))
            own = "install that toolkit, set CUDA_HOME and pass --toolchain system"
            message = f"{target} asks for CUDA {toolkit}, but its toolchain has {listed}"
            return _Advised(message, f"{advice}; or {own}")
        names = [toolkit] if toolkit else list(self._toolkits)
        fitting = [name for name in names if not self._lacking(name, arch)]
        objections = [found for name in fitting if isinstance(found := self._tried(name, arch), UsageError)]
        if len(objections) < len(fitting):
            return self._driver_too_old(next(name for name in fitting if self._pick(name, arch)))
        advice = self._advice(toolkit, arch)
        if not objections:
            return self._unsupported(names[0], arch, advice)
        objection = objections[0]
        if not advice:
            return objection
        reason = "" if toolkit else f"{target} asks for {self._asked(fitting[0], arch)}, which needs another toolkit: "
        theirs = f"; otherwise {objection.remedy}" if objection.remedy and not isinstance(objection, _Advised) else ""
        return _Advised(reason + objection.message, advice + theirs)

    def _asked(self, toolkit: str, arch: str, code: str | None = None) -> str:
        wanted = self._wanted(toolkit, arch)
        code = code or str(wanted.architectures.capabilities()[-1])
        card = wanted.card_names.get(capability_of(code))
        spelled = Architectures.of([code], ()).spelled()[0]
        return f"compute capability {spelled}" + (f" ({card})" if card else "")

    def _driver_too_old(self, toolkit: str) -> UsageError:
        assert self._driver
        return _Advised(
            f"{self._target.name} needs CUDA {toolkit}, but the NVIDIA driver runs only CUDA "
            f"{self._driver.version[0]}.{self._driver.version[1]} and older",
            f"update the driver; or pass --cuda {toolkit} to build for another machine",
        )

    def _unsupported(self, toolkit: str, arch: str, advice: str) -> UsageError:
        built, code = self._toolkits[toolkit], self._lacking(toolkit, arch)[0]
        missing, span = capability_of(code), f"{dotted(min(built))} to {dotted(max(built))}"
        if missing in built:
            span += ", without the letter f"
        elif missing > min(built):
            span = ", ".join(map(dotted, built))
        if not advice and missing < min(built):
            older = "10.2" if missing < 35 else "11.8" if missing < 50 else "12.9"
            recipe = self._target.recipe
            others = [f"build {recipe.name}-{name}, or " for name in ("opencl", "cpu") if name in recipe.backends]
            advice = (
                f"no toolkit here supports this card; {''.join(others[-1:])}use --toolchain system with CUDA {older}"
            )
        return _Advised(
            f"{self._target.name} asks for {self._asked(toolkit, arch, code)}, but CUDA {toolkit} builds for {span}",
            advice,
        )

    def _advice(self, toolkit: str | None, arch: str) -> str:
        """The smallest change of the request that works."""
        if toolkit and (cuda := self._pick(None, arch)):
            return f"pass --cuda {cuda.toolkit}"
        for name in sorted(self._order, key=lambda name: (name != toolkit, not self._driver_runs(name))):
            near = self._nearest(name, arch)
            if not (near and self._pick(name, near)):
                continue
            if not self._lacking(name, arch):
                return f"pass --cuda {name}"
            enough = name == toolkit or (not toolkit and self._pick(None, near))
            flags = f"--cuda-arch {near}" if enough else f"--cuda {name} --cuda-arch {near}"
            return f"pass {flags}" + (" (a newer card runs an older one's PTX)" if "+PTX" in near else "")
        return ""

    def _nearest(self, toolkit: str, arch: str) -> str:
        """Without the cards that are too old for the toolkit, and with PTX for those that it does not know."""
        wanted, lacking = self._wanted(toolkit, arch).architectures, self._lacking(toolkit, arch)
        built = self._toolkits[toolkit]
        stand_ins = [
            max(each for each in built if each <= capability)
            for capability in map(capability_of, lacking)
            if capability >= min(built)
        ]
        kept = [code for code in wanted.machine_code() if code not in lacking]
        ptx = [each for each in wanted.ptx if str(each) not in lacking]
        return ",".join(Architectures.of([*kept, *map(str, stand_ins)], [*ptx, *stand_ins]).spelled())
