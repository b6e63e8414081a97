"""The distance that a fleet learns from how its examples vary within their classes.

This is linear discriminant analysis with a shrunk, low-rank covariance: directions in which the
examples of one class differ (pose, light, background) count for less between classes.
docs/predictions.md has the formulas.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from edge_sdk.discounts import Discounts
from edge_sdk.protocol import wire
from edge_sdk.protocol.contribution import Contribution
from edge_sdk.protocol.merge import Key
from edge_sdk.protocol.spread import LARGEST_HALF, MAX_DIRECTIONS, principal_axes
from edge_sdk.scatter import Scatter, measure_scatters

MAX_FIT_CONTRIBUTIONS = 2048
MAX_METRIC_BYTES = 512 * 1024
MAX_RANK = 128

_RANK = 80
# No matrix that is decomposed has a longer side than this.
_MAX_SIDE = 1024
# Added to every direction, in mean variances, however many examples there are.
_SHRINKAGE = 0.5
_LEAST_DOUBT, _MOST_DOUBT = 0.3, 100.0
# A direction that would be damped by less than this is not worth its bytes.
_NEGLIGIBLE = 0.01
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
        axes, lengths = axes[lengths > _NEGLIGIBLE], lengths[lengths > _NEGLIGIBLE]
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


def group_by_variant(sample: Iterable[tuple[str, bytes]]) -> dict[Key, list[Contribution]]:
    """From pairs of a class and an encoded contribution."""
    groups: dict[Key, list[Contribution]] = {}
    for label, body in sample:
        part = Contribution.decode(body)
        groups.setdefault((label, part.batch.variant), []).append(part)
    return groups


def fit_metric(groups: Mapping[Key, Sequence[Contribution]]) -> Metric:
    """Pool the scatter inside and between the contributions of each prototype.

    Neither the order of the contributions nor their labels change the result.
    """
    dimensions = next((part.mean.size for group in groups.values() for part in group), 1)
    scatters = _scatters(groups.values(), dimensions)
    if not (plain := _pooled(scatters, dimensions)).variance:
        return plain
    blocks = [one.rows for one in scatters if one.trace]
    scatter = sum(one.trace for one in scatters)
    rank = min(_RANK, (MAX_METRIC_BYTES - 1024 - len(plain.repeats.content)) // (2 * dimensions))
    rows = np.concatenate(blocks)
    axes = principal_axes(rows, rank)
    explained = np.square(axes).sum(axis=1)
    shrinkage = _SHRINKAGE + _doubt(rows, blocks) * dimensions / plain.freedom
    floor = (max(scatter - explained.sum(), 0) + shrinkage * scatter) / dimensions
    factor = axes[explained > _NEGLIGIBLE * floor] / np.sqrt(floor)
    return replace(plain, factor=factor.astype("<f2").tobytes())


def fit_variance(groups: Iterable[Sequence[Contribution]], dimensions: int) -> Metric:
    """As `fit_metric`, without the directions, which are nearly all of its cost."""
    return _pooled(_scatters(groups, dimensions), dimensions)


def _scatters(groups: Iterable[Sequence[Contribution]], dimensions: int) -> list[Scatter]:
    room = MAX_FIT_CONTRIBUTIONS * (MAX_DIRECTIONS + 1) if dimensions <= _MAX_SIDE else _MAX_SIDE
    return measure_scatters(groups, dimensions, room)


def _pooled(scatters: Sequence[Scatter], dimensions: int) -> Metric:
    trace, freedom = sum(one.trace for one in scatters), sum(one.freedom for one in scatters)
    if not (trace and round(freedom)):
        return Metric(dimensions, repeats=Discounts.of(scatters))
    return Metric(dimensions, b"", trace / freedom, round(freedom), Discounts.of(scatters))


def _doubt(rows: _Rows, blocks: Sequence[_Rows]) -> float:
    """How much to distrust the directions: the less the classes share them, the more.

    An encoder that was trained on such classes leaves noise that is alike in all directions.
    A metric fitted to that noise would only lose to the Euclidean distance.
    """

    def overlap(block: _Rows) -> float:
        gram = block @ block.T if len(block) < block.shape[1] else block.T @ block
        return float(np.square(gram).sum())

    traces = np.array([np.square(block).sum() for block in blocks])
    by_chance = (traces.sum() ** 2 - np.square(traces).sum()) / rows.shape[1]
    excess = overlap(rows) - sum(map(overlap, blocks)) - by_chance
    if not by_chance > 0 or excess <= by_chance / _MOST_DOUBT:
        return _MOST_DOUBT
    return max(float(by_chance / excess), _LEAST_DOUBT)
