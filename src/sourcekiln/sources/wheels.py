"""Pinning the wheels that a build needs in order to run."""

from collections.abc import Callable

from sourcekiln.errors import KilnError
from sourcekiln.model.lock import WheelsPin
from sourcekiln.model.pinned import PinnedPart
from sourcekiln.model.source import Part, PyPI
from sourcekiln.sources.origins import pin_part
from sourcekiln.store.blobs import Store
from sourcekiln.store.pins import Pins


def pin_wheels(
    store: Store, pins: Pins, subject: str, python: str, platform: str, inputs: str, read: Callable[[], list[str]]
) -> tuple[PinnedPart, ...]:
    """`read` gives the requirements. It may have to unpack a source, so it is called only for new `inputs`."""
    name = f"{subject} for Python {python} on {platform}"

    def resolve() -> WheelsPin:
        requires, old = tuple(read()), pins.find(WheelsPin, name)
        if old and old.requires == requires and pins.mode != "update":
            return WheelsPin(name, inputs, requires, old.packages)
        from sourcekiln.sources.wheel_solver import solve

        try:
            return WheelsPin(name, inputs, requires, solve(store, requires, python, platform))
        except KilnError as error:
            raise type(error)(
                f"cannot pin the build requirements of {subject}: {error.message}", error.remedy
            ) from None

    pin = pins.pinned(WheelsPin, name, resolve, fits=lambda pin: pin.inputs == inputs)
    return tuple(
        pin_part(store, pins, Part(file, [PyPI.of_wheel(file, sha)])) for file, sha in map(str.split, pin.packages)
    )
