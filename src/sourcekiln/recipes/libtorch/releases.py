"""What differs between PyTorch's releases."""

import re

from sourcekiln import UsageError, Variant, WrongToolkit
from sourcekiln.recipes.interpreter import ANY_NUMPY

NEWEST = "2.16.0"
# Each holds from that release on.
_OLDEST_PYTHON = {(2, 0): (3, 9), (2, 9): (3, 10), (2, 15): (3, 11)}
_NEWEST_PYTHON = {(2, 0): (3, 13), (2, 9): (3, 99)}
_OLDEST_CUDA = {(2, 0): (12, 0), (2, 12): (12, 6)}
_NEWEST_CUDA = {(2, 0): (12, 6), (2, 7): (12, 9), (2, 9): (99, 0)}


def numbers(version: str) -> tuple[int, ...]:
    """The first two."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _for(version: str, table: dict[tuple[int, int], tuple[int, int]]) -> tuple[int, int]:
    return table[max((since for since in table if since <= numbers(version)), default=min(table))]


def require_fitting_toolkit(variant: Variant) -> None:
    if not (variant.cuda and variant.locked):
        return
    version, toolkit = variant.version, variant.cuda.toolkit
    if numbers(toolkit) > _for(version, _NEWEST_CUDA):
        raise WrongToolkit(f"libtorch {version} is older than CUDA {toolkit}", f"pass --version {NEWEST}")
    if numbers(toolkit) < _for(version, _OLDEST_CUDA):
        raise WrongToolkit(f"libtorch {version} is not released for CUDA {toolkit}")


def require_fitting_python(version: str, python: str) -> None:
    oldest, newest = _for(version, _OLDEST_PYTHON), _for(version, _NEWEST_PYTHON)
    if numbers(python) < oldest:
        raise UsageError(f"torch {version} needs Python {oldest[0]}.{oldest[1]} or newer, not {python}")
    if numbers(python) > newest:
        raise UsageError(
            f"torch {version} is older than Python {python}",
            f"use Python {newest[0]}.{newest[1]}, or pass --version {NEWEST}",
        )


def requirements(version: str, numpy: str = ANY_NUMPY) -> tuple[str, ...]:
    """Those of the official wheel, and NumPy, without which each import warns."""
    release = numbers(version)
    return (
        "filelock",
        "fsspec>=0.8.5",
        "jinja2",
        "networkx>=2.5.1",
        numpy,
        "setuptools>=77.0.3" if release >= (2, 13) else "setuptools<82",
        "sympy>=1.13.3" if release >= (2, 7) else "sympy==1.13.1",
        "typing-extensions>=4.15.0" if release >= (2, 15) else "typing-extensions>=4.10.0",
    )
