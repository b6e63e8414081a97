"""What a device knows: the fleet's merged set, corrected by what no finished sync has covered."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

import numpy as np

from edge_sdk.arrays import Floats
from edge_sdk.classifier import Classifier
from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.metric import MAX_FIT_CONTRIBUTIONS, Metric, fit_metric, fit_variance
from edge_sdk.protocol.contribution import Contribution
from edge_sdk.protocol.merge import ExactSum, Key, Prototype
from edge_sdk.results import ClassInfo
from edge_sdk.review import Reviewer
from edge_sdk.scoring import Scorer
from edge_sdk.store import Store
from edge_sdk.store.outbox import Term

_REVIEW_SAMPLE = 64


@dataclass
class Knowledge:
    """Prototypes as columns, filled row by row.

    SQLite lets go of the GIL between rows, so reading ten thousand does not hold up a prediction,
    as a pass over that many objects, or the garbage collection that they set off, would.
    """

    spares: list[Prototype] = field(default_factory=list)
    mostly_local: bool = True
    """Most examples are ones that the fleet's metric has not seen."""
    _labels: list[str] = field(default_factory=list)
    _variants: list[str] = field(default_factory=list)
    _counts: list[int] = field(default_factory=list)
    _means: bytearray = field(default_factory=bytearray)

    @classmethod
    def read(cls, store: Store, space: str | None) -> "Knowledge":
        known = cls()
        if space is None:
            return known
        with store.reading():
            known.spares = store.prototypes.all(space, "spare")
            local_lead = -sum(spare.count for spare in known.spares)
            for key, group in groupby(store.contributions.terms(space), itemgetter(0, 1)):
                terms = list(group)
                for _, _, count, _, local in terms:
                    local_lead += count if local else -count
                known._add(key, *(terms[0][2:4] if len(terms) == 1 else _merge(key, terms)))
        known.mostly_local = local_lead > 0
        return known

    @property
    def prototypes(self) -> list[Prototype]:
        means = np.frombuffer(self._means, "<f2").reshape(len(self._labels) or 1, -1)
        return list(map(Prototype, self._labels, self._variants, self._counts, means))

    def counts(self) -> Counter[str]:
        """Examples by label. A spare keeps its label in here, but adds nothing to the count."""
        counts = Counter({spare.label: 0 for spare in self.spares})
        for label, count in zip(self._labels, self._counts, strict=True):
            counts[label] += count
        return counts

    def matrix(self, dimensions: int) -> tuple[list[str], list[int], Floats]:
        """The labels, counts and means (n, dimensions) of the prototypes, then of the spares."""
        halves = [np.frombuffer(self._means, "<f2"), *(spare.mean for spare in self.spares)]
        return (
            self._labels + [spare.label for spare in self.spares],
            self._counts + [spare.count for spare in self.spares],
            np.concatenate(halves, dtype=np.float32).reshape(-1, dimensions),
        )

    def _add(self, key: Key, count: int, mean: bytes) -> None:
        if count > 0:
            self._labels.append(key[0])
            self._variants.append(key[1])
            self._counts.append(count)
            self._means += mean


def _merge(key: Key, terms: Sequence[Term]) -> tuple[int, bytes]:
    total = ExactSum.zero(len(terms[0][3]) // 2)
    for _, _, count, mean, _ in terms:
        total = total.plus(count, np.frombuffer(mean, "<f2"))
    merged = total.prototype(key)
    return merged.count, merged.mean.tobytes()


def list_classes(store: Store) -> list[ClassInfo]:
    with store.reading():
        counts = Knowledge.read(store, store.state.get().space).counts()
        local = store.examples.counts()
    return [ClassInfo(label, counts[label], local.get(label, 0)) for label in sorted(counts)]


class LocalMetric:
    """The metric of a device's own contributions, fitted anew only when those have changed."""

    def __init__(self) -> None:
        self._fitted_to: list[tuple[str, bytes]] = []
        self._metric: Metric | None = None

    def get(self, store: Store, space: str) -> Metric | None:
        sample = store.contributions.sample_digests(space, MAX_FIT_CONTRIBUTIONS)
        if sample != self._fitted_to:
            self._metric = fit_metric(_own_groups(store, space, MAX_FIT_CONTRIBUTIONS))
            self._fitted_to = sample
        return self._metric if sample else None


def build_classifier(store: Store, encoder: EncoderInfo, local_metric: LocalMetric) -> Classifier:
    with store.reading():
        knowledge, row = Knowledge.read(store, encoder.space), store.spaces.get(encoder.space)
        ids, owners, vectors = store.examples.matrix(encoder.space, encoder.dimensions)
        plain = store.state.get().classifier == "euclidean"
        own = row.metric is None or knowledge.mostly_local
        metric = local_metric.get(store, encoder.space) if own else None
    if metric is None and row.metric:
        metric = Metric.decode(row.metric, dimensions=encoder.dimensions)
    labels, counts, means = knowledge.matrix(encoder.dimensions)
    return Classifier(
        labels=labels,
        counts=counts,
        means=means,
        example_ids=ids,
        example_labels=owners,
        example_vectors=vectors,
        metric=metric,
        normalised=encoder.normalised,
        plain=plain,
        background=encoder.background,
    )


def build_reviewer(store: Store, encoder: EncoderInfo) -> Reviewer:
    """Of the metric, a review needs only the variance, and a small sample tells that."""
    with store.reading():
        knowledge, row = Knowledge.read(store, encoder.space), store.spaces.get(encoder.space)
        examples = store.examples.matrix(encoder.space, encoder.dimensions)
        own = row.metric is None or knowledge.mostly_local
        groups = _own_groups(store, encoder.space, _REVIEW_SAMPLE) if own else {}
    if row.metric and not groups:
        metric = Metric.decode(row.metric, dimensions=encoder.dimensions)
    else:
        metric = fit_variance(groups.values(), encoder.dimensions)
    scorer = Scorer(metric, encoder.background, normalised=encoder.normalised)
    labels, counts, means = knowledge.matrix(encoder.dimensions)
    return Reviewer(scorer, labels, np.array(counts, np.float64), means, *examples)


def _own_groups(store: Store, space: str, limit: int) -> dict[Key, list[Contribution]]:
    groups: dict[Key, list[Contribution]] = {}
    for label, part in store.contributions.sample(space, limit):
        groups.setdefault((label, part.batch.variant), []).append(part)
    return groups
