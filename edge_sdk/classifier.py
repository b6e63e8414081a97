"""From a vector to a class."""

from collections.abc import Collection, Sequence

import numpy as np

from edge_sdk.arrays import Floats
from edge_sdk.encoder.background import Background
from edge_sdk.errors import InputError
from edge_sdk.metric import Metric
from edge_sdk.prediction import Candidate, Neighbour, Prediction

DEFAULT_THRESHOLD = 0.5


class Classifier:
    def __init__(
        self,
        *,
        labels: Sequence[str],
        counts: Sequence[int],
        means: Floats,
        example_ids: Sequence[str],
        example_labels: Sequence[str],
        example_vectors: Floats,
        metric: Metric | None,
        normalised: bool,
        plain: bool,
        background: Background | None = None,
    ) -> None:
        self._labels, self._means = labels, means
        self._examples = example_ids, example_labels, example_vectors
        self._variance = metric.variance if metric and metric.variance else 0.3
        self._damped = np.zeros((0, means.shape[-1]), np.float32)
        if metric and metric.factor and not plain:
            factor = np.frombuffer(metric.factor, "<f2").reshape(-1, metric.dimensions)
            _, lengths, axes = np.linalg.svd(factor.astype(np.float32), full_matrices=False)
            self._damped = axes * (lengths / np.sqrt(1 + lengths**2))[:, None]

    def predict(
        self,
        vector: Floats,
        *,
        labels: Collection[str] | None = None,
        threshold: float | None = None,
        explain: bool = False,
    ) -> Prediction:
        for label in labels or ():
            if label not in self._labels:
                raise InputError(f"There is no class {label!r}.")
        if not len(self._labels):
            return Prediction(None, 0.0)
        squares = self._squares(self._means - vector)
        best: dict[str, float] = {}
        for row in np.argsort(squares):
            if labels is None or self._labels[row] in labels:
                best.setdefault(self._labels[row], float(squares[row]))
        nearest = np.array(list(best.values()))
        weights = np.exp((nearest[0] - nearest) * 10 / self._variance)
        candidates = tuple(
            Candidate(label, float(weight / weights.sum()), best[label] ** 0.5)
            for label, weight in zip(best, weights, strict=True)
        )[: 5 if labels is None else None]
        score = float(0.5 ** (nearest[0] / (3 * self._variance)))
        neighbours: tuple[Neighbour, ...] = ()
        ids, owners, vectors = self._examples
        if explain and len(ids):
            apart = np.sqrt(self._squares(vectors - vector))
            neighbours = tuple(
                Neighbour(ids[row], owners[row], float(apart[row])) for row in np.argsort(apart)[:5]
            )
        known = score >= (DEFAULT_THRESHOLD if threshold is None else threshold)
        return Prediction(candidates[0].label if known else None, score, candidates, neighbours)

    def review(self, label: str, vectors: Floats, names: Sequence[str]) -> list[str]:
        if label in self._labels or not len(vectors):
            return []
        twin = self.predict(vectors.mean(axis=0), threshold=0.9).label
        return [f"{label!r} looks like the class {twin!r}."] if twin else []

    def _squares(self, offsets: Floats) -> Floats:
        squares = np.square(offsets).sum(axis=1) - np.square(offsets @ self._damped.T).sum(axis=1)
        return np.maximum(squares, 0)
