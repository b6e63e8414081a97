"""What a device knows: the fleet's merged set, corrected by what no finished sync has covered."""

from collections import Counter
from dataclasses import dataclass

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

_REVIEW_SAMPLE = 64


@dataclass(frozen=True)
class Knowledge:
    prototypes: list[Prototype]
    spares: list[Prototype]
    mostly_local: bool
    """Most examples are ones that the fleet's metric has not seen."""

    @classmethod
    def read(cls, store: Store, space: str | None) -> "Knowledge":
        if space is None:
            return cls([], [], mostly_local=True)
        with store.reading():
            merged = {
                prototype.key: prototype for prototype in store.prototypes.all(space, "merged")
            }
            corrections = store.contributions.corrections(space)
            spares = store.prototypes.all(space, "spare")
        fleet_count = sum(prototype.count for prototype in (*merged.values(), *spares))
        sums: dict[Key, ExactSum] = {}
        for term in corrections:
            key = term.key
            base = merged.setdefault(key, term)
            if base is term:  # Alone, a term is its own mean.
                continue
            if key not in sums:
                sums[key] = ExactSum.zero(term.mean.size).plus(base.count, base.mean)
            sums[key] = sums[key].plus(term.count, term.mean)
        merged.update((key, total.prototype(key)) for key, total in sums.items())
        return cls(
            [merged[key] for key in sorted(merged) if merged[key].count > 0],
            spares,
            mostly_local=sum(term.count for term in corrections) > fleet_count,
        )

    def counts(self) -> Counter[str]:
        """Examples by label. A spare keeps its label in here, but adds nothing to the count."""
        counts = Counter({spare.label: 0 for spare in self.spares})
        for prototype in self.prototypes:
            counts[prototype.label] += prototype.count
        return counts

    def matrix(self, dimensions: int) -> tuple[list[str], list[int], Floats]:
        """The labels, counts and means (n, dimensions) of the prototypes, then of the spares."""
        matched = self.prototypes + self.spares
        means = np.frombuffer(b"".join([one.mean.data for one in matched]), "<f2")
        return (
            [one.label for one in matched],
            [one.count for one in matched],
            means.reshape(-1, dimensions).astype(np.float32),
        )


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
