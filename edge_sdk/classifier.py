"""From a vector to a class: the nearest prototype in the fleet's metric.

docs/predictions.md has the formulas, and benchmarks/accuracy.py the figures behind the constants.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from edge_sdk.arrays import Floats
from edge_sdk.encoder.background import Background
from edge_sdk.errors import InputError
from edge_sdk.metric import Metric
from edge_sdk.prediction import Candidate, Neighbour, Prediction
from edge_sdk.review import Reviewer
from edge_sdk.scoring import DEFAULT_THRESHOLD, Scorer

CANDIDATES = 5
NEIGHBOURS = 5

# An example beats a prototype only if its squared distance is this many times smaller.
_EXAMPLE_HANDICAP = 2
# The share of the variance within a class that is taken to blur a prototype after damping.
_BLUR = 0.45
# The share of the prototypes' scatter that is taken to be real, at the least.
_LEAST_SIGNAL = 0.3
# Rounding errors in a squared distance, as shares of a squared length, with room to spare.
_FLOAT32_ERROR, _FLOAT16_ERROR = 1e-5, 2e-7


class Classifier:
    """Immutable, and so thread-safe."""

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
        """`means` has a row for each prototype; a label repeats for variants and spares.

        The examples are this device's own, oldest first. `plain` picks the Euclidean nearest mean,
        for which the metric serves only to calibrate scores and probabilities.
        """
        dimensions = means.shape[1]
        if metric is None or not metric.variance:
            metric = Metric(dimensions)
        self._scorer = Scorer(metric, background or Background(), normalised=normalised)
        self._variance = metric.variance
        self._plain = plain
        self._counts, self._means = np.array(counts, np.float64), means
        self._example_ids, self._example_vectors = example_ids, example_vectors
        self.reviewer = Reviewer(
            self._scorer, labels, self._counts, means, example_ids, example_labels, example_vectors
        )
        self.rows = len(means) + len(example_vectors)
        self._labels = list(dict.fromkeys([*labels, *example_labels]))
        self._numbers = {label: number for number, label in enumerate(self._labels)}
        self._owners = np.array([self._numbers[one] for one in (*labels, *example_labels)], np.intp)

        axes, scales = (Metric(dimensions) if plain else metric).damping()
        self._axes = axes.astype(np.float32)
        self._pull = (axes * (1 - scales)[:, None]).astype(np.float32)
        self._centre = means.sum(axis=0) / np.float32(max(len(means), 1))
        self._points = np.concatenate([means, example_vectors]) - self._centre
        self._points -= self._points @ self._axes.T @ self._pull
        prototypes = self._points[: len(means)]
        scatter = _mean_square(prototypes)
        if len(means) and metric.variance and not plain:
            prototypes *= _trust(scatter, self._counts, metric.variance)[:, None]
        self._squares = np.einsum("nd,nd->n", self._points, self._points)
        self._sharpness = _sharpness(scatter, self._counts, metric.variance, scales)
        rounding = _FLOAT32_ERROR * _mean_square(self._points) + _FLOAT16_ERROR * _mean_square(
            means
        )
        self._rounding = max(rounding, 1e-30)

    @property
    def points(self) -> Floats:
        """The prototypes (n, d), moved so that Euclidean distance is the one that decides."""
        return np.asarray(self._points[: len(self._means)])

    def predict(
        self,
        vector: Floats,
        *,
        labels: Collection[str] | None = None,
        threshold: float | None = None,
        explain: bool = False,
    ) -> Prediction:
        """Classify a vector (d,). Raises `InputError` if `labels` is empty or names no class."""
        asked = self._numbers_of(labels)
        if not self._labels:
            return Prediction(None, 0.0)
        squares = self._squared_distances(vector)
        claims = self._claims(squares)
        by_class = np.full(len(self._labels), np.inf)
        np.minimum.at(by_class, self._owners, claims)
        nearest = by_class[asked]
        probabilities = self._probabilities(nearest)
        candidates = tuple(
            Candidate(self._labels[asked[at]], float(probabilities[at]), float(nearest[at] ** 0.5))
            for at in _smallest(nearest, CANDIDATES if labels is None else len(asked))
        )
        best = candidates[0].label
        rows = np.flatnonzero(self._owners == self._numbers[best])
        score = self._score(vector, int(rows[claims[rows].argmin()]))
        known = score >= (DEFAULT_THRESHOLD if threshold is None else threshold)
        neighbours = self._neighbours(squares) if explain else ()
        return Prediction(best if known else None, score, candidates, neighbours)

    def _numbers_of(self, labels: Collection[str] | None) -> NDArray[np.intp]:
        if labels is None:
            return np.arange(len(self._labels))
        if not labels:
            raise InputError("The list of labels is empty. Leave it out to ask about all classes.")
        for label in labels:
            if label not in self._numbers:
                raise InputError(f"There is no class '{label}'. `edge-sdk classes` lists them.")
        return np.unique([self._numbers[label] for label in labels])

    def _squared_distances(self, vector: Floats) -> NDArray[np.float64]:
        """To every prototype, then to every example.

        einsum stays on this thread. `@` would wake BLAS's pool, which then spins on the cores
        that onnxruntime needs for the next image.
        """
        point = vector - self._centre
        point -= np.einsum("r,rd->d", np.einsum("rd,d->r", self._axes, point), self._pull)
        products = np.einsum("nd,d->n", self._points, point)
        squares = self._squares - 2 * products.astype(np.float64) + np.square(point).sum()
        return np.asarray(squares.clip(0))

    def _claims(self, squares: NDArray[np.float64]) -> NDArray[np.float64]:
        """The squared distances with which prototypes and examples compete."""
        claims = squares.copy()
        examples = claims[len(self._means) :]
        if self._plain:
            examples[:] = np.inf
            return claims
        examples *= _EXAMPLE_HANDICAP
        # Of one picture taught under two labels, the later lesson is the correction.
        return np.maximum(claims, self._rounding * np.linspace(2, 1, len(claims)))

    def _probabilities(self, squares: NDArray[np.float64]) -> NDArray[np.float64]:
        """Student's tails, not Gauss's, so that a picture far from all classes is sure of none."""
        softened = squares + self._variance / 2 + self._rounding
        weights = (softened.min() / softened) ** self._sharpness
        return np.asarray(weights / weights.sum())

    def _score(self, vector: Floats, row: int) -> float:
        if row < len(self._means):
            mean, count = self._means[row], self._counts[row]
        else:
            mean, count = self._example_vectors[row - len(self._means)], 1
        return float(self._scorer.scores([vector], [mean], [count])[0])

    def _neighbours(self, squares: NDArray[np.float64]) -> tuple[Neighbour, ...]:
        squares, owners = squares[len(self._means) :], self._owners[len(self._means) :]
        return tuple(
            Neighbour(self._example_ids[at], self._labels[owners[at]], float(squares[at] ** 0.5))
            for at in _smallest(squares, NEIGHBOURS)
        )


def _trust(scatter: float, counts: NDArray[np.float64], variance: float) -> NDArray[np.float64]:
    """How much of each centred prototype to keep (an empirical Bayes estimate).

    The mean of few examples lies far out through noise alone, so it would lose to classes with
    many examples even on its own pictures.
    """
    noise = _BLUR * variance / counts
    signal = max(scatter - noise.mean(), _LEAST_SIGNAL * scatter)
    return np.asarray(signal / (signal + noise))


def _sharpness(
    scatter: float, counts: NDArray[np.float64], variance: float, scales: NDArray[np.float64]
) -> float:
    """The exponent for probabilities, by a rule fitted over five data sets and five encoders.

    More examples and a richer metric earn more confidence. Where classes lie close together for
    their variance, the same ratio of distances says more.
    """
    scarcity = (1 / counts).sum() / max(len(counts), 1)
    richness = 1 + (1 - scales**2).sum()
    crowding = 1 + variance / max(scatter, variance / 50, 1e-30)
    return float(11 * richness**0.15 * crowding**0.3 / (1 + scarcity))


def _mean_square(rows: Floats) -> float:
    return float(np.einsum("nd,nd->n", rows, rows).sum()) / max(len(rows), 1)


def _smallest(values: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """The places of the smallest values, in order; ties go by place."""
    if count >= len(values):
        return np.argsort(values, kind="stable")
    places = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return places[np.argsort(values[places], kind="stable")][:count]
