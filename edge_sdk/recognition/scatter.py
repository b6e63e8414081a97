"""What contributions show of the variation within their classes, with repeats counted once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edge_sdk.protocol.items.contribution import LESSON_ID_BYTES, Contribution
from edge_sdk.protocol.items.spread import MAX_DIRECTIONS
from edge_sdk.protocol.merging.looks import Sample, choose_look
from edge_sdk.protocol.merging.repeats import USUAL_VARIANCE, distinct, sameness

# A thousand frames of one video say no more about variation than a few dozen do.
_MAX_WEIGHT = 32
# A mean is compared with this many others at most, which keeps the cost linear.
_MAX_COMPARED = 128

_Array = NDArray[np.float64]


@dataclass(frozen=True)
class Scatter:
    """Of one look."""

    rows: _Array
    """`R`, with `R.T @ R` the part of the scatter whose directions are known."""
    trace: float
    """Of all of it."""
    freedom: float
    centre: _Array
    count: float
    size: float
    """The number of distinct examples whose mean would be as sure as `centre` is."""
    yardstick: float


def measure_scatters(
    groups: Iterable[Sequence[Contribution]], dimensions: int, room: int
) -> list[Scatter]:
    """Of each look of several examples, within `room` rows in all, whatever the order given.

    A look's yardstick for repeats is what the looks typically vary by, plus the variance that the
    gap to its nearest neighbour stands for. So classes that are tight and close, as under a fixed
    camera, keep their evidence. A far neighbour raises it no higher than what is usual.
    """
    looks = [look for group in groups for look in _looks(sorted(group, key=_order))]
    looks.sort(key=lambda look: _order(look[0]))
    # A look of one example shows no variation, but it is somebody's neighbour.
    places = [at for at, look in enumerate(looks) if sum(part.count for part in look) > 1]
    dealt = _deal([looks[at] for at in places], dimensions, room)
    sample = {at: _Look(parts) for at, parts in zip(places, dealt, strict=True) if parts}
    if not sample:
        return []
    variances = np.array([look.variance for look in sample.values()])
    typical = variances @ variances / (variances.sum() or 1)  # Repeats cannot water this down.
    neighbours = [
        (sample.get(at) or _Look(look)).centre for at, look in enumerate(looks[:_MAX_COMPARED])
    ]
    centres = np.array([look.centre for look in sample.values()])
    squares = _squared_distances(centres, np.array(neighbours))
    squares[np.array(list(sample))[:, None] == np.arange(len(neighbours))] = np.inf
    gaps = squares.min(axis=1) / 2
    usual = USUAL_VARIANCE * (np.square(centres).sum(axis=1) + variances)
    return list(map(_Look.scatter, sample.values(), np.minimum(typical + gaps, usual)))


class _Look:
    """Its contributions, as arrays."""

    def __init__(self, parts: Sequence[Contribution]) -> None:
        self._parts = parts
        self._means = np.array([part.mean for part in parts], np.float64)
        self._counts = np.array([part.count for part in parts], np.float64)
        self._variances = np.array([part.spread.variance for part in parts])
        self.centre = self._counts @ self._means / self._counts.sum()

    @cached_property
    def variance(self) -> float:
        """With every example taken at its word."""
        squares = self._variances + np.square(self._means - self.centre).sum(axis=1)
        return float(self._counts @ squares / max(self._counts.sum() - 1, 1))

    def scatter(self, yardstick: float) -> Scatter:
        dimensions = len(self.centre)
        halves = (np.frombuffer(part.spread.directions, "<f2") for part in self._parts)
        axes = [one.reshape(-1, dimensions)[:MAX_DIRECTIONS].astype(np.float64) for one in halves]
        sizes = self._views(axes, yardstick)
        weights, shares = sizes.clip(max=_MAX_WEIGHT), 1 / self._copies(sizes, yardstick)
        scales = shares * (weights - 1) * sizes.clip(2) / (sizes.clip(2) - 1)
        blocks = [one * np.sqrt(scale) for one, scale in zip(axes, scales, strict=True) if scale]
        weights *= shares
        offsets = self._means - weights @ self._means / weights.sum()
        offsets *= np.sqrt(weights * np.clip(shares.sum() - 1, 0, 1))[:, None]
        count = float(self._counts.sum())
        noise = float(np.square(self._counts / count) @ (1 / (shares * sizes)))
        return Scatter(
            np.concatenate([offsets if len(offsets) > 1 else offsets[:0], *blocks]),
            float(np.square(offsets).sum() + scales @ self._variances),
            max(float(weights.sum()) - 1, 0),
            self.centre,
            count,
            max(1 / noise, 1),
            yardstick,
        )

    def _views(self, axes: Sequence[_Array], yardstick: float) -> _Array:
        """How many distinct examples each contribution holds.

        Repeats of `j + 1` pictures vary along `j` directions, and hardly at all beside them.
        """
        explained = np.zeros((len(axes), 1 + MAX_DIRECTIONS))
        for row, one in zip(explained, axes, strict=True):
            row[1 : 1 + len(one)] = np.einsum("rd,rd->r", one, one)
        counts, spent = self._counts[:, None], np.arange(1 + MAX_DIRECTIONS)
        others = (counts - spent).clip(1)
        beside = (self._variances[:, None] - explained.cumsum(axis=1)) * counts
        views = spent + distinct(others, beside / (others - 1).clip(1), yardstick)
        return np.asarray(views.min(axis=1))

    def _copies(self, sizes: _Array, yardstick: float) -> _Array:
        """How often each contribution is there, to judge by the means that are all but its own."""
        if len(sizes) == 1:
            return np.ones(1)
        squares = _squared_distances(self._means, self._means[:_MAX_COMPARED])
        same = sameness(squares / (1 / sizes[:, None] + 1 / sizes[:_MAX_COMPARED]), yardstick)
        np.fill_diagonal(same, 0)
        compared = same.shape[1] - (np.arange(len(sizes)) < same.shape[1])
        return np.asarray(1 + (len(sizes) - 1) * same.sum(axis=1) / compared)


def _order(part: Contribution) -> tuple[bytes, bytes]:
    return part.batch.id, part.mean.tobytes()


def _looks(group: Sequence[Contribution]) -> Iterable[list[Contribution]]:
    """One contribution for each lesson, by look: the gap between two looks is no variation."""
    lessons = {part.batch.id[:LESSON_ID_BYTES]: part for part in reversed(group)}
    if len(lessons) == 1:
        return [list(lessons.values())]
    looks: dict[str, list[Contribution]] = {}
    samples: dict[str, Sample] = {}
    for part in reversed(lessons.values()):
        look = choose_look("", sample := Sample.of(part), samples)
        samples[look] = samples[look].joined(sample) if look in samples else sample
        looks.setdefault(look, []).append(part)
    return looks.values()


def _deal(
    looks: Sequence[Sequence[Contribution]], dimensions: int, room: int
) -> list[list[Contribution]]:
    """As many contributions as there is room for, from many looks."""
    sample: list[list[Contribution]] = [[] for _ in looks]
    # Dealt in pairs, because one single image says nothing about variation.
    turns = sorted(
        (place // 2, number, place)
        for number, look in enumerate(looks)
        for place in range(len(look))
    )
    for _, number, place in turns:
        part = looks[number][place]
        room -= 1 + min(len(part.spread.directions) // (2 * dimensions), MAX_DIRECTIONS)
        if room < 0:
            break
        sample[number].append(part)
    return sample


def _squared_distances(rows: _Array, others: _Array) -> _Array:
    squares = np.einsum("nd,nd->n", rows, rows)[:, None] + np.einsum("nd,nd->n", others, others)
    return np.asarray((squares - 2 * rows @ others.T).clip(0))
