"""Keeps glibc from holding on to the copy of the weights that starting an encoder frees."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_SMALL_BLOCK, _LARGE_BLOCK = 256 << 10, 32 << 20

_in_charge = False


def take_charge() -> None:
    """Allow settings that hold for the whole process: for our commands, not somebody's app."""
    global _in_charge
    _in_charge = True


@contextmanager
def loading_weights() -> Iterator[None]:
    """Give back what the block frees: at its end or, if in charge, at once, for a lower peak."""
    if _in_charge:
        _call("mallopt", _M_MMAP_THRESHOLD, _SMALL_BLOCK)
    try:
        yield
    finally:
        _call("malloc_trim", 0)
        if _in_charge:  # Frames should reuse their blocks. Fresh pages cost more than copying does.
            _call("mallopt", _M_MMAP_THRESHOLD, _LARGE_BLOCK)
            _call("mallopt", _M_TRIM_THRESHOLD, 2 * _LARGE_BLOCK)


def _call(name: str, *arguments: int) -> None:
    """Other C libraries lack these functions, and the habit."""
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
