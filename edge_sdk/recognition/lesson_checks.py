"""Warnings about a lesson: a stray image, a class taught twice, a picture under two labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.errors import Notice
from edge_sdk.recognition.rows import Memory
from edge_sdk.recognition.scoring import Scorer

_SHOWN = 3
# Far under the threshold for unknowns, which one good image in ten may miss.
_STRAY_SCORE = 0.22
# Two samples of one class have means whose squared distance is about 1 times their noise.
# Between very small samples that says little, so those must be much closer.
_TWIN, _TWIN_OF_FEW, _FEW = 1.1, 0.25, 3
# The share of a class's variance within which two vectors show the same picture.
_SAME_PICTURE = 0.02
# Corrections come a few at a time; the limit keeps the cost of a bulk lesson linear.
_MAX_CORRECTIONS = 32
# Two vectors are at least as far apart as their first few numbers are, which rules out most.
_GLANCE = 16


@dataclass(frozen=True)
class Reviewer:
    """Compares a lesson with what was known before it. Every vector is as the encoder gave it."""

    scorer: Scorer
    memory: Memory

    def warnings(
        self, label: str, vectors: Floats, names: Sequence[str], variant: str
    ) -> list[Notice]:
        own = self.memory.prototypes.of([self.memory.numbers.get(label, -1)]).tolist()
        found = self._contradictions(label, vectors, names)
        found += self._strays(label, vectors, names, [] if variant else own)
        return found if own else found + self._twin(label, vectors)

    def _strays(
        self, label: str, vectors: Floats, names: Sequence[str], own: list[int]
    ) -> list[Notice]:
        """Each image must fit a prototype of its class, or the rest of the lesson."""
        count, rows = len(vectors), self.memory.prototypes
        scores = [self.scorer.scores(vectors, rows.vectors[[at]], rows.counts[[at]]) for at in own]
        mostly_new = bool(own) and np.median(np.max(scores, axis=0)) < _STRAY_SCORE
        if mostly_new and count >= _FEW:
            cause = f"Most of these images look unlike the class '{label}' so far."
            advice = "If they show another look of it, teach them as a variant instead."
            return [Notice("unlike-class", cause, advice)]
        if count >= _FEW:
            others = (vectors.sum(axis=0, dtype=np.float64) - vectors) / (count - 1)
            scores.append(self.scorer.scores(vectors, others, [count - 1]))
        if not scores:
            return []
        best = np.max(scores, axis=0)
        strays = [names[at] for at in np.argsort(best, kind="stable") if best[at] < _STRAY_SCORE]
        unlike = f"unlike the other images of '{label}'"
        return _some(
            [Notice("stray-image", f"{name} looks {unlike}.") for name in strays], f"look {unlike}"
        )

    def _twin(self, label: str, vectors: Floats) -> list[Notice]:
        rows = self.memory.prototypes
        if not rows.live.any():
            return []
        count, mean = len(vectors), vectors.mean(axis=0)
        squares = _squared_distances(rows.vectors, mean[np.newaxis])[0]
        row = int(np.where(rows.live, squares, np.inf).argmin())
        counts = np.array([count, rows.counts[row]])
        means = [mean, rows.vectors[row]]
        noise = self.scorer.noises(means, counts).sum()
        limit = _TWIN if self.scorer.sizes(means, counts).min() >= _FEW else _TWIN_OF_FEW
        if np.square(mean - rows.vectors[row]).sum() > limit * noise:
            return []
        other = self.memory.labels[rows.owners[row]]
        cause = f"The new class '{label}' looks like '{other}'; they may be confused."
        return [Notice("alike-classes", cause)]

    def _contradictions(self, label: str, vectors: Floats, names: Sequence[str]) -> list[Notice]:
        rows = self.memory.examples
        if not len(rows) or len(vectors) > _MAX_CORRECTIONS:
            return []
        foreign = rows.live & (rows.owners != self.memory.numbers.get(label, -1))
        limits = _SAME_PICTURE * self.scorer.noises(vectors, [1])
        glances = _squared_distances(rows.vectors[:, :_GLANCE].copy(), vectors[:, :_GLANCE])
        lines = []
        for name, vector, glance, limit in zip(names, vectors, glances, limits, strict=True):
            close = np.flatnonzero(foreign & (glance <= limit))
            squares = _squared_distances(rows.vectors[close], vector[np.newaxis])[0]
            if len(close) and squares.min() <= limit:
                row = close[squares.argmin()]
                cause = f"{name} was also taught as '{self.memory.labels[rows.owners[row]]}'."
                advice = f"If that was wrong, forget the example {rows.ids[row]}."
                lines.append(Notice("two-labels", cause, advice, example=str(rows.ids[row])))
        return _some(lines, "were also taught under another label")


def _squared_distances(rows: Floats, vectors: Floats) -> Floats:
    """Of shape (vectors, rows), without a copy of `rows`, which may be large."""
    squares = np.einsum("nd,nd->n", rows, rows) - 2 * (vectors @ rows.T)
    return np.asarray(squares + np.square(vectors).sum(axis=1, keepdims=True))


def _some(notices: list[Notice], predicate: str) -> list[Notice]:
    if len(notices) <= _SHOWN:
        return notices
    total = Notice(notices[0].kind, f"In all, {len(notices):,} images {predicate}.")
    return [*notices[:_SHOWN], total]
