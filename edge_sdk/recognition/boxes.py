"""Boxes as rows of x, y, width and height."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.floating[Any]]


def overlaps(first: Boxes, second: Boxes) -> Boxes:
    """Intersection over union, of shape (len(first), len(second))."""

    def shared(axis: int) -> Boxes:
        ends = [boxes[:, axis] + boxes[:, axis + 2] for boxes in (first, second)]
        start = np.maximum(first[:, axis, None], second[:, axis])
        return np.asarray((np.minimum(ends[0][:, None], ends[1]) - start).clip(0))

    both = shared(0) * shared(1)
    either = first[:, 2:].prod(axis=1)[:, None] + second[:, 2:].prod(axis=1) - both
    return np.asarray(both / either.clip(1e-12))
