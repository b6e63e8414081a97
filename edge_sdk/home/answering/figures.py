"""Keeps the running figures. An answer only joins a list, and a thread does the rest."""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.base.interrupts import Turns
from edge_sdk.errors import EdgeError
from edge_sdk.home.answering.gauges import gauges_of, save
from edge_sdk.home.answering.snapshots import Snapshot
from edge_sdk.protocol.drift_report import DriftReport
from edge_sdk.recognition.drift import (
    EVERY_CLASS,
    RECENT,
    WARM_UP,
    Gauge,
    Sighting,
    drifting,
    take,
)
from edge_sdk.results import ClassFigures, Found, Prediction
from edge_sdk.store import Store

_LOOK_EVERY_S = 2.0
# Unless the alarm changes, the flash memory is written only this often, or for so many answers.
_WRITE_EVERY_S, _MOST_UNWRITTEN = 60.0, 1024
_WAIT_FOR_WRITERS_S = 0.5
# The squared distance between repeats, as a share of the variance within a class; or, where that
# is unknown, of the vector's squared length. Two photos of one class are twice the variance apart.
_SAME, _SAME_BY_LENGTH = 0.1, 0.01
_SAME_SCORE = 0.02
_MOST_VIEWS = 1024

_counting = ContextVar("counting", default=True)

log = logging.getLogger(__name__)


@contextmanager
def counted(is_counted: bool) -> Iterator[None]:
    """Answers to a test, or to every frame of a video, are not the device's usual work."""
    token = _counting.set(is_counted and _counting.get())
    try:
        yield
    finally:
        _counting.reset(token)


class RunningFigures:
    """Thread-safe. The processes of one home add to the same figures."""

    def __init__(self, store: Store, wake: Callable[[], None]) -> None:
        self._store = store
        self._wake = wake
        self._unwritten: list[tuple[str, Sighting]] = []
        """Each after its space. Appending needs no lock, and only `_writing` takes any out."""
        self._writing = Turns()
        self._written_at = time.monotonic()
        self._last_vectors: dict[Hashable, Floats] = {}
        self._last_scores: list[float] = []
        self._timer: threading.Timer | None = None
        self._closed = False

    def note(self, snapshot: Snapshot, vector: Floats, said: Prediction, view: Hashable) -> None:
        """`view` tells the regions of a frame apart, since each repeats only itself."""
        if not (said.candidates and _counting.get()):
            return
        last, variance = self._last_vectors.get(view), snapshot.classifier.metric.variance
        near = _SAME * variance or _SAME_BY_LENGTH * np.square(vector).sum()
        is_repeat = (
            last is not None
            and last.shape == vector.shape
            and bool(np.square(last - vector).sum() < near)
        )
        if not is_repeat:
            if len(self._last_vectors) >= _MOST_VIEWS:
                self._last_vectors = {}
            self._last_vectors[view] = vector.copy()
        self._add(snapshot, [Sighting.of(said, is_repeat=is_repeat)])

    def note_objects(self, snapshot: Snapshot, found: Found) -> None:
        if not _counting.get():
            return
        objects = [one for one in found.objects if one.candidates]
        scores, last = sorted(one.score for one in objects), self._last_scores
        is_repeat = len(scores) == len(last) and np.allclose(scores, last, 0, _SAME_SCORE)
        self._last_scores = last if is_repeat else scores
        self._add(snapshot, [Sighting.of(one, is_repeat=is_repeat) for one in objects])

    def write(self, *, only_if_due: bool = False) -> None:
        """A home that cannot be written, or not soon, answers all the same."""
        with self._writing.take():
            if not (count := len(self._unwritten)):
                return
            try:
                if only_if_due and count < _MOST_UNWRITTEN and not self._is_due(count):
                    return
                with self._store.writing(patience_s=_WAIT_FOR_WRITERS_S):
                    gauges, changed = self._taken(count)
                    save(self._store, gauges, changed)
                self._wake()
            except EdgeError as error:
                log.debug("The running figures are not stored: %s", error)
                if count < _MOST_UNWRITTEN:
                    return
            del self._unwritten[:count]
            self._written_at = time.monotonic()

    def listing(self) -> list[ClassFigures]:
        self.write()
        with self._store.reading():
            gauges = gauges_of(self._store.figures.all())
        low, is_warm = drifting(gauges), gauges.pop(EVERY_CLASS).usual.pictures >= WARM_UP
        return [
            ClassFigures(
                *(label, one.answers, one.unsure, one.unknown),
                usual_score=one.usual.score if is_warm and one.usual.pictures else None,
                recent_score=one.recent_score,
                drifting=label in low,
            )
            for label, one in gauges.items()
        ]

    def reset(self) -> None:
        with self._writing.take(), self._store.writing():
            self._unwritten.clear()
            self._store.figures.delete()
            self._store.state.set(drift=None)
        self._wake()

    def close(self) -> None:
        self._closed = True
        if timer := self._timer:
            timer.cancel()
        self.write()

    def _add(self, snapshot: Snapshot, sightings: Sequence[Sighting]) -> None:
        self._unwritten += [(snapshot.recall.space, one) for one in sightings]
        if self._timer is None:
            self._look_later()

    def _look_later(self) -> None:
        if self._unwritten and not self._closed:
            self._timer = timer = threading.Timer(_LOOK_EVERY_S, self._look)
            timer.name, timer.daemon = "edge-sdk figures", True
            timer.start()

    def _look(self) -> None:
        self.write(only_if_due=True)
        if self._timer is threading.current_thread():  # Two answers at once may have started two.
            self._timer = None
            self._look_later()

    def _is_due(self, count: int) -> bool:
        if time.monotonic() - self._written_at >= _WRITE_EVERY_S:
            return True
        with self._store.reading():
            stored = DriftReport.of(self._store.state.get().drift)
            return bool(drifting(self._taken(count)[0])) != bool(stored.labels)

    def _taken(self, count: int) -> tuple[dict[str, Gauge], set[str]]:
        """The stored gauges after so many of the unwritten answers, and which of them changed."""
        space = self._store.state.get().space
        sightings = [one for at, one in self._unwritten[:count] if at == space]
        labels = {EVERY_CLASS, *(one.label for one in sightings)}
        gauges = gauges_of(self._store.figures.recent(RECENT, labels))
        for sighting in sightings:
            take(gauges, sighting)
        return gauges, labels
