"""How well a vector fits a prototype, on a scale that needs no negatives and no tuning.

The cosine to the prototype is placed between two levels: what unrelated pictures get, known from
the encoder's background, and what a fresh picture of the class should get, known from how closely
its examples agree. docs/internals/classifier.md has the formulas.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_sdk.encoder.background import Background
from edge_sdk.protocol.merging.repeats import distinct, unit_variance
from edge_sdk.protocol.metric import Metric

# Until examples say otherwise, two pictures of a class are this far from unrelated towards equal.
_PRIOR_AGREEMENT = 0.4
# What the prior, the fleet's pooled variance and the class's own count for at most, in examples.
_PRIOR_WEIGHT, _FLEET_WEIGHT, _OWN_WEIGHT = 0.5, 3, 31
# The score is 0.5 this far from the unrelated level towards the expected one, from a class whose
# pictures have nothing in common to one whose pictures are all alike.
_LOOSE_CUT, _TIGHT_CUT = 0.42, 0.62
# The two levels are kept this far apart, relative to the expected cosine's distance from 1.
_LEAST_GAP = 0.6
# The cosine loses this multiple of the lead that a blank frame has over the prototype.
_BLANK_PENALTY = 2
# The log-odds of the expected cosine, which so scores 0.9.
EXPECTED_FIT = 2.2
_TINY = 1e-6

_Array = NDArray[np.float64]


class Scorer:
    """Methods work on rows: vectors and means (n, d), counts (n,). One row stands for all."""

    def __init__(self, metric: Metric, background: Background, *, normalised: bool) -> None:
        self._metric = metric
        self._normalised = normalised
        self._blanks, clutter = (
            np.frombuffer(rows, "<f2").reshape(-1, metric.dimensions).astype(np.float64)
            for rows in (background.blanks, background.clutter)
        )
        self._clutter = clutter.sum(axis=0) / max(len(clutter), 1)

    def scores(self, vectors: ArrayLike, means: ArrayLike, counts: ArrayLike) -> _Array:
        """From 0 to 1; under 0.5, the vector is probably of another kind of thing."""
        return from_log_odds(self.fits(vectors, means, counts))

    def fits(self, vectors: ArrayLike, means: ArrayLike, counts: ArrayLike) -> _Array:
        """The scores' log-odds."""
        return self._fits(_unit(vectors), means, counts)

    def fits_of_classes(
        self, own: ArrayLike, own_counts: ArrayLike, means: ArrayLike, counts: ArrayLike
    ) -> _Array:
        """What a fresh picture of the class with the mean `own` should get from `fits`."""
        agreement, sizes = self._agreement(own, own_counts)
        mean_headings = _unit(own) * np.sqrt(agreement + (1 - agreement) / sizes)[:, None]
        return self._fits(mean_headings, means, counts)

    def _fits(self, headings: _Array, means: ArrayLike, counts: ArrayLike) -> _Array:
        centres = _unit(means)
        cosine = (headings * centres).sum(axis=1)
        to_blank = np.einsum("nd,bd->nb", headings, self._blanks).max(axis=1, initial=-1)
        cosine -= _BLANK_PENALTY * (to_blank - cosine).clip(0)

        agreement, sizes = self._agreement(means, counts)
        expected = agreement / np.sqrt(agreement + (1 - agreement) / sizes)
        unrelated = (centres * self._clutter).sum(axis=1)
        gap = np.maximum(expected - unrelated, _LEAST_GAP * (1 - expected))
        cut = _LOOSE_CUT + (_TIGHT_CUT - _LOOSE_CUT) * gap / (gap + 1 - expected)
        return np.asarray(EXPECTED_FIT * (1 + (cosine - expected) / (gap * (1 - cut))))

    def noises(self, means: ArrayLike, counts: ArrayLike) -> _Array:
        """The expected squared distance of each mean from its class's true mean."""
        agreement, sizes = self._agreement(means, counts)
        mean_square = np.square(means, dtype=np.float64).sum(axis=1)
        example_square = mean_square / (agreement + (1 - agreement) / sizes)
        return np.asarray((1 - agreement) * example_square / sizes)

    def sizes(self, means: ArrayLike, counts: ArrayLike) -> _Array:
        """The counts, with repeats counted once."""
        return self._agreement(means, counts)[1]

    def _agreement(self, means: ArrayLike, counts: ArrayLike) -> tuple[_Array, _Array]:
        """The expected cosine between two pictures of the class, and the `sizes`."""
        count = self._metric.repeats.sizes(means, counts)
        variance, freedom = self._metric.variance, self._metric.freedom
        square = np.square(means, dtype=np.float64).sum(axis=1)
        unrelated = (_unit(means) * self._clutter).sum(axis=1).clip(0)
        prior = unrelated + _PRIOR_AGREEMENT * (1 - unrelated)
        example_square = 1.0 if self._normalised else square + variance * (1 - 1 / count)
        fleet = 1 - variance / np.maximum(example_square, variance or 1e-30)
        # Without clutter, only the fleet knows how far apart this encoder puts pictures.
        yardstick = 1 - (prior if self._clutter.any() or not freedom else fleet)
        fleet_weight = distinct(freedom + 1, 1 - fleet, yardstick) - 1
        if self._normalised:
            own = (1 - unit_variance(count, square)).clip(-1)
            # The metric may have yet to hear of this prototype's repeats.
            sizes = np.minimum(count, distinct(counts, unit_variance(counts, square), yardstick))
            own_weight = (sizes - 1).clip(0, _OWN_WEIGHT)
            fleet_weight = (fleet_weight - own_weight).clip(0, _FLEET_WEIGHT)
        else:
            own, own_weight, sizes = prior, np.zeros_like(count), count
        total = _PRIOR_WEIGHT * prior + own_weight * own + fleet_weight * fleet
        agreement = total / (_PRIOR_WEIGHT + own_weight + fleet_weight)
        return agreement.clip(_TINY, 1 - _TINY), sizes


def from_log_odds(log_odds: ArrayLike) -> _Array:
    return np.asarray((1 + np.tanh(np.divide(log_odds, 2))) / 2)


def log_odds(shares: ArrayLike) -> _Array:
    """Finite, also for 0 and 1."""
    clipped = np.clip(shares, _TINY, 1 - _TINY)
    return np.asarray(np.log(clipped / (1 - clipped)))


def _unit(rows: ArrayLike) -> _Array:
    """Scale rows to unit length; a row of zeros stays one."""
    array = np.asarray(rows, np.float64)
    lengths = np.linalg.norm(array, axis=1, keepdims=True)
    return np.asarray(array / np.where(lengths > 0, lengths, 1))
