from collections.abc import Callable
from timeit import repeat


def fastest(who: str, name: str, call: Callable[[], object]) -> None:
    print(who, name, min(repeat(call, number=1, repeat=30)) * 1000, sep="\t")
