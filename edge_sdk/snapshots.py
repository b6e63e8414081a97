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
        self._predicting = True
        latest = self._latest
        if not self._lock.acquire(blocking=latest is None):
            return latest
        try:
            return self._refresh()
        finally:
            self._lock.release()

    def fresh(self) -> Snapshot | None:
        """For a writer, which can afford to wait."""
        with self._lock:
            return self._refresh()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Wrap a write, so that its author pays for the next snapshot."""
        with self._lock:
            yield
            if self._predicting:
                self._refresh()
            else:
                self._latest = None

    def _refresh(self) -> Snapshot | None:
        with self._store.reading():
            state = self._store.state.get()
            if self._latest and self._latest.generation == state.generation:
                return self._latest
            name = self._store.spaces.get(state.space).encoder if state.space else None
            if name is None:
                self._latest = None
            else:
                encoder = self._encoders.use(name)
                knowledge = Knowledge.read(self._store, state.space)
                classifier = build_classifier(self._store, knowledge, encoder.info)
                labels = frozenset(knowledge.counts())
                self._latest = Snapshot(state.generation, encoder, classifier, labels)
        return self._latest
