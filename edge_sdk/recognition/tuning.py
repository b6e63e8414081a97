"""Finds the cuts that give what a user asks for, from trials."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_sdk.recognition.cuts import DEFAULT_CUTS, Cuts
from edge_sdk.recognition.trials import Trials

# Trials hold no unrelated pictures, so they cannot show that a still lower threshold is safe.
_THRESHOLDS = np.arange(30, 100) / 100
_PROBABILITIES = np.append(np.arange(0, 990, 5), [990, 993, 995, 997, 998, 999]) / 1000
# Moving the threshold by 0.1 must answer a further 3% of the pictures. Less may be chance.
_MOVING_THRESHOLD = 0.3
_TIE = 1e-9
_FEWEST_ANSWERS = 10

_Grid = NDArray[np.float64]


@dataclass(frozen=True)
class Figures:
    """What some cuts did in the trials. A share is None where there is nothing to take it of."""

    answered: float | None
    right: float | None
    """Of the answers that were given."""
    kept: float | None
    """Of the answers that would have been right."""
    refused: float | None
    """Of the untaught look-alikes: each picture, with its own class left out."""


class Tuner:
    """It counts once what every pair of cuts would let through."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        best, rivals = trials.records["best"], trials.records["rival"]
        self._answered, self._right = _passing(best), _passing(best[trials.right])
        self._look_alikes = _passing(rivals)

    def figures(self, cuts: Cuts) -> Figures:
        best, rivals, right = (
            *(self._trials.records[k] for k in ("best", "rival")),
            self._trials.right,
        )
        answered, tried = _passes(best, cuts), rivals[rivals["score"] > 0]
        shares = answered, right[answered], answered[right], ~_passes(tried, cuts)
        return Figures(*(float(one.mean()) if len(one) else None for one in shares))

    def for_right(self, share: float, *, least_probability: float = 0) -> Cuts | None:
        """Those that answer most, of the cuts at which this share is right, if there are any."""
        enough = min(_FEWEST_ANSWERS, len(self._trials) / 4)
        allowed = (self._right >= share * self._answered - _TIE) & (
            self._answered >= max(enough, 1)
        )
        allowed &= least_probability <= _PROBABILITIES + _TIE
        moved = np.abs(_THRESHOLDS - DEFAULT_CUTS.threshold)[:, None]
        return _best(
            self._answered / max(len(self._trials), 1) - _MOVING_THRESHOLD * moved, allowed
        )

    def for_keeping(self, share: float) -> Cuts | None:
        """Those that refuse most look-alikes, of the cuts that keep this share of right answers."""
        would_be = self._trials.right.sum()
        # A new picture falls below the lowest of n others one time in n + 1.
        wanted = min(share * (would_be + 1), would_be)
        return _best(-self._look_alikes, (self._right >= wanted - _TIE) & (would_be > 0))


def _passes(answers: NDArray[np.void], cuts: Cuts) -> NDArray[np.bool_]:
    scores, probabilities = answers["score"], answers["probability"]
    return np.asarray((scores >= cuts.threshold) & (probabilities >= cuts.min_probability))


def _passing(answers: NDArray[np.void]) -> _Grid:
    """How many pass, for each threshold and each least probability."""
    edges = np.append(_THRESHOLDS, 2), np.append(_PROBABILITIES, 2)
    counts = np.histogram2d(answers["score"], answers["probability"], edges)[0]
    return np.asarray(counts[::-1, ::-1].cumsum(axis=0).cumsum(axis=1)[::-1, ::-1])


def _best(merits: _Grid, allowed: NDArray[np.bool_]) -> Cuts | None:
    """Among equals, the nearest to the defaults."""
    if not allowed.any():
        return None
    threshold, least = DEFAULT_CUTS
    moved = np.abs(_THRESHOLDS - threshold)[:, None] + np.abs(_PROBABILITIES - least)
    place = np.where(allowed, merits - _TIE * moved, -np.inf).argmax()
    row, column = divmod(int(place), len(_PROBABILITIES))
    return Cuts(float(_THRESHOLDS[row]), float(_PROBABILITIES[column]))
