"""How well a device does on a folder of labelled images."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.device import Device, readiness_of, without_held
from edge_sdk.errors import InputError
from edge_sdk.home.answering.figures import counted
from edge_sdk.images.loading import Region
from edge_sdk.recognition.cuts import Cuts
from edge_sdk.results import Reason, Skipped
from edge_sdk.tools.labelled import Labelled, embed_folder, explained, was_taught

_T = TypeVar("_T")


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
    """What became of some images."""

    right: int
    wrong: int
    unknown: int
    """Those that got no label."""
    unsure: int = 0
    """How many of those were unsure."""

    @property
    def images(self) -> int:
        return self.right + self.wrong + self.unknown

    @property
    def accuracy(self) -> float | None:
        return self.right / self.images if self.images else None

    @property
    def precision(self) -> float | None:
        return self.right / (self.right + self.wrong) if self.right + self.wrong else None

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
    cuts: Cuts
    skipped: Sequence[Skipped] = ()
    before: "Evaluation | None" = None
    """The same images without the held lessons, if there are any and it knew a class before."""

    def at(self, threshold: float) -> "Evaluation":
        """The same images under another threshold."""
        return replace(self, cuts=self.cuts.unless(threshold, None))

    def say_cuts(self) -> str:
        return "threshold {:g} and least probability {:g}".format(*self.cuts)

    def reason(self, outcome: Outcome) -> Reason | None:
        return self.cuts.reason(outcome.score, outcome.probability)

    def answer(self, outcome: Outcome) -> str | None:
        return None if self.reason(outcome) else outcome.best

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

    def accuracy_of(self, label: str) -> float | None:
        return None if label in self.untaught_labels else self.by_class[label].accuracy

    def _tally(self, outcomes: Sequence[Outcome]) -> Tally:
        unknown = sum(self.answer(one) is None for one in outcomes)
        right = sum(self.answer(one) == one.truth for one in outcomes)
        unsure = sum(self.reason(one) == "unsure" for one in outcomes)
        return Tally(right, len(outcomes) - right - unknown, unknown, unsure)

    def record(self) -> dict[str, object]:
        """As JSON, for every front end."""
        return {
            **self.cuts._asdict(),
            "images": self.taught.images,
            "accuracy": self.taught.accuracy,
            "accuracy_at_threshold_0": self.at(0).taught.accuracy,
            "unknown_rate": self.taught.unknown_rate,
            "precision": self.taught.precision,
            "untaught_images": self.untaught.images,
            "untaught_unknown_rate": self.untaught.unknown_rate,
            "classes": [
                {
                    "label": label,
                    "taught": label not in self.untaught_labels,
                    "accuracy": self.accuracy_of(label),
                    **({"accuracy_before": self.before.accuracy_of(label)} if self.before else {}),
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
    min_probability: float | None = None,
    region: Region | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Predict every image in the subfolders of `folder`, each of which is named after its class.

    Unusable images are reported in the result. Raises `InputError` if nothing can be evaluated.
    """
    seen = embed_folder(device, folder, region, progress)

    def tried(on: Device) -> Evaluation:
        snapshot = readiness_of(on).snapshot()
        known = set(filter(snapshot.recall.memory.knows, {one.truth for one in seen.images}))
        outcomes = [_outcome(on, one, taught=one.truth in known) for one in seen.images]
        cuts = snapshot.policy.cuts.unless(threshold, min_probability)
        return Evaluation(outcomes, cuts, seen.skipped)

    now, before = before_and_after(device, tried)
    return replace(now, before=before)


def before_and_after(device: Device, measure: Callable[[Device], _T]) -> tuple[_T, _T | None]:
    """With the held lessons, and without them. That is None if none is held, or nothing is left."""
    with counted(False):
        now = measure(device)
        if any(one.state == "held" for one in device.lessons()):
            with suppress(InputError), without_held(device) as earlier:
                return now, measure(earlier)
    return now, None


def _outcome(device: Device, image: Labelled, *, taught: bool) -> Outcome:
    prediction = explained(device, image)
    if not prediction.candidates:
        raise InputError("The device's classes were forgotten during the evaluation.")
    best, figures = prediction.candidates[0], (prediction.score, was_taught(image, prediction))
    return Outcome(image.path, image.truth, taught, best.label, best.probability, *figures)


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"
