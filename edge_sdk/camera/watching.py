"""From frames to changes of answer, with as few runs of the encoder as will do."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from edge_sdk.base.arrays import Floats, Pixels
from edge_sdk.camera.scene import Scene
from edge_sdk.camera.steadying import Steadier, Vote
from edge_sdk.errors import ImageError, InputError
from edge_sdk.recognition.scoring import DEFAULT_THRESHOLD
from edge_sdk.results import Candidate, Prediction

if TYPE_CHECKING:
    from edge_sdk.device import Device

SETTLE_S = 1.0
"""A scene that has come to rest gets one more look after this long, for the lens to focus."""
REFRESH_S = 60.0
"""And then one this often, so that a change too faint to be noticed is late and not lost."""

_NOTHING = Prediction(None, 0.0)


@dataclass(frozen=True)
class Change:
    """A new steady answer. The first three fields are as in a `Prediction`."""

    label: str | None
    score: float
    candidates: tuple[Candidate, ...]
    position_s: float
    """When the answer began: seconds into the file, or since the live source was opened."""
    reported_at: datetime
    connected: bool = True
    """False says that the source is lost, and the last answer no longer stands."""


class Watcher:
    """One unbroken run of frames."""

    def __init__(
        self, device: "Device", labels: Collection[str] | None, threshold: float | None
    ) -> None:
        self._device = device
        self._labels = labels
        self._threshold = threshold
        self._scene = Scene()
        self._steadier = Steadier(DEFAULT_THRESHOLD if threshold is None else threshold)
        self._vector: Floats | None = None
        self._prediction = _NOTHING
        self._due_s = math.inf

    def see(self, frame_bgr: Pixels, position_s: float) -> Change | None:
        """Take the next frame. One that shows nothing new repeats the last prediction."""
        moving = self._scene.differs(frame_bgr)
        due = position_s >= self._due_s
        if moving or due or self._knows_better():
            self._look(frame_bgr[..., ::-1])
            self._scene.remember()
        if moving or due:
            self._due_s = position_s + (SETTLE_S if moving else REFRESH_S)
        return _change(self._steadier.add(Vote(self._prediction, position_s), moving=moving))

    def finish(self) -> Change | None:
        return _change(self._steadier.finish())

    def _knows_better(self) -> bool:
        """Whether the device would now say something else of the last vector.

        What it says is not used: the encoder may be what has changed.
        """
        try:
            return self._vector is not None and self._classify(self._vector) != self._prediction
        except InputError:
            return True

    def _look(self, pixels: Pixels) -> None:
        try:
            self._vector = self._device.embed(pixels)
            self._prediction = self._classify(self._vector)
        except ImageError:  # Some encoders have no vector for a black frame.
            self._vector, self._prediction = None, _NOTHING
        except InputError:  # A roll-out came between the two calls. Any other cause is raised here.
            self._prediction = self._device.predict(
                pixels, labels=self._labels, threshold=self._threshold
            )

    def _classify(self, vector: Floats) -> Prediction:
        return self._device.classify(vector, labels=self._labels, threshold=self._threshold)


def loss(position_s: float) -> Change:
    return Change(None, 0.0, (), round(position_s, 3), datetime.now(timezone.utc), connected=False)


def _change(vote: Vote | None) -> Change | None:
    if vote is None:
        return None
    said, now = vote.prediction, datetime.now(timezone.utc)
    return Change(said.label, said.score, said.candidates, round(vote.position_s, 3), now)
