"""How the examples of one contribution vary around their mean."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Floats, Halves
from edge_sdk.protocol.wire import Fields

MAX_DIRECTIONS = 4
MAX_DIRECTION_BYTES = 15_000
LARGEST_HALF = float(np.finfo(np.float16).max)

# Directions with a smaller share of the variance than this are not worth their bytes.
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class Spread:
    variance: float = 0.0
    """The examples' mean squared distance from their mean; 0 if there is one example."""
    directions: bytes = field(default=b"", repr=False)
    """Principal axes as rows of float16, each as long as the standard deviation along it."""

    def fields(self) -> dict[str, object]:
        """The entries that the spread adds to its contribution's map."""
        fields = {"variance": self.variance, "directions": self.directions}
        return {name: value for name, value in fields.items() if value}

    @classmethod
    def read(cls, fields: Fields, *, count: int, dimensions: int) -> "Spread":
        """Take the spread from a contribution's map, or raise `FormatError`."""
        limit = dimensions * LARGEST_HALF**2 if count > 1 else 0
        variance = fields.number("variance", 0, limit, default=0.0)
        if "directions" not in fields:
            return cls(variance)
        directions = fields.halves("directions")
        rows, rest = divmod(directions.size, dimensions)
        if rest or rows >= count:
            raise fields.wrong("directions", f"is not under {count} rows of {dimensions} numbers")
        # Rounding can double a number that is near float16's smallest.
        if np.square(directions, dtype=np.float64).sum() > 4 * variance:
            raise fields.wrong("directions", "holds more than the whole variance")
        return cls(variance, directions.tobytes())


def measure_spread(vectors: Floats, *, share: bool) -> Spread:
    """Summarise vectors (n, d). Unless `share`, the variance is all that is told."""
    count, dimensions = vectors.shape
    offsets = (vectors - vectors.mean(axis=0, dtype=np.float64)) / np.sqrt(count)
    variance = float(np.square(offsets).sum())
    rows = min(count - 1, MAX_DIRECTIONS, MAX_DIRECTION_BYTES // (2 * dimensions))
    if not (share and rows and variance):
        return Spread(variance)
    axes = principal_axes(offsets, rows)
    axes = axes[np.square(axes).sum(axis=1) > _NEGLIGIBLE * variance]
    return Spread(variance, to_halves(axes).tobytes())


def to_halves(numbers: NDArray[np.float64]) -> Halves:
    """Round to float16, and never to infinity."""
    return numbers.clip(-LARGEST_HALF, LARGEST_HALF).astype("<f2")


def principal_axes(rows: NDArray[np.float64], limit: int) -> NDArray[np.float64]:
    """At most `limit` orthogonal rows `A`, longest first, with `A.T @ A` nearest `rows.T @ rows`.

    Each has its largest entry positive. The smaller Gram matrix is several times quicker to
    decompose than the rows are, and as precise for the leading axes.
    """
    if len(rows) < rows.shape[1]:
        _, mixtures = np.linalg.eigh(rows @ rows.T)
        axes = mixtures.T[::-1][:limit] @ rows
    else:
        values, vectors = np.linalg.eigh(rows.T @ rows)
        axes = (vectors * np.sqrt(values.clip(0))).T[::-1][:limit]
    largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1)
    return np.asarray(np.where(largest < 0, -axes, axes))
