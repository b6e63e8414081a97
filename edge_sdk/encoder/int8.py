"""Signed 8-bit weights that give the same products on every processor.

Signed weights are the quick kind. But x86 without VNNI adds each two neighbouring products in 16
bits, where they saturate. An input is at most 255, so that cannot happen if the two weights reach
no further than 128 in one direction. Only that sum is limited here. Limiting each weight to 7 bits
would also do, and adds a third to the vectors' error.
"""

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Floats

# Rounding may add a half to each of two weights.
_MOST_IN_A_PAIR = 127


def quantise(weights: NDArray[np.floating]) -> tuple[NDArray[np.int8], Floats]:
    """Steps, and a scale for each column, for a matrix of (inputs, outputs)."""
    even = np.pad(weights.astype(np.float64), ((0, len(weights) % 2), (0, 0)))
    first, second = even[0::2], even[1::2]
    reach = np.maximum(np.abs(first + second), np.maximum(np.abs(first), np.abs(second)))
    scales = np.maximum(reach.max(axis=0) / _MOST_IN_A_PAIR, np.finfo(np.float32).tiny)
    return np.rint(weights / scales).astype(np.int8), scales.astype(np.float32)
