"""From a vector to a class: the nearest prototype in the fleet's metric.

docs/internals/classifier.md has the formulas, and benchmarks/accuracy.py the figures behind
the constants.
"""

import copy
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_sdk.base.arrays import Floats
from edge_sdk.encoder.background import Background
from edge_sdk.errors import InputError
from edge_sdk.protocol.discounts import Discounts
from edge_sdk.protocol.metric import Metric
from edge_sdk.recognition.cuts import DEFAULT_CUTS, Cuts
from edge_sdk.recognition.lesson_checks import Reviewer
from edge_sdk.recognition.rows import Growing, Memory
from edge_sdk.recognition.scoring import EXPECTED_FIT, Scorer, from_log_odds, log_odds
from edge_sdk.results import NOTHING_KNOWN, Candidate, Neighbour, Prediction

CANDIDATES = 5
NEIGHBOURS = 5

# An example beats a prototype only if its squared distance is this many times smaller.
_EXAMPLE_HANDICAP = 2
# The share of the variance within a class that is taken to blur a prototype after damping.
BLUR = 0.45
# The share of the prototypes' scatter that is taken to be real, at the least.
_LEAST_SIGNAL = 0.3
# Rounding errors in a squared distance, as shares of a squared length, with room to spare.
_FLOAT32_ERROR, _FLOAT16_ERROR = 1e-5, 2e-7
# A later look is another class over again if their squared distance is under this times its noise.
_SAME_CLASS = 1.5
_BLOCK_ROWS = 2048
# What the log-odds of the best class count for, beside its fit, as evidence that it was taught.
_LEAD_WEIGHT = 0.3
# The bar lies this far from an unrelated picture's evidence towards an untaught class's.
_BAR_SHARE = 0.5
_MOST_LEFT_OUT = 64


class Weighing(NamedTuple):
    """Of one vector, with an entry for each class that was asked about."""

    squares: NDArray[np.float64]
    probabilities: NDArray[np.float64]
    row: int
    """The prototype or, after those, the example that won."""


class Classifier:
    """Immutable, and so thread-safe."""

    def __init__(
        self,
        memory: Memory,
        *,
        metric: Metric | None,
        normalised: bool,
        plain: bool,
        background: Background | None = None,
    ) -> None:
        """Every row of `memory` is live. Its examples are this device's own, oldest first.

        `plain` picks the Euclidean nearest mean, for which the metric serves only to calibrate
        scores and probabilities.
        """
        means = memory.prototypes.vectors
        dimensions = means.shape[1]
        self._repeats = metric.repeats if metric else Discounts()
        if metric is None or not metric.variance:
            metric = Metric(dimensions, repeats=self._repeats)
        counts = self._repeats.sizes(means, memory.prototypes.counts)
        self.metric, self.normalised, self.background = metric, normalised, background
        self.scorer = Scorer(metric, background or Background(), normalised=normalised)
        self._variance = metric.variance
        self.plain = plain

        axes, scales = (Metric(dimensions) if plain else metric).damping()
        self._axes = axes.astype(np.float32)
        self._pull = (axes * (1 - scales)[:, None]).astype(np.float32)
        self._centre = means.sum(axis=0) / np.float32(max(len(means), 1))
        prototypes, examples = self._placed(means), self._placed(memory.examples.vectors)
        scatter = _mean_square(prototypes.rows)
        # The mean of few examples lies far out through noise alone, so it would lose to classes
        # with many examples even on its own pictures. An empirical Bayes estimate draws it in.
        self._blur = BLUR * metric.variance if len(means) and not plain else 0
        noise = self._blur * (1 / counts).sum() / max(len(means), 1)
        self._signal = max(scatter - noise, _LEAST_SIGNAL * scatter)
        self._draw_in(prototypes.rows, counts)
        self._points = prototypes, examples
        self._squares = _squares(prototypes.rows), _squares(examples.rows)
        self._sharpness = _sharpness(scatter, counts, metric.variance, scales)
        mean_square = float(np.concatenate(self._squares).sum()) / max(len(memory), 1)
        rounding = _FLOAT32_ERROR * mean_square + _FLOAT16_ERROR * _mean_square(means)
        self._rounding = max(rounding, 1e-30)
        self._take_up(memory)
        self._bar = self._calibrate_bar(counts)

    def revised(self, memory: Memory) -> "Classifier":
        """For a revision of this one's memory, at the cost of its new rows.

        The metric and the calibration stay as they are, so answers differ a little from those of
        a classifier that is built afresh.
        """
        known, taught = len(self.memory.prototypes), len(self.memory.examples)
        means, counts = memory.prototypes.vectors[known:], memory.prototypes.counts[known:]
        prototypes = self._placed(means).rows
        self._draw_in(prototypes, self._repeats.sizes(means, counts))
        examples = self._placed(memory.examples.vectors[taught:]).rows
        revised = copy.copy(self)
        revised._points = self._points[0].plus(prototypes), self._points[1].plus(examples)
        revised._squares = (
            np.concatenate([self._squares[0], _squares(prototypes)]),
            np.concatenate([self._squares[1], _squares(examples)]),
        )
        revised._take_up(memory)
        return revised

    @property
    def points(self) -> Floats:
        """The prototypes (n, d), moved so that Euclidean distance is the one that decides."""
        return self._points[0].rows

    def _take_up(self, memory: Memory) -> None:
        self.memory = memory
        self.reviewer = Reviewer(self.scorer, memory)
        prototypes, examples = memory.prototypes, memory.examples
        self._owners = np.concatenate([prototypes.owners, examples.owners])
        live = np.concatenate([prototypes.live, examples.live])
        self._outdated = np.flatnonzero(~live)
        self._apart = np.flatnonzero(prototypes.facts["apart"] & prototypes.live)
        self._present = np.bincount(self._owners[live], minlength=len(memory.labels)) > 0

    def _calibrate_bar(self, counts: NDArray[np.float64]) -> float:
        """Leave out whole classes in turn, and see how well their pictures would pass.

        A prototype stands for its class's pictures, so this needs none of them.
        """
        rows = self.memory.prototypes
        if len(self.memory.labels) < 3:  # One class alone has no lead over another.
            return 0
        chosen = np.arange(0, len(rows), -(-len(rows) // _MOST_LEFT_OUT))
        means = rows.vectors[chosen]
        all_squares = self.squared_distances(means) + self._blur * (1 - 1 / counts[chosen, None])
        weighings = [
            self.weigh(squares, self.classes(but=owner))
            for squares, owner in zip(all_squares, rows.owners[chosen], strict=True)
        ]
        nearest = self._means_of([one.row for one in weighings])
        fits = self.scorer.fits_of_classes(means, rows.counts[chosen], *nearest)
        evidence = np.sort(fits + _leads([one.probabilities.max() for one in weighings]))
        return _BAR_SHARE * float(evidence[len(evidence) // 2].clip(0, EXPECTED_FIT))

    def _placed(self, vectors: Floats) -> Growing:
        """Centred, and in the metric. Blocks keep the working memory small."""
        points = Growing.unfilled(*vectors.shape)
        for start in range(0, len(vectors), _BLOCK_ROWS):
            block = points.rows[start : start + _BLOCK_ROWS]
            np.subtract(vectors[start : start + _BLOCK_ROWS], self._centre, out=block)
            block -= block @ self._axes.T @ self._pull
        return points

    def _draw_in(self, prototypes: Floats, counts: NDArray[np.float64]) -> None:
        if self._blur:
            prototypes *= (self._signal / (self._signal + self._blur / counts))[:, None]

    def predict(
        self,
        vector: Floats,
        *,
        labels: Collection[str] | None = None,
        cuts: Cuts = DEFAULT_CUTS,
        explain: bool = False,
    ) -> Prediction:
        """Classify a vector (d,). Raises `InputError` if `labels` is empty or names no class."""
        asked = self._numbers_of(labels)
        if not len(asked):
            return NOTHING_KNOWN
        squares = self._squared_distances(vector)
        nearest, probabilities, row = self.weigh(squares, asked)
        names = self.memory.labels
        candidates = tuple(
            Candidate(names[asked[at]], float(probabilities[at]), float(nearest[at] ** 0.5))
            for at in _smallest(nearest, CANDIDATES if labels is None else len(asked))
        )
        best = candidates[0]
        score = float(self.scores([vector], [row], [best.probability])[0])
        reason = cuts.reason(score, best.probability)
        neighbours = self._neighbours(squares) if explain else ()
        return Prediction(None if reason else best.label, score, candidates, neighbours, reason)

    def classes(self, *, but: int = -1) -> NDArray[np.intp]:
        """The numbers of those that are there."""
        return np.flatnonzero(self._present & (np.arange(len(self._present)) != but))

    def squared_distances(self, vectors: Floats) -> NDArray[np.float64]:
        """From some vectors (n, d) to every prototype, for `weigh`. Examples take no part."""
        points = self._placed(vectors).rows
        squares = self._squares[0] - 2 * (points @ self.points.T) + _squares(points)[:, None]
        return np.where(self.memory.prototypes.live, squares.astype(np.float64).clip(0), np.inf)

    def weigh(self, squares: NDArray[np.float64], asked: NDArray[np.intp]) -> Weighing:
        """From one vector's squared distances to the prototypes, and perhaps the examples too."""
        claims, owners = self._claims(squares), self._owners[: len(squares)]
        self._silence_copies(claims)
        by_class = np.full(len(self._present), np.inf)
        np.minimum.at(by_class, owners, claims)
        nearest = by_class[asked]
        rows = np.flatnonzero(owners == asked[nearest.argmin()])
        return Weighing(nearest, self._probabilities(nearest), int(rows[claims[rows].argmin()]))

    def scores(
        self, vectors: ArrayLike, rows: list[int], probabilities: ArrayLike
    ) -> NDArray[np.float64]:
        """How well each vector fits the row that won, less a penalty if it won narrowly.

        An untaught look-alike fits fairly well too, but it fits several classes.
        """
        penalties = (self._bar - _leads(probabilities)).clip(0)
        return from_log_odds(self.scorer.fits(vectors, *self._means_of(rows)) - penalties)

    def check_labels(self, labels: Collection[str] | None) -> None:
        """Raise as `predict` would."""
        self._numbers_of(labels)

    def _numbers_of(self, labels: Collection[str] | None) -> NDArray[np.intp]:
        if labels is None:
            return self.classes()
        if not labels:
            raise InputError("The list of labels is empty. Leave it out to ask about all classes.")
        numbers = self.memory.numbers
        for label in labels:
            if label not in numbers or not self._present[numbers[label]]:
                raise InputError(f"There is no class '{label}'. `edge-sdk classes` lists them.")
        return np.unique([numbers[label] for label in labels])

    def _squared_distances(self, vector: Floats) -> NDArray[np.float64]:
        """To every prototype, then to every example.

        einsum stays on this thread. `@` would wake BLAS's pool, which then spins on the cores
        that onnxruntime needs for the next image.
        """
        point = vector - self._centre
        point -= np.einsum("r,rd->d", np.einsum("rd,d->r", self._axes, point), self._pull)
        products = np.concatenate([np.einsum("nd,d->n", one.rows, point) for one in self._points])
        squares = np.concatenate(self._squares) - 2 * products.astype(np.float64)
        squares += np.square(point).sum()
        squares[self._outdated] = np.inf
        return np.asarray(squares.clip(0))

    def _claims(self, squares: NDArray[np.float64]) -> NDArray[np.float64]:
        """The squared distances with which prototypes and examples compete."""
        claims = squares.copy()
        examples = claims[len(self.memory.prototypes) :]
        if self.plain:
            examples[:] = np.inf
            return claims
        examples *= _EXAMPLE_HANDICAP
        # Of one picture taught under two labels, the later lesson is the correction.
        return np.maximum(claims, self._rounding * np.linspace(2, 1, len(claims)))

    def _silence_copies(self, claims: NDArray[np.float64]) -> None:
        """Pictures of one class, taught as a later look of another, take nothing from it."""
        if not len(self._apart):
            return
        rows = self.memory.prototypes
        best = _smallest(claims[: len(rows)], 2 * CANDIDATES)
        best = best[np.isfinite(claims[best])]
        means, counts = rows.vectors[best], rows.counts[best]
        noises = self.scorer.noises(means, counts)
        apart, owners = np.isin(best, self._apart), rows.owners[best]
        for at in np.flatnonzero(apart):
            same = _squares(means - means[at]) < _SAME_CLASS * (noises + noises[at])
            if (same & ~apart & (owners != owners[at])).any() and not self._fits_class(best[at]):
                claims[best[at]] = np.inf

    def _fits_class(self, later: int) -> bool:
        """Whether a later look is apart only because repeats made a look of its class seem sure."""
        rows = self.memory.prototypes
        kin = np.append(np.setdiff1d(rows.of([rows.owners[later]]), self._apart), later)
        means, counts = rows.vectors[kin], rows.counts[kin]
        noises = self.scorer.noises(means, counts)
        repeated = self.scorer.sizes(means, counts) < counts / 2
        near = _squares(means - means[-1]) < _SAME_CLASS * (noises + noises[-1])
        return bool((near & (repeated | repeated[-1]))[:-1].any())

    def _probabilities(self, squares: NDArray[np.float64]) -> NDArray[np.float64]:
        """Student's tails, not Gauss's, so that a picture far from all classes is sure of none."""
        softened = squares + self._variance / 2 + self._rounding
        weights = (softened.min() / softened) ** self._sharpness
        return np.asarray(weights / weights.sum())

    def _means_of(self, rows: list[int]) -> tuple[list[Floats], list[float]]:
        """With their counts."""
        prototypes, examples = self.memory.prototypes, self.memory.examples
        first = len(prototypes)
        places = [(prototypes, row) if row < first else (examples, row - first) for row in rows]
        return [some.vectors[at] for some, at in places], [some.counts[at] for some, at in places]

    def _neighbours(self, squares: NDArray[np.float64]) -> tuple[Neighbour, ...]:
        squares, rows = squares[len(self.memory.prototypes) :], self.memory.examples
        return tuple(
            Neighbour(rows.ids[at], self.memory.labels[rows.owners[at]], float(squares[at] ** 0.5))
            for at in _smallest(squares, NEIGHBOURS)
            if rows.live[at]
        )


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


def _leads(probabilities: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(_LEAD_WEIGHT * log_odds(probabilities).clip(0))


def _squares(rows: Floats) -> Floats:
    return np.asarray(np.einsum("nd,nd->n", rows, rows))


def _mean_square(rows: Floats) -> float:
    return float(_squares(rows).sum()) / max(len(rows), 1)


def _smallest(values: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """The places of the smallest values, in order; ties go by place."""
    if count >= len(values):
        return np.argsort(values, kind="stable")
    places = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return places[np.argsort(values[places], kind="stable")][:count]
