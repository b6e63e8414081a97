"""From lessons of vectors to the classifier that a fleet would have, without running a fleet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.protocol.items.contribution import Batch, Contribution
from edge_sdk.protocol.merging.looks import stands_apart
from edge_sdk.protocol.merging.prototype import Key, Prototype
from edge_sdk.protocol.merging.reckoning import Reckoning
from edge_sdk.protocol.metric import Metric
from edge_sdk.recognition.classifier import Classifier
from edge_sdk.recognition.rows import Memory

Vectors = Mapping[str, Floats]
Lessons = Mapping[str, Sequence[Floats]]
Groups = Mapping[Key, Sequence[Contribution]]
Merge = Callable[[Sequence[Contribution]], Iterator[Prototype]]

_numbers = count(1)


def seal_all(lessons: Lessons) -> Groups:
    return {(label, ""): [_seal(label, one) for one in lessons[label]] for label in lessons}


def with_looks(parts: Sequence[Contribution]) -> Iterator[Prototype]:
    reckoning, label = Reckoning(), parts[0].batch.label
    for part in parts:
        reckoning.add_contribution(Prototype.of(part, label), None)
    return reckoning.prototypes(label)


def classifier_of(
    groups: Groups, metric: Metric, info: EncoderInfo, merge: Merge = with_looks
) -> Classifier:
    """That of a device which taught nothing itself."""
    classes = [{one.variant: one for one in merge(parts)} for parts in groups.values()]
    rows = [one for looks in classes for one in looks.values()]
    memory = Memory.of(
        [one.label for one in rows],
        [one.count for one in rows],
        np.array([one.mean for one in rows], np.float32),
        apart=[stands_apart(name, looks) for looks in classes for name in looks],
    )
    return Classifier(
        memory, metric=metric, normalised=info.normalised, plain=False, background=info.background
    )


def _seal(label: str, vectors: Floats) -> Contribution:
    batch = Batch(next(_numbers).to_bytes(8, "big") + bytes(8), label)
    ids = [next(_numbers).to_bytes(8, "big") for _ in vectors]
    return Contribution.seal(batch, "bench", ids, vectors, share_spread=True)
