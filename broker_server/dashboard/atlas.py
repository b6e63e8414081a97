"""Where the prototypes lie: each one's nearest neighbours, and a place on a map."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker_server.dashboard.layout import lay_out
from broker_server.database.survey import Tally
from edge_sdk.base import Floats
from edge_sdk.protocol import Key, Metric
from edge_sdk.recognition import Classifier, Memory

NEIGHBOURS = 6
PAIRS = 50
_BLOCK_DISTANCES = 2**21


class Pair(NamedTuple):
    """Two rows of an atlas, of different classes."""

    first: int
    second: int
    distance: float


class Atlas:
    def __init__(
        self,
        tallies: Sequence[Tally],
        means: Floats,
        metric: Metric | None,
        before: Mapping[Key, complex],
        version: object = None,
    ) -> None:
        """`means` has a row for each tally. Prototypes that had a place `before` stay near it."""
        self.version = version
        self.keys = [(one.label, one.variant) for one in tallies]
        self.counts = [one.examples for one in tallies]
        self.spread = math.sqrt(metric.variance) if metric and metric.variance else None
        """How far an example usually lies from its class's mean; None without a metric."""
        points = _as_devices_see(tallies, means, metric)
        numbers = {label: row for row, (label, _) in enumerate(self.keys)}
        owners = np.array([numbers[label] for label, _ in self.keys], np.int32)
        self._neighbours, self._distances = nearest_strangers(points, owners)
        self.pairs = self._closest(np.arange(len(self.keys)), PAIRS)
        start = np.array([before.get(key, np.nan) for key in self.keys], np.complex64)
        self.places = lay_out(points, self._neighbours, self._distances, start)

    def near(self, label: str) -> list[Pair]:
        rows = [row for row, key in enumerate(self.keys) if key[0] == label]
        return self._closest(np.array(rows, np.intp), NEIGHBOURS)

    def _closest(self, rows: NDArray[np.intp], most: int) -> list[Pair]:
        """Among the neighbours of these rows, each pair of classes once."""
        distances, pairs = self._distances[rows], dict[frozenset[str], Pair]()
        for at in np.argsort(distances, axis=None, kind="stable"):
            if len(pairs) == most or np.isinf(distance := distances.flat[at]):
                break
            first = int(rows[at // NEIGHBOURS])
            second = int(self._neighbours[first, at % NEIGHBOURS])
            classes = frozenset((self.keys[first][0], self.keys[second][0]))
            pairs.setdefault(classes, Pair(first, second, float(distance)))
        return list(pairs.values())


def nearest_strangers(points: Floats, owners: NDArray[np.int32]) -> tuple[NDArray[np.intp], Floats]:
    """For each point (n, d), the rows of the nearest with another owner, and their distances.

    Both are (n, NEIGHBOURS), nearest first. Where there are too few, distances are infinite.
    """
    count = len(points)
    neighbours = np.empty((count, NEIGHBOURS), np.intp)
    distances = np.empty((count, NEIGHBOURS), np.float32)
    halves = np.einsum("nd,nd->n", points, points) / 2
    step = max(1, _BLOCK_DISTANCES // max(count, 1))
    for start in range(0, count, step):
        block = slice(start, start + step)
        closeness = points[block] @ points.T
        closeness -= halves
        closeness[owners[block, None] == owners] = -np.inf
        rows = np.arange(len(closeness))
        for rank in range(NEIGHBOURS):  # For so few, this is quicker than argpartition.
            best = neighbours[block, rank] = closeness.argmax(axis=1)
            exact = np.linalg.norm(points[block] - points[best], axis=1)
            distances[block, rank] = np.where(np.isinf(closeness[rows, best]), np.inf, exact)
            closeness[rows, best] = -np.inf
    return neighbours, distances


def _as_devices_see(tallies: Sequence[Tally], means: Floats, metric: Metric | None) -> Floats:
    return Classifier(
        Memory.of([one.label for one in tallies], [one.examples for one in tallies], means),
        metric=metric,
        normalised=False,  # Only scores depend on it.
        plain=False,
    ).points
