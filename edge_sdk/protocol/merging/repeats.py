"""Near-identical pictures count as one.

Frames of a still scene, or copies of a photo, show how little the sensor varies, and say nothing
about their class. What is little depends on the encoder, so every test here takes a yardstick: the
variance that different pictures would have. benchmarks/repeats.py has the figures.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

USUAL_VARIANCE = 0.55
"""Of different pictures of a class, as a share of a vector's squared length."""
# As shares of the yardstick: up to the first, pictures are repeats; from the second, distinct.
_REPEATED, _DISTINCT = 0.06, 0.13


def sameness(variance: ArrayLike, yardstick: ArrayLike) -> NDArray[np.float64]:
    """From 1 for repeats to 0 for distinct pictures. Two pictures' variance is `|a - b|² / 2`."""
    share = np.divide(variance, np.maximum(yardstick, 1e-30))
    return np.asarray(((_DISTINCT - share) / (_DISTINCT - _REPEATED)).clip(0, 1))


def distinct(count: ArrayLike, variance: ArrayLike, yardstick: ArrayLike) -> NDArray[np.float64]:
    """How many independent examples these are worth: Kish's effective size, from 1 to `count`."""
    count = np.asarray(count, np.float64)
    return np.asarray(count / (1 + (count - 1) * sameness(variance, yardstick)))


def unit_variance(count: ArrayLike, mean_square: ArrayLike) -> NDArray[np.float64]:
    """The more that unit vectors vary, the shorter their mean is. Of one, this says nothing."""
    count = np.asarray(count, np.float64)
    return np.asarray(np.subtract(1, mean_square) * count / np.maximum(count - 1, 1e-6))
