"""From frames to changes of answer, with as few runs of the encoder as will do."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from edge_sdk.base.arrays import Floats, Pixels
from edge_sdk.camera.scene import Scene
from edge_sdk.camera.steadying import Answer, CountSteadier, LabelSteadier, Steadier, Vote
from edge_sdk.device import Device, readiness_of
from edge_sdk.errors import ImageError, InputError
from edge_sdk.home.answering.figures import counted
from edge_sdk.home.answering.policy import Question
from edge_sdk.images.loading import Region, view_pixels
from edge_sdk.recognition.cuts import Cuts
from edge_sdk.recognition.finder import DEFAULT_CONFIDENCE
from edge_sdk.results import NOTHING_KNOWN, Candidate, Detection, Found, Prediction, Reason

SETTLE_S = 1.0
"""A scene that has come to rest gets one more look after this long, for the lens to focus."""
REFRESH_S = 60.0
"""And then one this often, so that a change too faint to be noticed is late and not lost."""
_COUNT_EVERY_S = 5.0
"""The running figures get the look at a scene that has come to rest, or else one this often."""

Report = TypeVar("Report")
_Said = TypeVar("_Said", covariant=True)
_Told = TypeVar("_Told", covariant=True)


@dataclass(frozen=True)
class Change:
    """A new steady answer. The fields that a `Prediction` has too are as there."""

    label: str | None
    score: float
    candidates: tuple[Candidate, ...]
    position_s: float
    """When the answer began: seconds into the file, or since the live source was opened."""
    reported_at: datetime
    connected: bool = True
    """False says that the source is lost, and the last answer no longer stands."""
    zone: str | None = None
    reason: Reason | None = None
    details: dict[str, str] = field(default_factory=dict, hash=False)
    retired: bool = False
    knowledge: str = ""
    """Empty while the source is lost."""


@dataclass(frozen=True)
class Count:
    """New steady counts. The first two fields are as in `Found`, and the rest as in `Change`."""

    objects: tuple[Detection, ...]
    counts: dict[str, int]
    position_s: float
    reported_at: datetime
    connected: bool = True
    knowledge: str = ""


class Following(Protocol[_Said, _Told]):
    """What a camera hands its frames to. `Watcher` explains the members."""

    @property
    def latest(self) -> _Said: ...
    def see(self, frame_bgr: Pixels, position_s: float) -> _Told | None: ...
    def finish(self) -> _Told | None: ...
    def loss(self, position_s: float) -> _Told: ...


class Watcher(ABC, Generic[Answer, Report]):
    """One unbroken run of frames, of which it looks at one region."""

    def __init__(self, region: Region | None, steadier: Steadier[Answer], nothing: Answer) -> None:
        self._region = region
        self._steadier = steadier
        self._nothing = nothing
        self._scene = Scene()
        self._due_s = math.inf
        self._counted_s = -math.inf
        self.latest = nothing
        """The answer for the last frame, steady or not."""

    @abstractmethod
    def _look(self, pixels: Pixels) -> Answer:
        """At the region of a whole RGB frame."""

    @abstractmethod
    def _knows_better(self) -> bool:
        """Whether the device might now say something else of the last frame."""

    @abstractmethod
    def _report(self, answer: Answer, *when: Any) -> Report: ...

    def see(self, frame_bgr: Pixels, position_s: float) -> Report | None:
        """Take the next frame. One that shows nothing new repeats the last answer."""
        moving = self._scene.differs(view_pixels(frame_bgr, self._region))
        due = position_s >= self._due_s
        if moving or due or self._knows_better():
            counts = position_s >= self._counted_s + _COUNT_EVERY_S if moving else due
            self._counted_s = position_s if counts else self._counted_s
            with counted(counts):
                self.latest = self._look(frame_bgr[..., ::-1])
            self._scene.remember()
        if moving or due:
            self._due_s = position_s + (SETTLE_S if moving else REFRESH_S)
        vote = self._steadier.add(Vote(self.latest, position_s), moving=moving)
        return self._dated(vote) if vote else None

    def finish(self) -> Report | None:
        return self._dated(vote) if (vote := self._steadier.finish()) else None

    def loss(self, position_s: float) -> Report:
        return self._dated(Vote(self._nothing, position_s), connected=False)

    def _dated(self, vote: Vote[Answer], *, connected: bool = True) -> Report:
        now = datetime.now(timezone.utc)
        return self._report(vote.answer, round(vote.position_s, 3), now, connected)


class LabelWatcher(Watcher[Prediction, Change]):
    def __init__(
        self,
        device: Device,
        question: Question,
        region: Region | None = None,
        zone: str | None = None,
    ) -> None:
        steadier = LabelSteadier(partial(_cuts, device, question))
        super().__init__(region, steadier, NOTHING_KNOWN)
        self._device = device
        self._question = question
        self._zone = zone
        self._vector: Floats | None = None

    def _knows_better(self) -> bool:
        """What it says of the last vector is not used: the encoder may be what has changed."""
        try:
            with counted(False):
                return self._vector is not None and self._classify(self._vector) != self.latest
        except InputError:
            return True

    def _look(self, pixels: Pixels) -> Prediction:
        try:
            self._vector = self._device.embed(pixels, region=self._region)
            return self._classify(self._vector)
        except ImageError:  # Some encoders have no vector for a black frame.
            self._vector = None
            return self._nothing
        except InputError:  # A roll-out came between the two calls. Any other cause is raised here.
            return self._device.predict(pixels, region=self._region, **self._question._asdict())

    def _classify(self, vector: Floats) -> Prediction:
        return readiness_of(self._device).classify(vector, self._question, self._region)

    def _report(self, answer: Prediction, *when: Any) -> Change:
        position_s, now, connected = when
        said = answer.label, answer.score, answer.candidates
        rest = {name: vars(answer)[name] for name in ("reason", "details", "retired", "knowledge")}
        return Change(*said, position_s, now, connected, self._zone, **rest)


class CountWatcher(Watcher[Found, Count]):
    def __init__(self, device: Device, region: Region | None, **options: Any) -> None:
        """The options are those of `Device.find`."""
        question = Question(None, options["threshold"], options["min_probability"])
        least = options["min_confidence"] or DEFAULT_CONFIDENCE
        steadier = CountSteadier(partial(_cuts, device, question), least)
        super().__init__(region, steadier, Found.of(()))
        self._device = device
        self._options = options
        self._generation = -1

    def _knows_better(self) -> bool:
        return readiness_of(self._device).generation() != self._generation

    def _look(self, pixels: Pixels) -> Found:
        self._generation = readiness_of(self._device).generation()
        try:
            return self._device.find(pixels, region=self._region, **self._options)
        except InputError as error:
            if error.kind != "no-finder":  # The fleet has withdrawn it, and may teach another.
                raise
            return self._nothing

    def _report(self, answer: Found, *when: Any) -> Count:
        position_s, now, connected = when
        return Count(answer.objects, answer.counts, position_s, now, connected, answer.knowledge)


def _cuts(device: Device, question: Question) -> Cuts:
    """As they are now, since the home's or the fleet's may change under a running camera."""
    stored = readiness_of(device).snapshot().policy.cuts
    return stored.unless(question.threshold, question.min_probability)
