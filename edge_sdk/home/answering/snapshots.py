"""Keeps a ready classifier at hand, so that a prediction never waits for a writer."""

import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from edge_sdk.base.arrays import Floats
from edge_sdk.base.interrupts import Turns
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EdgeError
from edge_sdk.home.answering.local_metric import Evidence, LocalMetric
from edge_sdk.home.answering.policy import Policy, Question
from edge_sdk.home.answering.recalling import Recall
from edge_sdk.home.settings import cuts_in_force
from edge_sdk.home.spaces.installed import InstalledEncoders
from edge_sdk.protocol.metric import Metric
from edge_sdk.protocol.wire import digest
from edge_sdk.recognition.classifier import Classifier
from edge_sdk.recognition.fitting import MAX_FIT_CONTRIBUTIONS, fit_variance, group_by_variant
from edge_sdk.recognition.lesson_checks import Reviewer
from edge_sdk.recognition.scoring import Scorer
from edge_sdk.results import Prediction
from edge_sdk.store import Store
from edge_sdk.store.state import State

MOST_ROWS_TO_WAIT_FOR = 1000
"""With more prototypes and examples, a change only revises the classifier. A thread then builds
it afresh, and also follows other processes."""
_REBUILDING_SHARE = 0.1
# Of the metric, a review needs only the variance, and a small sample tells that.
_REVIEW_SAMPLE = 64
_LOOK_EVERY_S = 0.25
_STOP_TIMEOUT_S = 30.0

_T = TypeVar("_T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Briefing:
    """What a lesson needs, which is far less to build than a classifier."""

    generation: int
    encoder: Encoder
    recall: Recall
    reviewer: Reviewer


@dataclass(frozen=True)
class Snapshot(Briefing):
    classifier: Classifier
    policy: Policy
    distance: bytes
    """A digest of the classifier's metric."""
    revised: bool = False
    """The classifier has every change, but an earlier metric and calibration."""

    @cached_property
    def knowledge(self) -> str:
        return self.recall.knowledge(self.distance, self.policy.cuts)

    def answer(self, vector: Floats, question: Question) -> Prediction:
        said = self.policy.answer(self.classifier, vector, question)
        return replace(said, knowledge=self.knowledge)


class Snapshots:
    """A writer in this process makes the next snapshot; readers use the last one meanwhile."""

    def __init__(self, store: Store, encoders: InstalledEncoders, cache: Path) -> None:
        """`store` is a connection for this object alone, so no writer ever holds it."""
        self._store = store
        self._encoders = encoders
        self._local_metric = LocalMetric(cache)
        self._turns = Turns()
        self._encoder: Encoder | None = None
        self._briefing: Briefing | None = None
        self._latest: Snapshot | None = None
        """None until somebody predicts, and from then on kept up to date."""
        self._knowledge: tuple[int, str] | None = None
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
        return latest if latest and self._watched() else self._unless_busy(self._refresh, latest)

    def encoder(self) -> Encoder | None:
        """As `current`, for whoever needs no classes."""
        if self._latest:
            return snapshot.encoder if (snapshot := self.current()) else None
        return self._unless_busy(self._present_encoder, self._encoder)

    def knowledge(self) -> str:
        """What a prediction would say that it rests on. This starts no encoder."""
        if self._latest and (snapshot := self.current()):
            return snapshot.knowledge
        with self._turns.take(), self._store.reading():
            state = self._store.state.get()
            if state.space and not (self._knowledge and self._knowledge[0] == state.generation):
                self._knowledge = state.generation, self._read_knowledge(state.space)
            return self._knowledge[1] if self._knowledge else ""

    def briefing(self) -> Briefing | None:
        """For teaching."""
        with self._turns.take(), self._store.reading():
            if self._latest:
                return self._refresh()
            state, last = self._store.state.get(), self._briefing
            if not (last and last.generation == state.generation):
                encoder = self._use_encoder(state.space)
                self._briefing = self._brief(state, encoder, last) if encoder else None
            return self._briefing

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Wrap a write, so that its author pays for the next snapshot, if anybody predicts."""
        yield
        with self._turns.take():  # The first snapshot may be under way.
            if self._latest:
                self._refresh()

    def catch_up(self) -> None:
        """Have the next prediction be just that of a process which opened the home now."""
        with self._turns.take():
            if self._latest:
                self._refresh()
                self._rebuild()

    def built_afresh(self, old: Snapshot) -> Snapshot:
        """The same knowledge, with a classifier that is not a revised one."""
        if not old.revised:
            return old
        with self._turns.take(), self._store.reading():
            evidence = Evidence.read(self._store, old.recall, MAX_FIT_CONTRIBUTIONS)
        plain = old.classifier.plain
        return self._build(
            old.generation, old.encoder, old.recall, evidence, old.policy, plain=plain
        )

    def _read_knowledge(self, space: str) -> str:
        store, recall = self._store, Recall.read(self._store, space)
        evidence = Evidence.read(store, recall, MAX_FIT_CONTRIBUTIONS)
        metric = self._local_metric.get(evidence, store.spaces.get(space).space.dimensions)
        return recall.knowledge(_distance(metric, self._is_plain()), cuts_in_force(store))

    def _is_plain(self) -> bool:
        return self._store.settings.get().classifier == "euclidean"

    def _present_encoder(self) -> Encoder | None:
        with self._store.reading():
            return self._use_encoder(self._store.state.get().space)

    def _use_encoder(self, space: str | None) -> Encoder | None:
        name = self._store.spaces.get(space).encoder if space else None
        self._encoder = self._encoders.use(name) if name else None
        return self._encoder

    def _revise(self, last: Briefing | None, encoder: Encoder) -> Recall | None:
        return last.recall.revised(self._store) if last and last.encoder is encoder else None

    def _brief(self, state: State, encoder: Encoder, last: Briefing | None) -> Briefing:
        info = encoder.info
        recall = self._revise(last, encoder) or Recall.read(self._store, info.space)
        evidence = Evidence.read(self._store, recall, _REVIEW_SAMPLE)
        metric = evidence.published
        if evidence.sample or metric is None:
            metric = fit_variance(group_by_variant(evidence.sample).values(), info.dimensions)
        scorer = Scorer(metric, info.background, normalised=info.normalised)
        return Briefing(state.generation, encoder, recall, Reviewer(scorer, recall.memory))

    def _refresh(self) -> Snapshot | None:
        with self._turns.take(), self._store.reading():
            state, latest = self._store.state.get(), self._latest
            if latest is None or latest.generation != state.generation:
                latest = self._latest = self._next(state, latest or self._briefing)
                self._briefing = None
            if latest and _is_large(latest) and not self._watched():
                self._watcher = threading.Thread(
                    target=_watch,
                    args=(weakref.ref(self), self._closing),
                    name="edge-sdk snapshots",
                    daemon=True,
                )
                self._watcher.start()
            return latest

    def _next(self, state: State, last: Briefing | None) -> Snapshot | None:
        if not (encoder := self._use_encoder(state.space)):
            return None
        plain, recall = self._is_plain(), self._revise(last, encoder)
        policy = Policy.read(self._store, last.policy if isinstance(last, Snapshot) else None)
        held = last if isinstance(last, Snapshot) and _is_large(last) else None
        if recall and held and held.classifier.plain == plain:
            quick = held.classifier.revised(recall.memory)
            rest = quick.reviewer, quick, policy, held.distance
            return Snapshot(state.generation, encoder, recall, *rest, revised=True)
        recall = recall or Recall.read(self._store, encoder.info.space)
        evidence = Evidence.read(self._store, recall, MAX_FIT_CONTRIBUTIONS)
        return self._build(state.generation, encoder, recall, evidence, policy, plain=plain)

    def _build(
        self,
        generation: int,
        encoder: Encoder,
        recall: Recall,
        evidence: Evidence,
        policy: Policy,
        *,
        plain: bool,
    ) -> Snapshot:
        info, recall = encoder.info, replace(recall, memory=recall.memory.tidied())
        metric = self._local_metric.get(evidence, info.dimensions)
        classifier = Classifier(
            recall.memory,
            metric=metric,
            normalised=info.normalised,
            plain=plain,
            background=info.background,
        )
        rest = classifier.reviewer, classifier, policy, _distance(metric, plain)
        return Snapshot(generation, encoder, recall, *rest)

    def _rebuild(self) -> None:
        """Replace a revised classifier by a fresh one. Lessons go on while that is built."""
        if not ((old := self._refresh()) and old.revised):
            return
        new = self.built_afresh(old)
        with self._turns.take(), self._store.reading():
            if (state := self._store.state.get()).generation == new.generation:
                self._latest = new
            else:
                self._latest = self._next(state, new)

    def _unless_busy(self, renew: Callable[[], _T | None], last: _T | None) -> _T | None:
        """If another thread is making the next snapshot, the last will do."""
        with self._turns.take(-1 if last is None else 0) as free:
            return renew() if free else last

    def _watched(self) -> bool:
        return self._watcher is not None and self._watcher.is_alive()


def _distance(metric: Metric | None, plain: bool) -> bytes:
    return digest(bytes([plain]) + (metric or Metric(0)).encode())


def _is_large(snapshot: Snapshot) -> bool:
    return len(snapshot.recall.memory) > MOST_ROWS_TO_WAIT_FOR


def _watch(owner: "weakref.ref[Snapshots]", closing: threading.Event) -> None:
    """Ends with its owner, or on a failure, which the next prediction then meets and raises."""
    rested_at = 0.0
    while not closing.wait(_LOOK_EVERY_S) and (snapshots := owner()):
        try:
            latest, started = snapshots._refresh(), time.monotonic()
            if latest and latest.revised and started >= rested_at:
                snapshots._rebuild()
                rested_at = started + (time.monotonic() - started) / _REBUILDING_SHARE
        except EdgeError as error:
            log.debug("No longer watching the home: %s", error)
            return
        del snapshots, latest
