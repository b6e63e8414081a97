"""Warnings about a lesson: a stray image, a class taught twice, a picture under two labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_sdk.base.arrays import Floats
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
    ) -> list[str]:
        own = self.memory.prototypes.of([self.memory.numbers.get(label, -1)]).tolist()
        found = self._contradictions(label, vectors, names)
        found += self._strays(label, vectors, names, [] if variant else own)
        return found if own else found + self._twin(label, vectors)

    def case_warnings(self, label: str) -> tuple[str, ...]:
        if self.memory.knows(label):
            return ()
        folded = label.casefold()
        return tuple(
            f"'{label}' is a new class, which differs from '{other}' only in case."
            for other in sorted(one for one in self.memory.labels if one.casefold() == folded)
            if self.memory.knows(other)
        )

    def _strays(
        self, label: str, vectors: Floats, names: Sequence[str], own: list[int]
    ) -> list[str]:
        """Each image must fit a prototype of its class, or the rest of the lesson."""
        count, rows = len(vectors), self.memory.prototypes
        scores = [self.scorer.scores(vectors, rows.vectors[[at]], rows.counts[[at]]) for at in own]
        mostly_new = bool(own) and np.median(np.max(scores, axis=0)) < _STRAY_SCORE
        if mostly_new and count >= _FEW:
            return [
                f"Most of these images look unlike the class '{label}' so far. "
                "If they show another look of it, teach them as a variant instead."
            ]
        if count >= _FEW:
            others = (vectors.sum(axis=0, dtype=np.float64) - vectors) / (count - 1)
            scores.append(self.scorer.scores(vectors, others, [count - 1]))
        if not scores:
            return []
        best = np.max(scores, axis=0)
        strays = [names[at] for at in np.argsort(best, kind="stable") if best[at] < _STRAY_SCORE]
        lines = [f"{name} looks unlike the other images of '{label}'." for name in strays[:_SHOWN]]
        return lines + _more(len(strays), f"look unlike the other images of '{label}'")

    def _twin(self, label: str, vectors: Floats) -> list[str]:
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
        return [f"The new class '{label}' looks like '{other}'; they may be confused."]

    def _contradictions(self, label: str, vectors: Floats, names: Sequence[str]) -> list[str]:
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
                lines.append(
                    f"{name} was also taught as '{self.memory.labels[rows.owners[row]]}'. If that "
                    f"was wrong, run `edge-sdk forget --example {rows.ids[row]}`."
                )
        return lines[:_SHOWN] + _more(len(lines), "were also taught under another label")


def _squared_distances(rows: Floats, vectors: Floats) -> Floats:
    """Of shape (vectors, rows), without a copy of `rows`, which may be large."""
    squares = np.einsum("nd,nd->n", rows, rows) - 2 * (vectors @ rows.T)
    return np.asarray(squares + np.square(vectors).sum(axis=1, keepdims=True))


def _more(total: int, predicate: str) -> list[str]:
    return [f"In all, {total:,} images {predicate}."] if total > _SHOWN else []
