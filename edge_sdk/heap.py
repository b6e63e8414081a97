"""Keeps glibc from holding on to the copy of the weights that starting an encoder frees."""

import ctypes
import sys

_M_MMAP_THRESHOLD = -3


def return_freed_memory() -> None:
    _call("malloc_trim", 0)


def map_large_blocks() -> None:
    """Have large blocks go back to the system as they are freed, which lowers the peak as well.

    This holds for the whole process, so it is for our commands, not for somebody's application.
    """
    _call("mallopt", _M_MMAP_THRESHOLD, 256 * 1024)


def _call(name: str, *arguments: int) -> None:
    """Other C libraries lack these functions, and the habit."""
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
