"""Keeps a participant from picking another's update out of the average.

A participant can take its own update out, which leaves a blend of all the others. That blend must
hold two updates at least. If one of them drowns the rest, noise makes up for the cover that it
lacks. Lowering its weight would hide it too, but would leave the training to the smallest sites.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

HIDING_QUORUM = 3
"""The fewest updates among which each is hidden from the other participants."""
_COVER = 0.5


def missing_cover(pulls: Sequence[float]) -> float:
    """The noise that is needed, as a share of the strongest pull.

    An update pulls the average by its weight times its distance from the round's start. The
    strongest is seen most clearly by the second strongest, to whom only the rest cover it.
    """
    *rest, _, strongest = sorted(pulls)
    covered = math.hypot(*rest) / strongest if strongest else 1
    return math.sqrt(max(_COVER**2 - covered**2, 0))


def blurred(tensor: NDArray[Any], length: float) -> NDArray[Any]:
    """With noise of about this length, which nobody can draw again."""
    noise = np.random.default_rng().normal(0, length / math.sqrt(tensor.size or 1), tensor.shape)
    # Batch norm divides by its variances.
    least = tensor / 2 if (tensor > 0).all() else -np.inf
    return np.asarray(np.maximum(tensor + noise, least), tensor.dtype)
