"""How the examples of one contribution vary around their mean."""

from dataclasses import dataclass

import numpy as np

from edge_sdk.arrays import Floats
from edge_sdk.protocol.wire import Fields

MAX_DIRECTIONS = 4
MAX_DIRECTION_BYTES = 15_000
_LARGEST_HALF = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Spread:
    variance: float = 0.0
    """The examples' mean squared distance from their mean; 0 if there is one example."""
    directions: bytes = b""
    """Principal axes as rows of float16, each as long as the standard deviation along it."""

    def fields(self) -> dict[str, object]:
        """The entries that the spread adds to its contribution's map."""
        fields = {"variance": self.variance, "directions": self.directions}
        return {name: value for name, value in fields.items() if value}

    @classmethod
    def read(cls, fields: Fields, *, count: int, dimensions: int) -> "Spread":
        """Take the spread from a contribution's map, or raise `FormatError`."""
        variance = fields.number("variance", 0, dimensions * _LARGEST_HALF**2, default=0.0)
        if "directions" not in fields:
            return cls(variance)
        directions = fields.halves("directions")
        rows, rest = divmod(directions.size, dimensions)
        if rest or rows >= count:
            raise fields.wrong("directions", f"is not under {count} rows of {dimensions} numbers")
        return cls(variance, directions.tobytes())


def measure_spread(vectors: Floats, *, share: bool) -> Spread:
    """Summarise vectors (n, d). Unless `share`, one number is all that is told."""
    count, dimensions = vectors.shape
    centred = vectors.astype(np.float64) - vectors.mean(axis=0, dtype=np.float64)
    variance = float(np.square(centred).sum() / count)
    rows = min(count - 1, dimensions, MAX_DIRECTIONS, MAX_DIRECTION_BYTES // (2 * dimensions))
    if not share or not rows or not variance:
        return Spread(variance)
    _, lengths, axes = np.linalg.svd(centred / np.sqrt(count), full_matrices=False)
    return Spread(variance, (axes[:rows] * lengths[:rows, None]).astype("<f2").tobytes())
