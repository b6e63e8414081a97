"""Reads a home's classes into memory: all at first, and from then on only what has changed."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import xor

import numpy as np

from edge_sdk.home.knowledge import Knowledge
from edge_sdk.protocol.merging.fingerprints import classes_id, knowledge_id
from edge_sdk.recognition.cuts import Cuts
from edge_sdk.recognition.rows import Growing, Memory
from edge_sdk.store import Store
from edge_sdk.store.examples import VectorRow

_FEW_CHANGES, _FEW_SHARE = 256, 0.1


@dataclass(frozen=True)
class Recall:
    """What a home held of one space, at one moment. Read it inside a transaction."""

    space: str
    last_change: int
    memory: Memory
    local_leads: Counter[str]
    """As `Knowledge.local_lead`."""
    fingerprints: dict[str, int]

    @classmethod
    def read(cls, store: Store, space: str) -> "Recall":
        knowledge, rows = Knowledge.read(store, space), store.examples.vectors(space)
        memory = _memory(store, space, knowledge, rows, store.examples.total())
        sums = knowledge.local_lead, knowledge.fingerprints()
        return cls(space, store.state.last_change(), memory, *sums)

    def revised(self, store: Store) -> "Recall | None":
        """None if so much has changed that reading it all is as good."""
        changes, size = store.state.changes_after(self.last_change), len(self.memory)
        if changes is None or len(changes) > _FEW_CHANGES + _FEW_SHARE * size:
            return None
        if self.memory.outdated > _FEW_CHANGES + size / 2:
            return None
        labels = store.edits.renames().kin(label for label, _ in changes)
        ids = {example for _, example in changes if example}
        knowledge = Knowledge.read(store, self.space, labels)
        new = _memory(
            store, self.space, knowledge, store.examples.vectors(self.space, ids), len(ids)
        )
        memory = self.memory.revised(labels, {id_.hex() for id_ in ids}, new)
        leads = _replaced(self.local_leads, labels, knowledge.local_lead)
        prints = self.fingerprints | dict.fromkeys(labels, 0) | knowledge.fingerprints()
        return Recall(self.space, store.state.last_change(), memory, leads, prints)

    def knowledge(self, distance: bytes, cuts: Cuts) -> str:
        """`distance` stands for the metric, which means nothing without classes."""
        prints = reduce(xor, self.fingerprints.values(), 0)
        return knowledge_id(classes_id(self.space, prints), distance if prints else b"", cuts)

    @property
    def mostly_local(self) -> bool:
        """Most examples are ones that the fleet's metric has not seen."""
        return sum(self.local_leads.values()) > 0


def _replaced(counts: Counter[str], labels: Collection[str], new: Counter[str]) -> Counter[str]:
    counts = counts.copy()
    for label in labels:
        counts[label] = new[label]
    return counts


def _memory(
    store: Store, space: str, knowledge: Knowledge, examples: Iterable[VectorRow], most: int
) -> Memory:
    dimensions = store.spaces.get(space).space.dimensions
    places, ids, labels, spelt = [], [], [], dict[str, str]()
    vectors = Growing.unfilled(most, dimensions)
    for row, (place, id_, label, vector) in enumerate(examples):
        places.append(place)
        ids.append(id_.hex())
        labels.append(spelt.setdefault(label, label))
        vectors.rows[row] = np.frombuffer(vector, "<f4")
    return Memory.of(
        knowledge.labels,
        knowledge.sizes,
        knowledge.means(dimensions),
        apart=knowledge.apart,
        example_ids=ids,
        example_labels=labels,
        example_vectors=vectors.first(len(ids)),
        example_places=places,
    )
