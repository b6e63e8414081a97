"""The format of a fleet's metric: the directions that count for less in its distance."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from edge_sdk.protocol import wire
from edge_sdk.protocol.discounts import Discounts
from edge_sdk.protocol.items.spread import LARGEST_HALF, principal_axes

MAX_METRIC_BYTES = 512 * 1024
MAX_RANK = 128

# A direction that would be damped by less than this is not worth its bytes.
NEGLIGIBLE = 0.01
_REAL_CHANGE = 0.05

_Rows = NDArray[np.float64]


@dataclass(frozen=True)
class Metric:
    dimensions: int = field(compare=False)
    factor: bytes = field(default=b"", repr=False)
    """Rows of float16, `F`. The covariance within a class is a multiple of `I + F.T @ F`."""
    variance: float = 0.0
    """The expected squared distance of an example from its class's true mean; 0 if unknown."""
    freedom: int = 0
    """How many independent differences between examples the metric rests on."""
    repeats: Discounts = field(default_factory=Discounts)

    def encode(self) -> bytes:
        return wire.encode(
            factor=self.factor,
            variance=self.variance,
            freedom=self.freedom,
            repeats=self.repeats.content or None,
        )

    @classmethod
    def decode(cls, content: bytes, *, dimensions: int) -> "Metric":
        """Raises `FormatError`. Whatever passes is a true distance, since `F` may be anything."""
        fields = wire.Fields.decode(content, "metric", limit=MAX_METRIC_BYTES)
        factor = fields.halves("factor")
        rows, rest = divmod(factor.size, dimensions)
        if rest or rows > MAX_RANK:
            raise fields.wrong("factor", f"is not up to {MAX_RANK} rows of {dimensions} numbers")
        variance = fields.number("variance", 0, 4 * dimensions * LARGEST_HALF**2)
        return cls(
            dimensions,
            factor.tobytes(),
            variance,
            fields.integer("freedom"),
            Discounts.read(fields),
        )

    def damping(self) -> tuple[_Rows, _Rows]:
        """Orthonormal axes (rank, d), and the factor from 0 to 1 by which each is shortened."""
        factor = np.frombuffer(self.factor, "<f2").reshape(-1, self.dimensions).astype(np.float64)
        axes = principal_axes(factor, len(factor))
        lengths = np.linalg.norm(axes, axis=1)
        axes, lengths = axes[lengths > NEGLIGIBLE], lengths[lengths > NEGLIGIBLE]
        return axes / lengths[:, None], 1 / np.sqrt(1 + lengths**2)

    def differs_from(self, published: "Metric") -> bool:
        """Whether devices that hold `published` would gain enough to be worth a download."""
        if self.repeats.differ_from(published.repeats):
            return True
        if not (self.variance and published.variance):
            return self.variance != published.variance
        if abs(self.variance - published.variance) > _REAL_CHANGE * published.variance:
            return True
        if abs(self.freedom - published.freedom) > 10 * _REAL_CHANGE * published.freedom:
            return True
        # Each inverse covariance is I - D.T @ D. Compare those terms without forming them.
        new, old = (
            axes * np.sqrt(1 - scales**2)[:, None]
            for axes, scales in (self.damping(), published.damping())
        )
        sizes = np.square(new @ new.T).sum() + np.square(old @ old.T).sum()
        return bool(sizes - 2 * np.square(new @ old.T).sum() > _REAL_CHANGE**2 * sizes / 2)


def best_founded(*contents: bytes | None) -> bytes | None:
    """Of some encoded metrics, the one that rests on most examples; among equals, the last."""

    def freedom(content: bytes) -> int:
        return wire.Fields.decode(content, "metric", limit=MAX_METRIC_BYTES).integer("freedom")

    return max(filter(None, reversed(contents)), key=freedom, default=None)
