"""Tries a classifier on labelled vectors, or on its own examples by leaving them out in turn.

Each vector is tried twice: as it is, and with its class left out, as an untaught look-alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Floats
from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.protocol.items.contribution import EXAMPLE_ID_BYTES, Batch, Contribution, batch_id
from edge_sdk.protocol.metric import Metric
from edge_sdk.recognition.classifier import Classifier, Weighing
from edge_sdk.recognition.fitting import MAX_FIT_CONTRIBUTIONS, fit_metric
from edge_sdk.recognition.rows import Memory

FOLDS = 5
UNTAUGHT = -1
_BLOCK_ROWS = 256
_MOST_TO_SEAL = 64

_Numbers = NDArray[np.intp]
_ANSWER = np.dtype([("owner", np.intp), ("probability", "f8"), ("score", "f8")])
_TRIAL = np.dtype(
    [("row", np.intp), ("truth", np.intp), ("own", "f8"), ("best", _ANSWER), ("rival", _ANSWER)]
)


@dataclass(frozen=True)
class Trials:
    """Classes are numbered as in the classifier's memory."""

    records: NDArray[np.void]
    """For each vector: its `row`, its `truth`, and the probability `own` that this got. Then the
    `owner`, `probability` and `score` of the `best` class, and of the `rival` that wins without the
    true one. The rival of a classifier's only class has a score of 0."""

    @classmethod
    def of_answers(cls, answers: Sequence[tuple[bool, float, float]]) -> "Trials":
        """From whether each was right, its probability and its score. They have no rivals."""
        records = np.zeros(len(answers), _TRIAL)
        records["best"] = [(not right, probability, score) for right, probability, score in answers]
        return cls(records)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray(self.records["best"]["owner"] == self.records["truth"])

    @property
    def taught(self) -> NDArray[np.bool_]:
        return np.asarray(self.records["truth"] != UNTAUGHT)

    @property
    def accuracy(self) -> float | None:
        """On the taught classes, if every vector is answered."""
        return float(self.right[self.taught].mean()) if self.taught.any() else None


def try_vectors(classifier: Classifier, vectors: Floats, labels: Sequence[str]) -> Trials:
    present = set(classifier.classes().tolist())
    numbers = (classifier.memory.numbers.get(label, UNTAUGHT) for label in labels)
    truths = np.array([number if number in present else UNTAUGHT for number in numbers], np.intp)
    return Trials(_tried(classifier, vectors, truths, np.arange(len(truths))))


def leave_out_examples(classifier: Classifier) -> Trials:
    """Try a fifth of each class's examples at a time, on a classifier that never saw them.

    Its memory is tidy. A class's only example is not tried.
    """
    memory = classifier.memory
    vectors, owners = memory.examples.vectors, memory.examples.owners
    looks = _Looks(memory)
    folds = np.where(looks.others_of(owners) > 0, _folds(owners), -1)
    # A metric that was fitted to an example has learned to overlook how that one differs.
    refits = 2 * len(owners) >= memory.prototypes.counts.sum()
    records = [np.zeros(0, _TRIAL)]
    for fold in range(FOLDS):
        if len(out := np.flatnonzero(folds == fold)):
            groups = looks.groups(folds != fold)
            metric = _fitted(groups) if refits and groups else classifier.metric
            without = Classifier(
                looks.memory_of(groups),
                metric=metric,
                normalised=classifier.normalised,
                plain=classifier.plain,
                background=classifier.background,
            )
            records.append(_tried(without, vectors[out], owners[out], out))
    return Trials(np.sort(np.concatenate(records), order="row"))


def classifier_of(vectors: Floats, labels: Sequence[str], info: EncoderInfo) -> Classifier:
    """As a device would have it that was taught just these, a class at a time."""
    rows: dict[str, list[int]] = {}
    for row, label in enumerate(labels):
        rows.setdefault(label, []).append(row)
    groups = {number: vectors[some] for number, some in enumerate(rows.values())}
    memory = Memory.of(
        list(rows),
        [len(group) for group in groups.values()],
        np.array([group.mean(axis=0) for group in groups.values()]),
        example_ids=list(map(str, range(len(labels)))),
        example_labels=labels,
        example_vectors=vectors,
    )
    options = {"normalised": info.normalised, "plain": False}
    return Classifier(memory, metric=_fitted(groups), background=info.background, **options)


class _Looks:
    """Each prototype as the sum of this device's examples and of what others taught."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        prototypes, examples = memory.prototypes, memory.examples
        self._rows = np.full(len(examples), -1)
        """For each example, the nearest prototype of its class."""
        of_class = dict(_grouped(prototypes.owners))
        for owner, some in _grouped(examples.owners):
            if (own := of_class.get(owner)) is not None:
                means = prototypes.vectors[own]
                squares = np.square(means).sum(axis=1) - 2 * examples.vectors[some] @ means.T
                self._rows[some] = own[squares.argmin(axis=1)]
        self._counts = prototypes.counts.copy()
        self._sums = prototypes.vectors * self._counts[:, None]
        for row, group in self.groups(np.ones(len(examples), bool)).items():
            self._counts[row] -= len(group)
            self._sums[row] -= group.sum(axis=0)
        self._sums[self._counts <= 0] = 0
        self._counts = self._counts.clip(0)

    def others_of(self, owners: _Numbers) -> NDArray[np.float64]:
        """For each example, how many others its class has."""
        size = len(self._memory.labels)
        foreign = np.bincount(self._memory.prototypes.owners, self._counts, size)
        return np.asarray((foreign + np.bincount(owners, minlength=size))[owners] - 1)

    def groups(self, chosen: NDArray[np.bool_]) -> dict[int, Floats]:
        """The vectors of the chosen examples, by their prototype."""
        vectors, rows = self._memory.examples.vectors, np.where(chosen, self._rows, -1)
        return {row: vectors[some] for row, some in _grouped(rows) if row >= 0}

    def memory_of(self, groups: dict[int, Floats]) -> Memory:
        """With just these of the device's examples, and with the same numbers for its classes."""
        sums, counts = self._sums.copy(), self._counts.copy()
        for row, group in groups.items():
            sums[row] += group.sum(axis=0)
            counts[row] += len(group)
        kept, old = np.flatnonzero(counts), self._memory
        prototypes = old.prototypes.chosen(kept)
        prototypes.vectors[:] = sums[kept] / counts[kept, None]
        prototypes.facts["count"] = counts[kept]
        return Memory(old.labels, old.numbers, prototypes, old.examples.chosen(kept[:0]))


def _folds(owners: _Numbers) -> _Numbers:
    """Examples that were taught one after another stay together, as they may be near copies."""
    folds = np.zeros(len(owners), np.intp)
    for owner, some in _grouped(owners):
        folds[some] = (np.arange(len(some)) * FOLDS // len(some) + owner) % FOLDS
    return folds


def _grouped(keys: _Numbers) -> Iterator[tuple[int, _Numbers]]:
    """Each key with its places, in order."""
    order = np.argsort(keys, kind="stable")
    for some in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else ():
        yield int(keys[some[0]]), some


def _fitted(groups: dict[int, Floats]) -> Metric:
    def sealed(number: int) -> Contribution:
        vectors = groups[number][:: -(-len(groups[number]) // _MOST_TO_SEAL)]
        ids = [at.to_bytes(EXAMPLE_ID_BYTES, "big") for at in range(len(vectors))]
        batch = Batch(batch_id(str(number).encode()), "")
        return Contribution.seal(batch, "", ids, vectors, share_spread=True)

    sample = list(groups)[:: -(-len(groups) // MAX_FIT_CONTRIBUTIONS)]
    return fit_metric({(str(number), ""): [sealed(number)] for number in sample})


def _tried(
    classifier: Classifier, vectors: Floats, truths: _Numbers, rows: _Numbers
) -> NDArray[np.void]:
    records = np.zeros(len(rows), _TRIAL)
    records["row"], records["truth"] = rows, truths
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        _try_block(classifier, vectors[block], records[block])
    return records


def _try_block(classifier: Classifier, vectors: Floats, records: NDArray[np.void]) -> None:
    def note(name: str, asked: list[_Numbers]) -> list[Weighing]:
        weighings = list(map(classifier.weigh, squares, asked))
        answers, places = records[name], [one.squares.argmin() for one in weighings]
        answers["owner"] = [some[at] for some, at in zip(asked, places, strict=True)]
        answers["probability"] = [one.probabilities.max() for one in weighings]
        winners = [one.row for one in weighings]
        answers["score"] = classifier.scores(vectors, winners, answers["probability"])
        return weighings

    squares, classes = classifier.squared_distances(vectors), classifier.classes()
    weighings, truths = note("best", [classes] * len(vectors)), records["truth"]
    records["own"] = [
        one.probabilities[classes == truth].sum()
        for one, truth in zip(weighings, truths, strict=True)
    ]
    if len(classes) > 1:
        note("rival", [classes[classes != truth] for truth in truths])
