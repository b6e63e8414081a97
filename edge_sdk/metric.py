"""The distance that a fleet learns from how its examples vary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from edge_sdk.protocol import wire

if TYPE_CHECKING:
    from edge_sdk.protocol.contribution import Contribution

MAX_FIT_CONTRIBUTIONS = 4096
MAX_METRIC_BYTES = 512 * 1024


@dataclass(frozen=True)
class Metric:
    dimensions: int
    factor: bytes = b""
    variance: float = 0.0

    def encode(self) -> bytes:
        return wire.encode(factor=self.factor, variance=self.variance)

    @classmethod
    def decode(cls, content: bytes, *, dimensions: int) -> "Metric":
        fields = wire.Fields.decode(content, "metric", limit=MAX_METRIC_BYTES)
        factor = fields.halves("factor")
        if factor.size % dimensions:
            raise fields.wrong("factor", f"is not rows of {dimensions} numbers")
        return cls(dimensions, factor.tobytes(), fields.number("variance", 0, 1e15))

    def differs_from(self, published: "Metric") -> bool:
        return self != published


def fit_metric(
    groups: Mapping[tuple[str, str], Sequence["Contribution"]], *, normalised: bool
) -> Metric:
    """Pool the scatter inside and between the contributions of each prototype."""
    rows, scatter, freedom, dimensions = [], 0.0, 0, 1
    for key in sorted(groups):
        group = sorted(groups[key], key=lambda part: part.batch)
        counts = np.array([part.count for part in group])
        means = np.array([part.mean for part in group], np.float64)
        dimensions = means.shape[1]
        offsets = (means - counts @ means / counts.sum()) * np.sqrt(counts)[:, None]
        rows.append(offsets)
        scatter += np.square(offsets).sum()
        freedom += counts.sum() - 1
        for part in group:
            axes = np.frombuffer(part.spread.directions, "<f2").reshape(-1, dimensions)
            rows.append(axes.astype(np.float64) * np.sqrt(part.count))
            scatter += part.spread.variance * part.count
    if not scatter:
        return Metric(dimensions)
    _, lengths, axes = np.linalg.svd(np.concatenate(rows), full_matrices=False)
    lengths, axes = lengths[:64], axes[:64]
    floor = (scatter * (1.3 + 0.3 * dimensions / freedom) - np.square(lengths).sum()) / dimensions
    factor = axes * (lengths / np.sqrt(floor))[:, None]
    return Metric(dimensions, factor.astype("<f2").tobytes(), float(scatter / freedom))
