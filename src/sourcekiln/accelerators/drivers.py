"""Loading a device's driver, to ask it what this machine has."""

import ctypes
import os


def load(posix_name: str, windows_name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(windows_name if os.name == "nt" else posix_name)
    except OSError:
        return None
