"""Synthetic classes, and the shortest way from their vectors to a classifier."""

import itertools

import numpy as np

from edge_sdk.encoder.background import Background
from edge_sdk.protocol.items.contribution import Batch, Contribution
from edge_sdk.recognition.classifier import Classifier
from edge_sdk.recognition.cuts import Cuts
from edge_sdk.recognition.fitting import fit_metric
from edge_sdk.recognition.rows import Memory

_numbers = itertools.count()


class World:
    """Classes that share a few strong nuisance directions, as photos share pose and light.

    `offset` is common to all vectors, as with an encoder whose features are never negative.
    """

    def __init__(self, *, dimensions=96, nuisance=0.7, noise=0.4, offset=0.0, scale=None, seed=0):
        self.random = np.random.default_rng(seed)
        self.dimensions, self.noise, self.scale = dimensions, noise, scale
        self.centres = self.directions(1000)
        self.nuisances = self.directions(6) * nuisance / np.sqrt(6)
        self.offset = self.directions(1)[0] * offset
        self.blank = self.directions(1)[0]

    def directions(self, count):
        return self.random.normal(size=(count, self.dimensions)) / np.sqrt(self.dimensions)

    def shots(self, kind, count):
        varied = self.random.normal(size=(count, 6)) @ self.nuisances
        return self.finish(self.centres[kind] + varied + self.noise * self.directions(count))

    def film(self, shots, frames):
        """Each shot so many times, with a sensor's noise."""
        copies = shots.repeat(frames, axis=0)
        copies += 0.1 * np.linalg.norm(copies, axis=1)[:, None] * self.directions(len(copies))
        return unit(copies) if self.scale is None else copies

    def unrelated(self, count):
        return self.finish(self.directions(count))

    def blanks(self, count):
        return self.finish(self.blank + 0.1 * self.directions(count))

    def lessons(self, classes, shots):
        return {str(kind): self.shots(kind, shots) for kind in range(classes)}

    def background(self):
        return Background(pack(self.blanks(4)), pack(self.unrelated(16)))

    def finish(self, vectors):
        vectors = vectors + self.offset
        return (unit(vectors) if self.scale is None else vectors * self.scale).astype(np.float32)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def pack(vectors):
    return unit(vectors).astype("<f2").tobytes()


def seal(vectors, *, share=True):
    batch = Batch(next(_numbers).to_bytes(16, "little"), "label")
    ids = [next(_numbers).to_bytes(8, "little") for _ in vectors]
    return Contribution.seal(batch, "0123456789abcdef", ids, vectors, share_spread=share)


def groups_of(lessons, *, share=True, singly=False):
    return {
        (label, ""): [seal(part, share=share) for part in (shots[:, None] if singly else [shots])]
        for label, shots in lessons.items()
    }


def classifier_of(lessons, *, own=(), plain=False, share=True, singly=False, background=None):
    """`lessons` maps labels to vectors; "cat/asleep" is a variant. `own` holds (label, vector)."""
    means = np.array([shots.mean(axis=0) for shots in lessons.values()], np.float32)
    lengths = np.linalg.norm(np.concatenate(list(lessons.values())), axis=1)
    memory = Memory.of(
        [label.split("/")[0] for label in lessons],
        [len(shots) for shots in lessons.values()],
        means,
        example_ids=[f"id{number}" for number in range(len(own))],
        example_labels=[label for label, _ in own],
        example_vectors=np.array([one for _, one in own], np.float32).reshape(-1, means.shape[1]),
    )
    return Classifier(
        memory,
        metric=fit_metric(groups_of(lessons, share=share, singly=singly)),
        normalised=bool(np.allclose(lengths, 1)),
        plain=plain,
        background=background,
    )


def examples_of(lessons):
    return [(label, vector) for label, shots in lessons.items() for vector in shots]


def accuracy(classifier, queries):
    return np.mean(
        [
            classifier.predict(vector, cuts=Cuts(0, 0)).label == label
            for label, vector in examples_of(queries)
        ]
    )


def share_known(classifier, vectors):
    return np.mean([classifier.predict(vector).label is not None for vector in vectors])
