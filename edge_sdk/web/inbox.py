"""Recent views that got no label, grouped by likeness. They are only ever in memory."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.device import Device, readiness_of
from edge_sdk.home.answering.policy import Question
from edge_sdk.home.answering.snapshots import Snapshot
from edge_sdk.images.kept import shrink_to_keep
from edge_sdk.images.loading import ImageInput, Region
from edge_sdk.results import Prediction

MOST_VIEWS, MOST_OF_A_GROUP, MOST_AGE_S = 200, 8, 24 * 3600
# Squared distances, as shares of the variance within a class. Two photos of one are 2 apart.
# One tap teaches a whole group, so groups are tight: at 1.2, a tenth of shop photos were misplaced.
_ALIKE, _SAME = 0.8, 0.1


@dataclass
class View:
    id: str
    group: str
    vector: Floats
    seen_at: float
    picture: bytes = b""


class Group(NamedTuple):
    id: str
    views: list[View]
    """The latest first."""
    said: Prediction
    age_s: float


class Inbox:
    """Thread-safe."""

    def __init__(self, device: Device, clock: Callable[[], float] = time.monotonic) -> None:
        self._device = device
        self._clock = clock
        self._lock = threading.Lock()
        self._views: list[View] = []
        self._dismissed = deque[View](maxlen=MOST_VIEWS)
        self._space = ""
        self._sorted_out = -1

    def predict(
        self, image: ImageInput, question: Question, region: Region | None = None
    ) -> Prediction:
        """As `Device.predict`. If the inbox is on, it gets a view that has no label."""
        snapshot = readiness_of(self._device).snapshot()
        vector = snapshot.encoder.embed(image, region=region)
        said = readiness_of(self._device).answer(snapshot, vector, question, region)
        if (
            said.label is None
            and snapshot.policy.has_inbox
            and (view := self._new(snapshot, vector))
        ):
            view.picture = shrink_to_keep(snapshot.encoder.load(image, region=region))
        return said

    def groups(self) -> list[Group]:
        """The latest first."""
        snapshot, now, groups = self.tidy(), self._clock(), dict[str, list[View]]()
        with self._lock:
            for view in sorted(self._views, key=lambda one: -one.seen_at):
                if view.picture:
                    groups.setdefault(view.group, []).append(view)
        return [
            Group(id_, views, snapshot.answer(views[0].vector, Question()), now - views[0].seen_at)
            for id_, views in groups.items()
        ]

    def count(self) -> int:
        """Of the groups."""
        with self._lock:
            return len({view.group for view in self._views})

    def pictures(self, ids: Collection[str]) -> list[bytes]:
        with self._lock:
            return [view.picture for view in self._views if view.id in ids and view.picture]

    def take_out(self, ids: Collection[str], *, for_good: bool) -> None:
        """`for_good` also keeps the same scene from coming back, for as long as views are kept."""
        with self._lock:
            gone = [view for view in self._views if view.id in ids]
            self._views = [view for view in self._views if view.id not in ids]
            self._dismissed += (View("", "", one.vector, one.seen_at) for one in gone if for_good)

    def tidy(self) -> Snapshot:
        """Drop what is too old or has a label by now, and all of it if the inbox is off."""
        snapshot = readiness_of(self._device).snapshot()
        with self._lock:
            self._expire(snapshot)
            is_news, self._sorted_out = self._sorted_out != snapshot.generation, snapshot.generation
            views = list(self._views) if is_news else []
        known = {one.id for one in views if snapshot.answer(one.vector, Question()).label}
        self.take_out(known, for_good=False)
        return snapshot

    def _expire(self, snapshot: Snapshot) -> None:
        is_usable = snapshot.policy.has_inbox and snapshot.encoder.info.space == self._space
        oldest = self._clock() - MOST_AGE_S if is_usable else np.inf
        self._space = snapshot.encoder.info.space
        self._views = [view for view in self._views if view.seen_at > oldest]
        self._dismissed = deque((v for v in self._dismissed if v.seen_at > oldest), MOST_VIEWS)

    def _new(self, snapshot: Snapshot, vector: Floats) -> View | None:
        """A view to fill in, unless the inbox has had the same."""
        variance = float(snapshot.classifier.scorer.noises([vector], [1])[0])

        def apart(view: View) -> float:
            return float(np.square(view.vector - vector).sum()) / variance

        with self._lock:
            self._expire(snapshot)
            nearest, now = min(self._views, key=apart, default=None), self._clock()
            if nearest and apart(nearest) < _SAME:
                nearest.seen_at = now
                return None
            if any(apart(one) < _ALIKE / 2 for one in self._dismissed):
                return None
            id_ = secrets.token_hex(8)
            group = nearest.group if nearest and apart(nearest) < _ALIKE else id_
            self._views.append(view := View(id_, group, vector, now))
            kin = [one for one in self._views if one.group == group]
            crowded = kin if len(kin) > MOST_OF_A_GROUP else self._views
            if crowded is kin or len(self._views) > MOST_VIEWS:
                oldest = min(crowded, key=lambda one: one.seen_at)
                self._views = [one for one in self._views if one is not oldest]
            return view
