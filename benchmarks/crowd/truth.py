"""Makes contributions, and knows what their merge must be without asking the product."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from edge_sdk.protocol.items.contribution import (
    BATCH_ID_BYTES,
    EXAMPLE_ID_BYTES,
    Batch,
    Contribution,
)
from edge_sdk.protocol.merging.prototype import Prototype
from edge_sdk.protocol.plan import Space

SPACE = Space("0123456789abcdef", 384, normalised=True)
SHOTS = 5
# Examples vary most in a few directions that all classes share, as an encoder's vectors do.
_SHARED_DIRECTIONS = 24


class Truth:
    def __init__(self, seed: int = 0) -> None:
        self._chance = chance = np.random.default_rng(seed)
        self._directions = chance.normal(0, 0.12, (_SHARED_DIRECTIONS, SPACE.dimensions))
        self._centres = defaultdict[str, NDArray[np.float64]](
            lambda: chance.normal(size=SPACE.dimensions)
        )
        self._sums = defaultdict[str, NDArray[np.float64]](lambda: np.zeros(SPACE.dimensions))
        self.counts = defaultdict[str, int](int)

    def contribution(self, label: str) -> bytes:
        """Five unit vectors of a class, sealed with their spread."""
        chance = self._chance
        vectors = chance.normal(self._centres[label], 0.4, (SHOTS, SPACE.dimensions))
        vectors += chance.normal(size=(SHOTS, _SHARED_DIRECTIONS)) @ self._directions
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        batch = Batch(chance.bytes(BATCH_ID_BYTES), label)
        ids = [chance.bytes(EXAMPLE_ID_BYTES) for _ in vectors]
        part = Contribution.seal(
            batch, SPACE.id, ids, vectors.astype(np.float32), share_spread=True
        )
        self._sums[label] += part.mean
        self.counts[label] += 1
        return part.encode()

    def judge(self, bodies: Iterable[bytes]) -> tuple[int, int]:
        """How many contributions a merged set lacks, and how many it has too often.

        A class with the right count must have the true mean to the bit. If not, one stands in for
        another, which is one of each.
        """
        merged = {one.label: one for one in map(Prototype.decode, bodies)}
        lost = doubled = 0
        for label in self.counts.keys() | merged.keys():
            true = self.counts.get(label, 0)
            surplus = (merged[label].count / SHOTS if label in merged else 0) - true
            swapped = not surplus and not np.array_equal(
                merged[label].mean, (self._sums[label] / true).astype(np.float16)
            )
            lost += int(np.ceil(max(-surplus, swapped)))
            doubled += int(np.ceil(max(surplus, swapped)))
        return lost, doubled
