"""How well a device does on a folder of labelled images."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.device import Device
from edge_sdk.errors import ImageError, InputError
from edge_sdk.folders import class_folders
from edge_sdk.images.loading import Region, skipping
from edge_sdk.recognition.scoring import DEFAULT_THRESHOLD
from edge_sdk.results import Skipped

# An image is an example if their distance is under this share of its vector's length.
_SAME_IMAGE = 0.005


@dataclass(frozen=True)
class Outcome:
    path: Path
    truth: str
    taught: bool
    """Whether the device knows the class `truth`. If not, the right answer is "unknown"."""
    best: str
    probability: float
    score: float
    was_example: bool = False
    """This very image was taught on the device, which makes it no test."""


@dataclass(frozen=True)
class Tally:
    """What became of some images. Each is counted under one heading."""

    right: int
    wrong: int
    unknown: int

    @property
    def images(self) -> int:
        return self.right + self.wrong + self.unknown

    @property
    def accuracy(self) -> float | None:
        return self.right / self.images if self.images else None

    @property
    def unknown_rate(self) -> float | None:
        return self.unknown / self.images if self.images else None


@dataclass(frozen=True)
class Confusion:
    truth: str
    predicted: str
    count: int


@dataclass(frozen=True)
class Evaluation:
    outcomes: Sequence[Outcome]
    threshold: float
    skipped: Sequence[Skipped] = ()

    def at(self, threshold: float) -> "Evaluation":
        """The same images under another threshold."""
        return replace(self, threshold=threshold)

    def answer(self, outcome: Outcome) -> str | None:
        return outcome.best if outcome.score >= self.threshold else None

    @cached_property
    def taught(self) -> Tally:
        """Images of the classes that the device knows."""
        return self._tally([one for one in self.outcomes if one.taught])

    @cached_property
    def untaught(self) -> Tally:
        """Images of other classes, none of which can be `right`."""
        return self._tally([one for one in self.outcomes if not one.taught])

    @cached_property
    def by_class(self) -> dict[str, Tally]:
        """Every class in the folder: the taught ones, least accurate first, then the others."""
        groups: dict[str, list[Outcome]] = {}
        for outcome in self.outcomes:
            groups.setdefault(outcome.truth, []).append(outcome)
        tallies = {label: self._tally(group) for label, group in groups.items()}
        order = sorted(groups, key=lambda at: (not groups[at][0].taught, tallies[at].accuracy, at))
        return {label: tallies[label] for label in order}

    @cached_property
    def untaught_labels(self) -> frozenset[str]:
        return frozenset(one.truth for one in self.outcomes if not one.taught)

    @cached_property
    def mistakes(self) -> list[Outcome]:
        """Wrong labels, the surest first; then known classes called unknown, the furthest first."""
        wrong = [one for one in self.outcomes if self.answer(one) not in (one.truth, None)]
        refused = [one for one in self.outcomes if one.taught and self.answer(one) is None]
        wrong.sort(key=lambda one: -one.probability * one.score)
        return wrong + sorted(refused, key=lambda one: one.score)

    @cached_property
    def confusions(self) -> list[Confusion]:
        """Which class was taken for which, the commonest first."""
        pairs = Counter((one.truth, one.best) for one in self.mistakes if self.answer(one))
        return [
            Confusion(*pair, pairs[pair]) for pair in sorted(pairs, key=lambda p: (-pairs[p], p))
        ]

    @property
    def cautions(self) -> list[str]:
        """Why the figures may not mean what they seem to."""
        found = []
        if seen := sum(one.was_example for one in self.outcomes):
            found.append(
                f"This device was taught {seen:,} of these images, which flatters its accuracy. "
                "Evaluate on images that it has not seen."
            )
        if labels := sorted(self.untaught_labels):
            more = f" and {len(labels) - 3:,} more" if len(labels) > 3 else ""
            found.append(
                f"This device has no class {', '.join(map(repr, labels[:3]))}{more}. "
                "Those images should be unknown, and do not count towards the accuracy."
            )
        return found

    def _tally(self, outcomes: Sequence[Outcome]) -> Tally:
        unknown = sum(self.answer(one) is None for one in outcomes)
        right = sum(self.answer(one) == one.truth for one in outcomes)
        return Tally(right, len(outcomes) - right - unknown, unknown)

    def record(self) -> dict[str, object]:
        """As JSON, for every front end."""
        return {
            "threshold": self.threshold,
            "images": self.taught.images,
            "accuracy": self.taught.accuracy,
            "accuracy_at_threshold_0": self.at(0).taught.accuracy,
            "unknown_rate": self.taught.unknown_rate,
            "untaught_images": self.untaught.images,
            "untaught_unknown_rate": self.untaught.unknown_rate,
            "classes": [
                {
                    "label": label,
                    "taught": label not in self.untaught_labels,
                    "accuracy": None if label in self.untaught_labels else tally.accuracy,
                    **asdict(tally),
                }
                for label, tally in self.by_class.items()
            ],
            "confusions": [asdict(one) for one in self.confusions],
            "skipped": [{"path": one.source, "reason": one.reason} for one in self.skipped],
        }


def evaluate(
    device: Device,
    folder: Path,
    *,
    threshold: float | None = None,
    region: Region | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Predict every image in the subfolders of `folder`, each of which is named after its class.

    Unusable images are reported in the result. Raises `InputError` if nothing can be evaluated.
    """
    images = [(label, path) for label, paths in class_folders(folder).items() for path in paths]
    known = {one.label for one in device.classes()}
    if not known:
        raise InputError("This device knows no class yet. Teach it with `edge-sdk learn`, or sync.")
    outcomes, skipped = [], []
    for done, (truth, path) in enumerate(images, 1):
        try:
            outcomes.append(_try_image(device, path, truth, truth in known, region))
        except ImageError as error:
            skipped.append(skipping(str(path), error))
        progress("Evaluating", done, len(images))
    if not outcomes:
        first = skipped[0]
        raise ImageError(f"No image in {folder} is usable. {first.source}: {first.reason}")
    return Evaluation(outcomes, DEFAULT_THRESHOLD if threshold is None else threshold, skipped)


def _try_image(
    device: Device, path: Path, truth: str, taught: bool, region: Region | None
) -> Outcome:
    vector = device.embed(path, region=region)
    prediction = device.classify(vector, explain=True)
    if not prediction.candidates:
        raise InputError("The device's classes were forgotten during the evaluation.")
    best, reach = prediction.candidates[0], _SAME_IMAGE * float(np.linalg.norm(vector))
    was_example = any(one.distance <= reach for one in prediction.neighbours)
    return Outcome(path, truth, taught, best.label, best.probability, prediction.score, was_example)


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"
