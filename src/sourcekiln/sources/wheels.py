"""Pinning the wheels that a build needs in order to run."""

from collections.abc import Callable, Iterable
from pathlib import PurePath

from packaging.specifiers import SpecifierSet

from sourcekiln.errors import KilnError
from sourcekiln.model.lock import WheelsPin
from sourcekiln.model.pinned import PinnedPart
from sourcekiln.model.source import Origin, Part, PyPI, Url, is_a_wheel_file
from sourcekiln.sources.origins import pin_part
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins


def version_among(file_names: Iterable[str], project: str) -> str | None:
    return next((name.split("-")[1] for name in file_names if name.lower().startswith(f"{project}-")), None)


def pin_wheels(
    store: Store,
    pins: Pins,
    subject: str,
    python: str,
    platform: str,
    inputs: str,
    read: Callable[[], list[str]],
    torch: str = "",
    *,
    own_torch: str = "",
) -> tuple[PinnedPart, ...]:
    """`read` gives the requirements. It may have to unpack a source, so it is called only for new `inputs`.

    `torch` has the versions that it may be, if it is required. A project has one entry for each torch that it meets.
    `own_torch` is the version of one that was built from source, in whose place none is pinned.
    """
    plain = f"{subject} for Python {python} on {platform}" + (", on its own torch" if own_torch else "")
    provided = {"torch": own_torch} if own_torch else {}
    own = f"{plain}, with torch{torch}" if torch else plain

    def suits(pin: WheelsPin) -> bool:
        version = version_among(pin.packages, "torch")
        return not (torch and version) or SpecifierSet(torch).contains(version, prereleases=True)

    def fits(pin: WheelsPin) -> bool:
        return pin.inputs == inputs and suits(pin)

    kin = [pin for pin in pins.all_of(WheelsPin) if pin.name.partition(", with torch")[0] == plain and suits(pin)]
    name = own if not torch or any(pin.name == own for pin in kin) else next((pin.name for pin in kin), own)

    def resolve() -> WheelsPin:
        requires, old = tuple(read()), pins.find(WheelsPin, name)
        is_same = old and old.requires == requires and not any(map(is_a_wheel_file, requires))
        if old and is_same and suits(old) and pins.mode != "update":
            return WheelsPin(name, inputs, requires, old.packages)
        from sourcekiln.sources.wheel_solver import solve

        try:
            return WheelsPin(
                name, inputs, requires, solve(store, requires, python, platform, [f"torch{torch}"], provided)
            )
        except KilnError as error:
            raise type(error)(
                f"cannot pin the build requirements of {subject}: {error.message}", error.remedy
            ) from None

    pin = pins.pinned(WheelsPin, name, resolve, fits)
    paths = {PurePath(each).name: each for each in pin.requires if is_a_wheel_file(each)}

    def origin_of(file: str, sha256: str) -> Origin:
        return Url(paths[file], sha256) if file in paths else PyPI.of_wheel(file, sha256)

    return tuple(
        pin_part(store, pins, Part(file, [origin_of(file, sha)])) for file, sha in map(str.split, pin.packages)
    )
