"""Where objects are: two linear heads on patches, and a vote. See docs/internals/finder.md.

Boxes are in shares of the picture's sides outside this module, and in patches inside it.
"""

import heapq
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.protocol.items.finder import HEADS, MAX_TILES, Finder, rank_for
from edge_sdk.protocol.merging.regressions import Regression
from edge_sdk.recognition.boxes import Boxes, overlaps

DEFAULT_CONFIDENCE = 0.3
MOST_OBJECTS = 1000

_RIDGES = {"centres": 1.0, "boxes": 0.25}
# An object is a bell at its centre, with these shares of its sides as deviations, or these patches.
_SPREAD, _LEAST_SPREAD = 0.22, 0.5
# Patches this high on the bell learn the box. Each object weighs as one with a bell of that mass.
_ON_THE_BELL, _MASS = 0.4, 8.0
_RAREST = 16.0
_USUAL_SIDE, _LEAST_SIDE = 4.0, 1.5
_LEAST_VOTE, _MOST_VOTERS, _CANDIDATES_AT_ONCE = 0.15, 4096, 128
# Overlaps: of two votes for one object; of a vote that counts in full; of one that stays free.
_SAME, _AGREEING, _UNRELATED = 0.5, 0.7, 0.2
_SPENT = 0.6


def tiles_for(boxes: Boxes, columns: int, rows: int) -> int:
    """As many as let the median object span enough patches, if one tile gives this grid."""
    side = math.sqrt(np.median(boxes[:, 2] * columns * boxes[:, 3] * rows))
    return min(math.ceil(_LEAST_SIDE / max(side, 1e-3)), MAX_TILES)


def rarities_of(labels: Sequence[str]) -> list[float]:
    """For each box of a frame, how many times fewer of its boxes have that class than is usual."""
    counts = Counter(labels)
    usual = sum(counts[label] for label in labels) / max(len(labels), 1)
    return [min(usual / counts[label], _RAREST) for label in labels]


class Tally:
    """The sums over some frames that a finder is solved from. They do not grow with the frames."""

    def __init__(self, space: str, dimensions: int) -> None:
        self._space = space
        self._inputs = inputs = dimensions + 1
        self._grams = {name: np.zeros((inputs, inputs)) for name in HEADS}
        self._moments = {name: np.zeros((inputs, outputs)) for name, outputs in HEADS.items()}
        self._tiles: list[int] = []

    def add(self, patches: Floats, boxes: Boxes, tiles: int) -> None:
        """`patches` is (rows, columns, dimensions). Each box has its rarity as a fifth number."""
        rows, columns, _ = patches.shape
        boxes, given = np.split(
            boxes.reshape(-1, 5) * (columns, rows, columns, rows, 1), [4], axis=1
        )
        boxes[:, 2:] = boxes[:, 2:].clip(_LEAST_SPREAD / 2)
        heights, weights, rarities = np.zeros((3, rows, columns))
        owners = np.zeros((rows, columns), np.intp)
        for number, (across, down) in enumerate(zip(*_bells(boxes, columns, rows), strict=True)):
            bell = np.outer(down, across)
            higher = bell > heights
            heights[higher], owners[higher] = bell[higher], number
            weights[higher] = bell[higher] * _MASS / bell.sum()
            rarities[higher] = given[number]
        stress = 1 + heights * (rarities - 1).clip(0)
        flat = patches.reshape(rows * columns, -1)
        self._add("centres", flat, heights.reshape(-1, 1), stress.ravel())
        ys, xs = np.nonzero(heights > _ON_THE_BELL)
        corners, sides = np.split(boxes[owners[ys, xs]], 2, axis=1)
        offsets = (corners + sides / 2 - np.stack([xs, ys], axis=1) - 0.5) / sides
        targets = np.hstack([offsets, np.log(sides / _USUAL_SIDE)])
        self._add("boxes", patches[ys, xs], targets, (weights * rarities)[ys, xs])
        self._tiles.append(tiles)

    def solve(self) -> Finder:
        frames = len(self._tiles)
        rank = rank_for(frames, self._inputs)
        heads = {
            name: Regression.solve(self._grams[name], self._moments[name], _RIDGES[name], rank)
            for name in HEADS
        }
        return Finder(self._space, frames, sum(self._tiles) / frames, heads)

    def _add(self, head: str, patches: Floats, targets: Boxes, weights: Boxes) -> None:
        roots = np.sqrt(weights, dtype=np.float32)[:, None]
        inputs = np.hstack([patches, np.ones_like(roots)])
        inputs *= roots
        self._grams[head] += inputs.T @ inputs
        self._moments[head] += inputs.T @ (targets.astype(np.float32) * roots)


def locate(finder: Finder, patches: Floats, least: float) -> tuple[Boxes, list[float]]:
    """The boxes of at least this confidence, and their confidences, the highest first.

    Each object that is taken spends the votes for it, so they cannot also carry a near copy.
    """
    poll = _Poll(finder, patches)
    queue = [(-confidence, at) for at, confidence in enumerate(poll.confidences())]
    heapq.heapify(queue)
    open_, taken, confidences = np.ones(len(queue), bool), list[int](), list[float]()
    while queue and -queue[0][0] >= least and len(taken) < MOST_OBJECTS:
        _, at = heapq.heappop(queue)
        if not open_[at]:
            continue
        box = poll.candidates[at : at + 1]
        (confidence,) = poll.confidences(box)
        if confidence < least or (queue and confidence < -queue[0][0]):
            heapq.heappush(queue, (-confidence, at))  # Confidences only ever fall.
            continue
        taken.append(at)
        confidences.append(min(confidence, 1.0))
        poll.spend(box)
        open_ &= overlaps(box, poll.candidates)[0] < _SAME
    rows, columns, _ = patches.shape
    return poll.candidates[taken] / (columns, rows, columns, rows), confidences


class _Poll:
    """Each patch that looks like part of an object votes for a box.

    einsum stays on this thread, where `@` would wake BLAS's pool against onnxruntime's.
    """

    def __init__(self, finder: Finder, patches: Floats) -> None:
        self._rows, self._columns, _ = patches.shape
        weights = np.ascontiguousarray(np.hstack([finder.heads[name].weights for name in HEADS]).T)
        outputs = np.einsum("rcd,kd->rck", patches, weights[:, :-1]).reshape(-1, len(weights))
        outputs += weights[:, -1]
        strongest = np.argsort(-outputs[:, 0], kind="stable")[:_MOST_VOTERS]
        voters = strongest[outputs[strongest, 0] > _LEAST_VOTE]
        outputs, (self._ys, self._xs) = outputs[voters], np.divmod(voters, self._columns)
        self._strengths = outputs[:, 0].clip(max=1.2)
        whole = np.array([self._columns, self._rows], np.float32)
        sides = (_USUAL_SIDE * np.exp(outputs[:, 3:].clip(-4, 8))).clip(max=1.5 * whole)
        centres = np.stack([self._xs, self._ys], axis=1) + 0.5 + outputs[:, 1:3] * sides
        low, high = ((centres + side).clip(0, whole) for side in (-sides / 2, sides / 2))
        self._votes = np.hstack([low, high - low]).astype(np.float32)
        self.candidates = np.concatenate(list(map(self._consensus, _in_blocks(self._votes))))
        """For each vote, the mean of those for the same object."""

    def confidences(self, boxes: Boxes | None = None) -> list[float]:
        """How much of a box's bell the agreeing votes fill, whatever its size."""
        found: list[float] = []
        for block in _in_blocks(self.candidates if boxes is None else boxes):
            across, down = _bells(block, self._columns, self._rows)
            agreement = (overlaps(block, self._votes) / _AGREEING).clip(max=1)
            filled = np.einsum(
                "bv,bv,bv,v->b", across[:, self._xs], down[:, self._ys], agreement, self._strengths
            )
            whole = np.square(across).sum(axis=1) * np.square(down).sum(axis=1)
            found += (filled / whole.clip(1e-9)).tolist()
        return found

    def spend(self, box: Boxes) -> None:
        self._strengths *= np.interp(overlaps(box, self._votes)[0], [_UNRELATED, _SPENT], [1, 0])

    def _consensus(self, votes: Boxes) -> Boxes:
        weights = (overlaps(votes, self._votes) > _SAME) * self._strengths
        sums = np.einsum("bv,kv->bk", weights, np.ascontiguousarray(self._votes.T))
        return np.asarray(sums / weights.sum(axis=1, keepdims=True).clip(1e-9))


def _bells(boxes: Boxes, columns: int, rows: int) -> tuple[Boxes, Boxes]:
    """Each box's bell is the outer product of its row in each."""

    def along(axis: int, patches: int) -> Boxes:
        start, side = boxes[:, axis, None], boxes[:, axis + 2, None]
        offsets = np.arange(0.5, patches, dtype=boxes.dtype) - start - side / 2
        return np.asarray(np.exp(-np.square(offsets / (_SPREAD * side).clip(_LEAST_SPREAD)) / 2))

    return along(0, columns), along(1, rows)


def _in_blocks(boxes: Boxes) -> list[Boxes]:
    return np.split(boxes, range(_CANDIDATES_AT_ONCE, len(boxes), _CANDIDATES_AT_ONCE))
