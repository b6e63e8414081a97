"""Keeps a ready classifier at hand, so that a prediction never waits for a writer."""

import logging
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from edge_sdk.classifier import Classifier
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.encoders import Encoders
from edge_sdk.errors import EdgeError
from edge_sdk.knowledge import LocalMetric, build_classifier, build_reviewer
from edge_sdk.review import Reviewer
from edge_sdk.store import Store

CLASSES_A_LAG = 100
"""While teaching, the briefing may lag by one change for every so many classes."""
MOST_ROWS_TO_WAIT_FOR = 1000
"""With more prototypes and examples, a thread follows other processes, and not the prediction."""
_LOOK_EVERY_S = 0.25
_STOP_TIMEOUT_S = 30.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Briefing:
    """What a lesson needs, which is far less to build than a classifier."""

    generation: int
    encoder: Encoder
    reviewer: Reviewer


@dataclass(frozen=True)
class Snapshot(Briefing):
    classifier: Classifier


class Snapshots:
    """A writer in this process builds the next snapshot; readers use the last one meanwhile."""

    def __init__(self, store: Store, encoders: Encoders) -> None:
        """`store` is a connection for this object alone, so no writer ever holds it."""
        self._store = store
        self._encoders = encoders
        self._local_metric = LocalMetric()
        self._lock = threading.RLock()
        self._encoder: Encoder | None = None
        self._briefing: Briefing | None = None
        self._latest: Snapshot | None = None
        """None until somebody predicts, and from then on kept up to date."""
        self._watcher: threading.Thread | None = None
        self._closing = threading.Event()

    def close(self) -> None:
        self._closing.set()
        if self._watcher:
            self._watcher.join(_STOP_TIMEOUT_S)
        self._encoder = self._briefing = self._latest = None
        self._encoders.release()

    def current(self) -> Snapshot | None:
        """For a prediction. None while the home has no encoder."""
        latest = self._latest
        if latest and self._watched():
            return latest
        if not self._lock.acquire(blocking=latest is None):
            return latest
        try:
            return self._refresh()
        finally:
            self._lock.release()

    def encoder(self) -> Encoder | None:
        """As `current`, for whoever needs no classes."""
        if self._latest:
            return snapshot.encoder if (snapshot := self.current()) else None
        last = self._encoder
        if not self._lock.acquire(blocking=last is None):
            return last
        try:
            with self._store.reading():
                return self._use_encoder(self._store.state.get().space)
        finally:
            self._lock.release()

    def briefing(self) -> Briefing | None:
        """For teaching: the present encoder, but classes that may lag a little.

        Otherwise teaching many classes in a row would take time by the square of their number.
        """
        with self._lock, self._store.reading():
            if self._latest:
                return self._refresh()
            state, last = self._store.state.get(), self._briefing
            encoder = self._use_encoder(state.space)
            if last and last.encoder is encoder:
                lag = len(last.reviewer.labels) // CLASSES_A_LAG
                if state.generation - last.generation <= lag:
                    return last
            last = self._briefing = None  # Makes room for the next.
            if encoder:
                reviewer = build_reviewer(self._store, encoder.info)
                self._briefing = Briefing(state.generation, encoder, reviewer)
            return self._briefing

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Wrap a write, so that its author pays for the next snapshot, if anybody predicts."""
        with self._lock:
            yield
            self.catch_up()

    def catch_up(self) -> None:
        """Have the next prediction use all that any process has written."""
        with self._lock:  # The first snapshot may be under way.
            if self._latest:
                self._refresh()

    def _use_encoder(self, space: str | None) -> Encoder | None:
        name = self._store.spaces.get(space).encoder if space else None
        self._encoder = self._encoders.use(name) if name else None
        return self._encoder

    def _refresh(self) -> Snapshot | None:
        with self._lock, self._store.reading():
            state, latest = self._store.state.get(), self._latest
            if latest is None or latest.generation != state.generation:
                latest = self._briefing = None
                if encoder := self._use_encoder(state.space):
                    classifier = build_classifier(self._store, encoder.info, self._local_metric)
                    latest = Snapshot(state.generation, encoder, classifier.reviewer, classifier)
                self._latest = latest
            if latest and latest.classifier.rows > MOST_ROWS_TO_WAIT_FOR and not self._watched():
                self._watcher = threading.Thread(
                    target=_watch,
                    args=(weakref.ref(self), self._closing),
                    name="edge-sdk snapshots",
                    daemon=True,
                )
                self._watcher.start()
            return latest

    def _watched(self) -> bool:
        return self._watcher is not None and self._watcher.is_alive()


def _watch(owner: "weakref.ref[Snapshots]", closing: threading.Event) -> None:
    """Ends with its owner, or on a failure, which the next prediction then meets and raises."""
    while not closing.wait(_LOOK_EVERY_S) and (snapshots := owner()):
        try:
            snapshots._refresh()
        except EdgeError as error:
            log.debug("No longer watching the home: %s", error)
            return
        del snapshots
