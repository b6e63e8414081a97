"""Keeps a ready classifier at hand, so that a prediction never waits for a writer."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from edge_sdk.classifier import Classifier
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.encoders import Encoders
from edge_sdk.knowledge import Knowledge, build_classifier
from edge_sdk.store import Store

CLASSES_A_LAG = 100
"""While teaching, the snapshot may lag by one change for every so many classes."""


class Snapshot(NamedTuple):
    generation: int
    encoder: Encoder
    classifier: Classifier
    labels: frozenset[str]


class Snapshots:
    """A writer in this process builds the next snapshot; readers use the last one meanwhile."""

    def __init__(self, store: Store, encoders: Encoders) -> None:
        """`store` is a connection for this object alone, so no writer ever holds it."""
        self._store = store
        self._encoders = encoders
        self._lock = threading.RLock()
        self._latest: Snapshot | None = None
        self._predicting = False

    def current(self) -> Snapshot | None:
        """For a prediction. None while the home has no encoder."""
        latest = self._latest if self._predicting else None
        if not self._lock.acquire(blocking=latest is None):
            return latest
        try:
            latest = self._refresh()
            self._predicting = True
            return latest
        finally:
            self._lock.release()

    def fresh(self) -> Snapshot | None:
        """For a writer, which can afford to wait."""
        with self._lock:
            return self._refresh()

    def recent(self) -> Snapshot | None:
        """For teaching: the present encoder, but classes that may lag a little.

        Otherwise teaching many classes in a row would take time by the square of their number.
        """
        with self._lock:
            return self._refresh(
                lag=len(self._latest.labels) // CLASSES_A_LAG if self._latest else 0
            )

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Wrap a write, so that its author pays for the next snapshot, if anybody predicts."""
        with self._lock:
            yield
            if self._predicting:
                self._refresh()

    def _refresh(self, lag: int = 0) -> Snapshot | None:
        latest = self._latest
        with self._store.reading():
            state = self._store.state.get()
            if latest and latest.generation == state.generation:
                return latest
            name = self._store.spaces.get(state.space).encoder if state.space else None
            encoder = self._encoders.use(name) if name else None
            if encoder is None:
                self._latest = None
            elif not (
                latest and latest.encoder is encoder and state.generation - latest.generation <= lag
            ):
                knowledge = Knowledge.read(self._store, state.space)
                classifier = build_classifier(self._store, knowledge, encoder.info)
                labels = frozenset(knowledge.counts())
                self._latest = Snapshot(state.generation, encoder, classifier, labels)
        return self._latest
