"""Fits the distance that a fleet learns from how its examples vary within their classes.

This is linear discriminant analysis with a shrunk, low-rank covariance: directions in which the
examples of one class differ (pose, light, background) count for less between classes.
docs/internals/classifier.md has the formulas.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge_sdk.protocol.discounts import Discounts
from edge_sdk.protocol.items.contribution import Contribution
from edge_sdk.protocol.items.spread import MAX_DIRECTIONS, principal_axes
from edge_sdk.protocol.merging.prototype import Key
from edge_sdk.protocol.metric import MAX_METRIC_BYTES, NEGLIGIBLE, Metric
from edge_sdk.recognition.scatter import Scatter, measure_scatters

MAX_FIT_CONTRIBUTIONS = 2048
_RANK = 80
# No matrix that is decomposed has a longer side than this.
_MAX_SIDE = 1024
# Added to every direction, in mean variances, however many examples there are.
_SHRINKAGE = 0.5
_LEAST_DOUBT, _MOST_DOUBT = 0.3, 100.0

_Rows = NDArray[np.float64]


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
    factor = axes[explained > NEGLIGIBLE * floor] / np.sqrt(floor)
    return replace(plain, factor=factor.astype("<f2").tobytes())


def fit_variance(groups: Iterable[Sequence[Contribution]], dimensions: int) -> Metric:
    """As `fit_metric`, without the directions, which are nearly all of its cost."""
    return _pooled(_scatters(groups, dimensions), dimensions)


def _scatters(groups: Iterable[Sequence[Contribution]], dimensions: int) -> list[Scatter]:
    room = MAX_FIT_CONTRIBUTIONS * (MAX_DIRECTIONS + 1) if dimensions <= _MAX_SIDE else _MAX_SIDE
    return measure_scatters(groups, dimensions, room)


def _pooled(scatters: Sequence[Scatter], dimensions: int) -> Metric:
    trace, freedom = sum(one.trace for one in scatters), sum(one.freedom for one in scatters)
    repeats = Discounts.of(scatters)
    if not (trace and round(freedom)):
        return Metric(dimensions, repeats=repeats)
    return Metric(dimensions, b"", trace / freedom, round(freedom), repeats)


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
