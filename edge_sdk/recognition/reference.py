"""What good items look like, how far a picture is from that, and how far is too far.

docs/internals/reference.md gives the reasons for the constants.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Floats
from edge_sdk.protocol.items.reference import (
    MAX_SCORE,
    Reference,
    centres_for,
    merge_centres,
    merge_references,
)
from edge_sdk.protocol.merging.centres import cluster, sums_by, to_steps, unit

DEFAULT_FALSE_REJECTS = 0.05
LEAST_PATCHES = 8
"""Every centre averages this many patches or more."""
SMALL_LESSON = 4
"""Up to this many pictures are taken for corrections, and not for a fair sample."""

_WORST_SHARE = 0.01
_LEVEL_SHARE = 0.5
_FEW_PICTURES = 0.2
_GUESS_MARGIN = 1.25
_ODD_SHARPNESS = 0.5
_WELL_FOUNDED = 10
_LEAST_THRESHOLD = 0.001
_FENCE_DEVIATIONS, _LEAST_FENCE, _LEAST_FOR_A_FENCE = 5.0, 1.15, 4
_PINNED_SHARE, _FLOOR_MARGIN = 0.02, 1.03


def heat_of(patches: Floats, centres: Floats, level: float) -> Floats:
    """Each patch's distance to its nearest centre, less half of what the whole picture shares.

    Only what good pictures share is forgiven, or a wholly foreign picture would look calm.
    """
    distances = _distances(patches, centres)
    return np.asarray(distances - _LEVEL_SHARE * min(float(np.median(distances)), level))


def score_of(heat: Floats) -> float:
    worst = max(1, round(_WORST_SHARE * heat.size))
    return float(np.partition(heat.ravel(), -worst)[-worst:].mean())


def pictures_for(false_rejects: float) -> int:
    """One new picture in n + 1 scores above n others, whatever their distribution."""
    return math.ceil(1 / false_rejects - 1 - 1e-9)


def threshold_of(reference: Reference, false_rejects: float, among: int | None = None) -> float:
    """The highest score, if there are too few for that rate.

    `among` says of how many pictures the scores are the highest, if not of all that were scored.
    """
    rank = max(1, math.floor(false_rejects * ((among or reference.scored) + 1) + 1e-9))
    chosen = reference.scores[:rank][-1] if reference.scored else reference.guess
    return max(float(chosen) * _inflation(reference.scored), reference.floor, _LEAST_THRESHOLD)


def failing_regions(heat: Floats, threshold: float) -> Iterator[tuple[slice, slice]]:
    """The rows and columns around each group of touching patches that are above the threshold."""
    left = {(int(row), int(column)) for row, column in np.argwhere(heat > threshold)}
    while left:
        group = [left.pop()]
        for row, column in group:
            near = {(row + down, column + across) for down in (-1, 0, 1) for across in (-1, 0, 1)}
            group += near & left
            left -= near
        rows, columns = zip(*group, strict=True)
        yield slice(min(rows), max(rows) + 1), slice(min(columns), max(columns) + 1)


@dataclass
class Good:
    """A good picture's patches, in a byte a number."""

    upright: NDArray[np.int8]
    sight: int | None
    """The same in near-identical pictures. None if the earlier reference has seen this sight."""
    sharpness: float
    turned: list[NDArray[np.int8]] = field(default_factory=list)

    def add_turned(self, patches: Floats) -> None:
        """Half of them will do, like the black squares of a chessboard."""
        rows, columns = np.indices(patches.shape[:2])
        self.turned.append(to_steps(patches[(rows + columns + len(self.turned)) % 2 == 0]))


class Fit(NamedTuple):
    reference: Reference
    """Of the new pictures alone."""
    odd: list[int]
    """The places of those that look damaged or blurred."""


def fit(space: str, goods: Sequence[Good], earlier: Reference | None) -> Fit:
    """Each sight is scored against the others and the `earlier` reference, as a new one will be."""
    clusters = _Clusters(goods)
    scores, levels = _cross_validate(goods, clusters, earlier)
    by_sight = defaultdict[int | None, list[float]](list)
    for place, score in scores.items():
        by_sight[goods[place].sight].append(score)
    held_out = np.array([*map(np.median, by_sight.values())], np.float32)
    fence, sharp = _fence(held_out, earlier), _usual_sharpness(goods, earlier)
    odd = [
        place
        for place, one in enumerate(goods)
        if scores.get(place, 0) > fence or one.sharpness < _ODD_SHARPNESS * sharp
    ]
    usual = [place for place in range(len(goods)) if place not in odd]
    guess, level = (0.0, 0.0) if scores else _guess(goods[0], earlier)
    reference = Reference(
        space,
        len(goods),
        clusters.centres(),
        np.sort(held_out.clip(0, min(fence, _ceiling(held_out, earlier))))[::-1],
        len(held_out),
        guess=guess,
        floor=0.0,
        level=max([level, *(levels.get(place, 0) for place in usual)]),
        sharpness=min([sharp, *(goods[place].sharpness for place in usual)]),
        against=_against(goods, earlier),
    )
    return Fit(reference, odd)


def correcting(new: Reference, earlier: Reference | None, rejected: Sequence[Good]) -> Reference:
    """So that these of its pictures pass, also when it is merged with `earlier` and later ones."""
    is_pinned = np.zeros(len(new.centres), bool)
    for patches in (unit(one.upright) for one in rejected):
        order = np.argsort(-_distances(patches, (earlier or new).centres))
        worst = patches[order[: math.ceil(_PINNED_SHARE * len(order))]]
        is_pinned[(worst @ new.centres.T).argmax(axis=1)] = True
    centres = np.concatenate([new.centres[is_pinned], new.centres[~is_pinned]])
    new = replace(new, centres=centres, pinned=int(is_pinned.sum()))
    merged = merge_references([earlier, new] if earlier else [new])
    heats = (heat_of(unit(one.upright), merged.centres, merged.level) for one in rejected)
    return replace(new, floor=min(_FLOOR_MARGIN * max(map(score_of, heats)), MAX_SCORE))


def is_outgrown(sketch: Reference, others_scored: int) -> bool:
    """Whether it was scored against so few that it should be again."""
    is_double = sketch.against and not sketch.scored
    enough = max(2 * sketch.against, _LEAST_FOR_A_FENCE)
    return not is_double and sketch.against < _WELL_FOUNDED and others_scored >= enough


def rescored(sketch: Reference, goods: Sequence[Good], others: Reference) -> Fit:
    new, odd = fit(sketch.space, goods, others)
    scores = new.scores[: max(sketch.scored, 1)]
    new = replace(new, pictures=sketch.pictures, centres=sketch.centres, floor=sketch.floor)
    return Fit(replace(new, pinned=sketch.pinned, scores=scores, scored=len(scores)), odd)


class _Clusters:
    """Leaving pictures out subtracts their patches, which spares clustering again."""

    def __init__(self, goods: Sequence[Good]) -> None:
        self._parts = [np.concatenate([one.upright, *one.turned]) for one in goods]
        patches, dimensions = sum(map(len, self._parts)), self._parts[0].shape[1]
        most = min(centres_for(dimensions), max(1, patches // (2 * LEAST_PATCHES)))
        self._owners = cluster(self._parts, most, LEAST_PATCHES)
        self._count = max(int(one.max()) for one in self._owners) + 1
        self._sums, self._sizes = self._totals(range(len(goods)))

    def centres(self, without: Sequence[int] = ()) -> Floats:
        sums, sizes = self._totals(without)
        left = self._sizes - sizes
        return unit((self._sums - sums)[left >= np.clip(left.max(), 1, LEAST_PATCHES)])

    def _totals(self, places: Sequence[int]) -> tuple[Floats, NDArray[np.intp]]:
        sums = np.zeros((self._count, self._parts[0].shape[1]), np.float32)
        sizes = np.zeros(self._count, np.intp)
        for place in places:
            sums += sums_by(self._owners[place], unit(self._parts[place]), self._count)
            sizes += np.bincount(self._owners[place], minlength=self._count)
        return sums, sizes


def _against(goods: Sequence[Good], earlier: Reference | None) -> int:
    sights = {one.sight for one in goods} - {None}
    return (max(earlier.scored, 1) if earlier else 0) + max(len(sights) - 1, 0)


def _cross_validate(
    goods: Sequence[Good], clusters: _Clusters, earlier: Reference | None
) -> tuple[dict[int, float], dict[int, float]]:
    """The scores and the levels of the pictures that can be held out, by their places."""
    sights = {one.sight for one in goods if one.sight is not None}
    inflation = _inflation(_against(goods, earlier))
    scores, levels = dict[int, float](), dict[int, float]()
    for sight in sights if earlier or len(sights) > 1 else ():
        out = [place for place, one in enumerate(goods) if one.sight == sight]
        rest = clusters.centres(out)
        if earlier:
            rest = merge_centres([rest, earlier.centres], centres_for(rest.shape[1]))
        for place in out:
            score, levels[place] = _held_out(goods[place], rest)
            scores[place] = score / inflation
    return scores, levels


def _distances(patches: Floats, centres: Floats) -> Floats:
    return np.asarray(1 - (patches @ centres.T).max(axis=-1)).clip(0)


def _held_out(good: Good, centres: Floats) -> tuple[float, float]:
    """Its score and its level."""
    distances = _distances(unit(good.upright), centres)
    level = float(np.median(distances))
    return score_of(distances) - _LEVEL_SHARE * level, min(level, MAX_SCORE)


def _guess(good: Good, earlier: Reference | None) -> tuple[float, float]:
    """With one sight, its turned views must stand in for other pictures. Gives a level too."""
    if earlier:  # Which may be forgotten later.
        return float(max([earlier.guess, *earlier.scores[:1]])), earlier.level
    others = replace(good, upright=good.upright[:0]) if good.turned else good
    score, level = _held_out(good, _Clusters([others]).centres())
    return min(_GUESS_MARGIN * score / _inflation(1), MAX_SCORE), level


def _usual_sharpness(goods: Sequence[Good], earlier: Reference | None) -> float:
    if earlier and len(goods) <= SMALL_LESSON:
        return earlier.sharpness
    return float(np.median([one.sharpness for one in goods]))


def _inflation(pictures: int) -> float:
    """Against few pictures, good ones score higher by about this much."""
    return 1 + _FEW_PICTURES / max(pictures, 1)


def _fence(scores: Floats, earlier: Reference | None) -> float:
    """A lesson that is large enough is judged by itself: it may be from another camera."""
    if len(scores) < _LEAST_FOR_A_FENCE and earlier:
        scores = np.concatenate([scores, earlier.scores])
    if len(scores) < _LEAST_FOR_A_FENCE:
        return MAX_SCORE
    middle = float(np.median(scores))
    by_spread = middle + _FENCE_DEVIATIONS * float(np.median(np.abs(scores - middle)))
    return min(max(by_spread, middle * (_LEAST_FENCE + 1 / len(scores))), MAX_SCORE)


def _ceiling(scores: Floats, earlier: Reference | None) -> float:
    """Corrections are picked for their high scores, which must not become the threshold."""
    enough = pictures_for(DEFAULT_FALSE_REJECTS)
    if earlier and earlier.scored >= enough and len(scores) <= SMALL_LESSON:
        return threshold_of(earlier, DEFAULT_FALSE_REJECTS) / _inflation(earlier.scored)
    return MAX_SCORE
