"""Which classes would gain most from further photos: those that vary much for the room they have.

This rests on prototypes alone, so it holds for classes that other devices taught.
"""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_sdk.recognition.classifier import BLUR, Classifier

ENOUGH = 5
"""So many different photos make a class, if no other is like it."""
_NEIGHBOURS = 3
_MOST_FOR_A_CLASS = 5
# A photo that gains less is not worth taking. The sixth of a typical shop product gains 0.04.
_LEAST_GAIN = 0.015
_BLOCK_ROWS = 512


@dataclass(frozen=True)
class Needs:
    """An entry for each class of a classifier whose memory is tidy, by its number."""

    counts: NDArray[np.float64]
    sizes: NDArray[np.float64]
    """The counts, with near copies counted once."""
    crowding: NDArray[np.float64]
    """Its variance, over its squared distance from the nearest others."""
    nearest: NDArray[np.intp]
    gaps: NDArray[np.float64]
    """The squared distance from the nearest, over the usual variance, less what the noise in their
    means explains. Infinite if unknown."""

    @classmethod
    def of(cls, classifier: Classifier) -> "Needs":
        rows, classes = classifier.memory.prototypes, len(classifier.memory.labels)
        sizes = classifier.scorer.sizes(rows.vectors, rows.counts)
        variances = classifier.scorer.noises(rows.vectors, rows.counts) * sizes
        neighbours, squares = _nearest_of_other_classes(classifier.points, rows.owners)
        rooms = np.maximum(squares.mean(axis=1), variances / 100 + 1e-30)
        counts, sizes, crowding = (
            np.bincount(rows.owners, some, classes).astype(np.float64)
            for some in (rows.counts, sizes, rows.counts * variances / rooms)
        )
        nearest, gaps = np.arange(classes), np.full(classes, np.inf)
        if variance := classifier.metric.variance:
            order = np.argsort(
                -squares[:, 0]
            )  # Of a class's prototypes, the last one written wins.
            nearest[rows.owners[order]] = rows.owners[neighbours[order]]
            noises = BLUR * (1 / rows.counts + 1 / rows.counts[neighbours])
            gaps[rows.owners[order]] = (squares[:, 0] / variance - noises)[order]
        return cls(counts, sizes, crowding / counts.clip(1), nearest, gaps)

    def share_out(self, photos: int, among: Sequence[int]) -> dict[int, int]:
        """How many each of these classes should get, the neediest first.

        One that lacks `ENOUGH` gets that many, even beyond the total.
        """
        given = +Counter({at: round(ENOUGH - float(self.sizes[at])) for at in among})
        waiting = [(-self._gain(at, given[at]), at) for at in among]
        heapq.heapify(waiting)
        left = photos - given.total()
        while left > 0 and waiting and -waiting[0][0] >= _LEAST_GAIN:
            if given[at := heapq.heappop(waiting)[1]] < _MOST_FOR_A_CLASS:
                given[at] += 1
                left -= 1
                heapq.heappush(waiting, (-self._gain(at, given[at]), at))
        return {at: given[at] for at in sorted(given, key=lambda at: -self._gain(at, 0))}

    def _gain(self, at: int, more: int) -> float:
        """By how much one further photo would shrink the noise in the class's mean."""
        size = max(self.sizes[at], 1) + more
        return float(self.crowding[at] / (size * (size + 1)))


def _nearest_of_other_classes(
    points: NDArray[np.float32], owners: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Each point's nearest, and its squared distances from the nearest few, in order."""
    few = max(1, min(_NEIGHBOURS, len(points) - np.bincount(owners).max()))
    nearest, least = np.zeros(len(points), np.intp), np.zeros((len(points), few))
    lengths = np.square(points).sum(axis=1)
    for start in range(0, len(points), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        squares = lengths[block, None] + lengths - 2 * points[block] @ points.T
        squares[owners[block, None] == owners] = np.inf
        nearest[block] = squares.argmin(axis=1)
        least[block] = np.sort(np.partition(squares, few - 1)[:, :few]).clip(0)
    return nearest, least
