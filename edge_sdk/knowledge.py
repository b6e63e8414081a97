"""What a device knows: the fleet's merged set, corrected by what no finished sync has covered."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from edge_sdk.classifier import Classifier
from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.metric import MAX_FIT_CONTRIBUTIONS, Metric, fit_metric
from edge_sdk.protocol.contribution import Contribution
from edge_sdk.protocol.merge import ExactSum, Key, Prototype
from edge_sdk.results import ClassInfo
from edge_sdk.store import Store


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
            if term.key not in sums:
                sums[term.key] = ExactSum.zero(term.mean.size)
                if base := merged.get(term.key):
                    sums[term.key] = sums[term.key].plus(base.count, base.mean)
            sums[term.key] = sums[term.key].plus(term.count, term.mean)
        merged.update((key, total.prototype(key)) for key, total in sums.items())
        return cls(
            [merged[key] for key in sorted(merged) if merged[key].count],
            spares,
            mostly_local=sum(term.count for term in corrections) > fleet_count,
        )

    def counts(self) -> Counter[str]:
        """Examples by label. A spare keeps its label in here, but adds nothing to the count."""
        counts = Counter({spare.label: 0 for spare in self.spares})
        for prototype in self.prototypes:
            counts[prototype.label] += prototype.count
        return counts


def list_classes(store: Store) -> list[ClassInfo]:
    with store.reading():
        counts = Knowledge.read(store, store.state.get().space).counts()
        local = store.examples.counts()
    return [ClassInfo(label, counts[label], local.get(label, 0)) for label in sorted(counts)]


def build_classifier(store: Store, knowledge: Knowledge, encoder: EncoderInfo) -> Classifier:
    with store.reading():
        row = store.spaces.get(encoder.space)
        space = row.space
        ids, owners, vectors = store.examples.matrix(space.id, space.dimensions)
        plain = store.state.get().classifier == "euclidean"
        groups: dict[Key, list[Contribution]] = {}
        if row.metric is None or knowledge.mostly_local:
            for label, part in store.contributions.sample(space.id, MAX_FIT_CONTRIBUTIONS):
                groups.setdefault((label, part.batch.variant), []).append(part)
    metric = None
    if groups:
        metric = fit_metric(groups)
    elif row.metric:
        metric = Metric.decode(row.metric, dimensions=space.dimensions)
    matched = knowledge.prototypes + knowledge.spares
    means = np.array([prototype.mean for prototype in matched], np.float32)
    return Classifier(
        labels=[prototype.label for prototype in matched],
        counts=[prototype.count for prototype in matched],
        means=means.reshape(-1, space.dimensions),
        example_ids=ids,
        example_labels=owners,
        example_vectors=vectors,
        metric=metric,
        normalised=space.normalised,
        plain=plain,
        background=encoder.background,
    )
