"""The usual scores for "is this a taught class?". Higher means more likely."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Floats
from edge_sdk.results import Prediction

Scores = NDArray[np.float64]

_SHRINKAGES = 0.1, 0.3, 1, 3, 10, 30


def baseline_scores(
    taught: Floats, labels: Sequence[str], queries: Floats, predictions: Sequence[Prediction]
) -> Iterator[tuple[str, object, Scores]]:
    """The method, its setting and its scores. Unlike a fleet's device, each has every example."""
    yield "largest probability", None, np.array([p.candidates[0].probability for p in predictions])
    to_examples = np.sort(_squares(queries, taught))
    for k in (1, 2, 3):
        yield "nearest example", k, -to_examples[:, k - 1]
    names, owners = np.unique(labels, return_inverse=True)
    means = np.array([taught[owners == number].mean(axis=0) for number in range(len(names))])
    centre = taught.mean(axis=0, keepdims=True)
    within, total = (np.linalg.eigh(np.cov(one.T)) for one in (taught - means[owners], taught))
    for shrinkage in _SHRINKAGES:
        floor = shrinkage * within[0].mean()
        near, far = (axes / np.sqrt(values + floor) for values, axes in (within, total))
        distance = _squares(queries @ near, means @ near).min(axis=1)
        yield "Mahalanobis", shrinkage, -distance
        yield (
            "relative Mahalanobis",
            shrinkage,
            _squares(queries @ far, centre @ far)[:, 0] - distance,
        )


def cut_for_right(scores: Scores, right: NDArray[np.bool_], share: float) -> float:
    """The lowest at which that share of the answers is right."""
    order = np.argsort(-scores)
    enough = np.cumsum(right[order]) >= share * np.arange(1, len(order) + 1)
    return float(scores[order][enough].min(initial=np.inf))


def _squares(some: Floats, others: Floats) -> Scores:
    lengths = np.square(some).sum(axis=1)[:, None] + np.square(others).sum(axis=1)
    return np.asarray(lengths - 2 * some @ others.T, np.float64)
