"""What a device reports about itself."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from edge_sdk.errors import Notice

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import NDArray

Reason = Literal["unknown", "unsure"]
LessonState = Literal["held", "unsent", "shared", "suspended"]


@dataclass(frozen=True)
class Skipped:
    """An input that `learn` added no example for."""

    source: str
    """The file's path, or the image's place in the call, such as "image 3"."""
    reason: str
    duplicate: bool = False
    """The class has this image already, so nothing is amiss."""


@dataclass(frozen=True)
class Learned:
    """What one call of `learn` did."""

    label: str
    example_ids: tuple[str, ...]
    """One for each image that was new, by which it can be forgotten."""
    skipped: tuple[Skipped, ...]
    warnings: tuple[Notice, ...]
    """What may be wrong with the lesson, which was learned all the same."""
    lesson: str | None = None
    """Its id, by which it is shared, forgotten or suspended. None if no image was new."""


@dataclass(frozen=True)
class LearnedFrames:
    """What one call of `learn_boxes` did."""

    frame_ids: tuple[str, ...]
    """One for each frame that was new or had other boxes, by which it can be forgotten."""
    classes: tuple[Learned, ...]
    """What the boxes taught each class."""
    skipped: tuple[Skipped, ...]
    """Frames, and the lines of a data set, that were left out."""
    warnings: tuple[Notice, ...]
    lesson: str | None = None
    """The frames are a lesson of their own."""


@dataclass(frozen=True)
class LessonInfo:
    """What one call taught one class on this device."""

    id: str
    label: str | None
    """None for the frames of `learn_boxes`."""
    count: int
    taught_at: datetime
    """By this device's clock."""
    by: str | None
    note: str | None
    state: LessonState


@dataclass(frozen=True)
class ClassInfo:
    label: str
    count: int
    """The examples behind the class, from the whole fleet and from packs."""
    local_count: int
    """How many of them this device was taught."""
    details: dict[str, str] = field(default_factory=dict, hash=False)
    """Text that goes with the class, such as an article number."""
    retired: bool = False


@dataclass(frozen=True)
class Example:
    id: str
    label: str
    variant: str | None
    source: str | None
    """The file that it was taught from. This never leaves the device."""
    taught_at: datetime
    good: bool = False
    """It was taught as a good item, for `inspect`."""
    lesson: str = ""


@dataclass(frozen=True)
class TaughtFrame:
    """A picture that was taught with boxes."""

    id: str
    boxes: int
    source: str | None
    taught_at: datetime


def _setting(default: Any, about: str, **limits: int) -> Any:
    return field(default=default, metadata={"about": about, **limits})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What `configure` sets, for every user of a home."""

    # A field here is all that a setting needs: its check, its storage, its argument of
    # `Device.configure` and its option of `edge-sdk configure` follow from it.
    share_spread: bool = _setting(
        True, "Tell the fleet in which directions each class's examples vary."
    )
    share_sketches: bool = _setting(
        True, "Tell the fleet what frames add to its finder, and good items to its references."
    )
    share_counts: bool = _setting(
        False, "Tell the fleet's server how many answers were named, unsure and unknown."
    )
    keep_pictures: bool = _setting(
        True,
        "Keep a small copy of each taught image, so that it can follow to another encoder. "
        "Switching this off deletes the copies.",
    )
    picture_cap_mb: int = _setting(1000, "The room for those copies.", min=0, max=10**9)
    classifier: Literal["metric", "euclidean"] = _setting(
        "metric", "The fleet's learned metric, or plain nearest mean."
    )
    precision: Literal["auto", "float32", "int8"] = _setting(
        "auto", "Which copy of the default encoder runs. With auto, the quickest on this machine."
    )
    inbox: bool = _setting(
        False, "Have `serve` keep recent unknown and unsure views in memory, for its page to teach."
    )
    threshold: float | Literal["auto"] = _setting(
        "auto", "Say unknown under this score. With auto, the fleet's, or else 0.5.", min=0, max=1
    )
    min_probability: float | Literal["auto"] = _setting(
        "auto",
        "Say unsure under this probability. With auto, the fleet's, or else 0.5.",
        min=0,
        max=1,
    )


@dataclass(frozen=True)
class Status:
    home: str
    encoder: str | None
    space: str | None
    """The id that the encoder shares with all whose vectors compare with its own."""
    classes: int
    examples: int
    """Those that were taught on this device."""
    picture_bytes: int
    """The room that their kept pictures take."""
    spares: tuple[str, ...]
    """Classes of which this device knows examples that it cannot send, and its server lacks."""
    fleet: str | None
    """The fleet's URL, without the password."""
    name: str | None
    queued: int
    """Contributions, edits and pieces of sketches that the server has not answered."""
    refused: int
    """Those that it would not take, which stay on the device."""
    last_sync: datetime | None
    """When a sync last finished."""
    last_error: Notice | None
    """Why the last try failed; None if it did not."""
    warning: Notice | None
    """What needs attention although syncs finish, such as a second device of the same name."""
    activity: str | None
    """Long work for the fleet that is under way, such as an encoder's download."""
    bytes_sent: int
    bytes_received: int
    precision: str | None
    """Which copy of the encoder runs, such as "int8"."""
    frames: int
    """Those that were taught on this device."""
    patch_encoder: str | None
    """Its name, precision and space, once the device has one."""
    threshold: float
    """The one in force: this home's, the fleet's or the default. So is `min_probability`."""
    min_probability: float
    held: int
    """The lessons that wait for `share`."""
    suspended: int
    """This device's lessons that the operator has taken out, or has yet to approve."""
    drift: Notice | None
    """Says that scores have fallen below their usual level. It is a part of `warning` too."""


@dataclass(frozen=True)
class ClassFigures:
    """The running figures of the answers that had one class as their best candidate."""

    label: str
    answers: int
    unsure: int
    unknown: int
    usual_score: float | None
    """None until there have been enough answers."""
    recent_score: float
    """The mean of about the last ten."""
    drifting: bool


@dataclass(frozen=True)
class Transfer:
    """What a pack holds or, from `unpack`, how much of it was new."""

    classes: int
    contributions: int
    edits: int


@dataclass(frozen=True)
class Candidate:
    """A class that the image may show."""

    label: str
    probability: float
    """The chance of this class, given that the image shows one of the classes asked about."""
    distance: float
    """To the class's nearest prototype, in the fleet's metric."""
    details: dict[str, str] = field(default_factory=dict, hash=False)
    retired: bool = False


@dataclass(frozen=True)
class Neighbour:
    """An example taught on this device that resembles the image."""

    id: str
    label: str
    distance: float


@dataclass(frozen=True)
class Origin:
    """A lesson behind a class."""

    lesson: str | None
    """None stands for all those of a class that has too many to list."""
    device: str | None
    """None if that is not known, or if it is this one and has never had a name."""
    count: int


@dataclass(frozen=True)
class Prediction:
    label: str | None
    """The best candidate's label, or None for the `reason` given."""
    score: float
    """From 0 to 1: how sure it is that the image shows a taught class, and not something else."""
    candidates: tuple[Candidate, ...] = ()
    """The likeliest classes, best first."""
    neighbours: tuple[Neighbour, ...] = ()
    """The nearest local examples, nearest first. Filled only on request (`explain`)."""
    reason: Reason | None = None
    """It is "unknown" under the threshold, and else "unsure" under the least probability."""
    details: dict[str, str] = field(default_factory=dict, hash=False)
    """Those of the class that `label` names."""
    retired: bool = False
    """That class is retired. It is still named, so that it does not pass as its neighbour."""
    knowledge: str = ""
    """Equal on two devices exactly when their space, classes, metric and stored cuts are."""
    lessons: tuple[Origin, ...] = ()
    """Those behind the best candidate, largest first. Filled only on request (`explain`)."""


NOTHING_KNOWN = Prediction(None, 0.0, reason="unknown")


@dataclass(frozen=True)
class Detection:
    """An object in a picture."""

    box: tuple[int, int, int, int]
    """x, y, width and height, in pixels of the upright, full-size picture."""
    label: str | None
    """None for an object of no known class, or of an unsure one."""
    score: float
    """That of the prediction for its crop."""
    confidence: float
    """That something is there, from 0 to 1."""
    reason: Reason | None = None
    """This and the rest are as in the `Prediction` for its crop."""
    details: dict[str, str] = field(default_factory=dict, hash=False)
    retired: bool = False
    candidates: tuple[Candidate, ...] = ()
    """The first three."""


@dataclass(frozen=True)
class Found:
    objects: tuple[Detection, ...]
    """The most confident first."""
    counts: dict[str, int]
    """How many objects have each label. Those without one are not counted."""
    knowledge: str = ""
    """As in a `Prediction`."""

    @classmethod
    def of(cls, objects: Iterable[Detection]) -> "Found":
        objects = tuple(objects)
        counts = Counter(one.label for one in objects if one.label is not None)
        return cls(objects, dict(sorted(counts.items())))

    def arrays(self) -> dict[str, Any]:
        """The arguments of supervision's `Detections`. Class ids hold for this result alone."""
        import numpy as np

        boxes = np.array([one.box for one in self.objects], np.float32).reshape(-1, 4)
        numbers = {label: number for number, label in enumerate([*self.counts, None])}
        return {
            "xyxy": np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
            "confidence": np.array([one.confidence for one in self.objects], np.float32),
            "class_id": np.array([numbers[one.label] for one in self.objects], int),
            "data": {"class_name": np.array([one.label or "" for one in self.objects], str)},
        }


@dataclass(frozen=True)
class Flaw:
    """A group of touching patches that fail."""

    box: tuple[int, int, int, int]
    """x, y, width and height, in pixels of the upright, full-size picture."""
    score: float
    """That of its worst patch."""


@dataclass(frozen=True)
class Inspection:
    label: str | None
    verdict: Literal["pass", "fail", "unknown"]
    """It fails when `score` is above `threshold`. Treat "unknown" as not passed."""
    score: float | None = None
    """How far the worst patches are from any that a good item has. None if it was not measured."""
    threshold: float | None = None
    regions: tuple[Flaw, ...] = ()
    """Where it fails, the worst first."""
    reason: Literal["unrecognised", "no-reference", "blank", "blurred"] | None = None
    """Why the verdict is "unknown"."""
    false_rejects: float | None = None
    """The share of good items that this threshold is expected to fail. None if it was given."""
    warning: Notice | None = None
    """Says how many more good pictures it takes, if that share is above the one asked for."""
    heat: "NDArray[float32] | None" = field(default=None, compare=False, repr=False)
    """Each patch's score, in rows and columns that cover the picture or its region."""
    details: dict[str, str] = field(default_factory=dict, hash=False)
    """This and `retired` are the class's, as in a `Prediction`."""
    retired: bool = False
    knowledge: str = ""
    """As in a `Prediction`."""


@dataclass(frozen=True)
class ReferenceInfo:
    """What a device holds to inspect one class."""

    label: str
    pictures: int
    """The good pictures behind it, from the whole fleet and from packs."""
    local_pictures: int
    """How many of them this device was taught."""
    threshold: float
    false_rejects: float | None
    """As in an `Inspection`."""
    warning: Notice | None
